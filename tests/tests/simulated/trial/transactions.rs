//! Transactions, and their place in the serial order.
//!
//! One that only reads takes its place at its beginning, so every read must match the model as it
//! was then. One that writes takes its place at its commit, so its reads must also match the model
//! as it is then.

use std::time::SystemTime;

use seekless::{Error, Result, Transaction};

use super::reads::Frozen;
use super::writes::{Timed, after, has_effect, make};
use super::{Keyspaces, Session, Trial};
use crate::data::Interval;
use crate::history::{Read, Slot, Write};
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
}

struct PastRead {
    space: Space,
    /// The keys that decided its answer.
    seen: Vec<Interval>,
    /// The keys that it may count as having read.
    asked: Vec<Interval>,
    /// How many of the transaction's own writes came before it.
    own_writes: usize,
}

impl Record {
    /// What it should read, whatever has happened since it began.
    pub fn rows(&self, space: Space) -> Rows {
        after(&self.start, &self.writes, self.began_at).rows(space).clone()
    }

    pub fn note_read(&mut self, space: Space, read: &Read, seen: Vec<Interval>) {
        let is_cursor = matches!(read, Read::Cursor(_));
        let asked = if is_cursor { vec![Interval::default()] } else { seen.clone() };
        self.reads.push(PastRead { space, seen, asked, own_writes: self.writes.len() });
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
        after(&stopped, &self.writes[..read.own_writes], self.began_at).rows(read.space).clone()
    }

    /// Whether anything that it asked for has been written, has crossed its expiry, or has been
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
        self.reads.iter().any(|read| read.asked.iter().any(|keys| is_disturbed(read.space, keys)))
    }
}

impl Trial {
    pub(super) fn begin(&mut self, session: &mut Session, slot: Slot) -> Result<()> {
        let Frozen { handle, keyspaces, state } = self.freeze(session, session.db.transaction())?;
        let record = Record {
            start: state,
            began_at: self.clock.now(),
            writes_seen: session.written.len(),
            reads: Vec::new(),
            writes: Vec::new(),
        };
        session.transactions.insert(slot, OpenTransaction { handle, keyspaces, record });
        Ok(())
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
        let now = self.clock.now();
        let outcome = handle.commit();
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
