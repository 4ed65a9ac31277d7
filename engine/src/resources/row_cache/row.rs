//! What the cache keeps, and whose it is.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};

use seekless_sstable::Bytes;

/// How many turns of the clock hand a row can outlast with no further hit.
const MAX_HITS: u8 = 3;

/// What one table holds for one key.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub key: &'a [u8],
    /// The versions as the table stores them. `None` if the table does not have the key.
    pub versions: Option<&'a [u8]>,
    /// The value of the newest put among them, if that lies in a value file and has been read.
    pub value: Option<&'a Bytes>,
}

/// The cache's copy of a [`Row`].
pub(super) struct Entry {
    pub owner: Arc<Owner>,
    /// The key and then the versions, which are never empty.
    bytes: Box<[u8]>,
    value: Option<Box<Bytes>>,
    /// The part of its hash that chooses its buckets.
    pub place: u32,
    key_len: u16,
    hits: AtomicU8,
}

impl Entry {
    pub fn new(owner: Arc<Owner>, place: u32, row: Row<'_>) -> Self {
        Self {
            owner,
            bytes: [row.key, row.versions.unwrap_or_default()].concat().into(),
            value: row.value.cloned().map(Box::new),
            place,
            key_len: row.key.len() as u16,
            hits: AtomicU8::new(0),
        }
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        let (key, versions) = self.bytes.split_at(self.key_len.into());
        let versions = Some(versions).filter(|versions| !versions.is_empty());
        Row { key, versions, value: self.value.as_deref() }
    }

    /// It also starts loading the versions, which the caller will most likely read next.
    #[inline]
    pub fn has_key(&self, key: &[u8]) -> bool {
        let lines = self.bytes.iter().step_by(64).take(8).chain(self.bytes.last());
        lines.for_each(seekless_filter::prefetch);
        self.row().key == key
    }

    /// A hot row's count stays at its maximum, so its hits write nothing.
    #[inline]
    pub fn note_hit(&self) {
        let hits = self.hits.load(Relaxed);
        if hits < MAX_HITS {
            self.hits.store(hits + 1, Relaxed);
        }
    }

    /// Takes one hit off its count. Returns false if it had none.
    pub fn spend_hit(&self) -> bool {
        let hits = self.hits.load(Relaxed);
        self.hits.store(hits.saturating_sub(1), Relaxed);
        hits > 0
    }
}

impl Row<'_> {
    /// The memory that it takes in the cache, with what a usual allocator adds to each allocation.
    pub(super) fn size_bytes(self) -> usize {
        let allocation = |len: usize| (len + 8).next_multiple_of(16).max(32);
        let value_bytes = |value: &Bytes| 2 * allocation(size_of::<Bytes>()) + value.len();
        allocation(size_of::<Entry>())
            + allocation(self.key.len() + self.versions.map_or(0, <[u8]>::len))
            + self.value.map_or(0, value_bytes)
    }
}

/// Stands for a table. Its entries keep it alive, so no other table can get its address.
#[derive(Default)]
pub(super) struct Owner {
    pub rows: AtomicUsize,
    pub size_bytes: AtomicUsize,
    pub is_closed: AtomicBool,
}

/// An open table's part of the cache. Dropping it marks those rows as dead.
#[derive(Default)]
pub(crate) struct CachedRows(pub(super) OnceLock<Arc<Owner>>);

impl CachedRows {
    /// False until the table's first row is admitted.
    #[inline]
    pub fn may_have_any(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn count(&self) -> usize {
        self.0.get().map_or(0, |owner| owner.rows.load(Relaxed))
    }

    pub fn size_bytes(&self) -> usize {
        self.0.get().map_or(0, |owner| owner.size_bytes.load(Relaxed))
    }
}

impl Drop for CachedRows {
    fn drop(&mut self) {
        if let Some(owner) = self.0.get() {
            owner.is_closed.store(true, Relaxed);
        }
    }
}
