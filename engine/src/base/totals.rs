//! Running totals of writes and background work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::counters::Counts;
use super::sync::Mutex;

#[derive(Default)]
pub(crate) struct Totals {
    pub logged_bytes: Total,
    pub active_memtable_bytes: Total,
    pub ingested_bytes: Total,
    pub flushed_bytes: Total,
    pub compacted_bytes: Total,
    pub stalls: Total,
    pub stall_nanos: Total,
    pub slowdown_nanos: Total,
    /// The reads of keyspaces that were dropped.
    pub dropped_reads: Mutex<Counts>,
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
