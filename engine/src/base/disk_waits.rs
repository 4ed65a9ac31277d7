//! What one thread has lately seen of the disk, which decides what the row cache admits.
//!
//! A slow seek alone proves nothing: the thread may have been preempted, or the page read for the
//! first time. Memory is short only if seeks keep waiting for rows that were read shortly before.

use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

/// Reading the clock twice would slow a cached get by a tenth, so while no seek waits, one in so
/// many is timed. It is prime, so that it keeps step with no pattern of gets.
const SEEKS_PER_SAMPLE: u8 = 61;

/// Only its own thread uses it.
#[derive(Default)]
pub(crate) struct DiskWaits {
    waits: Score,
    repeated_waits: Score,
    untimed_seeks_left: AtomicU8,
}

impl DiskWaits {
    pub fn reset(&self) {
        self.waits.0.store(0, Relaxed);
        self.repeated_waits.0.store(0, Relaxed);
        self.untimed_seeks_left.store(0, Relaxed);
    }

    /// Counts a seek that is not timed. Once this returns false, it does so until the next note.
    #[inline]
    pub fn skips_timing(&self) -> bool {
        let left = self.untimed_seeks_left.load(Relaxed);
        if left > 0 {
            self.untimed_seeks_left.store(left - 1, Relaxed);
        }
        left > 0
    }

    /// Notes a timed seek. Returns whether waits are common.
    pub fn note_seek(&self, has_waited: bool) -> bool {
        let events = self.waits.note(has_waited);
        if events == 0 {
            self.repeated_waits.0.store(0, Relaxed);
        }
        self.untimed_seeks_left.store(if events == 0 { SEEKS_PER_SAMPLE - 1 } else { 0 }, Relaxed);
        events >= 2
    }

    /// Notes whether a seek waited for a row that was read recently. Returns whether that is common.
    pub fn note_repeat(&self, has_waited_again: bool) -> bool {
        self.repeated_waits.note(has_waited_again) >= 3
    }
}

/// A count of recent events, which forgets one in each [`Self::SEEKS_PER_EVENT`] seeks.
#[derive(Default)]
struct Score(AtomicU16);

impl Score {
    const SEEKS_PER_EVENT: u16 = 128;
    const MAX_EVENTS: u16 = 16;

    fn note(&self, is_event: bool) -> u16 {
        let old = self.0.load(Relaxed);
        let new = if is_event { old + Self::SEEKS_PER_EVENT } else { old.saturating_sub(1) };
        self.0.store(new.min(Self::MAX_EVENTS * Self::SEEKS_PER_EVENT), Relaxed);
        new.div_ceil(Self::SEEKS_PER_EVENT)
    }
}
