//! A scan: the merged keys of a view, less those that resolve to nothing.

use std::sync::Arc;

use seekless_sstable::key::{compare, successor};
use seekless_sstable::{Bytes, KeyRange, Seq, Timestamp};

use super::Merged;
use super::resolve::Resolver;
use crate::engine::Engine;
use crate::version::{Space, View};
use crate::{Error, Result};

/// A step that passes fewer dead rows than this does not report them.
const MIN_REPORTED_ROWS: u64 = 32;

/// Passing this many dead rows takes about as long as the syncs of one flush or compaction.
pub(crate) const SKIPPED_ROWS_PER_JOB: u64 = 1 << 17;

/// The dead rows that scans of a keyspace have had to pass. Once passing them has cost as much as
/// removing them would, they are flushed or compacted away.
#[derive(Default)]
pub(crate) struct SkippedRows {
    pub in_memory: u64,
    pub in_tables: u64,
    /// Where the rows in tables lie.
    pub range: Option<KeyRange>,
}

enum Position {
    Unplaced,
    OnRow,
    /// Past the end that the merge was moving towards.
    PastEnd,
    Failed(Box<Error>),
}

/// Each move returns whether the scan is on a row.
pub(crate) struct Scan {
    view: Arc<View>,
    seq: Seq,
    range: KeyRange,
    prefix: Bytes,
    /// Made at the first seek.
    merged: Option<Merged>,
    has_range_deletes: bool,
    position: Position,
    pub value: Bytes,
    pub expires_at: Option<Timestamp>,
}

impl Scan {
    pub fn new(view: Arc<View>, seq: Seq, range: KeyRange, prefix: Bytes) -> Self {
        Self {
            has_range_deletes: view.layers().has_range_deletes(),
            view,
            seq,
            range,
            prefix,
            merged: None,
            position: Position::Unplaced,
            value: Bytes::default(),
            expires_at: None,
        }
    }

    /// Another scan of the same rows.
    pub fn restarted(&self) -> Self {
        Self::new(self.view.clone(), self.seq, self.range.clone(), self.prefix.clone())
    }

    #[inline]
    pub fn is_on_row(&self) -> bool {
        matches!(self.position, Position::OnRow)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let source = self.merged.as_ref().and_then(Merged::newest);
        source.map_or(&[], |source| source.key())
    }

    /// Moves to the first row at or after `key` if `forward`, or else to the last row before it.
    /// With no key, it starts from that end of the range.
    pub fn seek(
        &mut self,
        engine: &Engine,
        space: &Space,
        key: Option<&[u8]>,
        forward: bool,
    ) -> Result<bool> {
        let placed = self.place(engine, key, forward);
        let outcome = placed.and_then(|()| self.settle(engine, space));
        self.record(outcome)
    }

    #[inline]
    pub fn step(&mut self, engine: &Engine, space: &Space, forward: bool) -> Result<bool> {
        match (&self.position, &mut self.merged) {
            (Position::OnRow, Some(merged)) if merged.is_forward() == forward => {
                let outcome = merged.advance().and_then(|()| self.settle(engine, space));
                self.record(outcome)
            }
            _ => self.start_or_turn(engine, space, forward),
        }
    }

    fn start_or_turn(&mut self, engine: &Engine, space: &Space, forward: bool) -> Result<bool> {
        let was_forward = self.merged.as_ref().map(Merged::is_forward);
        let from = match &self.position {
            Position::Failed(error) => return Err(Error::clone(error)),
            Position::PastEnd if was_forward == Some(forward) => return Ok(false),
            Position::PastEnd | Position::Unplaced => None,
            Position::OnRow if forward => Some(successor(self.key())),
            Position::OnRow => Some(self.key().into()),
        };
        self.seek(engine, space, from.as_deref(), forward)
    }

    fn place(&mut self, engine: &Engine, key: Option<&[u8]>, forward: bool) -> Result<()> {
        self.view.check()?;
        let prefix = if engine.options.use_filters { &self.prefix[..] } else { &[] };
        let merged = (self.merged)
            .get_or_insert_with(|| Merged::new(self.view.layers(), self.seq, &self.range, prefix));
        let edge = if forward { Some(&self.range.start[..]) } else { self.range.end.key() };
        merged.seek(key.or(edge), forward)
    }

    #[inline]
    fn record(&mut self, outcome: Result<bool>) -> Result<bool> {
        match &outcome {
            Ok(true) if self.is_on_row() => {}
            Ok(true) => self.position = Position::OnRow,
            Ok(false) => self.position = Position::PastEnd,
            Err(error) => self.position = Position::Failed(Box::new(error.clone())),
        }
        outcome
    }

    /// Moves on until the merged key has a value, or leaves the range.
    #[inline]
    fn settle(&mut self, engine: &Engine, space: &Space) -> Result<bool> {
        let Some(merged) = &mut self.merged else {
            return Ok(false);
        };
        let mut skipped = SkippedRows::default();
        let on_row = loop {
            let Some(newest) = merged.newest() else {
                break false;
            };
            let key = newest.key();
            let in_range = match merged.is_forward() {
                true => self.range.end.is_after(key),
                false => compare(&self.range.start, key).is_le(),
            };
            if !in_range {
                break false;
            }
            let cover = match self.has_range_deletes {
                true => self.view.layers().newest_cover(key, self.seq),
                false => None,
            };
            if let Some(cover) = cover.filter(|cover| cover.rank < newest.rank) {
                merged.skip(cover.rank, cover.range)?;
                continue;
            }
            let mut resolver = Resolver::new(&self.view, engine.clock(), Some(&mut self.value));
            for source in merged.current() {
                let deleted_at = match cover {
                    Some(cover) if cover.rank < source.rank => break,
                    Some(cover) if cover.rank == source.rank => Some(cover.seq),
                    _ => None,
                };
                if resolver.visit(source.versions(), deleted_at, source.table())? {
                    break;
                }
            }
            let resolution = resolver.finish(key)?;
            if resolution.exists {
                self.expires_at = resolution.expires_at;
                break true;
            }
            skipped.note(key, newest.table().is_some());
            merged.advance()?;
        };
        if skipped.in_memory + skipped.in_tables >= MIN_REPORTED_ROWS {
            engine.note_skipped_rows(space, skipped);
        }
        Ok(on_row)
    }
}

impl SkippedRows {
    fn note(&mut self, key: &[u8], in_table: bool) {
        self.in_memory += u64::from(!in_table);
        self.in_tables += u64::from(in_table);
        // Every few keys are enough to find the tables.
        if in_table && self.in_tables.is_multiple_of(MIN_REPORTED_ROWS) {
            self.widen(KeyRange::only(key));
        }
    }

    pub fn add(&mut self, other: Self) {
        self.in_memory += other.in_memory;
        self.in_tables += other.in_tables;
        other.range.into_iter().for_each(|range| self.widen(range));
    }

    /// Starts the count for tables again, since a compaction is about to change them.
    pub fn forget_tables(&mut self) {
        (self.in_tables, self.range) = (0, None);
    }

    fn widen(&mut self, range: KeyRange) {
        self.range = Some(self.range.take().map_or(range.clone(), |known| known.hull(&range)));
    }
}
