//! A read for a write, made before the write lock is taken so that no writer waits for the disk.

use std::sync::Arc;

use seekless_sstable::{Bytes, Seq};

use super::{FixedTime, Reader, Resolution, written_since};
use crate::Result;

pub(crate) struct EarlyRead {
    pub resolution: Resolution,
    /// `None` unless it was asked for. It means nothing if the key does not exist.
    pub value: Option<Bytes>,
    seq: Seq,
    tree_version: u64,
    time: Option<Arc<FixedTime>>,
}

impl EarlyRead {
    /// If the keyspace has expiring keys, the reader's time must be fixed.
    pub fn new(reader: &Reader<'_>, key: &[u8], wants_value: bool) -> Result<Self> {
        let mut value = wants_value.then(Bytes::default);
        Ok(Self {
            resolution: reader.resolve(key, value.as_mut())?,
            value,
            seq: reader.seq,
            tree_version: reader.view.tree_version,
            time: reader.time.clone(),
        })
    }

    /// The key's value, if it has one and that was asked for.
    pub fn found(&self) -> Option<&[u8]> {
        self.value.as_deref().filter(|_| self.resolution.exists)
    }

    /// Whether `latest` would read the same. With the same tables, only a memtable can have a later
    /// write, so memory answers.
    pub fn is_current(&self, key: &[u8], latest: &Reader<'_>) -> bool {
        let is_on_time = match (&self.time, &latest.time) {
            (Some(then), Some(now)) => then.is_valid_at(now.now()),
            _ => self.resolution.expires_at.is_none(),
        };
        is_on_time
            && latest.view.check().is_ok()
            && latest.view.tree_version == self.tree_version
            && !written_since::key_in_memtables(key, self.seq, latest.view.levels())
    }
}
