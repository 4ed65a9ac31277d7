//! Choosing filters to rebuild: those that are off their share, and Bloom filters that a dense one
//! should replace.

use std::sync::Arc;

use seekless_filter::LineFilter;
use seekless_filter::sizing::FilterKind;
use seekless_sstable::PrefixRule;

use super::FilterRebuild;
use super::shares::{ROUNDING_BYTES, Share, affordable_bits, can_be_dense, shares};
use crate::catalog::{Catalog, KeyspaceEntry, LiveTable, Run};
use crate::compaction::{Effort, Planner};

/// Rebuilding reads every key, so it waits until memory or wasted seeks are this far off.
const MEMORY_TOLERANCE: f64 = 1.04;
const SEEK_TOLERANCE: f64 = 1.12;
/// These bound how long a job keeps its run from compactions, and the memory for its hashes.
const MAX_TABLES_PER_REBUILD: usize = 32;
const MAX_KEYS_PER_REBUILD: u64 = 1 << 23;

/// A seek that goes to a fast disk takes about as long as solving this many keys, or as reading this
/// many bytes in order.
const KEYS_PER_SEEK: u64 = 1024;
const BYTES_PER_SEEK: u64 = 512 << 10;
/// Syncing a filter file and the manifest takes about as long as this many seeks.
const SEEKS_PER_FILE: u64 = 16;

impl Planner<'_> {
    /// The most useful rebuild among `entries`, if one is due.
    pub fn plan_filter_rebuild<'e>(
        &self,
        catalog: &Catalog,
        entries: impl Iterator<Item = &'e KeyspaceEntry>,
    ) -> Option<FilterRebuild> {
        let memory = Memory::new(self, catalog);
        let fits: Vec<_> = entries.map(|entry| Fit::new(self, memory, entry)).collect();
        let make_dense = || fits.iter().find_map(Fit::make_dense);
        // Shrinking makes room for growing.
        let resize =
            || fits.iter().find_map(Fit::shrink).or_else(|| fits.iter().find_map(Fit::grow));
        if memory.is_tight {
            resize().or_else(make_dense)
        } else {
            // A filter takes its share as it becomes dense, which may leave nothing to resize.
            make_dense().or_else(resize)
        }
    }

    /// The next of the rebuilds that give `entry` its dense filters.
    pub fn plan_dense_filters(
        &self,
        catalog: &Catalog,
        entry: &KeyspaceEntry,
    ) -> Option<FilterRebuild> {
        Fit::new(self, Memory::new(self, catalog), entry).make_dense()
    }
}

/// What the budget leaves, for all keyspaces together.
#[derive(Clone, Copy)]
struct Memory {
    affordable_bits: f64,
    /// Whether new filters get fewer bits than the program asked for.
    is_tight: bool,
    room_bytes: f64,
}

impl Memory {
    fn new(planner: &Planner<'_>, catalog: &Catalog) -> Self {
        let settings = &planner.options.filters;
        let affordable_bits = affordable_bits(planner.options, catalog, 0);
        let room = |budget_bytes| budget_bytes as f64 - catalog.filter_bytes() as f64;
        Self {
            affordable_bits,
            is_tight: affordable_bits < settings.bloom_bits(),
            room_bytes: settings.budget_bytes.map_or(f64::MAX, room),
        }
    }
}

/// A keyspace's runs beside the filters that each is due.
struct Fit<'a> {
    planner: &'a Planner<'a>,
    memory: Memory,
    entry: &'a KeyspaceEntry,
    shares: Vec<Share>,
}

impl<'a> Fit<'a> {
    fn new(planner: &'a Planner<'a>, memory: Memory, entry: &'a KeyspaceEntry) -> Self {
        let shares = shares(planner.options, &entry.tree, memory.affordable_bits);
        Self { planner, memory, entry, shares }
    }

    fn make_dense(&self) -> Option<FilterRebuild> {
        // A new file must not take the last of the disk, nor serve a table that is about to go.
        let is_changing = |run: &Arc<Run>| run.is_merging || self.is_claimed(run);
        if self.planner.effort == Effort::Utmost || self.entry.tree.runs.iter().any(is_changing) {
            return None;
        }
        self.rebuild(self.memory.room_bytes, |table, share| {
            table.filters.kind() == Some(FilterKind::Blocked)
                && table.properties().keys > 0
                && self.kind_for(table, share) == FilterKind::Dense
                && (self.is_idle() || has_repaid_a_build(table))
        })
    }

    fn shrink(&self) -> Option<FilterRebuild> {
        let is_due = (self.is_idle() || self.memory.is_tight) && self.takes_too_much();
        is_due.then(|| self.rebuild(0.0, |table, share| is_larger(table, share.bits)))?
    }

    fn grow(&self) -> Option<FilterRebuild> {
        if !self.is_idle() && self.planner.options.filters.budget_bytes.is_none() {
            return None;
        }
        let rule = self.entry.settings.stored.prefix_rule;
        let is_weak = self.is_idle() && self.wastes_seeks();
        self.rebuild(self.memory.room_bytes, |table, Share { bits, .. }| {
            let is_missing = table.filters.keys.is_none();
            ((is_missing || is_weak) && is_smaller(table, bits))
                || (self.is_idle() && has_other_rule(table, rule, bits))
        })
    }

    /// Of the tables that `is_due` picks, those of the run where most memory is misplaced, for as
    /// long as their growth fits in `room_bytes`.
    fn rebuild(
        &self,
        room_bytes: f64,
        is_due: impl Fn(&LiveTable, Share) -> bool,
    ) -> Option<FilterRebuild> {
        let rebuild_in = |(run, share): (&Arc<Run>, Share)| {
            let mut room_bytes = room_bytes;
            let mut keys = 0;
            let mut tables = Vec::new();
            for table in run.whole_tables() {
                if tables.len() == MAX_TABLES_PER_REBUILD || keys >= MAX_KEYS_PER_REBUILD {
                    break;
                }
                let growth_bytes = (ROUNDING_BYTES - excess_bytes(table, share.bits)).max(0.0);
                if growth_bytes <= room_bytes && table.can_rebuild() && is_due(table, share) {
                    room_bytes -= growth_bytes;
                    keys += table.properties().keys;
                    tables.push((table.clone(), self.kind_for(table, share)));
                }
            }
            (!tables.is_empty()).then(|| FilterRebuild {
                entry: self.entry.clone(),
                run_id: run.id,
                tables,
                bits: share.bits,
            })
        };
        let misplaced_bytes = |rebuild: &FilterRebuild| {
            let excesses =
                rebuild.tables.iter().map(|(table, _)| excess_bytes(table, rebuild.bits));
            excesses.map(f64::abs).sum::<f64>() as u64
        };
        let free = self.runs().filter(|(run, _)| !self.is_claimed(run));
        free.filter_map(rebuild_in).max_by_key(misplaced_bytes)
    }

    /// Even among small tables, one that has earned a dense filter gets it and keeps it.
    fn kind_for(&self, table: &LiveTable, share: Share) -> FilterKind {
        let has_earned =
            || table.filters.kind() == Some(FilterKind::Dense) || has_repaid_a_build(table);
        if share.kind == FilterKind::Dense
            || (can_be_dense(self.planner.options, share.bits) && has_earned())
        {
            FilterKind::Dense
        } else {
            FilterKind::Blocked
        }
    }

    fn is_idle(&self) -> bool {
        self.planner.effort >= Effort::Idle
    }

    fn is_claimed(&self, run: &Run) -> bool {
        self.planner.claimed.contains(&run.id)
    }

    fn runs(&self) -> impl Iterator<Item = (&'a Arc<Run>, Share)> {
        self.entry.tree.runs.iter().zip(self.shares.iter().copied())
    }

    fn sum(&self, figure: impl Fn(&Run, &LiveTable, Share) -> f64) -> f64 {
        let per_run = |(run, share): (&Arc<Run>, Share)| {
            run.whole_tables().map(|table| figure(run, table, share)).sum::<f64>()
        };
        self.runs().map(per_run).sum()
    }

    fn takes_too_much(&self) -> bool {
        let taken = self.sum(|_, table, _| table.filters.size_bytes() as f64);
        taken > self.sum(|_, table, share| due_bytes(table, share.bits)) * MEMORY_TOLERANCE
    }

    /// Only sizes count here, so each filter is compared with one of its own kind.
    fn wastes_seeks(&self) -> bool {
        let waste = |run: &Run, table: &LiveTable, share: Share, bits| {
            let rate = table.filters.kind().unwrap_or(share.kind).rate(bits);
            rate * table.properties().keys as f64 / run.keys.max(1) as f64
        };
        let bits_of =
            |table: &LiveTable| table.filters.keys.as_ref().map_or(0.0, LineFilter::bits_per_key);
        let present = self.sum(|run, table, share| waste(run, table, share, bits_of(table)));
        present
            > self.sum(|run, table, share| waste(run, table, share, share.bits)) * SEEK_TOLERANCE
    }
}

/// Whether the seeks that its filter has wasted would have paid for a dense one. Waiting for that
/// at most doubles the cost, however soon a compaction then replaces the table.
fn has_repaid_a_build(table: &LiveTable) -> bool {
    let cost_in_seeks = SEEKS_PER_FILE
        + table.filter_entries() / KEYS_PER_SEEK
        + table.size_bytes() / BYTES_PER_SEEK;
    table.counters.total().false_positives >= cost_in_seeks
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
