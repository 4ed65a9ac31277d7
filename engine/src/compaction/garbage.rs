//! Choosing compactions that remove garbage: deleted, expired and replaced data.
//!
//! Each rule counts only garbage that its job is sure to remove, so none can fire for ever.

use std::ops::Range;

use seekless_sstable::Timestamp;

use super::job::MIN_USED_SHARE;
use super::{Compaction, Planner, Purpose};
use crate::catalog::{KeyspaceEntry, LiveTable, Run};

/// How much of a job's input must be garbage, while writes keep coming and once they pause.
const MIN_GARBAGE_SHARE_BUSY: f64 = 0.5;
const MIN_GARBAGE_SHARE_IDLE: f64 = 0.2;
/// While writes keep coming, they are likely to empty a value file further by themselves.
const MIN_USED_SHARE_BUSY: f64 = 0.4;
const MAX_TABLES_IN_PLACE: usize = 16;
const MAX_SAMPLED_FRAGMENTS: usize = 8;

impl Planner<'_> {
    /// Tables that lie wholly under a range delete that every reader sees.
    pub fn drop_covered(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        let runs = &entry.tree.runs;
        let first = runs.iter().position(|run| run.has_range_deletes)?;
        (first + 1..runs.len()).find_map(|index| {
            let is_covered = |table: &LiveTable| {
                runs[first..index]
                    .iter()
                    .any(|newer| newer.deletes_all_of(table.range(), self.oldest_seq))
            };
            let tables = stretch(&runs[index], usize::MAX, is_covered)?;
            self.within_run(entry, index, tables, Purpose::DropCovered)
        })
    }

    pub(super) fn clean(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        (self.skipped_by_scans(entry))
            .or_else(|| self.deleted(entry))
            .or_else(|| self.in_place(entry))
    }

    /// Tables with much that has expired, or that keep a mostly unused value file alive.
    pub fn in_place(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        let min_share = if self.is_idle { MIN_USED_SHARE } else { MIN_USED_SHARE_BUSY };
        let is_wasteful = |number: &u64| {
            entry.tree.values.get(number).is_some_and(|file| file.used_share() < min_share)
        };
        let is_due = |table: &LiveTable| {
            let properties = table.properties();
            properties.quarter_expired_at.is_some_and(|at| at <= self.now)
                || properties.separated_bytes.keys().any(is_wasteful)
        };
        entry.tree.runs.iter().enumerate().find_map(|(index, run)| {
            self.within_run(
                entry,
                index,
                stretch(run, MAX_TABLES_IN_PLACE, is_due)?,
                Purpose::Clean,
            )
        })
    }

    fn within_run(
        &self,
        entry: &KeyspaceEntry,
        index: usize,
        tables: Range<usize>,
        purpose: Purpose,
    ) -> Option<Compaction> {
        let mut job = Compaction::of_runs(entry, index..index + 1, purpose);
        job.tables[0] = tables;
        self.are_free(&entry.tree.runs, &job.runs).then_some(job)
    }

    /// The tables where scans have passed more dead rows than a compaction would read.
    fn skipped_by_scans(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        let skipped = entry.state.dead_rows.lock();
        let job = Compaction::to_bottom(entry, 0, skipped.range.clone()?);
        let keys: u64 = job.inputs().map(|(_, table)| table.properties().keys).sum();
        let has_paid =
            keys > 0 && skipped.in_tables >= (keys * 4).max(crate::catalog::DEAD_ROWS_PER_JOB);
        (has_paid && self.are_free(&entry.tree.runs, &job.runs)).then_some(job)
    }

    /// A table with deletes or old versions, and all under it, if enough of that would go.
    fn deleted(&self, entry: &KeyspaceEntry) -> Option<Compaction> {
        let min_share = if self.is_idle { MIN_GARBAGE_SHARE_IDLE } else { MIN_GARBAGE_SHARE_BUSY };
        let runs = &entry.tree.runs;
        let free = (0..runs.len()).filter(|&first| self.are_free(runs, &(first..runs.len())));
        let tables =
            free.flat_map(|first| runs[first].tables.iter().map(move |table| (first, table)));
        tables
            .filter(|(_, table)| self.has_removable_garbage(table))
            .map(|(first, table)| Compaction::to_bottom(entry, first, table.range().clone()))
            .find(|job| self.garbage_share(job) >= min_share)
    }

    fn has_removable_garbage(&self, table: &LiveTable) -> bool {
        table.max_seq() <= self.oldest_seq && has_garbage(table)
    }

    /// Whether the end of a snapshot could make a job due.
    pub fn waits_for_snapshots(&self, entry: &KeyspaceEntry) -> bool {
        entry.tree.tables().any(|table| table.max_seq() > self.oldest_seq && has_garbage(table))
    }

    /// When the passing of time will next make a job due.
    pub fn next_expiry(&self, entry: &KeyspaceEntry) -> Option<Timestamp> {
        let times = entry.tree.tables().filter_map(|table| table.properties().quarter_expired_at);
        times.filter(|&time| time > self.now).min()
    }

    fn garbage_share(&self, job: &Compaction) -> f64 {
        let (mut rows, mut dead_rows, mut bytes, mut dead_bytes) = (0.0, 0.0, 0.0, 0.0);
        for (run, table) in job.inputs() {
            let (properties, fragments) = (table.properties(), table.range_deletes().fragments());
            rows += properties.keys as f64 + fragments.len() as f64;
            bytes += table.data_bytes() as f64;
            if self.has_removable_garbage(table) {
                // A delete goes, and usually takes an older row with it.
                dead_rows += 2.0 * properties.deletes as f64 + fragments.len() as f64;
                dead_bytes += properties.shadowed_bytes as f64;
                // The table's own rows lie under its range deletes only if a snapshot kept them.
                let first_under = run + usize::from(table.properties().max_seq == 0);
                let under = job.inputs_overlapping(first_under, table.range_deletes().hull());
                dead_bytes += under.map(|older| covered_bytes(table, older)).sum::<f64>();
            }
        }
        dead_rows / f64::max(rows, 1.0) + dead_bytes / bytes
    }
}

fn has_garbage(table: &LiveTable) -> bool {
    let properties = table.properties();
    properties.deletes + properties.shadowed_bytes > 0 || !table.range_deletes().is_empty()
}

/// About how much of `older` lies under the range deletes of `table`.
fn covered_bytes(table: &LiveTable, older: &LiveTable) -> f64 {
    let fragments = table.range_deletes().overlapping(older.range());
    let stride = fragments.len().div_ceil(MAX_SAMPLED_FRAGMENTS).max(1);
    let shares = fragments.iter().step_by(stride).map(|fragment| older.share_in(&fragment.range));
    (shares.sum::<f64>() * stride as f64).min(1.0) * older.data_bytes() as f64
}

/// The first tables in a row of `run` that `matches` picks, up to `max_len` of them.
fn stretch(
    run: &Run,
    max_len: usize,
    matches: impl Fn(&LiveTable) -> bool,
) -> Option<Range<usize>> {
    let first = run.tables.iter().position(|table| matches(table))?;
    let len = run.tables[first..].iter().take(max_len).take_while(|table| matches(table)).count();
    Some(first..first + len)
}
