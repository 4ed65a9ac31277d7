//! Running totals of writes and background work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::clock::Clock;
use super::counters::Counts;
use super::sync::Mutex;
use super::waits::{Delay, Histogram};

#[derive(Default)]
pub(crate) struct Totals {
    pub logged_bytes: Total,
    pub active_memtable_bytes: Total,
    pub ingested_bytes: Total,
    pub flushed_bytes: Total,
    pub compacted_bytes: Total,
    /// The position at the opening.
    pub first_seq: Total,
    pub logged_commits: Total,
    /// Ingests and drops of keyspaces.
    pub unlogged_commits: Total,
    pub conflicts: Total,
    pub flushes: Total,
    pub compactions: Total,
    pub stalls: Histogram,
    pub slowdown_nanos: Total,
    pub flush_delay: Delay,
    pub compaction_delay: Delay,
    pub budget_delay: Delay,
    /// The reads of keyspaces that were dropped.
    pub dropped_reads: Mutex<Counts>,
}

impl Totals {
    /// Counts a writer's wait for background work, which has just ended.
    pub fn add_stall(&self, cause: &Delay, clock: &dyn Clock, time: Duration) {
        cause.note(clock);
        self.stalls.record(time);
    }

    /// Counts a writer's pause, which has just ended.
    pub fn add_slowdown(&self, cause: &Delay, clock: &dyn Clock, time: Duration) {
        cause.note(clock);
        self.slowdown_nanos.add_time(time);
    }
}

#[derive(Default)]
pub(crate) struct Total(AtomicU64);

impl Total {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, amount: u64) {
        self.0.store(amount, Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn add_time(&self, time: Duration) {
        self.add(time.as_nanos() as u64);
    }
}
