//! Finds a key's record with one cache miss, or rules the key out with it.
//!
//! There is one writer, and nothing is ever removed. To grow, the writer fills a larger table and
//! then publishes it. The old one stays, for readers that are still in it.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::IndexHash;
use super::arena::Block;
use super::record::{AtomicKeyRecord, KeyRecord};
use crate::base::sync::atomic::{AtomicU64, AtomicUsize};

const SLOTS: usize = 7;
/// A new table is sized for this many keys a bucket, and replaced at the second number.
const USUAL_LOAD: usize = 4;
const MAX_LOAD: usize = 5;
const GROWTH: usize = 4;
const PREFETCH_KEYS: usize = 16;
/// Enough steps of growth for more keys than memory can hold.
const MAX_TABLES: usize = 20;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const COUNT_SHIFT: usize = 8 * SLOTS;

/// One cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Bucket<'a> {
    /// A byte of each record's hash, and in the top byte how many slots are used.
    tags: AtomicU64,
    records: [AtomicKeyRecord<'a>; SLOTS],
}

struct Table<'a> {
    memory: Block,
    len: usize,
    buckets: PhantomData<Bucket<'a>>,
}

pub(super) struct HashIndex<'a> {
    tables: [OnceLock<Table<'a>>; MAX_TABLES],
    current: AtomicUsize,
}

impl<'a> HashIndex<'a> {
    #[inline]
    pub fn prefetch(&self, hash: IndexHash) {
        if let Some(table) = self.table() {
            seekless_filter::prefetch(&table.buckets()[table.home(hash)]);
        }
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: IndexHash) -> Option<KeyRecord<'a>> {
        for bucket in self.table()?.probe(hash) {
            let tags = bucket.tags.load(Acquire);
            let used = (tags >> COUNT_SHIFT) as usize;
            // Sets the top bit of each byte that equals the tag, and of a few others.
            let differences = tags ^ (tag(hash) * EACH_BYTE);
            let mut matches = differences.wrapping_sub(EACH_BYTE) & !differences & (EACH_BYTE << 7);
            matches &= (1 << (8 * used)) - 1;
            while matches != 0 {
                let record = bucket.records[matches.trailing_zeros() as usize / 8].load();
                if record.is_some_and(|record| record.key() == key) {
                    return record;
                }
                matches &= matches - 1;
            }
            if used < SLOTS {
                break;
            }
        }
        None
    }

    #[inline]
    fn table(&self) -> Option<&Table<'a>> {
        self.tables[self.current.load(Acquire)].get()
    }
}

/// The one handle that can add to an index.
pub(super) struct IndexWriter<'a> {
    index: Arc<HashIndex<'a>>,
    keys: usize,
    size_bytes: usize,
}

impl<'a> IndexWriter<'a> {
    pub fn new(expected_keys: usize) -> Self {
        let table = Table::new(expected_keys / USUAL_LOAD + 1);
        let size_bytes = size_of_val(table.buckets());
        let mut index = HashIndex { tables: Default::default(), current: AtomicUsize::new(0) };
        index.tables[0] = table.into();
        Self { index: Arc::new(index), keys: 0, size_bytes }
    }

    pub fn index(&self) -> &Arc<HashIndex<'a>> {
        &self.index
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Adds the record of a new key.
    #[inline]
    pub fn insert(&mut self, record: KeyRecord<'a>, hash: IndexHash) {
        self.keys += 1;
        if self.index.table().is_none_or(|table| self.keys > table.len * MAX_LOAD) {
            self.grow();
        }
        if let Some(table) = self.index.table() {
            table.insert(record, hash);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let index = &*self.index;
        let next = index.current.load(Relaxed) + 1;
        let len = self.keys * GROWTH / MAX_LOAD + 1;
        let table = index.tables[next].get_or_init(|| Table::new(len));
        // Both tables are in the order of the hashes, so only the records miss the cache.
        let records = || index.table().into_iter().flat_map(Table::records);
        let mut ahead = records().skip(PREFETCH_KEYS);
        for record in records() {
            if let Some(coming) = ahead.next() {
                coming.prefetch_lines(2);
            }
            table.insert(record, IndexHash::of(record.key()));
        }
        self.size_bytes += size_of_val(table.buckets());
        index.current.store(next, Release);
    }
}

impl<'a> Table<'a> {
    fn new(len: usize) -> Self {
        let memory = Block::new(len * size_of::<Bucket<'_>>());
        let first = memory.start().cast::<Bucket<'a>>();
        for place in 0..len {
            // SAFETY: The block has room for `len` buckets, and nobody else has it.
            unsafe { first.add(place).write(Bucket::default()) };
        }
        Self { memory, len, buckets: PhantomData }
    }

    #[inline]
    fn buckets(&self) -> &[Bucket<'a>] {
        // SAFETY: The block is aligned to a cache line, and `new` wrote `len` buckets in it.
        // They change only through their atomics.
        unsafe { std::slice::from_raw_parts(self.memory.start().cast().as_ptr(), self.len) }
    }

    fn records(&self) -> impl Iterator<Item = KeyRecord<'a>> {
        self.buckets().iter().flat_map(|bucket| &bucket.records).filter_map(AtomicKeyRecord::load)
    }

    #[inline]
    fn home(&self, hash: IndexHash) -> usize {
        ((u128::from(hash.0) * self.len as u128) >> 64) as usize
    }

    #[inline]
    fn probe(&self, hash: IndexHash) -> impl Iterator<Item = &Bucket<'a>> {
        let (before, from_home) = self.buckets().split_at(self.home(hash));
        from_home.iter().chain(before)
    }

    /// The load limit leaves some bucket with room.
    #[inline]
    fn insert(&self, record: KeyRecord<'a>, hash: IndexHash) {
        for bucket in self.probe(hash) {
            let tags = bucket.tags.load(Relaxed);
            let used = (tags >> COUNT_SHIFT) as usize;
            if let Some(slot) = bucket.records.get(used) {
                slot.store(record);
                let tags = (tags | tag(hash) << (8 * used)) + (1 << COUNT_SHIFT);
                return bucket.tags.store(tags, Release);
            }
        }
    }
}

#[inline]
fn tag(hash: IndexHash) -> u64 {
    hash.0 & 0xff
}
