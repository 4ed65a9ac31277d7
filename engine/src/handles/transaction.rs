use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::sync::Mutex;
use seekless_sstable::KeyRange;

use super::snapshot::{Expiry, OpenSnapshot};
use crate::engine::Owner;
use crate::read::{FixedTime, Footprint, Premises, Reader};
use crate::version::Space;
use crate::write::{Op, Overlay, Turn};
use crate::{Batch, Bytes, Durability, Error, Keyspace, Result};

/// An optimistic, serializable transaction across keyspaces.
///
/// It reads the instant at which it began, under its own writes, and keeps no writer waiting. Its
/// reads repeat, since for it no key expires meanwhile. Its commit fails with [`Error::Conflict`]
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
    reads: Mutex<Vec<(Arc<Space>, Footprint)>>,
}

impl Transaction {
    pub(super) fn new(owner: &Arc<Owner>) -> Self {
        let engine = &owner.engine;
        let begin = || (OpenSnapshot::new(owner.clone(), Expiry::Stops), engine.clock().now());
        let (snapshot, now) = if engine.folder.is_inherited() {
            begin()
        } else {
            engine.commits_in_flight.between(begin)
        };
        Self {
            snapshot,
            time: FixedTime::new(now),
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
        let engine = &self.batch.owner.engine;
        let writes = &self.batch.writes;
        writes.check()?;
        engine.folder.check_not_inherited()?;
        // With no writes, it takes its place in the order at the instant that it read.
        if writes.count == 0 {
            return Ok(());
        }
        let commit = || {
            engine.write(durability, |turn| {
                self.check_reads(turn)?;
                writes.commit(turn)
            })
        };
        match self.premises() {
            Some(premises) => engine.commits_in_flight.during(premises, commit),
            None => commit(),
        }
    }

    /// `None` if only a write could change what it has read.
    fn premises(&self) -> Option<Premises> {
        let reads = self.reads.lock();
        let spaces = reads.iter().map(|(space, _)| (space.id, space));
        let pinned: BTreeMap<_, _> =
            spaces.filter(|(id, _)| self.snapshot.pinned.contains_key(id)).collect();
        let rewrites = pinned.values().map(|&space| (space.clone(), space.view().rewrites));
        (!pinned.is_empty())
            .then(|| Premises { time: self.time.clone(), rewrites: rewrites.collect() })
    }

    /// Fails unless each read would give the same now.
    fn check_reads(&self, turn: &mut Turn<'_>) -> Result<()> {
        let began_at = self.snapshot.seq;
        if !self.snapshot.pinned.is_empty() && !self.time.is_valid_at(turn.now()) {
            return Err(Error::Conflict);
        }
        for (space, footprint) in self.reads.lock().iter() {
            space.check()?;
            let is_written =
                turn.last_seq() > began_at && footprint.changed_since(began_at, &space.view())?;
            if is_written || self.is_rewritten(space, footprint) {
                return Err(Error::Conflict);
            }
        }
        Ok(())
    }

    /// Whether a compaction has changed what it read. That leaves no sequence number to go by, so
    /// the rows are compared. If they cannot be read, the next attempt meets the error itself.
    fn is_rewritten(&self, space: &Arc<Space>, footprint: &Footprint) -> bool {
        let pinned = self.snapshot.pinned.get(&space.id);
        let Some(pinned) = pinned.filter(|pinned| pinned.rewrites != space.view().rewrites) else {
            return false;
        };
        let reader = || Reader {
            time: Some(FixedTime::new(self.time.now())),
            ..Reader::at(&self.batch.owner.engine, space, self.snapshot.seq)
        };
        !footprint.reads_alike(reader().through(pinned.clone()), reader()).unwrap_or(false)
    }

    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let reader = Reader { time: Some(self.time.clone()), ..self.snapshot.reader(keyspace) };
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
