use std::cmp::max_by;
use std::ops::Bound;
use std::sync::Arc;

use seekless_sstable::key::compare;
use seekless_sstable::{Fragment, KeyRange, Seq};

use super::Run;
use crate::memtable::Memtable;

/// Memtables and then runs, newest first. They are numbered from zero in that order.
#[derive(Clone, Copy)]
pub(crate) struct Levels<'a> {
    pub memtables: &'a [Memtable],
    pub runs: &'a [Arc<Run>],
}

/// A range delete over some key.
#[derive(Clone, Copy)]
pub(crate) struct Cover<'a> {
    pub level: usize,
    pub seq: Seq,
    pub range: &'a KeyRange,
}

impl<'a> Levels<'a> {
    pub fn has_range_deletes(self) -> bool {
        self.memtables.iter().any(|memtable| !memtable.range_deletes().is_empty())
            || self.runs.iter().any(|run| run.has_range_deletes)
    }

    /// The fragments that hold `key`, newest first, each with its level.
    #[inline]
    pub fn covering(self, key: &[u8]) -> impl Iterator<Item = (usize, &'a Fragment)> {
        let in_memtables =
            (self.memtables.iter().enumerate()).flat_map(move |(level, memtable)| {
                memtable.covering(key).map(move |found| (level, found))
            });
        let in_runs = (self.memtables.len()..).zip(self.runs);
        in_memtables
            .chain(in_runs.filter_map(move |(level, run)| Some((level, run.covering(key)?))))
    }

    /// Keys around `key` that the same range deletes cover.
    pub fn span_around(self, key: &[u8]) -> KeyRange {
        let in_memtables = self
            .memtables
            .iter()
            .flat_map(|memtable| memtable.range_deletes())
            .map(|deletes| deletes.span_around(key));
        let in_runs = self
            .runs
            .iter()
            .filter(|run| run.has_range_deletes)
            .flat_map(|run| run.spans_around(key));
        let (start, end) = in_memtables.chain(in_runs).fold(
            (&[][..], None),
            |(start, end), (other_start, other_end)| {
                (
                    max_by(start, other_start, |a, b| compare(a, b)),
                    end.into_iter().chain(other_end).min_by(|a, b| compare(a, b)),
                )
            },
        );
        KeyRange::between(Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))
    }

    /// The newest range delete over `key` that a reader at `seq` sees.
    #[inline]
    pub fn newest_cover(self, key: &[u8], seq: Seq) -> Option<Cover<'a>> {
        self.covering(key).find_map(|(level, fragment)| {
            let through =
                self.memtables.get(level).map_or(seq, |memtable| memtable.visible_through(seq));
            let (seq, range) = (newest_through(fragment, through)?, &fragment.range);
            Some(Cover { level, seq, range })
        })
    }
}

#[inline]
pub(crate) fn newest_through(fragment: &Fragment, seq: Seq) -> Option<Seq> {
    fragment.seqs.iter().copied().find(|&deleted_at| deleted_at <= seq)
}
