//! Sharing filter memory among runs.
//!
//! An absent key asks every run's filter, whatever the run's size. A bit per key therefore saves
//! more seeks for its memory in a small run than in a large one.

use seekless_filter::sizing::{self, FilterKind};

use crate::Options;
use crate::catalog::{Catalog, Run, Tree};
use crate::config::MIN_DENSE_BITS;

/// Under a budget, filters aim at this much of it, so that new data has room before the next
/// rebuild.
const BUDGET_SHARE: f64 = 0.9;
/// A table's two filters are each rounded to a whole line.
pub(super) const ROUNDING_BYTES: f64 = 128.0;
/// A filter with fewer bits per key than this rules almost nothing out.
const MIN_BITS: f64 = 0.5;
/// With fewer keys, a table's filter would not fill one block of the file that a dense one needs.
const LARGE_TABLE_KEYS: u64 = 4096;

/// The filters that a run is due.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub kind: FilterKind,
    pub bits: f64,
}

/// The bits per key for new Bloom filters in runs of `run_keys`, of which `new_keys` are not in
/// `catalog` yet.
pub(crate) fn filter_bits(
    options: &Options,
    catalog: &Catalog,
    new_keys: u64,
    run_keys: &[u64],
) -> Vec<f64> {
    let average = options.filters.bloom_bits().min(affordable_bits(options, catalog, new_keys));
    sizing::share_bits(run_keys, average).into_iter().map(useful).collect()
}

/// The most bits per key that the budget leaves, on average.
pub(super) fn affordable_bits(options: &Options, catalog: &Catalog, new_keys: u64) -> f64 {
    let Some(budget_bytes) = options.filters.budget_bytes else {
        return f64::MAX;
    };
    let entries: u64 = catalog.tables().map(|table| table.filter_entries()).sum();
    let bytes =
        budget_bytes as f64 * BUDGET_SHARE - catalog.tables().count() as f64 * ROUNDING_BYTES;
    bytes.max(0.0) * 8.0 / (entries + new_keys).max(1) as f64
}

/// What each run of `tree` is due. It does not depend on the filters that they now have, so a
/// rebuild never makes another one due.
pub(super) fn shares(options: &Options, tree: &Tree, affordable_bits: f64) -> Vec<Share> {
    let runs: Vec<_> = tree.runs.iter().map(|run| (kind_for(options, run), run.keys)).collect();
    let keys: f64 = runs.iter().map(|&(_, keys)| keys as f64).sum();
    let dense_runs = runs.iter().filter(|&&(kind, _)| kind == FilterKind::Dense);
    let dense_part = dense_runs.map(|&(_, keys)| keys as f64).sum::<f64>() / keys.max(1.0);
    let bloom_bits = options.filters.bloom_bits();
    let wanted_bits = bloom_bits + dense_part * (options.filters.dense_bits() - bloom_bits);

    let bits = sizing::share_bits_by_kind(&runs, wanted_bits.min(affordable_bits));
    let share = |(&(kind, _), bits): (&(FilterKind, u64), f64)| Share {
        kind: if can_be_dense(options, bits) { kind } else { FilterKind::Blocked },
        bits: useful(bits),
    };
    runs.iter().zip(bits).map(share).collect()
}

pub(super) fn can_be_dense(options: &Options, bits: f64) -> bool {
    options.filters.allows_dense() && bits >= MIN_DENSE_BITS
}

/// A run is dense if most of its keys are in large tables. Its small ones then follow, since Bloom
/// filters of the same size would make most of its errors.
fn kind_for(options: &Options, run: &Run) -> FilterKind {
    let large = run.tables.iter().filter(|table| table.properties().keys >= LARGE_TABLE_KEYS);
    let keys_in_large: f64 = large.map(|table| table.keys() as f64).sum();
    if options.filters.allows_dense() && 2.0 * keys_in_large > run.keys as f64 {
        FilterKind::Dense
    } else {
        FilterKind::Blocked
    }
}

fn useful(bits: f64) -> f64 {
    if bits < MIN_BITS { 0.0 } else { bits }
}
