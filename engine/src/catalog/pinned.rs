//! The memory of memtables that have been flushed, and that some reader still holds.

use std::sync::{Arc, Weak};

use crate::base::sync::Mutex;
use crate::memtable::MemtableRows;

#[derive(Default)]
pub(crate) struct PinnedMemtables(Mutex<Vec<Watched>>);

struct Watched {
    log: u64,
    rows: Weak<MemtableRows>,
    size_bytes: usize,
}

impl PinnedMemtables {
    /// Hears of the memtables of `log`, with their sizes, as they become immutable.
    pub fn watch<'a>(
        &self,
        log: u64,
        memtables: impl Iterator<Item = (&'a Arc<MemtableRows>, usize)>,
    ) {
        let mut watched = self.0.lock();
        watched.retain(|old| old.rows.strong_count() > 0);
        watched.extend(memtables.map(|(rows, size_bytes)| Watched {
            log,
            rows: Arc::downgrade(rows),
            size_bytes,
        }));
    }

    /// The memory of those that are still held, and whose logs come before `first_unflushed_log`.
    pub fn size_bytes(&self, first_unflushed_log: u64) -> usize {
        let is_pinned =
            |old: &&Watched| old.log < first_unflushed_log && old.rows.strong_count() > 0;
        self.0.lock().iter().filter(is_pinned).map(|old| old.size_bytes).sum()
    }
}
