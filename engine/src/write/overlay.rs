//! Writes that are not committed, as memtables on top of what a reader sees.

use std::sync::Arc;

use super::{MemtableSet, Op};
use crate::catalog::Horizon;
use crate::read::{FIRST_UNCOMMITTED_SEQ, Reader};

/// Each of a transaction's overlays, but for the newest, is over this many times the next.
const OVERLAY_RATIO: usize = 2;

/// The writes of one part of a record.
pub(crate) struct Overlay {
    pub memtables: MemtableSet,
    start_bytes: usize,
    end_bytes: usize,
}

impl Default for Overlay {
    fn default() -> Self {
        Self::starting_at(0)
    }
}

impl Overlay {
    fn starting_at(start_bytes: usize) -> Self {
        // A view tells its memtables apart by their logs, and no file has such a number.
        let log = u64::MAX - start_bytes as u64;
        let memtables = MemtableSet::new(log, FIRST_UNCOMMITTED_SEQ);
        Self { memtables, start_bytes, end_bytes: start_bytes }
    }

    /// Lays the writes of `record` over `reader`. The record may only have grown since the last call.
    pub fn over<'a>(&mut self, record: &[u8], reader: Reader<'a>) -> Reader<'a> {
        self.extend(record);
        self.lay_over(reader)
    }

    fn extend(&mut self, record: &[u8]) {
        for op in Op::all_in(&record[self.end_bytes..]) {
            self.memtables.apply(&op, Horizon::no_readers);
        }
        self.end_bytes = record.len();
    }

    fn lay_over<'a>(&self, reader: Reader<'a>) -> Reader<'a> {
        let Some(mut memtable) = self.memtables.memtable(reader.keyspace.id).cloned() else {
            return reader;
        };
        memtable.own_seq = Some(self.memtables.last_seq);
        let view = reader.view.with_memtable(memtable);
        reader.through(Arc::new(view))
    }
}

/// A transaction's own writes. They are applied only when a read needs them.
///
/// A memtable cannot forget a write. So a savepoint starts a new overlay, which a rollback drops,
/// and older overlays are merged as they pile up.
#[derive(Default)]
pub(crate) struct OverlayStack {
    /// Oldest first. Each starts in the record where the one before it ends.
    overlays: Vec<Overlay>,
    /// The length of the record at the latest savepoint.
    savepoint_bytes: usize,
}

impl OverlayStack {
    /// How much of the record it holds.
    pub fn applied_bytes(&self) -> usize {
        self.overlays.last().map_or(0, |newest| newest.end_bytes)
    }

    /// Lays the writes of `record` over `reader`.
    pub fn over<'a>(&mut self, record: &[u8], reader: Reader<'a>) -> Reader<'a> {
        if self.applied_bytes() < record.len() {
            self.catch_up(record);
        }
        self.overlays.iter().fold(reader, |reader, overlay| overlay.lay_over(reader))
    }

    pub fn note_savepoint(&mut self, record_bytes: usize) {
        self.savepoint_bytes = record_bytes;
    }

    /// Forgets at least the writes past `record_bytes`. The next read applies any others again.
    pub fn roll_back(&mut self, record_bytes: usize) {
        self.overlays.retain(|overlay| overlay.end_bytes <= record_bytes);
        self.savepoint_bytes = record_bytes;
    }

    fn catch_up(&mut self, record: &[u8]) {
        if self.applied_bytes() <= self.savepoint_bytes {
            self.push_merged(&record[..self.savepoint_bytes]);
            self.overlays.push(Overlay::starting_at(self.savepoint_bytes));
        }
        if let Some(newest) = self.overlays.last_mut() {
            newest.extend(record);
        }
    }

    /// Applies the rest of `record`, in one overlay with those before it that are of like size.
    fn push_merged(&mut self, record: &[u8]) {
        let mut merged = self.overlays.pop_if(|newest| newest.end_bytes == record.len());
        let is_small = |older: &mut Overlay| {
            older.end_bytes - older.start_bytes <= OVERLAY_RATIO * (record.len() - older.end_bytes)
        };
        while let Some(older) = self.overlays.pop_if(is_small) {
            merged = Some(older);
        }
        let mut merged = merged.unwrap_or_else(|| Overlay::starting_at(self.applied_bytes()));
        merged.extend(record);
        if merged.start_bytes < merged.end_bytes {
            self.overlays.push(merged);
        }
    }
}
