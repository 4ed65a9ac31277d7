use std::sync::Arc;

use smallvec::SmallVec;

use super::{Op, Turn};
use crate::limits::{MAX_BATCH_BYTES, check_size};
use crate::version::Space;
use crate::{Error, Result};

/// The writes of a batch or a transaction, already encoded as their log record.
#[derive(Default)]
pub(crate) struct Writes {
    pub record: Vec<u8>,
    pub count: usize,
    /// Sorted by id.
    spaces: SmallVec<[Arc<Space>; 2]>,
    has_merges: bool,
    /// Why the first bad write was refused. The commit then fails with it.
    refusal: Option<Error>,
}

impl Writes {
    #[inline]
    pub fn push(&mut self, space: &Arc<Space>, op: &Op<'_>) {
        let len = self.record.len() + op.max_encoded_len();
        if let Err(error) =
            op.check_limits().and_then(|()| check_size("batch", len, MAX_BATCH_BYTES))
        {
            self.refuse(error);
        }
        if self.refusal.is_some() {
            return;
        }
        if let Err(place) = self.spaces.binary_search_by_key(&space.id, |known| known.id) {
            self.spaces.insert(place, space.clone());
        }
        self.record.reserve(op.max_encoded_len().max(128));
        op.encode(&mut self.record);
        self.has_merges |= op.is_merge();
        self.count += 1;
    }

    pub fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(error);
    }

    pub fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub fn commit(&self, turn: &mut Turn<'_>) -> Result<()> {
        match self.record.is_empty() {
            true => Ok(()),
            false => turn.commit(&self.spaces, &self.record, self.has_merges),
        }
    }
}
