//! Transactions, and their place in the serial order.
//!
//! One that only reads takes its place at its beginning, so every read must match the model as it
//! was then. One that writes takes its place at its commit, so its reads must also match the model
//! as it is then. An exclusive one takes its place at its beginning, unless its own thread has written
//! since. No transaction may conflict unless a key that decided one of its answers has changed.

use std::mem;
use std::time::{Duration, SystemTime};

use seekless::{Error, Result, Savepoint, Transaction};

use super::reads::Frozen;
use super::writes::{Timed, after, has_effect, make};
use super::{Keyspaces, Session, Trial};
use crate::data::Interval;
use crate::history::{Slot, Step, Write};
use crate::model::{Row, Rows, Shown, Space, State};

pub struct OpenTransaction {
    pub handle: Transaction,
    pub keyspaces: Keyspaces,
    pub record: Record,
}

/// What a transaction began with, and what it has done.
pub struct Record {
    start: State,
    pub began_at: SystemTime,
    /// How many writes of the session it sees.
    writes_seen: usize,
    reads: Vec<PastRead>,
    writes: Vec<Timed>,
    /// Each with the number of writes before it.
    savepoints: Vec<(Savepoint, usize)>,
}

struct PastRead {
    space: Space,
    /// The keys that decided its answer.
    seen: Vec<Interval>,
    /// The transaction's own writes that came before it, even if they were undone later.
    own_writes: Vec<Timed>,
}

impl Record {
    /// What it should read, whatever has happened since it began.
    pub fn rows(&self, space: Space) -> Rows {
        after(&self.start, &self.writes, self.began_at).rows(space).clone()
    }

    pub fn note_read(&mut self, space: Space, seen: Vec<Interval>) {
        self.reads.push(PastRead { space, seen, own_writes: self.writes.clone() });
    }

    /// Asserts that each read would give the same if the transaction ran on `state` at `now`.
    fn assert_serial(&self, state: &State, now: SystemTime) {
        for read in &self.reads {
            let was = self.replay(read, &self.start, self.began_at);
            let is = self.replay(read, state, now);
            for keys in &read.seen {
                let [was, is] = [&was, &is].map(|rows| {
                    let rows = rows.within(keys, self.began_at);
                    Vec::from_iter(rows.map(|(key, row)| (Shown(key), Shown(&row.value))))
                });
                assert_eq!(was, is, "a transaction committed though a read would now differ");
            }
        }
    }

    /// The rows that `read` would meet. For a transaction, its own writes do not age.
    fn replay(&self, read: &PastRead, state: &State, now: SystemTime) -> Rows {
        let mut stopped = State::default();
        *stopped.rows_mut(read.space) = state.rows(read.space).stopped_at(now);
        after(&stopped, &read.own_writes, self.began_at).rows(read.space).clone()
    }

    /// Whether anything that it saw has been written, has crossed its expiry, or has been
    /// changed by a compaction.
    fn may_conflict(&self, written: &[(Space, Interval)], state: &State, now: SystemTime) -> bool {
        let is_disturbed = |space: Space, keys: &Interval| {
            let overlaps =
                |(other, others): &(Space, Interval)| *other == space && others.overlaps(keys);
            let has_changed = |(key, row): (&[u8], &Row)| {
                let was = row.is_live(self.began_at).then_some(row);
                keys.contains(key)
                    && (row.is_live(now) != was.is_some() || state.rows(space).get(key, now) != was)
            };
            written[self.writes_seen..].iter().any(overlaps)
                || self.start.rows(space).stored().any(has_changed)
        };
        self.reads.iter().any(|read| read.seen.iter().any(|keys| is_disturbed(read.space, keys)))
    }
}

impl Session {
    pub(super) fn savepoint(&mut self, slot: Slot) {
        if let Some(OpenTransaction { handle, record, .. }) = self.transactions.get_mut(&slot) {
            record.savepoints.push((handle.savepoint(), record.writes.len()));
        }
    }

    pub(super) fn roll_back(&mut self, slot: Slot, passed: usize) -> Result<()> {
        if let Some(OpenTransaction { handle, record, .. }) = self.transactions.get_mut(&slot) {
            record.savepoints.truncate(record.savepoints.len().saturating_sub(passed).max(1));
            if let Some((savepoint, writes)) = record.savepoints.last() {
                handle.rollback_to(savepoint)?;
                record.writes.truncate(*writes);
            }
        }
        Ok(())
    }
}

impl Trial {
    pub(super) fn begin(&mut self, session: &mut Session, slot: Slot) -> Result<()> {
        self.track(session, slot, session.db.transaction())
    }

    fn track(&mut self, session: &mut Session, slot: Slot, handle: Transaction) -> Result<()> {
        let Frozen { handle, keyspaces, state } = self.freeze(session, handle)?;
        let record = Record {
            start: state,
            began_at: self.clock.now(),
            writes_seen: session.written.len(),
            reads: Vec::new(),
            writes: Vec::new(),
            savepoints: Vec::new(),
        };
        session.transactions.insert(slot, OpenTransaction { handle, keyspaces, record });
        Ok(())
    }

    pub(super) fn exclusive(
        &mut self,
        session: &mut Session,
        slot: Slot,
        steps: &[Step],
    ) -> Result<()> {
        let db = session.db.clone();
        let mut finished = None;
        let outcome = db.transact_exclusively(Duration::MAX, |tx| {
            // The session owns its transactions, so another stands in for this one meanwhile.
            self.track(session, slot, mem::replace(tx, db.transaction()))?;
            let taken = steps.iter().try_for_each(|step| self.take(session, step));
            let OpenTransaction { handle, record, .. } =
                session.transactions.remove(&slot).unwrap();
            *tx = handle;
            taken.and_then(|()| self.follow_compactions(session))?;
            finished = Some(record);
            Ok(())
        });
        let Some(record) = finished else {
            return outcome;
        };
        if session.written.len() > record.writes_seen {
            return self.judge(session, &record, outcome);
        }
        self.note_faults();
        if matches!(outcome, Err(Error::Conflict)) {
            // A write that failed may have reached the memtables.
            assert!(self.is_hurt || self.has_crashed(), "an exclusive transaction conflicted");
            return Ok(());
        }
        self.conclude(session, &record.writes, outcome, self.setup.durability)
    }

    pub(super) fn write_in(
        &mut self,
        session: &mut Session,
        slot: Slot,
        write: Write,
    ) -> Result<()> {
        let keyspace = self.keyspace(session, write.space())?;
        if let Some(open) = session.transactions.get_mut(&slot) {
            make!(write, open.handle, &keyspace);
            open.keyspaces.insert(write.space(), keyspace);
            let (write, mut time) = self.timed(write);
            if let Write::PutWithTtl(.., 0) = write {
                // It has expired even by the transaction's own time.
                time = time.min(open.record.began_at);
                self.clock.note_expiry(time);
            }
            open.record.writes.push((write, time));
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, session: &mut Session, slot: Slot) -> Result<()> {
        let Some(OpenTransaction { handle, record, .. }) = session.transactions.remove(&slot)
        else {
            return Ok(());
        };
        self.follow_compactions(session)?;
        self.judge(session, &record, handle.commit())
    }

    /// Checks the `outcome` of a commit that takes its place in the order now.
    fn judge(&mut self, session: &mut Session, record: &Record, outcome: Result<()>) -> Result<()> {
        let now = self.clock.now();
        self.note_faults();
        if matches!(outcome, Err(Error::Conflict)) {
            // Rows that could not be read, or a write that failed, are cause enough.
            let has_cause = self.is_hurt
                || self.has_crashed()
                || has_effect(&record.writes)
                    && record.may_conflict(&session.written, self.state(), now);
            assert!(has_cause, "a transaction conflicted with nothing");
            return Ok(());
        }
        if outcome.is_ok() && has_effect(&record.writes) {
            record.assert_serial(self.state(), now);
        }
        self.conclude(session, &record.writes, outcome, self.setup.durability)
    }
}
