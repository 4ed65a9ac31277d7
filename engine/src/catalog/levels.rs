use std::ops::Bound;
use std::sync::Arc;

use seekless_sstable::key::compare;
use seekless_sstable::{Fragment, KeyRange, Seq};

use super::Run;
use crate::memtable::Memtable;

/// Memtables and then sorted runs, newest first. Each is one level, numbered from zero in that
/// order. A range delete hides all older levels, and the older versions in its own.
#[derive(Clone, Copy)]
pub(crate) struct Levels<'a> {
    pub memtables: &'a [Memtable],
    pub runs: &'a [Arc<Run>],
}

/// A range delete over some key.
#[derive(Clone, Copy)]
pub(crate) struct Cover {
    pub level: usize,
    pub seq: Seq,
}

impl<'a> Levels<'a> {
    pub fn has_range_deletes(self) -> bool {
        self.memtables.iter().any(|memtable| !memtable.range_deletes().is_empty())
            || self.runs.iter().any(|run| run.has_range_deletes)
    }

    /// The fragments that hold `key`, newest first, each with its level.
    #[inline]
    pub fn covering(self, key: &[u8]) -> impl Iterator<Item = (usize, &'a Fragment)> {
        let memtables = self.memtables.iter().enumerate();
        let in_memtables = memtables.flat_map(move |(level, memtable)| {
            memtable.covering(key).map(move |fragment| (level, fragment))
        });
        let runs = (self.memtables.len()..).zip(self.runs);
        let in_runs = runs.filter_map(move |(level, run)| Some((level, run.covering(key)?)));
        in_memtables.chain(in_runs)
    }

    /// Keys around `key` that the same range deletes cover.
    pub fn span_around(self, key: &[u8]) -> KeyRange {
        let sets = self.memtables.iter().flat_map(|memtable| memtable.range_deletes());
        let in_memtables = sets.map(|deletes| deletes.span_around(key));
        let runs = self.runs.iter().filter(|run| run.has_range_deletes);
        let in_runs = runs.flat_map(|run| run.spans_around(key));
        let mut start: &[u8] = &[];
        let mut end = None;
        for (span_start, span_end) in in_memtables.chain(in_runs) {
            if compare(span_start, start).is_gt() {
                start = span_start;
            }
            end = end.into_iter().chain(span_end).min_by(|a, b| compare(a, b));
        }
        KeyRange::between(Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))
    }

    /// The newest range delete over `key` that a reader at `seq` sees.
    #[inline]
    pub fn newest_cover(self, key: &[u8], seq: Seq) -> Option<Cover> {
        self.covering(key).find_map(|(level, fragment)| {
            let seq = fragment.newest_through(self.visible_through(level, seq))?;
            Some(Cover { level, seq })
        })
    }

    /// Given that a range delete in `level` covers `key` for a reader at `seq`, the keys around it
    /// that the level deletes too. One jump then passes many deletes that touch.
    pub fn deleted_around(self, key: &[u8], level: usize, seq: Seq) -> KeyRange {
        let seq = self.visible_through(level, seq);
        let deleted = if let Some(memtable) = self.memtables.get(level) {
            let sets = memtable.range_deletes().iter();
            sets.filter_map(|deletes| deletes.deleted_around(key, seq)).reduce(|a, b| a.hull(&b))
        } else {
            let table = self.runs[level - self.memtables.len()].table_for(key);
            table.and_then(|table| table.range_deletes().deleted_around(key, seq))
        };
        deleted.unwrap_or_else(|| KeyRange::only(key))
    }

    #[inline]
    fn visible_through(self, level: usize, seq: Seq) -> Seq {
        self.memtables.get(level).map_or(seq, |memtable| memtable.visible_through(seq))
    }
}
