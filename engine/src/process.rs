//! Telling this process from those that it was forked from.
//!
//! A child of `fork` has a copy of every lock, held or not, and none of the threads. So it must not
//! use a database that it inherits, and it needs its own of all that databases share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks lie between the program's start and this process.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin(u32);

impl Origin {
    pub fn this_process() -> Self {
        static COUNTING: OnceLock<()> = OnceLock::new();
        COUNTING.get_or_init(count_forks);
        Self(FORKS.load(Relaxed))
    }

    /// Whether this process has only a copy, through `fork`.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

#[expect(unsafe_code, reason = "the standard library has no hook for `fork`")]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: The handler only changes an atomic, which is allowed between `fork` and `exec`.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// A static that starts afresh in a forked child.
pub(crate) struct PerProcess<T> {
    value: OnceLock<T>,
    in_child: OnceLock<Box<Self>>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), in_child: OnceLock::new() }
    }

    pub fn get(&self) -> &T {
        let mut ours = self;
        for _ in 0..Origin::this_process().0 {
            ours = ours.in_child.get_or_init(|| Box::new(Self::new()));
        }
        ours.value.get_or_init(T::default)
    }
}
