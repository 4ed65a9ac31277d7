//! Sharing filter memory among runs, and rebuilding filters that no longer fit their share.
//!
//! An absent key asks every run's filter, whatever the run's size. A bit per key therefore saves
//! more seeks for its memory in a small run than in a large one.

use std::collections::BTreeMap;
use std::sync::Arc;

use seekless_filter::sizing;
use seekless_sstable::{FilterBuilder, KeyRange, PrefixRule};

use super::{Effort, JobControl, Planner};
use crate::catalog::Store;
use crate::catalog::{Catalog, KeyspaceEntry, LiveTable, Run};
use crate::fs::FileKind;
use crate::read::RunCursor;
use crate::{Options, Result};

/// Under a budget, filters aim at this much of it, so that new data has room before the next
/// rebuild.
const BUDGET_SHARE: f64 = 0.9;
/// Rebuilding reads every key, so it waits until memory or wasted seeks are this far off.
const MEMORY_TOLERANCE: f64 = 1.04;
const SEEK_TOLERANCE: f64 = 1.12;
/// A table's two filters are each rounded to a whole line.
const ROUNDING_BYTES: f64 = 128.0;
/// A filter with fewer bits per key than this rules almost nothing out.
const MIN_BITS: f64 = 0.5;
const MAX_TABLES_PER_REBUILD: usize = 32;

/// The bits per key for runs of `run_keys`, of which `new_keys` are not in `catalog` yet.
pub(crate) fn filter_bits(
    options: &Options,
    catalog: &Catalog,
    new_keys: u64,
    run_keys: &[u64],
) -> Vec<f64> {
    shares(average_bits(options, catalog, new_keys), run_keys)
}

fn average_bits(options: &Options, catalog: &Catalog, new_keys: u64) -> f64 {
    let affordable = options.filters.budget_bytes.map(|budget_bytes| {
        let entries: u64 = catalog.tables().map(|table| table.filter_entries()).sum();
        let bytes =
            budget_bytes as f64 * BUDGET_SHARE - catalog.tables().count() as f64 * ROUNDING_BYTES;
        bytes.max(0.0) * 8.0 / (entries + new_keys).max(1) as f64
    });
    options.filters.average_bits().min(affordable.unwrap_or(f64::MAX))
}

fn shares(average_bits: f64, run_keys: &[u64]) -> Vec<f64> {
    let shares = sizing::share_bits(run_keys, average_bits).into_iter();
    shares.map(|bits| if bits < MIN_BITS { 0.0 } else { bits }).collect()
}

/// Some tables of one run, whose filters are to be rebuilt. Their rows are not rewritten.
pub(crate) struct BloomRebuild {
    entry: KeyspaceEntry,
    pub run_id: u64,
    tables: Vec<Arc<LiveTable>>,
    bits: f64,
}

impl Planner<'_> {
    fn is_idle(&self) -> bool {
        self.effort >= Effort::Idle
    }

    /// The most useful rebuild among `entries`, if one is due. Shrinking comes first, to make room
    /// for growing.
    pub fn plan_bloom_rebuild<'e>(
        &self,
        catalog: &Catalog,
        entries: impl Iterator<Item = &'e KeyspaceEntry>,
    ) -> Option<BloomRebuild> {
        let options = self.options;
        if !self.is_idle() && options.filters.budget_bytes.is_none() {
            return None;
        }
        let average = average_bits(options, catalog, 0);
        let is_tight = average < options.filters.average_bits();
        let room_bytes = options
            .filters
            .budget_bytes
            .map_or(f64::MAX, |budget_bytes| budget_bytes as f64 - catalog.filter_bytes() as f64);
        let fits: Vec<_> = entries.map(|entry| Fit::new(entry, average)).collect();
        let shrink = |fit: &Fit<'_>| {
            let is_due = (self.is_idle() || is_tight) && fit.takes_too_much();
            is_due.then(|| self.rebuild(fit, 0.0, is_larger))?
        };
        let grow = |fit: &Fit<'_>| {
            let (rule, is_weak) = (fit.entry.settings.stored.prefix_rule, fit.wastes_seeks());
            self.rebuild(fit, room_bytes, |table, bits| {
                let is_missing = table.filters.keys.is_none() && is_smaller(table, bits);
                let is_off =
                    (is_weak && is_smaller(table, bits)) || has_other_rule(table, rule, bits);
                is_missing || (self.is_idle() && is_off)
            })
        };
        fits.iter().find_map(shrink).or_else(|| fits.iter().find_map(grow))
    }

    /// Of the tables that are `off`, those of the run where most memory is misplaced, for as long
    /// as their growth fits in `room_bytes`.
    fn rebuild(
        &self,
        fit: &Fit<'_>,
        room_bytes: f64,
        off: impl Fn(&LiveTable, f64) -> bool,
    ) -> Option<BloomRebuild> {
        let free = fit.runs().filter(|(run, _)| !self.claimed.contains(&run.id));
        let rebuilds = free.map(|(run, bits)| {
            let mut room_bytes = room_bytes;
            let mut has_room = |table: &LiveTable| {
                room_bytes -= (ROUNDING_BYTES - excess_bytes(table, bits)).max(0.0);
                room_bytes >= 0.0
            };
            let tables = run.whole_tables().filter(|table| off(table, bits) && has_room(table));
            BloomRebuild {
                entry: fit.entry.clone(),
                run_id: run.id,
                tables: tables.take(MAX_TABLES_PER_REBUILD).cloned().collect(),
                bits,
            }
        });
        let misplaced_bytes = |rebuild: &BloomRebuild| {
            rebuild
                .tables
                .iter()
                .map(|table| excess_bytes(table, rebuild.bits).abs() as u64)
                .sum::<u64>()
        };
        rebuilds.filter(|rebuild| !rebuild.tables.is_empty()).max_by_key(misplaced_bytes)
    }
}

/// A keyspace's runs beside the bits that each is due.
struct Fit<'a> {
    entry: &'a KeyspaceEntry,
    bits: Vec<f64>,
}

impl<'a> Fit<'a> {
    fn new(entry: &'a KeyspaceEntry, average_bits: f64) -> Self {
        let run_keys: Vec<u64> = entry.tree.runs.iter().map(|run| run.keys).collect();
        let bits = shares(average_bits, &run_keys);
        Self { entry, bits }
    }

    fn runs(&self) -> impl Iterator<Item = (&'a Arc<Run>, f64)> {
        self.entry.tree.runs.iter().zip(self.bits.iter().copied())
    }

    fn sum(&self, figure: impl Fn(&Run, &LiveTable, f64) -> f64) -> f64 {
        let per_run = |(run, bits): (&Arc<Run>, f64)| {
            run.whole_tables().map(|table| figure(run, table, bits)).sum::<f64>()
        };
        self.runs().map(per_run).sum()
    }

    fn takes_too_much(&self) -> bool {
        let taken = self.sum(|_, table, _| table.filters.size_bytes() as f64);
        taken > self.sum(|_, table, bits| due_bytes(table, bits)) * MEMORY_TOLERANCE
    }

    fn wastes_seeks(&self) -> bool {
        let rate = |run: &Run, table: &LiveTable, bits| {
            sizing::blocked_rate(bits) * table.properties().keys as f64 / run.keys.max(1) as f64
        };
        let bits_of = |table: &LiveTable| {
            table.filters.keys.as_ref().map_or(0.0, |filter| filter.bits_per_key())
        };
        self.sum(|run, table, _| rate(run, table, bits_of(table))) > self.sum(rate) * SEEK_TOLERANCE
    }
}

fn due_bytes(table: &LiveTable, bits: f64) -> f64 {
    table.filter_entries() as f64 * bits / 8.0
}

fn excess_bytes(table: &LiveTable, bits: f64) -> f64 {
    table.filters.size_bytes() as f64 - due_bytes(table, bits)
}

/// A rebuilt filter is within this of its due, so no table is rebuilt twice for one share.
fn slack_bytes(table: &LiveTable, bits: f64) -> f64 {
    due_bytes(table, bits) * 0.02 + ROUNDING_BYTES
}

fn is_larger(table: &LiveTable, bits: f64) -> bool {
    excess_bytes(table, bits) > slack_bytes(table, bits)
}

fn is_smaller(table: &LiveTable, bits: f64) -> bool {
    let slack_bytes = table.filters.keys.as_ref().map_or(0.0, |_| slack_bytes(table, bits));
    -excess_bytes(table, bits) > slack_bytes
}

fn has_other_rule(table: &LiveTable, rule: Option<PrefixRule>, bits: f64) -> bool {
    bits > 0.0 && table.filters.prefixes.as_ref().map(|(built_by, _)| *built_by) != rule
}

impl BloomRebuild {
    pub fn execute(self, store: &Store, control: &dyn JobControl) -> Result<()> {
        let mut rebuilt = BTreeMap::new();
        for table in &self.tables {
            let table = self.rebuild(store, table)?;
            control.pace(table.filters.size_bytes() as u64);
            rebuilt.insert(table.number(), table);
            if store.status.is_closing() {
                break;
            }
        }
        tracing::debug!(
            keyspace = self.entry.state.name,
            tables = rebuilt.len(),
            "rebuilt filters"
        );
        store.catalog.edit(|catalog| {
            if let Some(entry) = catalog.keyspaces.get_mut(&self.entry.state.id) {
                entry.tree = entry.tree.refiltered(&rebuilt);
            }
            Ok(())
        })
    }

    fn rebuild(&self, store: &Store, table: &Arc<LiveTable>) -> Result<Arc<LiveTable>> {
        let mut builder = FilterBuilder::new(self.entry.settings.stored.prefix_rule);
        let cursor =
            RunCursor::new(&Run::unlisted(vec![table.clone().into()]), &KeyRange::all(), &[]);
        if let Some(mut cursor) = cursor.filter(|_| self.bits > 0.0) {
            let (mut on_row, mut keys) = (cursor.seek(Some(&[]), true)?, 0);
            while on_row {
                builder.add(cursor.key());
                (on_row, keys) = (cursor.step(true)?, keys + 1);
            }
            // The filter's due size comes from the count, so a wrong one would rebuild it for ever.
            table.check_key_count(keys).map_err(|error| table.error(error))?;
        }
        let filters = builder.finish(self.bits).map_err(|error| table.error(error))?;
        let (bytes, id) = filters.to_file(table.number());
        let (file, out) = store.folder.create(FileKind::Filters)?;
        file.finish_with(out, &bytes)?;
        file.identify(id)?;
        store.totals.compacted_bytes.add(file.size_bytes());
        Ok(table.refiltered(filters, Some(file)))
    }
}
