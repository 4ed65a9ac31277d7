use std::sync::Arc;

use smallvec::SmallVec;

use super::{Effect, Op};
use crate::base::limits::{MAX_BATCH_BYTES, check_size};
use crate::catalog::{KeyspaceId, KeyspaceState};
use crate::{Error, Result};

/// The writes of a batch or a transaction, already encoded as their log record.
#[derive(Default)]
pub(crate) struct WriteBatch {
    pub record: Vec<u8>,
    pub count: usize,
    /// How much shorter compression has made the record.
    saved_bytes: usize,
    /// Sorted by id.
    pub(super) keyspaces: SmallVec<[Arc<KeyspaceState>; 2]>,
    pub(super) has_merges: bool,
    pub(super) effect: Effect,
    /// Why the first bad write was refused. The commit then fails with it.
    refusal: Option<Error>,
}

/// What a [`WriteBatch`] held at one moment.
#[derive(Clone, Debug)]
pub(crate) struct BatchMark {
    pub record_bytes: usize,
    saved_bytes: usize,
    count: usize,
    keyspaces: SmallVec<[KeyspaceId; 2]>,
    has_merges: bool,
    effect: Effect,
    is_refused: bool,
}

impl WriteBatch {
    #[inline]
    pub fn push(&mut self, keyspace: &Arc<KeyspaceState>, op: &Op<'_>) {
        let len = self.size_bytes() + op.max_encoded_len() + op.saved_bytes();
        if let Err(error) =
            op.check_limits().and_then(|()| check_size("batch", len, MAX_BATCH_BYTES))
        {
            self.refuse(error);
        }
        if self.refusal.is_some() {
            return;
        }
        if let Err(place) = self.keyspaces.binary_search_by_key(&keyspace.id, |known| known.id) {
            self.keyspaces.insert(place, keyspace.clone());
        }
        op.compressed(keyspace, |op| {
            self.record.reserve(op.max_encoded_len().max(128));
            op.encode(&mut self.record);
            self.saved_bytes += op.saved_bytes();
        });
        self.has_merges |= op.is_merge();
        self.effect = self.effect.max(op.effect());
        self.count += 1;
    }

    /// What counts towards the limit: the size of the record, with no value compressed.
    pub fn size_bytes(&self) -> usize {
        self.record.len() + self.saved_bytes
    }

    pub fn mark(&self) -> BatchMark {
        BatchMark {
            record_bytes: self.record.len(),
            saved_bytes: self.saved_bytes,
            count: self.count,
            keyspaces: self.keyspaces.iter().map(|keyspace| keyspace.id).collect(),
            has_merges: self.has_merges,
            effect: self.effect,
            is_refused: self.refusal.is_some(),
        }
    }

    /// Undoes all that was pushed or refused since `mark`.
    pub fn rewind(&mut self, mark: &BatchMark) {
        self.record.truncate(mark.record_bytes);
        self.saved_bytes = mark.saved_bytes;
        self.count = mark.count;
        self.keyspaces.retain(|keyspace| mark.keyspaces.binary_search(&keyspace.id).is_ok());
        self.has_merges = mark.has_merges;
        self.effect = mark.effect;
        self.refusal.take_if(|_| !mark.is_refused);
    }

    pub fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(error);
    }

    pub fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}
