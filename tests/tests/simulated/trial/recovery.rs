//! Faults, the errors that they excuse, and opening the database after them.

use std::collections::BTreeMap;

use seekless::sim::Fault;
use seekless::{Db, Error, Result};

use super::reads::keyspaces_of;
use super::{FOLDER, Session, Trial};
use crate::data::Interval;
use crate::model::{Space, State};

impl Trial {
    pub(super) fn crash(&mut self, fault: Fault) {
        if fault == Fault::Kill {
            self.simulation.kill();
        } else {
            self.simulation.cut_power();
            self.oracle.may_lose_unsynced = true;
        }
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.simulation.crashes() > self.crashes_at_opening
    }

    pub(super) fn schedule_next_fault(&mut self) {
        if self.scheduled.is_none()
            && let Some((fault, operations)) = self.later_faults.pop_front()
        {
            self.simulation.schedule(fault, operations);
            self.scheduled = Some(fault);
        }
    }

    pub(super) fn note_faults(&mut self) {
        if let Some(fault) = self.scheduled.take_if(|_| self.simulation.scheduled().is_none()) {
            self.is_hurt |= !fault.is_crash();
            self.is_broken |= fault == Fault::FailLastingly;
            self.oracle.may_lose_unsynced |= matches!(fault, Fault::PowerCut | Fault::FailPartway);
        }
    }

    /// Accepts an error only if a fault explains it.
    pub(super) fn excuse<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.note_faults();
        self.copy.iter_mut().for_each(|copy| copy.has_met_failure |= self.is_hurt);
        let has_cause = self.is_hurt || self.has_crashed();
        match outcome {
            Ok(value) => Some(value),
            Err(Error::Io { .. } | Error::Stopped { .. }) if has_cause => None,
            // What a dead process makes of its failures matters to nobody.
            Err(_) if self.has_crashed() => None,
            Err(error) => panic!("an error without a cause: {error}"),
        }
    }

    /// Tells the oracle of a write that leads to `next`, and of how its call ended.
    pub(super) fn record(
        &mut self,
        next: State,
        outcome: Result<()>,
        is_durable: bool,
    ) -> Result<()> {
        self.oracle.attempt(next, is_durable);
        self.acknowledged(outcome)?;
        self.oracle.acknowledge_last_attempt();
        if is_durable {
            self.oracle.make_durable();
        }
        Ok(())
    }

    /// Tells the oracle of a call whose success makes every earlier write durable.
    pub(super) fn make_durable(&mut self, outcome: Result<()>) -> Result<()> {
        self.acknowledged(outcome).map(|()| self.oracle.make_durable())
    }

    /// A process that has crashed acknowledges nothing.
    pub(super) fn acknowledged<T>(&self, outcome: Result<T>) -> Result<T> {
        if self.has_crashed() { Err(Error::Closed { folder: FOLDER.into() }) } else { outcome }
    }

    /// Whatever has failed, a mended disk must give every right answer without a reopening.
    pub(super) fn check_that_reads_go_on(&mut self, session: &mut Session) {
        if !self.has_crashed() {
            self.mend();
            self.check_all(session).expect("reads go on after a failure");
        }
    }

    fn mend(&mut self) {
        self.note_faults();
        self.simulation.heal();
        self.simulation.set_capacity_bytes(None);
        (self.scheduled, self.is_broken) = (None, false);
    }

    /// Lets a read-only handle show what a crash left, and then cuts the power.
    pub(super) fn follow_crash(&mut self) {
        // A sync that failed may have left pages that can be read and never made durable.
        let is_sound = !self.is_hurt && self.scheduled.is_none();
        if self.follows_crashes && self.has_crashed() && is_sound {
            let db = self.simulation.open(FOLDER, self.setup.options().read_only(true)).unwrap();
            let shown = self.stored_rows(&keyspaces_of(&db).unwrap()).unwrap();
            self.oracle.judge_reader(&shown, &self.clock);
            self.crash(Fault::PowerCut);
        }
    }

    /// Opens the database, for as long as further faults get in the way.
    pub(super) fn recover(&mut self) -> Session {
        loop {
            self.note_faults();
            (self.crashes_at_opening, self.is_hurt) = (self.simulation.crashes(), self.is_broken);
            self.schedule_next_fault();
            let outcome = self.open();
            match self.excuse(self.acknowledged(outcome)) {
                Some(session) => return session,
                None if self.is_broken => self.mend(),
                None => {}
            }
        }
    }

    fn open(&mut self) -> Result<Session> {
        let mut session = Session::new(self.simulation.open(FOLDER, self.setup.options())?);
        let names = session.db.keyspace_names();
        for space in Space::ALL {
            let exists = names.iter().any(|name| name == space.name());
            let expected = self.exists.get(&space);
            assert!(expected.is_none_or(|&known| known == exists), "{space:?} exists: {exists}");
            if exists {
                self.open_keyspace(&mut session, space)?;
            }
        }
        let found = self.acknowledged(self.stored_rows(&session.keyspaces))?;
        self.note_faults();
        self.clock.note_opening();
        self.oracle.judge(found, &self.clock);
        self.check_copy()?;
        Ok(session)
    }

    /// Without its operator a key may be unreadable, but compaction must keep its operands.
    pub(super) fn compact_without_operator(&mut self) -> Result<()> {
        let db = self.simulation.open(FOLDER, self.setup.options())?;
        db.compact()?;
        if self.exists.get(&Space::Custom) != Some(&true) {
            return Ok(());
        }
        let (keyspace, now) = (db.keyspace(Space::Custom.name())?, self.simulation.now());
        for (key, row) in self.state().rows(Space::Custom).within(&Interval::default(), now) {
            match keyspace.get(key) {
                Err(Error::MissingMergeOperator { .. }) => {}
                Ok(None) if self.clock.may_have_removed(row.expires_at) => {}
                value => assert_eq!(value?.as_deref(), Some(&row.value[..])),
            }
        }
        match keyspace.merge("a", "b") {
            Err(Error::MissingMergeOperator { .. }) => Ok(()),
            outcome => outcome.map(|()| panic!("a merge was accepted without its operator")),
        }
    }
}

impl Session {
    fn new(db: Db) -> Self {
        Self {
            paused: None,
            db,
            keyspaces: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            transactions: BTreeMap::new(),
            scans: BTreeMap::new(),
            watchers: BTreeMap::new(),
            load: None,
            follower: None,
            follower_snapshot: None,
            written: Vec::new(),
            refusals: 0,
        }
    }
}
