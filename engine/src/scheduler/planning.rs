//! Asking the planner for work: one thread at a time, with the scheduler unlocked, and only about
//! keyspaces in which something has changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use seekless_sstable::{Seq, Timestamp};

use super::jobs::{Job, panicked};
use super::{Locked, Scheduler, TICK, TICKS_UNTIL_IDLE};
use crate::Options;
use crate::base::sync::MutexGuard;
use crate::catalog::{Catalog, KeyspaceEntry, KeyspaceId, Settings, Tree};
use crate::compaction::Planner;

/// The trusted time can catch up with a leap of the clock, so no wait for an expiry is longer.
const LONGEST_ALARM: Duration = Duration::from_secs(3600);

/// The keyspaces for which the planner has found nothing to do.
#[derive(Default)]
pub(super) struct Plans(BTreeMap<KeyspaceId, Settled>);

/// All that this finding depended on.
struct Settled {
    tree: Weak<Tree>,
    settings: Weak<Settings>,
    was_idle: bool,
    dead_row_jobs: u64,
    /// The oldest number that any reader saw, if a snapshot keeps garbage.
    held_at_seq: Option<Seq>,
    next_expiry: Option<Timestamp>,
}

impl Settled {
    fn new(entry: &KeyspaceEntry, planner: &Planner<'_>, dead_row_jobs: u64) -> Self {
        Self {
            tree: Arc::downgrade(&entry.tree),
            settings: Arc::downgrade(&entry.settings),
            was_idle: planner.is_idle,
            dead_row_jobs,
            held_at_seq: planner.waits_for_snapshots(entry).then_some(planner.oldest_seq),
            next_expiry: planner.next_expiry(entry),
        }
    }

    fn still_holds(&self, entry: &KeyspaceEntry, planner: &Planner<'_>) -> bool {
        self.tree.as_ptr() == Arc::as_ptr(&entry.tree)
            && self.settings.as_ptr() == Arc::as_ptr(&entry.settings)
            && (self.was_idle || !planner.is_idle)
            && self.dead_row_jobs == entry.state.dead_rows.lock().jobs_in_tables()
            && self.held_at_seq.is_none_or(|seq| seq == planner.oldest_seq)
            && self.next_expiry.is_none_or(|time| planner.now < time)
    }
}

impl Plans {
    /// The most useful job. A long one may not take the `last_slot`.
    fn choose(
        &mut self,
        planner: &Planner<'_>,
        options: &Options,
        catalog: &Catalog,
        last_slot: bool,
    ) -> Option<Job> {
        self.0.retain(|id, settled| {
            catalog.keyspaces.get(id).is_some_and(|entry| settled.still_holds(entry, planner))
        });
        let unsettled = catalog.keyspaces.iter().filter(|(id, _)| !self.0.contains_key(id));
        let mut entries: Vec<_> = unsettled.map(|(_, entry)| entry).collect();
        entries.sort_by_key(|entry| Reverse(entry.tree.runs.len()));
        // Under a budget, each keyspace's share of filter memory depends on all the others.
        let has_budget = options.filters.budget_bytes.is_some();
        for entry in entries {
            let dead_row_jobs = entry.state.dead_rows.lock().jobs_in_tables();
            match planner.plan(entry) {
                Some(job) if !last_slot || job.may_take_last_slot(options) => {
                    return Some(Job::Compaction(job));
                }
                Some(_) => continue,
                // The job that is at work here will change what is due.
                None if entry.tree.runs.iter().any(|run| planner.claimed.contains(&run.id)) => {
                    continue;
                }
                None => {}
            }
            if !has_budget
                && let Some(job) = planner.plan_bloom_rebuild(options, catalog, [entry].into_iter())
            {
                return Some(Job::BloomRebuild(job));
            }
            self.0.insert(entry.state.id, Settled::new(entry, planner, dead_row_jobs));
        }
        let all = has_budget.then(|| catalog.keyspaces.values())?;
        planner.plan_bloom_rebuild(options, catalog, all).map(Job::BloomRebuild)
    }

    /// How long it is until a job may become due with no write. Nothing tells of a snapshot's end.
    fn next_look(&self, now: Timestamp) -> Option<Duration> {
        let expiries = self.0.values().filter_map(|settled| settled.next_expiry);
        let waits =
            expiries.map(|time| Duration::from_millis(time.get().saturating_sub(now.get())));
        let is_held = self.0.values().any(|settled| settled.held_at_seq.is_some());
        let waits = waits.chain(is_held.then_some(TICK * TICKS_UNTIL_IDLE));
        Some(waits.min()?.clamp(TICK, LONGEST_ALARM))
    }
}

impl Scheduler {
    pub(super) fn plan_background_job(&self, state: &mut Locked<'_>) -> Option<Job> {
        let has_paused = |state: &Locked<'_>| state.ticks_since_flush >= TICKS_UNTIL_IDLE;
        // Settling before a pending flush would have to be done again after it.
        let is_idle = (state.idle_waiters > 0 || has_paused(state)) && state.flush.is_none();
        let last_slot = state.compactions > 0 && state.compactions + 1 == self.max_compactions();
        let taken = state.claimed.iter().chain(&state.reserved).copied().collect();
        state.needs_planning = false;
        let (job, next_look) = self.plan(state, &taken, is_idle, |planner, catalog| {
            let mut plans = self.plans.lock();
            let job = plans.choose(planner, &self.store.options, catalog, last_slot);
            (job, plans.next_look(planner.now))
        })?;
        state.needs_planning |= job.is_some();
        if let Some(delay) = next_look.filter(|_| has_paused(state)) {
            self.set_alarm(state, delay);
        }
        job.filter(|_| !state.is_stopped)
    }

    /// Runs `choose` with the state unlocked. No other thread may be planning, so no run is claimed
    /// meanwhile, and the caller can claim those of the job that it gets.
    pub(super) fn plan<T>(
        &self,
        state: &mut Locked<'_>,
        claimed: &BTreeSet<u64>,
        is_idle: bool,
        choose: impl FnOnce(&Planner<'_>, &Catalog) -> T,
    ) -> Option<T> {
        let store = &self.store;
        state.is_planning = true;
        let chosen = MutexGuard::unlocked(state, || {
            let now = store.trusted_now();
            let planner =
                Planner { claimed, is_idle, now, oldest_seq: store.snapshots.oldest_seq() };
            let chosen = catch_unwind(AssertUnwindSafe(|| choose(&planner, &store.catalog.get())));
            chosen.map_err(|panic| store.status.stop_writes(panicked(&*panic))).ok()
        });
        state.is_planning = false;
        chosen
    }
}
