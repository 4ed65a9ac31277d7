use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::key_range;
use crate::base::clock::to_timestamp;
use crate::db::Engine;
use crate::write::{Op, WriteBatch};
use crate::{Durability, Keyspace, Result};

/// Writes to any keyspaces of one database, which take effect in order and all at once.
///
/// Adding a write cannot fail. One that is past a limit makes the commit fail instead, with
/// nothing written. Dropping a batch discards it.
///
#[doc = example!()]
/// let (todo, done) = (db.keyspace("todo")?, db.keyspace("done")?);
/// let mut batch = db.batch();
/// batch.delete(&todo, "wash up");
/// batch.put(&done, "wash up", "today");
/// batch.commit()?;
#[doc = end!()]
#[must_use = "a batch writes nothing until it is committed"]
pub struct Batch {
    pub(super) engine: Arc<Engine>,
    pub(super) writes: WriteBatch,
}

impl Batch {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let writes = WriteBatch::default();
        Self { engine, writes }
    }

    /// As [`Keyspace::put`].
    pub fn put(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.push(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), None));
    }

    /// As [`Keyspace::put_with_ttl`]. The time runs from this call.
    pub fn put_with_ttl(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) {
        let until = Some(keyspace.expiry_after(ttl));
        self.push(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), until));
    }

    /// As [`Keyspace::put_until`].
    pub fn put_until(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        time: SystemTime,
    ) {
        let until = Some(to_timestamp(time));
        self.push(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), until));
    }

    /// As [`Keyspace::merge`].
    pub fn merge(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) {
        self.push(keyspace, &Op::merge(keyspace.id(), key.as_ref(), operand.as_ref()));
    }

    /// As [`Keyspace::delete`].
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
        self.push(keyspace, &Op::delete(keyspace.id(), key.as_ref()));
    }

    /// As [`Keyspace::delete_range`].
    pub fn delete_range<K: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        range: impl RangeBounds<K>,
    ) {
        let range = key_range(&range);
        if !range.is_empty() {
            self.push(keyspace, &Op::DeleteRange(keyspace.id(), range));
        }
    }

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.writes.count
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of its log record, before large values are compressed.
    pub fn size_bytes(&self) -> usize {
        self.writes.size_bytes()
    }

    /// Commits with the database's durability.
    pub fn commit(self) -> Result<()> {
        let durability = self.engine.store.options.durability;
        self.commit_with(durability)
    }

    /// Commits with `durability`.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        self.writes.check()?;
        self.engine.writer()?.write_batch(&self.writes, durability)
    }

    #[inline]
    pub(super) fn push(&mut self, keyspace: &Keyspace, op: &Op<'_>) {
        match keyspace.check_belongs_to(&self.engine) {
            Ok(()) => self.writes.push(&keyspace.state, op),
            Err(error) => self.writes.refuse(error),
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish()
    }
}
