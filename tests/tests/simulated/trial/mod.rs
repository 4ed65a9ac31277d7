//! Running one history under one setup. A wrong answer panics.

mod compactions;
mod copies;
mod oracle;
mod reads;
mod recovery;
mod scans;
mod shrink;
mod transactions;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use seekless::sim::{Fault, Simulation};
use seekless::{Db, Error, Keyspace, KeyspaceStats, PrefixRule, Result};

use crate::clock::Clock;
use crate::data::{Interval, Span};
use crate::history::{Slot, Step};
use crate::model::{Rows, Space, State};
use crate::pause::Paused;
use crate::setup::Setup;
use oracle::Oracle;
pub use shrink::{Case, watchdog};

pub const FOLDER: &str = "/home/data/db";

/// After this many refused steps, the disk is mended and the database opened again.
const MAX_REFUSALS: u32 = 4;

/// With more runs than this, a write might have to wait for a compaction.
const MAX_RUNS_WHILE_PAUSED: usize = 18;

type Keyspaces = BTreeMap<Space, Keyspace>;

/// What outlives a crash.
pub struct Trial {
    simulation: Simulation,
    setup: Setup,
    clock: Clock,
    oracle: Oracle,
    /// Whether each keyspace exists, where that is certain.
    exists: BTreeMap<Space, bool>,
    tunings: [u8; Space::ALL.len()],
    copy: Option<copies::Backup>,
    scheduled: Option<Fault>,
    /// The faults for the next recoveries.
    later_faults: VecDeque<(Fault, u64)>,
    /// How many crashes there had been when the database was last opened.
    crashes_at_opening: u64,
    /// Whether the disk is full or fails lastingly.
    is_broken: bool,
    /// Whether anything has failed since the opening, which is the only excuse for an error.
    is_hurt: bool,
    follows_crashes: bool,
}

/// An open database and all that is held of it, each beside what it should show.
struct Session {
    /// First, so that it ends before the database closes.
    paused: Option<Paused>,
    db: Db,
    keyspaces: Keyspaces,
    snapshots: BTreeMap<Slot, reads::Frozen<seekless::Snapshot>>,
    transactions: BTreeMap<Slot, transactions::OpenTransaction>,
    scans: BTreeMap<Slot, scans::Scan>,
    watchers: BTreeMap<Slot, writes::Watch>,
    load: Option<writes::Load>,
    follower: Option<reads::Frozen<Db>>,
    follower_snapshot: Option<reads::Frozen<seekless::Snapshot>>,
    /// The keys of each write since the opening, to explain conflicts.
    written: Vec<(Space, Interval)>,
    refusals: u32,
}

impl Trial {
    /// `faults` are scheduled as by [`Step::Faults`], before the database is created.
    pub fn run(simulation: &Simulation, setup: Setup, faults: &[(Fault, u64)], steps: &[Step]) {
        let mut trial = Self {
            simulation: simulation.clone(),
            setup,
            clock: Clock::new(simulation),
            oracle: Oracle::default(),
            exists: BTreeMap::new(),
            tunings: Space::ALL.map(|space| setup.tuning + space as u8),
            copy: None,
            scheduled: None,
            later_faults: faults.iter().copied().collect(),
            crashes_at_opening: 0,
            is_broken: false,
            is_hurt: false,
            follows_crashes: false,
        };
        let mut session = trial.recover();
        for step in steps {
            // On a full disk, any write may wait for compaction to make room.
            if session.paused.is_some()
                && (trial.is_broken || may_wait_for_compaction(&session.db, step))
            {
                session.paused = None;
            }
            let outcome = trial.take(&mut session, step);
            session.refusals += u32::from(trial.excuse(outcome).is_none());
            let is_closed =
                matches!(step, Step::Reopen | Step::ReopenWithoutOperator | Step::Salvage);
            if is_closed || trial.has_crashed() || session.refusals >= MAX_REFUSALS {
                if !is_closed {
                    trial.check_that_reads_go_on(&mut session);
                }
                drop(session);
                trial.follow_crash();
                session = trial.recover();
            }
        }
        session.paused = None;
        trial.check_that_reads_go_on(&mut session);
        trial.later_faults.clear();
        // The second opening must find the same, and a last power cut must take nothing from it.
        for _ in 0..2 {
            trial.crash(Fault::PowerCut);
            session = trial.recover();
        }
        session.db.verify().unwrap();
    }

    fn take(&mut self, session: &mut Session, step: &Step) -> Result<()> {
        let db = &session.db.clone();
        match *step {
            Step::Write(write) => self.write(session, write)?,
            Step::Batch(ref writes, durability) => self.batch(session, writes, durability)?,
            Step::CompareAndSwap(space, key, is_expected, new) => {
                self.compare_and_swap(session, space, key, is_expected, new)?
            }
            Step::Begin(slot) => self.begin(session, slot)?,
            Step::WriteIn(slot, write) => self.write_in(session, slot, write)?,
            Step::Commit(slot) => self.commit(session, slot)?,
            Step::Savepoint(slot) => session.savepoint(slot),
            Step::RollBack(slot, passed) => session.roll_back(slot, passed)?,
            Step::Exclusive(slot, ref steps) => self.exclusive(session, slot, steps)?,
            Step::StageLoad(space, ref rows) => self.stage_load(session, space, rows)?,
            Step::CommitLoad => self.commit_load(session)?,

            Step::Read(source, space, ref read) => self.read(session, source, space, read)?,
            Step::Snapshot(slot) => self.snapshot(session, slot)?,
            Step::Release(slot) => drop(session.snapshots.remove(&slot)),
            Step::Hold(slot, source, space, span) => {
                self.hold(session, slot, source, space, span)?
            }
            Step::Move(slot, ref moves) => self.move_held(session, slot, moves)?,
            Step::Watch(slot, space, key, len) => self.watch(session, slot, space, key, len)?,
            Step::Follow => self.follow(session)?,
            Step::CheckAll => self.check_all(session)?,

            Step::Advance { millis } => self.clock.advance(Duration::from_millis(millis)),
            Step::Leap { millis } => self.move_clock(session, |clock| clock.leap(millis)),
            Step::CorrectClock => self.move_clock(session, Clock::correct),
            Step::Ticks(count) => self.tick(db, count),
            Step::Jobs(count) => drop((0..count).all(|_| db.run_background_job())),
            Step::Sync => self.make_durable(db.sync())?,
            Step::Flush => self.make_durable(db.flush())?,
            Step::WaitIdle => self.wait_idle(session)?,
            Step::Compact => self.compact(session)?,
            Step::CompactRange(space, span) => {
                let outcome = self.keyspace(session, space)?.compact_range(span.bounds());
                self.make_durable(outcome)?;
            }
            Step::PauseCompaction(span) => self.pause_compaction(session, span)?,
            Step::ResumeCompaction => session.paused = None,
            Step::Retune(space, tuning) => {
                self.tunings[space as usize] = tuning;
                self.open_keyspace(session, space)?;
            }
            Step::Drop(space) => self.drop_keyspace(session, space)?,
            Step::Verify => db.verify()?,
            Step::Checkpoint => self.checkpoint(session)?,
            Step::CheckpointFollower => self.checkpoint_follower(session)?,
            Step::Salvage => self.salvage()?,
            Step::Reopen => self.make_durable(db.close())?,
            Step::ReopenWithoutOperator => {
                self.make_durable(db.close())?;
                self.compact_without_operator()?;
            }

            Step::Crash(fault) => self.crash(fault),
            Step::Faults(ref faults) if self.scheduled.is_none() => {
                self.later_faults = faults.iter().copied().collect();
                self.schedule_next_fault();
            }
            Step::Faults(_) => {}
            Step::FollowCrashes => self.follows_crashes = true,
            Step::Fill { free_bytes } => {
                self.simulation.set_capacity_bytes(self.simulation.used_bytes() + free_bytes);
                (self.is_broken, self.is_hurt) = (true, true);
            }
        }
        Ok(())
    }

    fn state(&self) -> &State {
        self.oracle.acknowledged()
    }

    /// The keyspace, created if it is missing.
    fn keyspace(&mut self, session: &mut Session, space: Space) -> Result<Keyspace> {
        let known = session.keyspaces.get(&space).cloned();
        known.map_or_else(|| self.open_keyspace(session, space), Ok)
    }

    fn open_keyspace(&mut self, session: &mut Session, space: Space) -> Result<Keyspace> {
        let tuning = self.tunings[space as usize];
        let rule = match tuning / 2 % 4 {
            0 => None,
            1 => Some(PrefixRule::Delimited { delimiter: b'/', count: 2 }),
            half => Some(PrefixRule::Length(half.into())),
        };
        let options = space.options().compression(tuning.is_multiple_of(2)).prefix_filter(rule);
        self.exists.retain(|other, exists| *other != space || *exists);
        let keyspace = session.db.keyspace_with(space.name(), options)?;
        // One that was already open proves nothing, since a drop that failed may yet take effect.
        if session.keyspaces.insert(space, keyspace.clone()).is_none() && !self.has_crashed() {
            self.exists.insert(space, true);
        }
        Ok(keyspace)
    }

    fn drop_keyspace(&mut self, session: &mut Session, space: Space) -> Result<()> {
        if space == Space::Plain {
            return Ok(());
        }
        let (keyspace, mut next) = (self.keyspace(session, space)?, self.state().clone());
        *next.rows_mut(space) = Rows::default();
        self.exists.remove(&space);
        let outcome = session.db.drop_keyspace(space.name());
        self.record(next, outcome, true)?;
        self.exists.insert(space, false);

        assert!(matches!(keyspace.get("a"), Err(Error::NoKeyspace { .. })));
        for snapshot in session.snapshots.values_mut() {
            assert!(matches!(snapshot.handle.get(&keyspace, "a"), Err(Error::NoKeyspace { .. })));
            snapshot.keyspaces.remove(&space);
        }
        session.keyspaces.remove(&space);
        session.forget_writers_of(space);
        match keyspace.put("a", "b") {
            Err(Error::NoKeyspace { .. }) => Ok(()),
            outcome => {
                self.acknowledged(outcome).map(|()| panic!("a dropped keyspace took a write"))
            }
        }
    }

    fn move_clock(&mut self, session: &mut Session, leap: impl FnOnce(&mut Clock)) {
        let before = self.clock.now();
        leap(&mut self.clock);
        if self.clock.now() < before {
            // A scan cannot be asked whether it still has a row without moving it.
            session.scans.retain(|_, scan| self.doubtful_keys(&scan.rows).is_empty());
        }
    }

    fn tick(&mut self, db: &Db, count: u32) {
        (0..count).for_each(|_| db.tick());
        self.note_faults();
        if !self.is_hurt && !self.has_crashed() {
            self.oracle.make_durable();
        }
    }

    /// A failure here loses nothing, or else reaches the next write.
    fn pause_compaction(&mut self, session: &mut Session, span: Option<Span>) -> Result<()> {
        let (db, keyspace) = (session.db.clone(), self.keyspace(session, Space::Filtered)?);
        if span.is_some() {
            // A flush may wait for a compaction, which must not pause while writers are kept out.
            self.make_durable(db.flush())?;
        }
        session.paused = Some(Paused::start(move || match span {
            Some(span) => drop(keyspace.compact_range(span.bounds())),
            None => while db.run_background_job() {},
        }));
        Ok(())
    }

    /// Once nothing is due, the only tables on disk are those in use.
    fn wait_idle(&mut self, session: &Session) -> Result<()> {
        let outcome = session.db.wait_idle();
        self.acknowledged(outcome)?;
        self.note_faults();
        let holds_files = session.load.is_some()
            || session.snapshots.len() + session.transactions.len() + session.scans.len() > 0;
        if !self.is_hurt && !holds_files {
            let files = self.simulation.list(FOLDER).unwrap();
            let tables = files.iter().filter(|file| file.extension().unwrap() == "table");
            assert_eq!(tables.count() as u64, session.db.stats().tables, "tables on disk");
        }
        Ok(())
    }

    fn compact(&mut self, session: &mut Session) -> Result<()> {
        self.make_durable(session.db.compact())?;
        self.follow_compaction_filter(session)?;
        let stats = session.db.stats();
        assert!(stats.keyspaces.iter().all(|keyspace| keyspace.runs.len() <= 1), "{stats:?}");
        if session.snapshots.is_empty() && session.transactions.is_empty() {
            let (all, now) = (Interval::default(), self.simulation.now());
            let mut rows = self.state().rows(Space::Filtered).within(&all, now);
            assert!(rows.all(|(_, row)| !row.awaits_filter()), "`compact` left a row unfiltered");
        }
        Ok(())
    }
}

fn may_wait_for_compaction(db: &Db, step: &Step) -> bool {
    use Step::{Compact, CompactRange, PauseCompaction, Reopen, ReopenWithoutOperator, WaitIdle};
    let has_many_runs = |keyspace: &KeyspaceStats| keyspace.runs.len() > MAX_RUNS_WHILE_PAUSED;
    matches!(step, Compact | CompactRange(..) | PauseCompaction(_) | WaitIdle)
        || matches!(step, Reopen | ReopenWithoutOperator)
        || db.stats().keyspaces.iter().any(has_many_runs)
}
