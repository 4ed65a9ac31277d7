//! Estimating the number of keys without reading a table.
//!
//! A key counts in the newest level that mentions it, if it is live there. So each level adds its
//! live keys less those that newer levels mention, and sketches give the size of that overlap.

use std::sync::Arc;

use seekless_filter::HyperLogLog;
use seekless_sstable::{KeyRange, Kind, RangeDeletes, Seq};

use super::{MergingCursor, Reader};
use crate::catalog::{Levels, LiveTable, Run};
use crate::memtable::Memtable;

impl Reader<'_> {
    pub fn approximate_len(&self) -> u64 {
        let Levels { memtables, runs } = self.view.levels();
        let mut len = 0.0;
        let mut mentioned = HyperLogLog::default();
        let mut range_deletes: Vec<&RangeDeletes> = Vec::new();
        for (level, memtable) in memtables.iter().enumerate() {
            let live = live_in(&memtables[..=level]);
            let keys = memtable.rows.sketch();
            len += live as f64 * share_not_in(&keys, &mentioned);
            mentioned.merge(&keys);
            range_deletes.extend(memtable.range_deletes().iter().map(Arc::as_ref));
        }
        for run in runs {
            len += add_run(run, &range_deletes, &mut mentioned);
            let deletes = run.tables.iter().map(|table| table.range_deletes());
            range_deletes.extend(deletes.filter(|deletes| !deletes.is_empty()));
        }
        len.round() as u64
    }
}

/// The live keys of the last of `memtables`, less those under the range deletes of any of them.
fn live_in(memtables: &[Memtable]) -> u64 {
    let all = Levels { memtables, runs: &[] };
    let last = memtables.len() - 1;
    if !all.has_range_deletes() {
        return memtables[last].rows.live_keys();
    }
    let own = Levels { memtables: &memtables[last..], runs: &[] };
    let mut merged = MergingCursor::new(own, Seq::MAX, &KeyRange::all(), &[]);
    // Only reading a table can fail, and there is none here.
    let mut live = 0;
    let mut moved = merged.seek(Some(&[]), true);
    while let (Ok(()), Some(input)) = (moved, merged.newest()) {
        if let Some(Ok(newest)) = input.versions().next() {
            let cover = all.newest_cover(input.key(), Seq::MAX);
            let is_hidden = cover.is_some_and(|cover| cover.level < last || cover.seq > newest.seq);
            live += u64::from(newest.kind != Kind::Delete && !is_hidden);
        }
        moved = merged.advance();
    }
    live
}

/// What `run` adds to the count. Its keys then join those `mentioned`.
fn add_run(run: &Run, newer_deletes: &[&RangeDeletes], mentioned: &mut HyperLogLog) -> f64 {
    let mut live = 0.0;
    let mut live_keys = HyperLogLog::default();
    let mut deleted_keys = Vec::new();
    // Rows outside a table's slices are in an older run too, and the sketches count them once.
    for table in run.whole_tables() {
        let uncovered = 1.0 - covered_share(table, newer_deletes);
        if uncovered > 0.0 {
            live += uncovered * (table.properties().keys - table.properties().deletes) as f64;
            live_keys.merge(&table.sketches().live);
            deleted_keys.push(&table.sketches().deleted);
        }
    }
    let added = live * share_not_in(&live_keys, mentioned);
    deleted_keys.into_iter().chain([&live_keys]).for_each(|keys| mentioned.merge(keys));
    added
}

fn covered_share(table: &LiveTable, deletes: &[&RangeDeletes]) -> f64 {
    let within = deletes.iter().map(|deletes| deletes.clipped(table.range()));
    // Giving all fragments one number lets neighbours join.
    let union = within.fold(RangeDeletes::default(), |union, next| {
        union.union(&next, |seqs| *seqs = [0][..].into())
    });
    let shares = union.fragments().iter().map(|fragment| table.share_in(&fragment.range));
    shares.sum::<f64>().min(1.0)
}

/// The share of `keys` that is not among `others`.
fn share_not_in(keys: &HyperLogLog, others: &HyperLogLog) -> f64 {
    let mut union = others.clone();
    union.merge(keys);
    ((union.estimate() - others.estimate()) / keys.estimate().max(f64::MIN_POSITIVE))
        .clamp(0.0, 1.0)
}
