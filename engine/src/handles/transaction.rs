use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use seekless_sstable::KeyRange;

use super::read_view::{ReadView, Source};
use super::snapshot::OpenSnapshot;
use crate::base::sync::Mutex;
use crate::catalog::SnapshotKind;
use crate::db::{Engine, Role};
use crate::read::{FixedTime, KeyspaceReads, ReadSet, Reader, Scan};
use crate::write::{Op, Overlay};
use crate::{Batch, Durability, Keyspace, Result};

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
pub type Transaction = ReadView<TransactionSource>;

pub struct TransactionSource {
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
        Self(TransactionSource {
            reads: Mutex::new(ReadSet::new(snapshot.seq, time.clone())),
            snapshot,
            time,
            batch: Batch::new(engine.clone()),
            overlay: Mutex::default(),
        })
    }

    /// As [`Keyspace::put`].
    pub fn put(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.batch.put(keyspace, key, value);
    }

    /// As [`Keyspace::put_with_ttl`]. The time runs from this call.
    pub fn put_with_ttl(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) {
        let mut until = keyspace.expiry_after(ttl);
        if ttl.as_millis() == 0 {
            // It has expired for the transaction too, though its time stands still.
            until = until.min(self.0.time.now());
        }
        let op = Op::put(keyspace.id(), key.as_ref(), value.as_ref(), Some(until));
        self.0.batch.push(keyspace, &op);
    }

    /// As [`Keyspace::merge`].
    pub fn merge(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) {
        self.0.batch.merge(keyspace, key, operand);
    }

    /// As [`Keyspace::delete`].
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
        self.0.batch.delete(keyspace, key);
    }

    /// As [`Keyspace::delete_range`].
    pub fn delete_range<K: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        range: impl RangeBounds<K>,
    ) {
        self.0.batch.delete_range(keyspace, range);
    }

    /// Commits with the database's durability. After [`Conflict`](crate::Error::Conflict), nothing was written.
    pub fn commit(self) -> Result<()> {
        let durability = self.0.batch.engine.store.options.durability;
        self.commit_with(durability)
    }

    /// Commits with `durability`.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        let Batch { engine, writes } = &self.0.batch;
        writes.check()?;
        engine.store.status.check_not_inherited()?;
        // With no writes, it takes its place in the order at the instant that it read.
        if writes.count == 0 {
            return Ok(());
        }
        engine.writer()?.commit_transaction(self.0.reads.into_inner(), writes, durability)
    }
}

impl TransactionSource {
    fn note_read(&self, keyspace: &Keyspace, add: impl FnOnce(&mut KeyspaceReads)) {
        // A keyspace of another database fails the read itself.
        if keyspace.check_belongs_to(&self.batch.engine).is_ok() {
            add(self.reads.lock().of(&keyspace.state, self.snapshot.pinned.get(&keyspace.id())));
        }
    }
}

#[expect(private_interfaces, reason = "only the name of the trait is public")]
impl Source for TransactionSource {
    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let reader = Reader { time: Some(self.time.clone()), ..self.snapshot.reader(keyspace) };
        self.overlay.lock().over(&self.batch.writes.record, reader)
    }

    fn note_key(&self, keyspace: &Keyspace, key: &[u8]) {
        self.note_read(keyspace, |reads| reads.keys.push(key.into()));
    }

    fn scan(&self, keyspace: &Keyspace, range: KeyRange, prefix: &[u8]) -> Scan {
        self.note_read(keyspace, |reads| reads.ranges.push(range.clone()));
        self.reader(keyspace).scan(range, prefix.into())
    }
}

impl fmt::Debug for TransactionSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("writes", &self.batch.len()).finish_non_exhaustive()
    }
}
