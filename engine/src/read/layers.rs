use std::cmp::max_by;
use std::ops::Bound;
use std::sync::Arc;

use seekless_sstable::key::compare;
use seekless_sstable::{Fragment, KeyRange, Seq};

use crate::memtable::Buffer;
use crate::version::Run;

/// Buffers and then runs, newest first. A layer's *rank* is its place in that order.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub buffers: &'a [Buffer],
    pub runs: &'a [Arc<Run>],
}

/// A range delete over some key.
#[derive(Clone, Copy)]
pub(super) struct Cover<'a> {
    pub rank: usize,
    pub seq: Seq,
    pub range: &'a KeyRange,
}

impl<'a> Layers<'a> {
    pub fn has_range_deletes(self) -> bool {
        self.buffers.iter().any(|buffer| !buffer.range_deletes().is_empty())
            || self.runs.iter().any(|run| run.has_range_deletes)
    }

    /// The fragments that hold `key`, newest first, each with the rank of its layer.
    #[inline]
    pub fn covering(self, key: &[u8]) -> impl Iterator<Item = (usize, &'a Fragment)> {
        let in_buffers = (self.buffers.iter().enumerate())
            .flat_map(move |(rank, buffer)| buffer.covering(key).map(move |found| (rank, found)));
        let in_runs = (self.buffers.len()..).zip(self.runs);
        in_buffers.chain(in_runs.filter_map(move |(rank, run)| Some((rank, run.covering(key)?))))
    }

    /// Keys around `key` that the same range deletes cover.
    pub(super) fn span_around(self, key: &[u8]) -> KeyRange {
        let in_buffers = self
            .buffers
            .iter()
            .flat_map(|buffer| buffer.range_deletes())
            .map(|deletes| deletes.span_around(key));
        let in_runs = self
            .runs
            .iter()
            .filter(|run| run.has_range_deletes)
            .flat_map(|run| run.spans_around(key));
        let (start, end) = in_buffers.chain(in_runs).fold(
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
    pub(super) fn newest_cover(self, key: &[u8], seq: Seq) -> Option<Cover<'a>> {
        self.covering(key).find_map(|(rank, fragment)| {
            let through = self.buffers.get(rank).map_or(seq, |buffer| buffer.visible_through(seq));
            let (seq, range) = (newest_through(fragment, through)?, &fragment.range);
            Some(Cover { rank, seq, range })
        })
    }
}

#[inline]
pub(super) fn newest_through(fragment: &Fragment, seq: Seq) -> Option<Seq> {
    fragment.seqs.iter().copied().find(|&deleted_at| deleted_at <= seq)
}
