use std::collections::BTreeMap;
use std::sync::Arc;

use seekless_sstable::{Seq, Version};

use super::Op;
use crate::catalog::{Horizon, KeyspaceId, KeyspaceState};
use crate::memtable::{IndexHash, Memtable, RowWriter};

/// About what a range delete takes beside its bounds: it can cut an older one in two.
const RANGE_DELETE_BYTES: usize = 200;

/// The memtables that the writes of one log go into, one for each keyspace that has any.
///
/// The live writer, recovery, transactions and bulk loads all apply writes through it.
#[derive(Default)]
pub(crate) struct MemtableSet {
    /// Zero, which no file has, for writes that go into no log.
    pub log: u64,
    pub last_seq: Seq,
    pub size_bytes: usize,
    active: BTreeMap<KeyspaceId, Active>,
    /// How many keys each keyspace took last time, so that its index need not grow.
    expected_keys: BTreeMap<KeyspaceId, usize>,
}

struct Active {
    writer: RowWriter,
    memtable: Memtable,
    /// Whether the keyspace's view has this very memtable.
    is_in_view: bool,
}

impl MemtableSet {
    pub fn new(log: u64, last_seq: Seq) -> Self {
        Self {
            log,
            last_seq,
            size_bytes: 0,
            active: BTreeMap::new(),
            expected_keys: BTreeMap::new(),
        }
    }

    /// Empty memtables for the next `log`.
    pub fn successor(&self, log: u64) -> Self {
        let keys = |(id, memtable): (KeyspaceId, &Memtable)| (id, memtable.rows.keys() as usize);
        Self {
            expected_keys: self.memtables().map(keys).collect(),
            ..Self::new(log, self.last_seq)
        }
    }

    pub fn memtables(&self) -> impl Iterator<Item = (KeyspaceId, &Memtable)> {
        self.active.iter().map(|(&id, active)| (id, &active.memtable))
    }

    pub fn memtable(&self, id: KeyspaceId) -> Option<&Memtable> {
        self.active.get(&id).map(|active| &active.memtable)
    }

    pub fn writer(&mut self, id: KeyspaceId) -> Option<&mut RowWriter> {
        self.active.get_mut(&id).map(|active| &mut active.writer)
    }

    #[inline]
    pub fn prefetch(&self, op: &Op<'_>) {
        if let (Op::Row(_, key, _), Some(memtable)) = (op, self.memtable(op.keyspace())) {
            memtable.rows.prefetch(IndexHash::of(key));
        }
    }

    /// Applies `op` with the next sequence number. Only a range delete asks for the `horizon`.
    #[inline]
    pub fn apply(&mut self, op: &Op<'_>, horizon: impl FnOnce() -> Horizon) {
        self.last_seq += 1;
        let (id, seq) = (op.keyspace(), self.last_seq);
        let active = self.active.entry(id).or_insert_with(|| {
            let writer = RowWriter::new(self.expected_keys.remove(&id).unwrap_or(0));
            self.size_bytes += writer.size_bytes();
            Active {
                memtable: Memtable::new(self.log, writer.rows().clone()),
                writer,
                is_in_view: false,
            }
        });
        match op {
            Op::Row(_, key, version) => {
                let size_before = active.writer.size_bytes();
                (active.writer).insert(key, IndexHash::of(key), &Version { seq, ..*version });
                // An overwrite stores no key here, but the log must stay bounded too.
                let grown_bytes = active.writer.size_bytes() - size_before;
                self.size_bytes += grown_bytes.max(op.max_encoded_len());
            }
            Op::DeleteRange(_, range) => {
                let horizon = horizon();
                (active.memtable)
                    .delete_range(range.clone(), seq, |seqs| horizon.drop_unseen(seqs));
                active.is_in_view = false;
                self.size_bytes += RANGE_DELETE_BYTES + op.max_encoded_len();
            }
        }
    }

    /// Puts the keyspace's memtable into its view, if it is new or has new range deletes.
    #[inline]
    pub fn add_to_view(&mut self, keyspace: &Arc<KeyspaceState>) {
        if let Some(active) = self.active.get_mut(&keyspace.id).filter(|active| !active.is_in_view)
        {
            keyspace.update(|view| view.with_memtable(active.memtable.clone()));
            active.is_in_view = true;
        }
    }
}
