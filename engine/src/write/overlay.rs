use std::sync::Arc;

use super::{Memtables, Op};
use crate::read::{FIRST_UNCOMMITTED_SEQ, Reader};
use crate::version::Horizon;

/// Writes that are not committed yet, as a layer that their author can read through.
pub(crate) struct Overlay {
    pub memtables: Memtables,
    /// How much of the record the memtables hold.
    applied_bytes: usize,
}

impl Default for Overlay {
    fn default() -> Self {
        Self { memtables: Memtables::new(0, FIRST_UNCOMMITTED_SEQ), applied_bytes: 0 }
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
        let Some(mut buffer) = self.memtables.buffer(reader.space.id).cloned() else {
            return reader;
        };
        buffer.own_seq = Some(self.memtables.last_seq);
        let view = reader.view.with_buffer(buffer);
        reader.through(Arc::new(view))
    }
}
