//! The loop under every flush and compaction: merge some layers, and write what is retained.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seekless_sstable::{Form, KeyRange, Kind, RangeDeletes, Seq, Version};
use smallvec::SmallVec;

use super::retain::{Entries, Entry, Retention};
use super::{NewRun, RunWriter, Target};
use crate::Result;
use crate::background::in_parallel;
use crate::read::{Layers, Merged};
use crate::version::read_error;

/// Work is abandoned no sooner than this, so that short jobs finish even in short-lived programs.
const MIN_ABANDONED_BYTES: usize = 8 << 20;

pub(super) struct Rewrite<'a> {
    pub layers: Layers<'a>,
    pub retention: Retention<'a>,
    /// The value files whose values move to a new one.
    pub relocated: &'a BTreeSet<u64>,
    /// Set when the database is closing.
    pub abandon: Option<&'a AtomicBool>,
}

impl Rewrite<'_> {
    /// Rewrites the keys in `range`.
    pub fn run(&self, target: Target, range: &KeyRange) -> Result<NewRun> {
        let folder = target.folder.clone();
        let mut writer = RunWriter::new(target, self.range_deletes().clipped(range));
        let mut merged = Merged::new(self.layers, Seq::MAX, range, &[]);
        let has_range_deletes = self.layers.has_range_deletes();
        let mut work_bytes = 0;
        merged.seek(Some(&range.start), true)?;
        while let Some(newest) = merged.newest().filter(|newest| range.end.is_after(newest.key())) {
            let (key, mut stack) = (newest.key(), Entries::new());
            match has_range_deletes && self.layers.covering(key).next().is_some() {
                true => self.gather_with_range_deletes(&merged, key, &mut stack)?,
                false => self.gather(&merged, &mut stack, |_| {})?,
            }
            self.retention.retain(key, &mut stack)?;
            for entry in &mut stack {
                self.relocate(entry)?;
                work_bytes += entry.current().bytes.len();
            }
            match &stack[..] {
                [] => {}
                [only] => writer.add(key, &[only.current()])?,
                all => writer.add(key, &all.iter().map(Entry::current).collect::<Vec<_>>())?,
            }
            drop(stack);
            work_bytes += key.len() + 16;
            if work_bytes > MIN_ABANDONED_BYTES
                && self.abandon.is_some_and(|flag| flag.load(Relaxed))
            {
                return Err(folder.closed());
            }
            merged.advance()?;
        }
        writer.finish()
    }

    /// Rewrites every key, in up to `parts` ranges of like size that each have a thread.
    pub fn run_in_parts(&self, target: &Target, parts: usize) -> Result<NewRun> {
        let tables = self.layers.runs.iter().flat_map(|run| &run.tables).filter(|_| parts > 1);
        let mut samples: Vec<_> = tables.flat_map(|table| table.sample_keys()).collect();
        samples.sort_unstable();
        let mut cuts: Vec<_> = (1..parts)
            .filter_map(|part| samples.get(part * samples.len() / parts).copied())
            .collect();
        cuts.dedup();
        let starts = [Unbounded].into_iter().chain(cuts.iter().copied().map(Included));
        let ends = cuts.iter().copied().map(Excluded).chain([Unbounded]);
        let ranges: Vec<_> =
            starts.zip(ends).map(|(start, end)| KeyRange::between(start, end)).collect();
        let runs = in_parallel(parts, &ranges, |range| self.run(target.clone(), range));
        runs.into_iter().try_fold(NewRun::default(), |run, next| Ok(run.followed_by(next?)))
    }

    /// Collects the current key's versions, and tells `note_rank` the layer of each. Those that a
    /// newer one in their stripe plainly replaces are left out, since a hot key can have millions.
    #[inline(always)]
    fn gather<'m>(
        &self,
        merged: &'m Merged,
        stack: &mut Entries<'m>,
        mut note_rank: impl FnMut(usize),
    ) -> Result<()> {
        for input in merged.current() {
            for version in input.versions() {
                let version = version.map_err(|error| read_error(input.table(), error))?;
                let is_replaced = stack.last().is_some_and(|Entry { version: newer, .. }| {
                    newer.kind != Kind::Merge
                        && self.retention.horizon.same_stripe(newer.seq, version.seq)
                });
                if !is_replaced {
                    stack.push(Entry::new(version, input.table()));
                    note_rank(input.rank);
                }
            }
        }
        Ok(())
    }

    /// Also puts each range delete over the key in its place: under newer layers, and under the
    /// versions of its own layer that are not older than it.
    fn gather_with_range_deletes<'m>(
        &self,
        merged: &'m Merged,
        key: &[u8],
        stack: &mut Entries<'m>,
    ) -> Result<()> {
        let mut ranks = SmallVec::<[usize; 4]>::new();
        self.gather(merged, stack, |rank| ranks.push(rank))?;
        let mut ranked: SmallVec<[_; 4]> = ranks.into_iter().zip(stack.drain(..)).collect();
        for (rank, fragment) in self.layers.covering(key) {
            ranked.extend(fragment.seqs.iter().map(|&seq| {
                let mut delete = Entry::new(Version::delete(seq), None);
                delete.is_range_delete = true;
                (rank, delete)
            }));
        }
        ranked.sort_by_key(|(rank, entry)| (*rank, Reverse(entry.version.seq)));
        stack.extend(ranked.into_iter().map(|(_, entry)| entry));
        Ok(())
    }

    #[inline]
    fn relocate(&self, entry: &mut Entry<'_>) -> Result<()> {
        if let Form::Separated = entry.current().form {
            let (pointer, _) = self.retention.tree.follow(entry.version.bytes, entry.origin)?;
            if self.relocated.contains(&pointer.file) {
                entry.new_value = Some(self.retention.load(entry)?.into_vec());
            }
        }
        Ok(())
    }

    fn range_deletes(&self) -> RangeDeletes {
        let in_buffers = self.layers.buffers.iter().flat_map(|buffer| buffer.range_deletes());
        let tables = self.layers.runs.iter().flat_map(|run| &run.tables);
        let sets = (in_buffers.map(|set| &**set)).chain(tables.map(|table| table.range_deletes()));
        self.union(&sets.filter(|set| !set.is_empty()).collect::<Vec<_>>())
    }

    fn union(&self, sets: &[&RangeDeletes]) -> RangeDeletes {
        let retain = |seqs: &mut _| self.retention.retain_range_deletes(seqs);
        match sets {
            [] => RangeDeletes::default(),
            [only] => only.union(&RangeDeletes::default(), retain),
            _ => {
                let (left, right) = sets.split_at(sets.len() / 2);
                self.union(left).union(&self.union(right), retain)
            }
        }
    }
}
