use std::sync::Arc;

use super::{MemtableSet, Op};
use crate::catalog::Horizon;
use crate::read::{FIRST_UNCOMMITTED_SEQ, Reader};

/// A transaction's own writes, as a memtable on top of its snapshot.
pub(crate) struct Overlay {
    pub memtables: MemtableSet,
    /// How much of the record the memtables hold.
    applied_bytes: usize,
}

impl Default for Overlay {
    fn default() -> Self {
        Self { memtables: MemtableSet::new(0, FIRST_UNCOMMITTED_SEQ), applied_bytes: 0 }
    }
}

impl Overlay {
    /// Lays the writes of `record` over `reader`. The record may only have grown since the last
    /// call. Applying it here, and not as it grows, spares those who never read what they wrote.
    pub fn over<'a>(&mut self, record: &[u8], reader: Reader<'a>) -> Reader<'a> {
        for op in Op::all_in(&record[self.applied_bytes..]) {
            self.memtables.apply(&op, Horizon::no_readers);
        }
        self.applied_bytes = record.len();
        let Some(mut memtable) = self.memtables.memtable(reader.keyspace.id).cloned() else {
            return reader;
        };
        memtable.own_seq = Some(self.memtables.last_seq);
        let view = reader.view.with_memtable(memtable);
        reader.through(Arc::new(view))
    }
}
