//! What a transaction has read, and whether it would still read the same.

use std::sync::Arc;

use seekless_sstable::{Bytes, KeyRange, Seq};

use super::{FixedTime, Premises, Reader, written_since};
use crate::Result;
use crate::catalog::{KeyspaceId, KeyspaceState, Store, View};

/// Looking up more keys than this takes longer than the write that it would hold up.
const MAX_QUICK_KEYS: usize = 16;

pub(crate) struct ReadSet {
    /// The instant that was read. A snapshot must hold it.
    pub seq: Seq,
    pub time: Arc<FixedTime>,
    keyspaces: Vec<KeyspaceReads>,
}

pub(crate) struct KeyspaceReads {
    keyspace: Arc<KeyspaceState>,
    /// The view that was read, if a compaction can change rows in it.
    pinned: Option<Arc<View>>,
    pub keys: Vec<Bytes>,
    pub ranges: Vec<KeyRange>,
}

impl ReadSet {
    pub fn new(seq: Seq, time: Arc<FixedTime>) -> Self {
        Self { seq, time, keyspaces: Vec::new() }
    }

    /// The reads of `keyspace`, to add to.
    pub fn of(
        &mut self,
        keyspace: &Arc<KeyspaceState>,
        pinned: Option<&Arc<View>>,
    ) -> &mut KeyspaceReads {
        match self.keyspaces.iter().position(|reads| Arc::ptr_eq(&reads.keyspace, keyspace)) {
            Some(place) => &mut self.keyspaces[place],
            None => self.keyspaces.push_mut(KeyspaceReads {
                keyspace: keyspace.clone(),
                pinned: pinned.cloned(),
                keys: Vec::new(),
                ranges: Vec::new(),
            }),
        }
    }

    /// Sorts the keys and joins the ranges, so that nothing is checked twice. The questions below
    /// rely on it.
    pub fn sort(&mut self) {
        for KeyspaceReads { keys, ranges, .. } in &mut self.keyspaces {
            keys.sort_unstable();
            keys.dedup();
            ranges.retain(|range| !range.is_empty());
            ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
            ranges.dedup_by(|next, joined| {
                let overlaps = joined.overlaps(next);
                if overlaps {
                    *joined = joined.hull(next);
                }
                overlaps
            });
        }
    }

    pub fn has_key(&self, keyspace: KeyspaceId, key: &[u8]) -> bool {
        self.keyspaces.iter().filter(|reads| reads.keyspace.id == keyspace).any(|reads| {
            reads.keys.binary_search_by(|read| read[..].cmp(key)).is_ok()
                || reads.first_range_ending_after(key).is_some_and(|range| range.contains(key))
        })
    }

    pub fn overlaps(&self, keyspace: KeyspaceId, range: &KeyRange) -> bool {
        self.keyspaces.iter().filter(|reads| reads.keyspace.id == keyspace).any(|reads| {
            let first_key = reads.keys.get(reads.keys.partition_point(|key| *key < range.start));
            first_key.is_some_and(|key| range.contains(key))
                || reads
                    .first_range_ending_after(&range.start)
                    .is_some_and(|read| read.overlaps(range))
        })
    }

    /// Whether [`is_overwritten`](Self::is_overwritten) and [`is_changed_by_filter`](Self::is_changed_by_filter)
    /// need only a few lookups in memory.
    pub fn is_quick_to_check(&self) -> bool {
        self.keyspaces.iter().all(|reads| {
            let view = reads.keyspace.view();
            reads.ranges.is_empty()
                && reads.keys.len() <= MAX_QUICK_KEYS
                && view.tree.runs.iter().all(|run| run.max_seq <= self.seq)
                && reads
                    .pinned
                    .as_ref()
                    .is_none_or(|pinned| pinned.tree_version == view.tree_version)
        })
    }

    pub fn check_keyspaces_exist(&self) -> Result<()> {
        self.keyspaces.iter().try_for_each(|reads| reads.keyspace.check())
    }

    /// Whether any of it has been written since, visibly or not.
    pub fn is_overwritten(&self) -> Result<bool> {
        for reads in &self.keyspaces {
            let view = reads.keyspace.view();
            for key in &reads.keys {
                if written_since::key(key, self.seq, view.levels())? {
                    return Ok(true);
                }
            }
            for range in &reads.ranges {
                if written_since::range(range, self.seq, view.levels())? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether a compaction has changed any of it. That leaves no sequence number to go by, so the
    /// rows are compared. If they cannot be read, the next attempt meets the error itself.
    pub fn is_changed_by_filter(&self, store: &Store) -> bool {
        self.keyspaces.iter().any(|reads| {
            let now = || Reader {
                time: Some(FixedTime::new(self.time.now())),
                ..Reader::at(store, &reads.keyspace, self.seq)
            };
            reads.pinned.as_ref().is_some_and(|pinned| {
                pinned.tree_version != reads.keyspace.view().tree_version
                    && !reads.are_alike(|| now().through(pinned.clone()), now).unwrap_or(false)
            })
        })
    }

    /// `None` if only a write could change what was read.
    pub fn premises(&self) -> Option<Premises> {
        let pinned = self.keyspaces.iter().filter(|reads| reads.pinned.is_some());
        let tree_versions: Vec<_> = pinned
            .map(|reads| (reads.keyspace.clone(), reads.keyspace.view().tree_version))
            .collect();
        (!tree_versions.is_empty()).then(|| Premises { time: self.time.clone(), tree_versions })
    }
}

impl KeyspaceReads {
    fn first_range_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.ranges.get(self.ranges.partition_point(|range| !range.end.is_after(key)))
    }

    /// Whether two readers find the same for each key and range.
    fn are_alike<'a>(
        &self,
        then: impl Fn() -> Reader<'a>,
        now: impl Fn() -> Reader<'a>,
    ) -> Result<bool> {
        for key in &self.keys {
            if then().get(key)? != now().get(key)? {
                return Ok(false);
            }
        }
        let Reader { store, keyspace, .. } = now();
        for range in &self.ranges {
            let mut old = then().scan(range.clone(), Bytes::default());
            let mut new = now().scan(range.clone(), Bytes::default());
            loop {
                match (old.step(store, keyspace, true), new.step(store, keyspace, true)) {
                    (true, true) if old.row() == new.row() => {}
                    (false, false) => break old.check().and(new.check())?,
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }
}
