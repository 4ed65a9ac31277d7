//! The time by which a read judges expiry.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seekless_sstable::{Seq, Timestamp};

use crate::base::clock::Clock;

/// Writes that are not committed are numbered from here, above any that are.
pub(crate) const FIRST_UNCOMMITTED_SEQ: Seq = 1 << 60;

/// One time for several reads. It notes the span of times at which they would all give the same.
pub(crate) struct FixedTime {
    now: Timestamp,
    /// The last expiry that a read found passed.
    valid_from: AtomicU64,
    /// The first expiry that a read found still to come.
    valid_until: AtomicU64,
}

impl FixedTime {
    pub fn new(now: Timestamp) -> Arc<Self> {
        Arc::new(Self { now, valid_from: AtomicU64::new(0), valid_until: AtomicU64::new(u64::MAX) })
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether the reads so far would give the same at `time`.
    pub fn is_valid_at(&self, time: Timestamp) -> bool {
        (self.valid_from.load(Relaxed)..self.valid_until.load(Relaxed)).contains(&time.get())
    }
}

#[derive(Clone, Copy)]
pub(super) enum ReadTime<'a> {
    Running(&'a dyn Clock),
    Fixed(&'a FixedTime),
}

impl<'a> ReadTime<'a> {
    #[inline]
    pub fn new(clock: &'a dyn Clock, fixed: Option<&'a FixedTime>) -> Self {
        fixed.map_or(Self::Running(clock), Self::Fixed)
    }

    /// The time, for a hint. No read comes to depend on it.
    pub fn now(self) -> Timestamp {
        match self {
            Self::Running(clock) => clock.now(),
            Self::Fixed(time) => time.now,
        }
    }

    /// Whether a version that was written at `seq` is still live.
    pub fn is_before(self, expires_at: Timestamp, seq: Seq) -> bool {
        let time = match self {
            Self::Running(clock) => return clock.now() < expires_at,
            Self::Fixed(time) => time,
        };
        let is_live = time.now < expires_at;
        if seq >= FIRST_UNCOMMITTED_SEQ {
            // A transaction's own write is nothing that it could conflict with.
        } else if is_live {
            time.valid_until.fetch_min(expires_at.get(), Relaxed);
        } else {
            time.valid_from.fetch_max(expires_at.get(), Relaxed);
        }
        is_live
    }
}
