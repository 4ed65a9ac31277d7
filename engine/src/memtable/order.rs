//! A memtable's keys in order, kept up by whoever needs the order.
//!
//! The latest few keys go into a small skip list, so that a scan after each write stays cheap. As
//! that fills, it is frozen into flat sorted arrays, which are merged as they pile up.

use std::sync::{Arc, OnceLock};

use crossbeam_skiplist::SkipSet;
use seekless_sstable::KeyTree;
use seekless_sstable::key::{head, shared_len};
use smallvec::SmallVec;

use super::record::KeyRecord;

const MAX_RECENT_KEYS: usize = 128;
/// Each array is more than this many times as long as the next.
const ARRAY_RATIO: usize = 8;

/// Some of a memtable's keys. No key is in two pieces.
#[derive(Clone)]
pub(super) enum Piece {
    /// Only ever added to, since `SkipSet` can hide a key that is being replaced.
    Recent(Arc<SkipSet<KeyRecord>>),
    Frozen(Arc<SortedKeys>),
}

pub(super) struct SortedKeys {
    pub records: Vec<KeyRecord>,
    /// Built at the first seek. A flush makes none.
    tree: OnceLock<KeyTree>,
}

impl SortedKeys {
    pub fn count_before(&self, key: &[u8]) -> usize {
        if key.is_empty() {
            return 0;
        }
        let key_at = |index: usize| self.records[index].key();
        let tree = (self.tree).get_or_init(|| KeyTree::new(self.records.len(), key_at));
        tree.count_before(key, key_at)
    }
}

#[derive(Default)]
pub(super) struct Order {
    /// Longest first.
    arrays: Vec<Arc<SortedKeys>>,
    recent: Option<Arc<SkipSet<KeyRecord>>>,
    /// The key that had been added last when the order was last brought up to date.
    ordered_through: Option<KeyRecord>,
}

impl Order {
    pub fn pieces(&self) -> SmallVec<[Piece; 6]> {
        let frozen = self.arrays.iter().cloned().map(Piece::Frozen);
        frozen.chain(self.recent.clone().map(Piece::Recent)).collect()
    }

    /// Takes in the keys that were added up to `last`.
    pub fn catch_up(&mut self, last: Option<KeyRecord>) {
        let known = std::mem::replace(&mut self.ordered_through, last);
        let added = || KeyRecord::added_since(known, last);
        let room = MAX_RECENT_KEYS - self.recent.as_ref().map_or(0, |recent| recent.len());
        if added().nth(room.min(MAX_RECENT_KEYS / 4)).is_none() {
            for record in added() {
                self.recent.get_or_insert_default().insert(record);
            }
            return;
        }
        let headed = |record: KeyRecord| (head(record.key(), 0), record);
        let mut records: Vec<_> = added().map(headed).collect();
        if let Some(recent) = self.recent.take() {
            records.extend(recent.iter().map(|entry| headed(*entry)));
        }
        while let Some(array) =
            (self.arrays).pop_if(|array| array.records.len() <= records.len() * ARRAY_RATIO)
        {
            records.extend(array.records.iter().copied().map(headed));
        }
        sort(&mut records);
        self.arrays.push(Arc::new(SortedKeys {
            records: records.iter().map(|(_, record)| *record).collect(),
            tree: OnceLock::new(),
        }));
    }
}

/// Sorts distinct keys, each given with its first eight bytes. It compares such heads rather than
/// keys, which would miss the cache, and gives each group that ties new heads from further on.
fn sort(records: &mut [(u64, KeyRecord)]) {
    let mut groups = vec![records];
    while let Some(group) = groups.pop() {
        group.sort_unstable_by_key(|(head, _)| *head);
        for tied in group.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            let first = tied[0].1;
            let shared = tied.iter().map(|(_, other)| shared_len(first.key(), other.key()));
            let skip = shared.min().unwrap_or(0);
            (tied.iter_mut()).for_each(|(slot, record)| *slot = head(record.key(), skip));
            // Heads are padded with zeros, so they cannot part keys that differ only by those.
            match tied.iter().all(|(head, _)| *head == tied[0].0) {
                true => tied.sort_unstable_by_key(|(_, record)| *record),
                false => groups.push(tied),
            }
        }
    }
}
