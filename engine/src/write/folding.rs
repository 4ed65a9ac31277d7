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

use seekless_sstable::{Bytes, Kind, Timestamp, Version};

use super::{Op, Overlay, Turn};
use crate::Result;
use crate::memtable::IndexHash;
use crate::read::Reader;
use crate::version::Space;

const MAX_REWRITTEN_BYTES_PER_OPERAND: usize = 128;

/// A key's whole value after a merge.
struct Folded {
    value: Vec<u8>,
    expires_at: Option<Timestamp>,
    /// How many operands lay under this one.
    operands: usize,
}

impl Turn<'_> {
    /// The record to log in place of `record`.
    pub(super) fn fold_merges(&mut self, spaces: &[Arc<Space>], record: &[u8]) -> Result<Vec<u8>> {
        let (mut out, mut overlay) = (Vec::with_capacity(record.len()), Overlay::default());
        for op in Op::all_in(record) {
            if let Op::Row(id, key, operand @ Version { kind: Kind::Merge, .. }) = op {
                let space = &spaces[spaces.partition_point(|space| space.id < id)];
                let reader = overlay.over(&out, self.latest(space));
                if let Some(folded) = self.fold(&reader, &mut overlay, key, operand.bytes)? {
                    Op::put(id, key, &folded.value, folded.expires_at).encode(&mut out);
                    continue;
                }
            }
            op.encode(&mut out);
        }
        Ok(out)
    }

    /// The put to log in place of this merge, if there should be one.
    fn fold(
        &mut self,
        reader: &Reader<'_>,
        overlay: &mut Overlay,
        key: &[u8],
        operand: &[u8],
    ) -> Result<Option<Folded>> {
        reader.view.settings.operator()?.check_operand(operand)?;
        if reader.view.has_expiring() && reader.resolve(key, None)?.expires_at.is_some() {
            return merged(reader, key, operand).map(Some);
        }

        let (id, hash) = (reader.space.id, IndexHash::of(key));
        let writers = [overlay.memtables.writer(id), self.writer.memtables.writer(id)];
        let mut holders = (writers.into_iter().flatten())
            .filter_map(|writer| Some((writer.operand_allowance(key, hash)?, writer)));
        // The newest memtable that has the key says whether its allowance is used up.
        let Some((0, writer)) = holders.next() else {
            return Ok(None);
        };
        // This fold only saves time, so a failure is left for a reader of the key to meet.
        let Ok(folded) = merged(reader, key, operand) else {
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

fn merged(reader: &Reader<'_>, key: &[u8], operand: &[u8]) -> Result<Folded> {
    let mut value = Bytes::default();
    let base = reader.resolve(key, Some(&mut value))?;
    let operator = reader.view.settings.operator()?;
    Ok(Folded {
        value: operator.apply(key, base.exists.then_some(&value), &[operand])?,
        expires_at: base.expires_at.filter(|_| base.exists),
        operands: base.operands,
    })
}
