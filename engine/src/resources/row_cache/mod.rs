//! Hot rows, by table and key.
//!
//! The page cache spends a page on each hot row. This keeps just the rows, and large values decoded.
//! Tables never change, so nothing is ever invalidated, and snapshots need no care.
//!
//! A hit takes no lock. Admission takes one, but never waits for it: a get that finds it held leaves
//! its row for the next time. Eviction is by a clock hand that spares rows which have had hits.

mod epoch;
mod history;
mod index;
mod row;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_epoch::Guard;
use crossbeam_utils::CachePadded;
use seekless_filter::KeyHash;
use seekless_sstable::FileId;

pub(crate) use row::{CachedRows, Row};

use crate::base::process::{OnceBox, PerProcess};
use crate::base::sync::Mutex;
use epoch::pin;
use history::History;
use index::{Address, Index, IndexWriter};
use row::{Entry, Owner};

const DEFAULT_BYTES: usize = 256 << 20;
/// Under a limit on the process's memory, the default is at most one part in so many of it.
const LIMIT_OVER_DEFAULT: u64 = 8;
/// No row may take more than one part in so many of the cache.
const CACHE_OVER_ROW: usize = 8;
const CACHE_BYTES_PER_PART: usize = 1 << 20;
const MAX_PARTS: usize = 4096;
/// An admission gives up once the hand has spared this many rows in a row: they are all hotter.
const MAX_SPARED_ROWS: usize = 32;
/// While a stalled reader keeps this much from being freed, nothing more is admitted.
const MAX_REMOVED_BYTES: usize = 16 << 20;
/// The rows of closed tables are removed at once when they are one part in so many of all.
const ROWS_OVER_DEAD: usize = 4;

/// The hash of a key in one table.
#[derive(Clone, Copy)]
pub(crate) struct RowHash(u64);

impl RowHash {
    #[inline]
    pub fn new(table: FileId, key: KeyHash) -> Self {
        Self(key.to_u64() ^ table.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

pub(crate) struct RowCache {
    limit_bytes: usize,
    index: Arc<Index>,
    contents: CachePadded<Mutex<Contents>>,
}

struct Contents {
    writer: IndexWriter,
    history: History,
    row_bytes: usize,
    /// The tables that have, or have had, rows here.
    owners: Vec<Arc<Owner>>,
}

impl RowCache {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        let (index, writer) = Index::new((limit_bytes / CACHE_BYTES_PER_PART).min(MAX_PARTS));
        let history = History::new(limit_bytes);
        let contents = Contents { writer, history, row_bytes: 0, owners: Vec::new() };
        Arc::new(Self { limit_bytes, index, contents: Mutex::new(contents).into() })
    }

    /// The cache of all databases that have been given no other.
    pub fn of_process() -> Arc<Self> {
        static CACHE: PerProcess<Arc<RowCache>> = PerProcess::new();
        static LIMIT: OnceBox<Option<u64>> = OnceBox::new();
        let limit = *LIMIT.get_or_init(crate::fs::memory_limit_bytes);
        CACHE.get_or_init(|| Self::new(Self::default_bytes(limit))).clone()
    }

    pub fn default_bytes(memory_limit: Option<u64>) -> usize {
        memory_limit
            .map_or(usize::MAX, |limit| (limit / LIMIT_OVER_DEFAULT) as usize)
            .min(DEFAULT_BYTES)
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    /// Its memory apart from the rows of open tables.
    pub fn overhead_bytes(&self) -> usize {
        let contents = self.contents.lock();
        let live_bytes = contents.row_bytes - contents.dead_bytes();
        contents.size_bytes() - live_bytes + self.index.removed_bytes()
    }

    /// Starts loading what a [`get`](Self::get) with this hash will search.
    #[inline(never)]
    pub fn prefetch(&self, hash: RowHash) {
        self.index.prefetch(Address::of(hash.0), &pin());
    }

    /// Shows `visit` the row of `key` in `table`, if it is here.
    #[inline]
    pub fn get<T>(
        &self,
        table: &CachedRows,
        hash: RowHash,
        key: &[u8],
        visit: impl FnOnce(Row<'_>) -> Option<T>,
    ) -> Option<T> {
        let owner = table.0.get()?;
        let guard = &pin();
        let (_, entry) = self.index.find(Address::of(hash.0), is_row(owner, key), guard)?;
        entry.note_hit();
        visit(entry.row())
    }

    /// Notes that `row` had to be read. `admits` is told whether that also happened recently, and
    /// says whether to keep the row.
    pub fn offer(
        &self,
        table: &CachedRows,
        hash: RowHash,
        row: Row<'_>,
        admits: impl FnOnce(bool) -> bool,
    ) {
        let row_bytes = row.size_bytes();
        if row_bytes > self.limit_bytes / CACHE_OVER_ROW {
            return;
        }
        let Some(mut contents) = self.contents.try_lock() else {
            return;
        };
        if !admits(contents.history.note(hash.0, row_bytes)) {
            return;
        }
        let guard = &pin();
        if self.index.removed_bytes() > MAX_REMOVED_BYTES {
            return guard.flush();
        }
        let owner = table.0.get_or_init(|| contents.owners.push_mut(Arc::default()).clone());
        let address = Address::of(hash.0);
        let Contents { writer, row_bytes: total_bytes, .. } = &mut *contents;
        writer.remove(address, is_row(owner, row.key), |old| forget(old, total_bytes), guard);
        if contents.shrink_to(self.limit_bytes - row_bytes, MAX_SPARED_ROWS, guard)
            && contents.writer.insert(address, Entry::new(owner.clone(), address.place, row), guard)
        {
            owner.rows.fetch_add(1, Relaxed);
            owner.size_bytes.fetch_add(row_bytes, Relaxed);
            contents.row_bytes += row_bytes;
        }
        // The index or the history may have grown.
        contents.shrink_to(self.limit_bytes, usize::MAX, guard);
    }

    /// Frees the rows of closed tables, if they are worth a pass over the cache. Otherwise the clock
    /// hand takes them when their room is needed.
    pub fn remove_dead_rows(&self) {
        let mut contents = self.contents.lock();
        let is_closed = |owner: &Owner| owner.is_closed.load(Relaxed);
        contents.owners.retain(|owner| !is_closed(owner) || owner.rows.load(Relaxed) > 0);
        let dead_bytes = contents.dead_bytes();
        if dead_bytes <= contents.row_bytes / ROWS_OVER_DEAD {
            return;
        }
        crate::fs::note_freed(dead_bytes as u64);
        for _ in 0..contents.writer.entries() {
            contents.advance_hand(|entry| is_closed(&entry.owner), &pin());
        }
        if contents.writer.entries() == 0 {
            contents.history = History::new(self.limit_bytes);
        }
        contents.writer.shrink_if_empty(&pin());
        contents.writer.free_all_removed();
    }
}

impl Contents {
    fn size_bytes(&self) -> usize {
        self.row_bytes + self.writer.size_bytes() + self.history.size_bytes()
    }

    fn dead_bytes(&self) -> usize {
        let closed = self.owners.iter().filter(|owner| owner.is_closed.load(Relaxed));
        closed.map(|owner| owner.size_bytes.load(Relaxed)).sum()
    }

    /// Evicts rows until the cache takes at most `size_bytes`. Returns false if it gave up, after
    /// `patience` rows in a row that have had hits.
    fn shrink_to(&mut self, size_bytes: usize, patience: usize, guard: &Guard) -> bool {
        // Readers can renew hits as fast as the hand spends them, so a whole turn ends all sparing.
        let max_spared = self.writer.entries();
        let mut spared = 0;
        while self.size_bytes() > size_bytes {
            if self.writer.entries() == 0 || spared == patience {
                return false;
            }
            let is_cold = |entry: &Entry| {
                entry.owner.is_closed.load(Relaxed) || !entry.spend_hit() || spared >= max_spared
            };
            spared = if self.advance_hand(is_cold, guard) { 0 } else { spared + 1 };
        }
        true
    }

    fn advance_hand(&mut self, evicts: impl FnOnce(&Entry) -> bool, guard: &Guard) -> bool {
        let row_bytes = &mut self.row_bytes;
        let evicts = |entry: &Entry| {
            let is_evicted = evicts(entry);
            if is_evicted {
                forget(entry, row_bytes);
            }
            is_evicted
        };
        self.writer.advance_hand(evicts, guard)
    }
}

#[inline]
fn is_row(owner: &Arc<Owner>, key: &[u8]) -> impl Fn(&Entry) -> bool {
    move |entry| Arc::ptr_eq(&entry.owner, owner) && entry.has_key(key)
}

/// Takes an entry that leaves the index off the accounts.
fn forget(entry: &Entry, row_bytes: &mut usize) {
    let size_bytes = entry.row().size_bytes();
    entry.owner.rows.fetch_sub(1, Relaxed);
    entry.owner.size_bytes.fetch_sub(size_bytes, Relaxed);
    *row_bytes -= size_bytes;
}
