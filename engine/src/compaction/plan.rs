//! Choosing which runs to merge.
//!
//! While writes keep coming, runs of like size are merged a few at a time, which writes least.
//! When they pause, runs are merged until each is three times the size of all newer ones
//! together, which leaves few runs for reads and little space to overwritten data.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use seekless_sstable::{Seq, Timestamp};

use super::{Compaction, Purpose};
use crate::Options;
use crate::catalog::{KeyspaceEntry, Run};

/// With more runs than this in a keyspace, the cheapest are merged whatever their sizes.
const MAX_RUNS: usize = 10;
/// From this many runs, writers are slowed.
pub(crate) const SLOW_RUNS: usize = 14;
/// At this many, they wait.
pub(crate) const STOP_RUNS: usize = 24;

const SHORT_JOB_FLUSHES: u64 = 16;
const MIN_TIER_RUNS: usize = 4;
const MAX_MERGED_RUNS: usize = 32;
const SETTLED_RATIO: u64 = 3;
/// An oldest run with more tables than this is merged with one other run only, whose tables end
/// where its own do, so that the job can go a few tables at a time.
const MANY_TABLES: usize = 32;

/// What a choice depends on, beside the keyspace itself.
pub(crate) struct Planner<'a> {
    /// The runs that other jobs are using.
    pub claimed: &'a BTreeSet<u64>,
    /// Whether writes have paused, or somebody waits for the tree to settle.
    pub is_idle: bool,
    pub now: Timestamp,
    /// Every reader sees the writes through this number.
    pub oldest_seq: Seq,
}

impl Planner<'_> {
    /// The most useful compaction of `entry`, if one is due.
    pub fn plan(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        let merge = || {
            let runs = &entry.tree.runs[..];
            let settle = || unsettled(runs).filter(|all| self.is_idle && self.are_free(runs, all));
            let chosen = settle().or_else(|| self.tier(runs)).or_else(|| self.cap(runs))?;
            Some(Compaction::of_runs(entry, bounded(runs, chosen), Purpose::Merge))
        };
        self.drop_covered(entry).or_else(merge).or_else(|| self.clean(entry))
    }

    pub(super) fn are_free(&self, runs: &[Arc<Run>], indexes: &Range<usize>) -> bool {
        runs[indexes.clone()].iter().all(|run| !self.claimed.contains(&run.id))
    }

    /// Several runs in a row, none much larger than the newer ones together.
    fn tier(&self, runs: &[Arc<Run>]) -> Option<Range<usize>> {
        let from = |first: usize| {
            let (mut newer, mut end) = (Weight::of(&runs[first]), first + 1);
            while let Some(run) = runs.get(end).filter(|run| !self.claimed.contains(&run.id))
                && newer.times(5).reaches(Weight::of(run).times(4))
            {
                (newer, end) = (newer.plus(run), end + 1);
            }
            first..end
        };
        let is_wide = |tier: &Range<usize>| match ends_in_many_tables(runs, tier) {
            true => tier.len() >= 2,
            false => tier.len() >= MIN_TIER_RUNS,
        };
        (0..runs.len()).map(from).find(|tier| is_wide(tier) && self.are_free(runs, tier))
    }

    fn cap(&self, runs: &[Arc<Run>]) -> Option<Range<usize>> {
        let width = runs.len().checked_sub(MAX_RUNS + 1)? + 3;
        let windows = (0..=runs.len() - width).map(|first| first..first + width);
        (windows.filter(|window| self.are_free(runs, window)))
            .min_by_key(|window| total_bytes(&runs[window.clone()]))
    }
}

impl Compaction {
    /// Whether it may take the last free worker. A long job may not, unless runs are piling up.
    pub fn may_take_last_slot(&self, options: &Options) -> bool {
        let input_bytes: u64 = self.inputs().map(|(_, table)| table.size_bytes()).sum();
        input_bytes / SHORT_JOB_FLUSHES <= options.flush_threshold_bytes() as u64
            || self.entry.tree.runs.len() > MAX_RUNS
    }
}

/// The runs to merge so that each that is left outweighs all newer ones by the settled ratio.
fn unsettled(runs: &[Arc<Run>]) -> Option<Range<usize>> {
    let (mut newer, mut last) = (Weight::of(runs.first()?), None);
    for (index, run) in runs.iter().enumerate().skip(1) {
        if newer.times(SETTLED_RATIO).reaches(Weight::of(run)) {
            last = Some(index);
        }
        newer = newer.plus(run);
    }
    Some(0..last? + 1)
}

fn bounded(runs: &[Arc<Run>], mut chosen: Range<usize>) -> Range<usize> {
    if chosen.len() > 2 && ends_in_many_tables(runs, &chosen) {
        chosen.end -= 1;
    }
    if chosen.len() > MAX_MERGED_RUNS {
        // The lightest stretch, so that a great many runs are merged evenly.
        let starts = chosen.start..=chosen.end - MAX_MERGED_RUNS;
        let windows = starts.map(|first| first..first + MAX_MERGED_RUNS);
        return windows.min_by_key(|window| total_bytes(&runs[window.clone()])).unwrap_or(chosen);
    }
    chosen
}

fn ends_in_many_tables(runs: &[Arc<Run>], chosen: &Range<usize>) -> bool {
    chosen.end == runs.len() && runs[chosen.end - 1].tables.len() > MANY_TABLES
}

fn total_bytes(runs: &[Arc<Run>]) -> u64 {
    runs.iter().flat_map(|run| &run.tables).map(|table| table.size_bytes()).sum()
}

/// How many bytes of tables would have to be merged for `runs` to be settled.
pub(crate) fn debt_bytes(runs: &[Arc<Run>]) -> u64 {
    unsettled(runs).map_or(0, |unsettled| total_bytes(&runs[unsettled]))
}

/// Both count: small deletes can hide large values, and filters go by keys.
#[derive(Clone, Copy)]
struct Weight {
    keys: u64,
    bytes: u64,
}

impl Weight {
    fn of(run: &Run) -> Self {
        let (keys, bytes) = (run.keys, run.data_bytes);
        Self { keys, bytes }
    }

    fn plus(self, run: &Run) -> Self {
        Self {
            keys: self.keys.saturating_add(run.keys),
            bytes: self.bytes.saturating_add(run.data_bytes),
        }
    }

    fn times(self, factor: u64) -> Self {
        Self { keys: self.keys.saturating_mul(factor), bytes: self.bytes.saturating_mul(factor) }
    }

    fn reaches(self, other: Self) -> bool {
        self.keys >= other.keys || self.bytes >= other.bytes
    }
}
