use std::fmt;
use std::sync::Arc;

use crate::engine::Owner;
use crate::write::{Op, Writes};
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
    pub(super) owner: Arc<Owner>,
    pub(super) writes: Writes,
}

impl Batch {
    pub(super) fn new(owner: Arc<Owner>) -> Self {
        let writes = Writes::default();
        Self { owner, writes }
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
        let durability = self.owner.engine.options.durability;
        self.commit_with(durability)
    }

    /// Commits with `durability`.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        self.writes.check()?;
        self.owner.engine.write(durability, |turn| self.writes.commit(turn))
    }

    #[inline]
    pub(super) fn push(&mut self, keyspace: &Keyspace, op: &Op<'_>) {
        match keyspace.check_belongs_to(&self.owner) {
            Ok(()) => self.writes.push(&keyspace.space, op),
            Err(error) => self.writes.refuse(error),
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish()
    }
}
