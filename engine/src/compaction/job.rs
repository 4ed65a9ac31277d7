//! Carrying out one compaction, a bounded step at a time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use seekless_sstable::KeyRange;

use super::output::table_bytes;
use super::retain::Retention;
use super::rewrite::Rewrite;
use super::{JobControl, NewRun, Target, filter_bits, threads_with};
use crate::catalog::Levels;
use crate::catalog::Store;
use crate::catalog::{KeyspaceEntry, LiveTable, Run};
use crate::{Error, Result};

/// A step takes about this many full tables, which bounds the extra disk space that a job needs.
const TABLES_PER_STEP: u64 = 16;
/// A table or value file under this fraction of the full size is merged with its neighbours.
const SMALL_FILE_DIVISOR: u64 = 8;
/// Less than this is not worth a thread.
const MIN_PART_BYTES: u64 = 4 << 20;
/// A value file that is used less than this has its values moved out.
pub(super) const MIN_USED_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To have fewer runs. A table that overlaps no other moves without being read.
    Merge,
    /// To remove garbage, so every table is rewritten.
    Clean,
    /// To remove tables that a range delete covers wholly. None is read.
    DropCovered,
}

/// Some tables of some neighbouring runs, to be merged into the oldest of those runs.
pub(crate) struct Compaction {
    /// The keyspace as it was when the job was planned.
    pub entry: KeyspaceEntry,
    pub purpose: Purpose,
    /// Indexes into the entry's runs. No other job may touch them meanwhile.
    pub runs: Range<usize>,
    /// For each of those runs, the tables to take. They include every table that overlaps one
    /// taken from a newer run, so that no key's newer version ends up under an older one.
    pub tables: Vec<Range<usize>>,
}

/// Tables that overlap no table outside the step, each with the index of its run.
struct Step {
    tables: Vec<(usize, Arc<LiveTable>)>,
    range: KeyRange,
    size_bytes: u64,
}

impl Step {
    fn absorb(&mut self, mut other: Self) {
        self.tables.append(&mut other.tables);
        self.range = self.range.hull(&other.range);
        self.size_bytes += other.size_bytes;
    }
}

/// What the steps so far have changed, until it is committed.
#[derive(Default)]
struct Edit {
    removed: BTreeSet<u64>,
    moved: Vec<Arc<LiveTable>>,
    written: NewRun,
}

impl Compaction {
    /// All tables of `runs`.
    pub fn of_runs(entry: &KeyspaceEntry, runs: Range<usize>, purpose: Purpose) -> Self {
        let tables = entry.tree.runs[runs.clone()].iter().map(|run| 0..run.tables.len());
        Self { entry: entry.clone(), purpose, tables: tables.collect(), runs }
    }

    /// Takes the keys in `range` from run `first` down to the oldest run.
    pub fn to_bottom(entry: &KeyspaceEntry, first: usize, mut range: KeyRange) -> Self {
        let tables = entry.tree.runs[first..].iter().map(|run| {
            let overlapping = run.overlapping(&range);
            let taken = &run.tables[overlapping.clone()];
            for edge in taken.first().into_iter().chain(taken.last()) {
                range = range.hull(edge.range());
            }
            overlapping
        });
        Self {
            entry: entry.clone(),
            purpose: Purpose::Clean,
            runs: first..entry.tree.runs.len(),
            tables: tables.collect(),
        }
    }

    pub fn run_ids(&self) -> impl Iterator<Item = u64> {
        self.entry.tree.runs[self.runs.clone()].iter().map(|run| run.id)
    }

    /// Each table to take, with the index of its run.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &Arc<LiveTable>)> {
        self.runs.clone().zip(&self.tables).flat_map(|(run, tables)| {
            let tables = &self.entry.tree.runs[run].tables[tables.clone()];
            tables.iter().map(move |table| (run, table))
        })
    }

    /// Those of the tables to take, from run `first` down, that overlap `range`.
    pub(super) fn inputs_overlapping(
        &self,
        first: usize,
        range: Option<KeyRange>,
    ) -> impl Iterator<Item = &Arc<LiveTable>> {
        let runs = self.runs.clone().zip(&self.tables).filter(move |(run, _)| *run >= first);
        runs.flat_map(move |(run, taken)| {
            let run = &self.entry.tree.runs[run];
            let overlapping = range.as_ref().map_or(0..0, |range| run.overlapping(range));
            let both = overlapping.start.max(taken.start)..overlapping.end.min(taken.end);
            run.tables.get(both).unwrap_or_default()
        })
    }

    /// A table that stays in one of the job's runs would end up over the newer rows that move down.
    fn check_takes_all_under_its_inputs(&self) -> Result<()> {
        for (newer, table) in self.inputs() {
            for (run, taken) in self.runs.clone().zip(&self.tables).filter(|(run, _)| *run > newer)
            {
                let under = self.entry.tree.runs[run].overlapping(table.range());
                let is_taken =
                    under.is_empty() || (taken.start <= under.start && under.end <= taken.end);
                Error::check_invariant(
                    is_taken,
                    "a compaction would put newer rows under older ones",
                )?;
            }
        }
        Ok(())
    }

    pub fn run(mut self, store: &Store, control: &dyn JobControl) -> Result<()> {
        self.check_takes_all_under_its_inputs()?;
        self.entry.state.dead_rows.lock().forget_tables();
        let mut edit = Edit::default();
        if self.purpose == Purpose::DropCovered {
            edit.removed.extend(self.inputs().map(|(_, table)| table.number()));
            return self.install(store, edit, true);
        }
        let full_bytes = table_bytes(&store.options, &self.entry.tree);
        let mut steps = self.steps(full_bytes).into_iter().peekable();
        let filter_bits = self.merged_filter_bits(store);
        let relocated = self.values_to_relocate(full_bytes);
        while let Some(step) = steps.next() {
            edit.removed.extend(step.tables.iter().map(|(_, table)| table.number()));
            if self.moves(&step, full_bytes) {
                edit.moved.extend(step.tables.into_iter().map(|(_, table)| table));
                continue;
            }
            edit.written = self.rewrite(store, control, &step, filter_bits, &relocated)?;
            drop(step);
            if steps.peek().is_some() {
                self.install(store, std::mem::take(&mut edit), false)?;
            }
        }
        self.install(store, edit, true)
    }

    fn moves(&self, step: &Step, full_bytes: u64) -> bool {
        let is_small = step.size_bytes < full_bytes / SMALL_FILE_DIVISOR;
        self.purpose == Purpose::Merge && step.tables.len() == 1 && !is_small
    }

    fn steps(&self, full_bytes: u64) -> Vec<Step> {
        let mut inputs: Vec<_> = self.inputs().collect();
        inputs.sort_by(|a, b| a.1.range().start.cmp(&b.1.range().start));
        let alone = inputs.into_iter().map(|(run, table)| Step {
            tables: vec![(run, table.clone())],
            range: table.range().clone(),
            size_bytes: table.size_bytes(),
        });
        let overlapping = join(alone, |step, next| step.range.overlaps(&next.range));
        join(overlapping, |step, next| {
            let has_room = step.size_bytes < full_bytes * TABLES_PER_STEP;
            has_room && !self.moves(step, full_bytes) && !self.moves(next, full_bytes)
        })
    }

    /// The share of filter memory that the merged run will be due.
    fn merged_filter_bits(&self, store: &Store) -> f64 {
        let mut run_keys: Vec<u64> = self.entry.tree.runs.iter().map(|run| run.keys).collect();
        for (run, table) in self.inputs() {
            run_keys[run] -= table.properties().keys;
            run_keys[self.runs.end - 1] += table.properties().keys;
        }
        filter_bits(&store.options, &store.catalog.get(), 0, &run_keys)[self.runs.end - 1]
    }

    /// The value files that are too empty or too small to keep.
    fn values_to_relocate(&self, full_bytes: u64) -> BTreeSet<u64> {
        let wasteful = self.entry.tree.values.iter().filter(|(_, values)| {
            let is_small = values.file.stored.size_bytes() < full_bytes / SMALL_FILE_DIVISOR;
            is_small || values.used_share() < MIN_USED_SHARE
        });
        wasteful.map(|(&number, _)| number).collect()
    }

    fn rewrite(
        &self,
        store: &Store,
        control: &dyn JobControl,
        step: &Step,
        filter_bits: f64,
        relocated: &BTreeSet<u64>,
    ) -> Result<NewRun> {
        let (tree, settings) = (&self.entry.tree, &self.entry.settings);
        let older = self.older_runs();
        let tables_of = |run| step.tables.iter().filter(move |(of, _)| *of == run);
        let runs: Vec<_> = (self.runs.clone())
            .map(|run| Run::unlisted(tables_of(run).map(|(_, table)| table.clone()).collect()))
            .collect();
        let tables = || step.tables.iter().map(|(_, table)| table);
        let largest = tables().max_by_key(|table| table.size_bytes());
        let target = Target {
            epoch: tables().map(|table| table.epoch()).max().unwrap_or(0),
            dictionary: largest.and_then(|table| table.dictionary()).cloned().unwrap_or_default(),
            align_with: older.last().cloned(),
            filter_bits,
            ..Target::new(&store.folder, &store.options, &self.entry)
        };
        let rewrite = Rewrite {
            levels: Levels { memtables: &[], runs: &runs },
            retention: Retention {
                horizon: store.snapshots.horizon(),
                now: store.trusted_now(),
                is_bottom: older.iter().all(|run| run.overlapping(&step.range).is_empty()),
                tree,
                operator: settings.operator.as_ref(),
                filter: settings.compaction_filter.as_ref(),
            },
            relocated,
            abandon: Some(&store.status),
            control: Some(control),
        };
        let full_tables = step.size_bytes / target.table_bytes.max(MIN_PART_BYTES);
        let loan = control.borrow_threads((full_tables as usize).saturating_sub(1));
        rewrite.run(&target, threads_with(loan.as_ref()))
    }

    fn older_runs(&self) -> &[Arc<Run>] {
        &self.entry.tree.runs[self.runs.end..]
    }

    /// Emptied runs keep their places until the job `is_done`.
    fn install(&mut self, store: &Store, edit: Edit, is_done: bool) -> Result<()> {
        let ids: Vec<u64> = self.run_ids().collect();
        let written_bytes = edit.written.size_bytes();
        let (mut added, values) = edit.written.into_files();
        added.extend(edit.moved);
        store.catalog.edit(|catalog| {
            let Some(entry) = catalog.keyspaces.get_mut(&self.entry.state.id) else {
                return Ok(());
            };
            let mut runs = entry.tree.runs.clone();
            let ours = runs.iter().filter(|run| ids.contains(&run.id)).flat_map(|run| &run.tables);
            let found = ours.filter(|table| edit.removed.contains(&table.number())).count();
            Error::check_invariant(
                found == edit.removed.len(),
                "two jobs would replace one table",
            )?;
            for run in runs.iter_mut().filter(|run| ids.contains(&run.id)) {
                let mut tables = run.tables.clone();
                tables.retain(|table| !edit.removed.contains(&table.number()));
                if Some(&run.id) == ids.last() {
                    tables.append(&mut added);
                }
                *run = Run::new(run.id, tables);
            }
            runs.retain(|run| !(is_done && run.tables.is_empty() && ids.contains(&run.id)));
            entry.tree = entry.tree.with(runs, values);
            Ok(())
        })?;
        store.totals.compacted_bytes.add(written_bytes);
        tracing::debug!(keyspace = self.entry.state.name, purpose = ?self.purpose, written_bytes, "compacted");
        if !is_done {
            self.release(&edit.removed);
            store.delete_obsolete_files();
        }
        Ok(())
    }

    /// Lets go of the `removed` tables, so that their files can be deleted while the job goes on.
    /// The indexes in `tables` are void from then on.
    fn release(&mut self, removed: &BTreeSet<u64>) {
        let runs = self.entry.tree.runs.iter().map(|run| {
            let kept = run.tables.iter().filter(|table| !removed.contains(&table.number()));
            Run::new(run.id, kept.cloned().collect())
        });
        self.entry.tree = self.entry.tree.with(runs.collect(), Vec::new());
        self.tables.clear();
    }
}

/// Lets each step absorb the ones after it for as long as `joins` says so.
fn join(steps: impl IntoIterator<Item = Step>, joins: impl Fn(&Step, &Step) -> bool) -> Vec<Step> {
    let mut joined: Vec<Step> = Vec::new();
    for next in steps {
        match joined.last_mut() {
            Some(step) if joins(step, &next) => step.absorb(next),
            _ => joined.push(next),
        }
    }
    joined
}
