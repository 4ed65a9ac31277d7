//! Giving freed heap memory back to the system.
//!
//! glibc keeps what is freed in the middle of its heaps, such as the buffers of past jobs and evicted
//! rows. Trimming walks all of the program's free memory, so it is done only once work has paused,
//! and only after enough of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BYTES_PER_TRIM: u64 = 4 << 20;

static UNTRIMMED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Notes that work on so many bytes has ended, which may have freed about as much.
pub(crate) fn note_freed(bytes: u64) {
    UNTRIMMED_BYTES.fetch_add(bytes, Relaxed);
}

pub(crate) fn trim_heap() {
    if UNTRIMMED_BYTES.load(Relaxed) >= BYTES_PER_TRIM {
        UNTRIMMED_BYTES.store(0, Relaxed);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code, reason = "no safe crate has this call")]
        // SAFETY: The call takes no pointer, and changes no memory that is in use.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
