//! Threads that start when there is work and end when there is none.
//!
//! Its lock is taken under any other, so no task is run or dropped while it is held.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::sync::{Condvar, Mutex, MutexGuard};
use crate::base::thread::Thread;
use crate::fs::lower_thread_priority;

/// How long a thread waits for more work before it ends.
const LINGER: Duration = Duration::from_secs(1);
/// These only wait for the disk, so they do not count against the pool's size.
const MAX_SYNC_THREADS: usize = 32;

/// The kinds of work, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Syncing a log on time. It never waits behind other work.
    Sync,
    /// Flushes, and whatever else is short.
    Flush,
    /// It leaves one thread for flushes.
    Compaction,
}

const LANES: [Lane; 3] = [Lane::Sync, Lane::Flush, Lane::Compaction];

type Task = Box<dyn FnOnce() + Send>;
/// When a task is due, and a number that tells it from others that are due then.
type Deadline = (Instant, u64);

pub(crate) struct Pool {
    size: usize,
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    queued: [VecDeque<Task>; LANES.len()],
    running: [usize; LANES.len()],
    delayed: BTreeMap<Deadline, (Lane, Task)>,
    last_delayed: u64,
    threads: usize,
    /// Those of the threads that have no task.
    idle_threads: usize,
}

impl Pool {
    pub(super) fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, state: Mutex::default(), has_work: Condvar::default() })
    }

    pub fn max_compactions(&self) -> usize {
        (self.size - 1).max(1)
    }

    /// Returns false, and drops `task`, if the pool has no thread and the system gives it none.
    #[must_use]
    pub fn submit(self: &Arc<Self>, lane: Lane, task: impl FnOnce() + Send + 'static) -> bool {
        let mut state = self.state.lock();
        state.queued[lane as usize].push_back(Box::new(task));
        if self.find_thread(&mut state) {
            return true;
        }
        let _task = state.queued[lane as usize].pop_back();
        drop(state);
        false
    }

    pub fn has_room(&self, lane: Lane) -> bool {
        self.room(&self.state.lock(), lane) > 0
    }

    /// Lets a job start up to `wanted` threads of its own, in place of those that the pool is not
    /// using now.
    pub fn lend_threads(self: &Arc<Self>, lane: Lane, wanted: usize) -> Loan {
        let mut state = self.state.lock();
        let threads = wanted.min(self.room(&state, lane));
        state.running[lane as usize] += threads;
        Loan { pool: self.clone(), lane, threads }
    }

    /// How many more tasks of `lane` may start.
    fn room(&self, state: &State, lane: Lane) -> usize {
        let [syncs, flushes, compactions] = state.running;
        let free = self.size.saturating_sub(flushes + compactions);
        match lane {
            Lane::Sync => MAX_SYNC_THREADS.saturating_sub(syncs),
            Lane::Flush => free,
            Lane::Compaction => free.min(self.max_compactions().saturating_sub(compactions)),
        }
    }

    fn ready_lane(&self, state: &State) -> Option<Lane> {
        let is_ready =
            |&lane: &Lane| !state.queued[lane as usize].is_empty() && self.room(state, lane) > 0;
        LANES.into_iter().find(is_ready)
    }

    /// Has a thread take a task that can start, or wait for a delayed one. Returns false if there
    /// is no thread at all for that.
    fn find_thread(self: &Arc<Self>, state: &mut State) -> bool {
        if self.ready_lane(state).is_none() && state.delayed.is_empty() {
            return true;
        }
        if state.idle_threads > 0 {
            self.has_work.notify_one();
        } else if self.spawn() {
            state.threads += 1;
            state.idle_threads += 1;
        }
        state.threads > 0
    }

    fn spawn(self: &Arc<Self>) -> bool {
        thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });
        // A thread inherits its priority, so that of a worker's child is already lower.
        let is_lowered = IS_WORKER.get();
        let pool = self.clone();
        let work = move || {
            IS_WORKER.set(true);
            if !is_lowered {
                lower_thread_priority();
            }
            pool.work();
        };
        Thread::spawn(work).map(Thread::detach).is_some()
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while let Some((lane, task)) = self.wait_for_task(&mut state) {
            state.running[lane as usize] += 1;
            state.idle_threads -= 1;
            self.find_thread(&mut state);
            // Jobs report their own panics. This only keeps the counts right.
            MutexGuard::unlocked(&mut state, || drop(catch_unwind(AssertUnwindSafe(task))));
            state.running[lane as usize] -= 1;
            state.idle_threads += 1;
        }
        state.threads -= 1;
        state.idle_threads -= 1;
        // This thread may have been the one that was to wake for the next delayed task.
        self.has_work.notify_one();
    }

    /// Returns `None` when the thread should end.
    fn wait_for_task(&self, state: &mut MutexGuard<'_, State>) -> Option<(Lane, Task)> {
        let leaves_at = Instant::now() + LINGER;
        loop {
            let now = Instant::now();
            while let Some(due) = state.delayed.first_entry().filter(|first| first.key().0 <= now) {
                let (lane, task) = due.remove();
                state.queued[lane as usize].push_back(task);
            }
            if let Some(lane) = self.ready_lane(state) {
                return Some((lane, state.queued[lane as usize].pop_front()?));
            }
            let next_due = state.delayed.first_key_value().map(|(deadline, _)| deadline.0);
            let wakes_at = match next_due {
                Some(due) if state.idle_threads == 1 => due,
                _ if now >= leaves_at => return None,
                _ => next_due.map_or(leaves_at, |due| due.min(leaves_at)),
            };
            self.has_work.wait_for(state, wakes_at - now);
        }
    }
}

/// Some of a pool's size, until this is dropped.
pub(crate) struct Loan {
    pool: Arc<Pool>,
    lane: Lane,
    pub threads: usize,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.running[self.lane as usize] -= self.threads;
        self.pool.find_thread(&mut state);
    }
}

/// A task that runs later, unless another takes its place first.
pub(crate) struct Alarm {
    pool: Arc<Pool>,
    lane: Lane,
    deadline: Option<Deadline>,
}

impl Alarm {
    pub fn new(pool: &Arc<Pool>, lane: Lane) -> Self {
        Self { pool: pool.clone(), lane, deadline: None }
    }

    /// Returns false if there is no thread to wait for it now. It then runs once there is one.
    pub fn set(&mut self, delay: Duration, task: impl FnOnce() + Send + 'static) -> bool {
        let mut state = self.pool.state.lock();
        state.last_delayed += 1;
        let deadline = (Instant::now() + delay, state.last_delayed);
        let _replaced = self.deadline.replace(deadline).and_then(|old| state.delayed.remove(&old));
        let is_watched = state.idle_threads > 0
            && state.delayed.first_key_value().is_some_and(|(first, _)| *first < deadline);
        state.delayed.insert(deadline, (self.lane, Box::new(task)));
        let has_thread = is_watched || self.pool.find_thread(&mut state);
        drop(state);
        has_thread
    }

    pub fn cancel(&mut self) {
        if let Some(deadline) = self.deadline.take() {
            let _task = self.pool.state.lock().delayed.remove(&deadline);
            self.pool.has_work.notify_one();
        }
    }
}
