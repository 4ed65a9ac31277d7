//! Estimating garbage: the bytes that a compaction could remove now, under the open snapshots.
//!
//! Each table keeps some sample keys, picked in proportion to their bytes. A sample is dead if a
//! newer run has its key, which that run's filter tells from memory, or has a range delete
//! over it. So deleting a few large values counts for what it frees.

use std::sync::Arc;

use seekless_filter::KeyHash;
use seekless_sstable::{KeyRange, Seq};

use crate::Options;
use crate::catalog::{Run, TableSlice, Tree};

/// A compaction moves only the pointer of a separated value, and its file is rewritten only later
/// and in part. So its bytes cost this much less than a table's.
const SEPARATED_COST: f64 = 0.25;
/// What a delete takes beside its key.
const DELETE_BYTES: f64 = 8.0;
/// A filter that errs more often than this tells too little.
const MAX_ERROR_RATE: f64 = 0.5;
/// From this many bytes of garbage for each live one, writers are slowed.
const SLOW_RATIO: f64 = 0.5;
const FULL_PRESSURE_RATIO: f64 = 0.95;
const MAX_PRESSURE: f64 = 3.0;

/// What rewriting some tables would free, and what it would cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Balance {
    pub dead_bytes: f64,
    cost_bytes: f64,
}

impl Balance {
    /// Whether garbage is at least `share` of the work.
    pub fn reaches(self, share: f64) -> bool {
        self.dead_bytes > 0.0 && self.dead_bytes >= share * self.cost_bytes
    }
}

/// The garbage in some runs that a merge of them all would remove.
pub(super) struct Garbage<'a> {
    runs: &'a [Arc<Run>],
    /// For each run and table, the share of its bytes that is dead.
    shares: Vec<Vec<f64>>,
}

impl<'a> Garbage<'a> {
    /// `runs` end with the oldest. Every reader sees the writes through `oldest_seq`.
    pub fn estimate(runs: &'a [Arc<Run>], oldest_seq: Seq) -> Self {
        let shares_of = |(level, run): (usize, &Arc<Run>)| {
            let share = |table| {
                replaced_share(table, &runs[..level], oldest_seq) + own_share(table, oldest_seq)
            };
            run.tables.iter().map(|table| share(table).clamp(0.0, 1.0)).collect()
        };
        Self { runs, shares: runs.iter().enumerate().map(shares_of).collect() }
    }

    pub fn balance(&self, range: &KeyRange) -> Balance {
        let mut balance = Balance::default();
        for (run, shares) in self.runs.iter().zip(&self.shares) {
            for index in run.overlapping(range) {
                let table = &run.tables[index];
                // A table with only range deletes has no blocks to measure a part by.
                let part = if table.properties().keys == 0 { 1.0 } else { table.share_in(range) };
                let table_bytes = table.size_bytes() as f64 * part;
                let data_bytes = table.whole.data_bytes() as f64 * part;
                balance.dead_bytes += shares[index] * data_bytes;
                balance.cost_bytes += table_bytes + (data_bytes - table_bytes) * SEPARATED_COST;
            }
        }
        balance
    }

    /// The keys of tables of which at least `share` is dead: first of all such tables in a row, so
    /// that a job takes many, and then of each alone.
    pub fn ranges_over(&self, share: f64) -> Vec<KeyRange> {
        let mut ranges = Vec::new();
        for (run, shares) in self.runs.iter().zip(&self.shares) {
            let tables: Vec<_> =
                run.tables.iter().zip(shares.iter().map(|dead| *dead >= share)).collect();
            for stretch in tables.split(|(_, is_over)| !is_over) {
                if let [(first, _), .., (last, _)] = stretch {
                    ranges.push(first.range().hull(last.range()));
                }
                ranges.extend(stretch.iter().map(|(table, _)| table.range().clone()));
            }
        }
        ranges
    }
}

/// The share of `table` that the `newer` runs delete or replace.
fn replaced_share(table: &TableSlice, newer: &[Arc<Run>], oldest_seq: Seq) -> f64 {
    let overlapping: Vec<&Run> = newer
        .iter()
        .map(Arc::as_ref)
        .filter(|run| !run.tables_in(table.range()).is_empty())
        .collect();
    if overlapping.is_empty() {
        return 0.0;
    }
    let dead_chance = |key: &[u8], is_a_row: bool| {
        let hash = KeyHash::of(key);
        let above = overlapping.iter().filter_map(|run| run.table_for(key));
        let chances = above.filter(|above| above.max_seq() <= oldest_seq).map(|above| {
            if above.range_deletes().covering(key).is_some() {
                1.0
            } else {
                is_a_row
                    .then(|| chance_by_filter(above, hash))
                    .flatten()
                    .unwrap_or_else(|| chance_by_count(above, table))
            }
        });
        1.0 - chances.map(|chance| 1.0 - chance).product::<f64>()
    };
    let by_samples = mean(samples_in(table).map(|key| dead_chance(key, true)));
    // A table of format 1, or a narrow slice, has no samples. Any keys show its range deletes.
    let others = table.sample_keys().filter(|key| table.range().contains(key));
    by_samples
        .or_else(|| {
            mean(others.chain([&table.range().start[..]]).map(|key| dead_chance(key, false)))
        })
        .unwrap_or(0.0)
}

/// A miss counts a little below zero, so that the filter's errors cancel out.
fn chance_by_filter(above: &TableSlice, hash: KeyHash) -> Option<f64> {
    let error_rate =
        Some(above.filter_quality().predicted_rate).filter(|rate| *rate <= MAX_ERROR_RATE)?;
    let hit = f64::from(u8::from(above.filters.may_contain(hash)));
    let properties = above.properties();
    // An operand adds to the value under it, and so replaces nothing.
    let replacing = 1.0 - properties.operands as f64 / properties.keys.max(1) as f64;
    Some(replacing * (hit - error_rate) / (1.0 - error_rate))
}

/// With nothing better to go by, each delete takes one row.
fn chance_by_count(above: &TableSlice, table: &TableSlice) -> f64 {
    let deletes = above.properties().deletes as f64 * above.share_in(table.range());
    let rows = table.properties().keys as f64 * table.share_in(above.range());
    (deletes / rows.max(1.0)).min(1.0)
}

/// The share of `table` that is deletes, or versions that were kept for snapshots now closed.
fn own_share(table: &TableSlice, oldest_seq: Seq) -> f64 {
    let properties = table.properties();
    if table.max_seq() > oldest_seq {
        return 0.0;
    } else if properties.keys == properties.deletes {
        return 1.0;
    }
    let deletes = properties.deletes + table.whole.range_deletes().fragments().len() as u64;
    let delete_bytes = deletes as f64 * (table.range().start.len() as f64 + DELETE_BYTES);
    // Its own rows lie under its range deletes only if a snapshot kept them.
    let is_covered = |key| properties.max_seq > 0 && table.range_deletes().covering(key).is_some();
    let covered = mean(samples_in(table).map(|key| f64::from(u8::from(is_covered(key)))));
    covered.unwrap_or(0.0)
        + (delete_bytes + properties.shadowed_bytes as f64) / table.whole.data_bytes() as f64
}

fn samples_in(table: &TableSlice) -> impl Iterator<Item = &[u8]> {
    table.sketches().samples.iter().map(|key| &key[..]).filter(|key| table.range().contains(key))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

/// How hard to hold back the writers of `tree`, so that its garbage stays bounded: zero for not at
/// all, and one for a pace that compaction can keep.
pub(crate) fn garbage_pressure(tree: &Tree, options: &Options, oldest_seq: Seq) -> f64 {
    let unused_bytes: f64 = tree.values.values().map(|file| file.unused_bytes() as f64).sum();
    let data_bytes = tree.data_bytes() as f64;
    // However few the live rows, each flush brings up to this much.
    let allowed_bytes = options.write_buffer_bytes as f64;
    if data_bytes + unused_bytes <= allowed_bytes {
        return 0.0;
    }
    let dead_bytes = Garbage::estimate(&tree.runs, oldest_seq).balance(&KeyRange::all()).dead_bytes;
    let ratio = (dead_bytes + unused_bytes) / (data_bytes - dead_bytes).max(allowed_bytes);
    ((ratio - SLOW_RATIO) / (FULL_PRESSURE_RATIO - SLOW_RATIO)).clamp(0.0, MAX_PRESSURE)
}
