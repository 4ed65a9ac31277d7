use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seekless_sstable::Timestamp;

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

    write_methods!();

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.writes.count
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of its log record.
    pub fn size_bytes(&self) -> usize {
        self.writes.record.len()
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

    fn expiry_after(&self, keyspace: &Keyspace, ttl: Duration) -> Timestamp {
        keyspace.expiry_after(ttl)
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
