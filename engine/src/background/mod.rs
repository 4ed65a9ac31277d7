//! Who does which background work when, and how callers wait for it.

mod requests;
mod task;
mod threads;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::sync::MutexGuard;
use seekless_wal::Segment;

pub(crate) use task::{Task, in_parallel};
pub(crate) use threads::Threads;

use crate::compaction::{Compaction, Planner, Refit, STOP_RUNS};
use crate::engine::Engine;
use crate::write::Generation;
use crate::{Error, Result};

/// A long compaction leaves one worker for short ones, and another for flushes.
const MAX_COMPACTIONS: usize = 2;
/// After this many ticks without a rotation, there is time to settle the tree.
const TICKS_UNTIL_IDLE: u32 = 6;

/// The state of background work. A change to it is announced on `Engine::board_changed`.
#[derive(Default)]
pub(crate) struct Board {
    /// The memtables that wait to be flushed. A rotation takes the spare log and then sets
    /// this, and the flush clears it and leaves a new spare log.
    pub frozen: Option<Arc<Generation>>,
    pub spare_log: Option<Segment>,
    pub ticks_since_rotation: u32,
    is_flushing: bool,
    /// The runs that compactions are using.
    claimed: BTreeSet<u64>,
    /// Background jobs that have claimed runs.
    compactions: usize,
    /// Jobs of any kind that have started and not ended.
    running: usize,
    /// Callers who wait for the tree to settle.
    idle_waiters: usize,
    /// The runs that callers wait to compact themselves. No background job may claim them.
    reserved: Vec<u64>,
    is_stopping: bool,
}

enum Job {
    Flush(Arc<Generation>),
    Compact(Compaction),
    Refit(Refit),
    Sweep,
}

impl Job {
    fn claims(&self) -> Vec<u64> {
        match self {
            Self::Compact(job) => job.run_ids().collect(),
            Self::Refit(job) => vec![job.run_id],
            Self::Flush(_) | Self::Sweep => Vec::new(),
        }
    }
}

impl Engine {
    /// Runs the most urgent job, if any is due, and returns whether one was.
    pub fn run_next_job(&self, board: &mut MutexGuard<'_, Board>) -> bool {
        let Some(job) = self.next_job(board) else {
            return false;
        };
        let compactions = usize::from(!job.claims().is_empty());
        board.compactions += compactions;
        // The failure is recorded, and reaches whoever waits or writes next.
        let _ = self.run_job(board, job, |error| self.stop_writes(error));
        board.compactions -= compactions;
        true
    }

    /// Waits until `is_done`. Fails if background work has stopped, since it then might never be.
    pub fn wait_until(
        &self,
        board: &mut MutexGuard<'_, Board>,
        mut is_done: impl FnMut(&Board) -> bool,
    ) -> Result<()> {
        loop {
            if let Some(failure) = self.failure.get() {
                return Err(failure.clone());
            } else if is_done(board) {
                return Ok(());
            } else if board.is_stopping {
                return Err(self.folder.closed());
            }
            if self.options.environment.threads || !self.run_next_job(board) {
                self.board_changed.wait(board);
            }
        }
    }

    pub fn wake_workers(&self) {
        // Taking the lock keeps this from falling between a thread's check and its wait.
        drop(self.board.lock());
        self.board_changed.notify_all();
    }

    fn next_job(&self, board: &Board) -> Option<Job> {
        if self.failure.get().is_some() || self.options.read_only || board.is_stopping {
            return None;
        }
        if let Some(generation) = board.frozen.as_ref().filter(|_| !board.is_flushing) {
            return Some(Job::Flush(generation.clone()));
        }
        if self.folder.has_garbage() {
            return Some(Job::Sweep);
        }
        if self.is_closing() || board.compactions >= MAX_COMPACTIONS {
            return None;
        }
        // Settling before a pending flush would have to be done again after it.
        let has_paused = board.idle_waiters > 0 || board.ticks_since_rotation >= TICKS_UNTIL_IDLE;
        let taken = board.claimed.iter().chain(&board.reserved).copied().collect();
        let planner = self.planner(&taken, has_paused && board.frozen.is_none());
        let catalog = self.catalog.load();
        let mut keyspaces: Vec<_> = catalog.keyspaces.values().collect();
        keyspaces.sort_by_key(|entry| std::cmp::Reverse(entry.tree.runs.len()));
        let compaction = keyspaces
            .into_iter()
            .filter_map(|entry| planner.plan(entry))
            .find(|job| board.compactions == 0 || job.may_run_second(&self.options));
        let refit = || {
            let is_moot = board.compactions > 0 && self.options.filters.budget_bytes.is_none();
            (!is_moot).then(|| planner.plan_refit(&self.options, &catalog))?
        };
        // Somebody waits for these, so they may use more of the machine.
        let threads = if board.idle_waiters > 0 || self.most_runs() >= STOP_RUNS {
            self.options.environment.threads_for_one_job()
        } else {
            1
        };
        compaction
            .map(|job| Job::Compact(Compaction { threads, ..job }))
            .or_else(|| refit().map(Job::Refit))
    }

    fn planner<'a>(&self, claimed: &'a BTreeSet<u64>, is_idle: bool) -> Planner<'a> {
        Planner { claimed, is_idle, now: self.trusted_now(), oldest_seq: self.horizon().oldest() }
    }

    /// Runs `job` with the board unlocked. `on_failure` runs before anybody is woken.
    fn run_job(
        &self,
        board: &mut MutexGuard<'_, Board>,
        job: Job,
        on_failure: impl FnOnce(Error) -> Error,
    ) -> Result<()> {
        let (claims, is_flush) = (job.claims(), matches!(job, Job::Flush(_)));
        board.claimed.extend(&claims);
        board.is_flushing |= is_flush;
        board.running += 1;
        let outcome = MutexGuard::unlocked(board, || {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.carry_out(job)));
            outcome.unwrap_or_else(|panic| Err(panicked(&*panic))).map_err(on_failure)
        });
        board.claimed.retain(|run| !claims.contains(run));
        board.is_flushing &= !is_flush;
        board.running -= 1;
        self.board_changed.notify_all();
        if let Some(spare_log) = outcome? {
            board.spare_log = Some(spare_log);
            board.frozen = None;
        }
        Ok(())
    }

    /// A flush returns the next spare log.
    fn carry_out(&self, job: Job) -> Result<Option<Segment>> {
        match job {
            Job::Flush(generation) => return self.flush_generation(&generation).map(Some),
            Job::Compact(job) => {
                job.entry.space.skipped_rows.lock().forget_tables();
                job.run(self)?;
            }
            Job::Refit(job) => job.run(self)?,
            Job::Sweep => self.sweep(),
        }
        Ok(None)
    }
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let message = text.or(panic.downcast_ref().copied()).unwrap_or("no message").into();
    Error::Panicked { message }
}
