use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use seekless_sstable::KeyRange;

use super::snapshot::OpenSnapshot;
use crate::engine::Owner;
use crate::read::{Footprint, Reader};
use crate::version::Space;
use crate::write::{Op, Overlay};
use crate::{Batch, Bytes, Durability, Error, Keyspace, Result};

/// An optimistic, serializable transaction across keyspaces.
///
/// It reads the instant at which it began, under its own writes, and takes no lock. Its commit
/// fails with [`Error::Conflict`] if anything that it read has been written since, by a transaction
/// or not. A scan counts as a read of its whole range, and a cursor of its whole keyspace.
/// Dropping it discards it. [`Db::transact`](crate::Db::transact) retries for you.
///
#[doc = example!()]
/// let mut tx = db.transaction();
/// if !tx.contains(&db, "name/ada")? {
///     tx.put(&db, "name/ada", "user 1");
/// }
/// db.put("name/ada", "user 2")?;
/// assert!(matches!(tx.commit(), Err(seekless::Error::Conflict)));
#[doc = end!()]
#[must_use = "a transaction writes nothing until it is committed"]
pub struct Transaction {
    snapshot: OpenSnapshot,
    batch: Batch,
    overlay: Mutex<Overlay>,
    reads: Mutex<Vec<(Arc<Space>, Footprint)>>,
}

impl Transaction {
    pub(super) fn new(owner: &Arc<Owner>) -> Self {
        Self {
            snapshot: OpenSnapshot::new(owner.clone()),
            batch: Batch::new(owner.clone()),
            overlay: Mutex::default(),
            reads: Mutex::default(),
        }
    }

    read_methods!();
    write_methods!();

    /// Commits with the database's durability. After [`Error::Conflict`], nothing was written.
    pub fn commit(self) -> Result<()> {
        let durability = self.batch.owner.engine.options.durability;
        self.commit_with(durability)
    }

    /// Commits with `durability`.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        let (writes, began_at) = (&self.batch.writes, self.snapshot.seq);
        writes.check()?;
        // With no writes, it takes its place in the order at the instant that it read.
        if writes.count == 0 {
            return Ok(());
        }
        self.batch.owner.engine.write(durability, |turn| {
            for (space, footprint) in self.reads.lock().iter() {
                space.check()?;
                if turn.last_seq() > began_at && footprint.changed_since(began_at, &space.view())? {
                    return Err(Error::Conflict);
                }
            }
            writes.commit(turn)
        })
    }

    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let reader = self.snapshot.reader(keyspace);
        self.overlay.lock().over(&self.batch.writes.record, reader)
    }

    fn depends_on(&self, keyspace: &Keyspace, footprint: impl FnOnce() -> Footprint) {
        self.reads.lock().push((keyspace.space.clone(), footprint()));
    }

    fn push(&mut self, keyspace: &Keyspace, op: &Op<'_>) {
        self.batch.push(keyspace, op);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("writes", &self.batch.len()).finish_non_exhaustive()
    }
}
