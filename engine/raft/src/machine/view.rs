use std::ops::RangeBounds;

use seekless::{Bytes, Iter, Result, Snapshot};

use super::generations::Generation;

/// One instant of a [`StateMachine`](crate::StateMachine)'s rows, which later commands and
/// installed snapshots leave as it is.
///
/// Its reads may wait for the disk, so make them on a thread that may block.
#[derive(Clone, Debug)]
pub struct View {
    pub(super) instant: Snapshot,
    pub(super) generation: Generation,
}

impl View {
    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.instant.get(&self.generation, key)
    }

    /// Every row, in key order.
    pub fn iter(&self) -> Iter {
        self.instant.iter(&self.generation)
    }

    /// The rows whose keys lie in `range`.
    pub fn range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Iter {
        self.instant.range(&self.generation, range)
    }

    /// The rows whose keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.instant.prefix(&self.generation, prefix)
    }
}
