//! Turning some merges into puts before they are logged.
//!
//! A merge is normally stored as an operand, with no read. It is folded into a put of the whole
//! value in two cases:
//!
//! - The key's value expires. The put keeps the expiry, or starts afresh if that has passed. No
//!   operand therefore ever lies on an expiring value, and no answer depends on when a compaction
//!   happened to run.
//! - The key has had many operands in a row. The put keeps reads of a hot counter short.

use std::sync::Arc;

use seekless_sstable::{Kind, Timestamp, Version};

use super::{Op, Overlay, WriteBatch, WriteLock};
use crate::Result;
use crate::catalog::{KeyspaceState, Store};
use crate::memtable::IndexHash;
use crate::read::{EarlyRead, Reader};

const MAX_REWRITTEN_BYTES_PER_OPERAND: usize = 128;
/// A batch holds no more than this of values that it has read early.
const MAX_EARLY_BYTES: usize = 64 << 20;

/// The reads that folding is likely to need, made before the write lock is taken. Each has the place
/// of its merge in the record, and they come in that order.
#[derive(Default)]
pub(super) struct MergeReads {
    reads: Vec<(usize, EarlyRead)>,
    size_bytes: usize,
}

impl MergeReads {
    #[inline]
    pub fn of_op(store: &Store, keyspace: &Arc<KeyspaceState>, op: &Op<'_>) -> Self {
        let mut reads = Self::default();
        if let Some((key, _)) = as_merge(op) {
            reads.read(store, keyspace, 0, key);
        }
        reads
    }

    pub fn of_batch(store: &Store, batch: &WriteBatch) -> Self {
        let mut reads = Self::default();
        for (place, op) in Op::all_in(&batch.record).enumerate().take_while(|_| batch.has_merges) {
            if let Some((key, _)) = as_merge(&op).filter(|_| reads.size_bytes < MAX_EARLY_BYTES) {
                reads.read(store, keyspace_of(&op, &batch.keyspaces), place, key);
            }
        }
        reads
    }

    /// A read that fails here is made again under the lock, which decides what the failure means.
    fn read(&mut self, store: &Store, keyspace: &Arc<KeyspaceState>, place: usize, key: &[u8]) {
        let reader = Reader::now(store, keyspace).at_one_time();
        let newest = reader.view.memtables.first();
        let allowance =
            newest.and_then(|memtable| memtable.rows.operand_allowance(key, IndexHash::of(key)));
        let is_due = allowance == Some(0);
        if !is_due && !reader.view.has_expiring() {
            return;
        }
        let read = EarlyRead::new(&reader, key, is_due).and_then(|read| {
            let needs_value = read.resolution.expires_at.is_some() && read.value.is_none();
            if needs_value { EarlyRead::new(&reader, key, true) } else { Ok(read) }
        });
        if let Ok(read) = read {
            self.size_bytes += size_of::<EarlyRead>() + read.found().map_or(0, <[u8]>::len);
            self.reads.push((place, read));
        }
    }

    fn at(&self, place: usize) -> Option<&EarlyRead> {
        let index = self.reads.binary_search_by_key(&place, |(place, _)| *place).ok()?;
        Some(&self.reads[index].1)
    }
}

/// One merge, with what its key holds now.
struct Merge<'a> {
    key: &'a [u8],
    operand: &'a [u8],
    reader: Reader<'a>,
    /// A read of the key that still holds.
    early: Option<&'a EarlyRead>,
}

/// A key's whole value after a merge.
struct Folded {
    value: Vec<u8>,
    expires_at: Option<Timestamp>,
    /// How many operands lay under this one.
    operands: usize,
}

impl Merge<'_> {
    fn lies_on_expiring_value(&self) -> Result<bool> {
        let resolution = match self.early {
            Some(early) => early.resolution,
            None if self.reader.view.has_expiring() => self.reader.resolve(self.key, None)?,
            None => return Ok(false),
        };
        Ok(resolution.expires_at.is_some())
    }

    fn folded(&self) -> Result<Folded> {
        let read_now;
        let base = match self.early.filter(|early| early.value.is_some()) {
            Some(early) => early,
            None => {
                read_now = EarlyRead::new(&self.reader, self.key, true)?;
                &read_now
            }
        };
        Ok(Folded {
            value: self.reader.view.settings.operator()?.apply(
                self.key,
                base.found(),
                &[self.operand],
            )?,
            expires_at: base.resolution.expires_at.filter(|_| base.resolution.exists),
            operands: base.resolution.operands,
        })
    }
}

impl WriteLock<'_> {
    /// The record to log in place of `record`.
    pub(super) fn fold_merges(
        &mut self,
        keyspaces: &[Arc<KeyspaceState>],
        record: &[u8],
        reads: &MergeReads,
    ) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(record.len());
        let mut overlay = Overlay::default();
        for (place, op) in Op::all_in(record).enumerate() {
            if let Some((key, operand)) = as_merge(&op) {
                let reader = overlay.over(&out, self.latest(keyspace_of(&op, keyspaces)));
                let early = reads.at(place).filter(|early| early.is_current(key, &reader));
                if let Some(folded) =
                    self.fold(&Merge { key, operand, reader, early }, &mut overlay)?
                {
                    Op::put(op.keyspace(), key, &folded.value, folded.expires_at).encode(&mut out);
                    continue;
                }
            }
            op.encode(&mut out);
        }
        Ok(out)
    }

    /// The put to log in place of this merge, if there should be one.
    fn fold(&mut self, merge: &Merge<'_>, overlay: &mut Overlay) -> Result<Option<Folded>> {
        merge.reader.view.settings.operator()?.check_operand(merge.operand)?;
        if merge.lies_on_expiring_value()? {
            return merge.folded().map(Some);
        }

        let id = merge.reader.keyspace.id;
        let key = merge.key;
        let hash = IndexHash::of(key);
        let writers = [overlay.memtables.writer(id), self.state.memtables.writer(id)];
        let mut holders = writers
            .into_iter()
            .flatten()
            .filter_map(|writer| Some((writer.rows().operand_allowance(key, hash)?, writer)));
        // The newest memtable that has the key says whether its allowance is used up.
        let Some((0, writer)) = holders.next() else {
            return Ok(None);
        };
        // This fold only saves time, so a failure is left for a reader of the key to meet.
        let Ok(folded) = merge.folded() else {
            writer.set_operand_allowance(key, hash, u32::MAX);
            return Ok(None);
        };
        // A large value that came from a table is not worth rewriting for a few operands.
        let due_operands = folded.value.len() / MAX_REWRITTEN_BYTES_PER_OPERAND;
        let still_allowed = due_operands.saturating_sub(folded.operands);
        writer.set_operand_allowance(key, hash, still_allowed as u32);
        Ok((still_allowed == 0).then_some(folded))
    }
}

/// The key and the operand.
#[inline]
fn as_merge<'a>(op: &Op<'a>) -> Option<(&'a [u8], &'a [u8])> {
    match op {
        Op::Row(_, key, Version { kind: Kind::Merge, bytes, .. }) => Some((key, bytes)),
        _ => None,
    }
}

fn keyspace_of<'a>(op: &Op<'_>, sorted: &'a [Arc<KeyspaceState>]) -> &'a Arc<KeyspaceState> {
    &sorted[sorted.partition_point(|keyspace| keyspace.id < op.keyspace())]
}
