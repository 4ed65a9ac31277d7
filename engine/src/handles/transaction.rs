use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seekless_sstable::{KeyRange, Timestamp};

use super::snapshot::OpenSnapshot;
use crate::base::sync::Mutex;
use crate::catalog::SnapshotKind;
use crate::db::{Engine, Role};
use crate::read::{FixedTime, KeyspaceReads, ReadSet, Reader};
use crate::write::{Op, Overlay};
use crate::{Batch, Bytes, Durability, Keyspace, Result};

/// An optimistic, serializable transaction across keyspaces.
///
/// It reads the instant at which it began, under its own writes, and keeps no writer waiting. Its
/// reads repeat, since for it no key expires meanwhile. Its commit fails with [`Conflict`](crate::Error::Conflict)
/// if anything that it read has since been written, has expired, or was changed by a compaction
/// filter. A scan counts as a read of its whole range, and a cursor of its whole keyspace.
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
    time: Arc<FixedTime>,
    batch: Batch,
    overlay: Mutex<Overlay>,
    reads: Mutex<ReadSet>,
}

impl Transaction {
    pub(super) fn new(engine: &Arc<Engine>) -> Self {
        let begin = || {
            (
                OpenSnapshot::new(engine.clone(), SnapshotKind::Transaction),
                engine.store.clock().now(),
            )
        };
        let (snapshot, now) = match engine.role() {
            Ok(Role::Writer(writer)) => writer.commits_in_flight.between(begin),
            _ => begin(),
        };
        let time = FixedTime::new(now);
        Self {
            reads: Mutex::new(ReadSet::new(snapshot.seq, time.clone())),
            snapshot,
            time,
            batch: Batch::new(engine.clone()),
            overlay: Mutex::default(),
        }
    }

    read_methods!();
    write_methods!();

    /// Commits with the database's durability. After [`Conflict`](crate::Error::Conflict), nothing was written.
    pub fn commit(self) -> Result<()> {
        let durability = self.batch.engine.store.options.durability;
        self.commit_with(durability)
    }

    /// Commits with `durability`.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        let Batch { engine, writes } = &self.batch;
        writes.check()?;
        engine.store.status.check_not_inherited()?;
        // With no writes, it takes its place in the order at the instant that it read.
        if writes.count == 0 {
            return Ok(());
        }
        engine.writer()?.commit_transaction(self.reads.into_inner(), writes, durability)
    }

    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let reader = Reader { time: Some(self.time.clone()), ..self.snapshot.reader(keyspace) };
        self.overlay.lock().over(&self.batch.writes.record, reader)
    }

    fn note_read(&self, keyspace: &Keyspace, add: impl FnOnce(&mut KeyspaceReads)) {
        // A keyspace of another database fails the read itself.
        if keyspace.check_belongs_to(&self.batch.engine).is_ok() {
            add(self.reads.lock().of(&keyspace.state, self.snapshot.pinned.get(&keyspace.id())));
        }
    }

    /// A row with no time to live has expired for the transaction too, though its time stands still.
    fn expiry_after(&self, keyspace: &Keyspace, ttl: Duration) -> Timestamp {
        let expiry = keyspace.expiry_after(ttl);
        if ttl.as_millis() == 0 { expiry.min(self.time.now()) } else { expiry }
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
