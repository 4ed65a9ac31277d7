use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::sync::Mutex;

use super::Stats;
use crate::read::Counts;

/// Running totals of writes and background work.
#[derive(Default)]
pub(crate) struct Totals {
    logged_bytes: AtomicU64,
    active_memtable_bytes: AtomicU64,
    /// The totals that change seldom. Its other fields stay at zero.
    stats: Mutex<Stats>,
    dropped: Mutex<Counts>,
}

impl Totals {
    /// Callers hold the writer's turn, or a refresh's, so this needs no atomic addition.
    #[inline]
    pub fn note_write(&self, logged_bytes: usize, active_memtable_bytes: usize) {
        (self.logged_bytes).store(self.logged_bytes.load(Relaxed) + logged_bytes as u64, Relaxed);
        (self.active_memtable_bytes).store(active_memtable_bytes as u64, Relaxed);
    }

    pub fn note_ingest(&self, bytes: u64) {
        self.stats.lock().ingested_bytes += bytes;
    }

    pub fn note_flush(&self, bytes: u64) {
        self.stats.lock().flushed_bytes += bytes;
    }

    pub fn note_compaction(&self, bytes: u64) {
        self.stats.lock().compacted_bytes += bytes;
    }

    pub fn note_stall(&self, time: Duration) {
        let mut stats = self.stats.lock();
        stats.stalls += 1;
        stats.stall_time += time;
    }

    pub fn note_slowdown(&self, time: Duration) {
        self.stats.lock().slowdown_time += time;
    }

    /// Keeps a dropped keyspace's reads in the database's counts.
    pub fn note_dropped(&self, counts: Counts) {
        let mut dropped = self.dropped.lock();
        *dropped = *dropped + counts;
    }

    /// The totals, and the read counts of dropped keyspaces.
    pub(super) fn read(&self) -> (Stats, Counts) {
        let mut stats = self.stats.lock().clone();
        stats.logged_bytes = self.logged_bytes.load(Relaxed);
        stats.memtable_bytes = self.active_memtable_bytes.load(Relaxed);
        (stats, *self.dropped.lock())
    }
}
