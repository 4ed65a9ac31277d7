//! A scan: the merged keys of a view, less those that resolve to nothing.

use std::sync::Arc;

use seekless_sstable::key::{compare, successor};
use seekless_sstable::{Bytes, KeyRange, PlainRows, Seq, Timestamp};

use super::merging::Stop;
use super::resolve::Resolver;
use super::{FixedTime, MergingCursor, ReadTime};
use crate::catalog::DeadRows;
use crate::catalog::Store;
use crate::catalog::{KeyspaceState, View};
use crate::{Error, Result};

const FIRST_STRETCH_ROWS: usize = 4;
const MAX_STRETCH_ROWS: usize = 128;

enum Position {
    Unplaced,
    /// On the merged key.
    OnRow,
    /// On one of the rows that were decoded ahead, and so behind the merge.
    Behind(Stop),
    /// Past the end that the merge was moving towards.
    PastEnd,
    Failed(Box<Error>),
}

/// The range delete over the last key, kept for the keys around it so that few rows need a search.
#[derive(Default)]
struct Span {
    keys: Option<KeyRange>,
    /// Its level, and its sequence number.
    cover: Option<(usize, Seq)>,
    /// All the keys that it covers.
    covered: Option<KeyRange>,
}

impl Span {
    fn cover_of(
        &mut self,
        key: &[u8],
        view: &View,
        seq: Seq,
        within: &KeyRange,
    ) -> Option<(usize, Seq)> {
        if !self.keys.as_ref().is_some_and(|keys| keys.contains(key)) {
            self.keys = Some(view.levels().span_around(key).intersection(within));
            let cover = view.levels().newest_cover(key, seq);
            self.cover = cover.map(|cover| (cover.level, cover.seq));
            self.covered = cover.map(|cover| cover.range.clone());
        }
        self.cover
    }
}

/// What the merged key turned out to be.
#[derive(Clone, Copy)]
enum Finding {
    Row,
    Dead,
    /// Under a newer level's range delete, so the scan can jump.
    Covered,
    End,
}

/// Each move returns whether the scan is on a row. If it is not, [`check`](Self::check) tells a
/// failure from the end: returning so large an error from every step would take a third of its time.
pub(crate) struct Scan {
    view: Arc<View>,
    seq: Seq,
    time: Option<Arc<FixedTime>>,
    range: KeyRange,
    prefix: Bytes,
    merged: MergingCursor,
    /// The inputs are gathered at the first seek.
    has_inputs: bool,
    /// `None` if there are no range deletes.
    span: Option<Box<Span>>,
    position: Position,
    value: Bytes,
    expires_at: Option<Timestamp>,
    /// Empty unless the position is among them.
    ahead: PlainRows,
    ahead_index: usize,
    /// How many rows to decode ahead next time. It grows, so that a short scan wastes little.
    stretch_rows: usize,
}

impl Scan {
    pub fn new(
        view: Arc<View>,
        seq: Seq,
        time: Option<Arc<FixedTime>>,
        range: KeyRange,
        prefix: Bytes,
    ) -> Self {
        Self {
            span: view.levels().has_range_deletes().then(Box::default),
            view,
            seq,
            time,
            range,
            prefix,
            merged: MergingCursor::default(),
            has_inputs: false,
            position: Position::Unplaced,
            value: Bytes::default(),
            expires_at: None,
            ahead: PlainRows::default(),
            ahead_index: 0,
            stretch_rows: 0,
        }
    }

    /// Another scan of the same rows.
    pub fn restarted(&self) -> Self {
        Self::new(
            self.view.clone(),
            self.seq,
            self.time.clone(),
            self.range.clone(),
            self.prefix.clone(),
        )
    }

    #[inline]
    pub fn is_on_row(&self) -> bool {
        matches!(self.position, Position::OnRow | Position::Behind(_))
    }

    /// The key and value of the row that it is on.
    #[inline(always)]
    pub fn row(&self) -> (&[u8], &[u8]) {
        self.ahead.get(self.ahead_index).unwrap_or_else(|| self.merged_row())
    }

    #[inline(never)]
    fn merged_row(&self) -> (&[u8], &[u8]) {
        (self.merged.newest().map_or(&[], |input| input.key()), &self.value)
    }

    /// The row that it is on. A small value is copied, since the next row can then reuse its buffer.
    #[inline(always)]
    pub fn take_row(&mut self) -> (Bytes, Bytes) {
        let (key, value) = self.row();
        match self.position {
            Position::OnRow if value.len() >= 1024 => (key.into(), std::mem::take(&mut self.value)),
            _ => (key.into(), value.into()),
        }
    }

    /// When the row that it is on expires.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| matches!(self.position, Position::OnRow))
    }

    /// Why the scan is not on a row, if that is a failure.
    pub fn check(&self) -> Result<()> {
        match &self.position {
            Position::Failed(error) => Err(Error::clone(error)),
            _ => Ok(()),
        }
    }

    /// Moves to the first row at or after `key` if `forward`, or else to the last row before it.
    /// With no key, it starts from that end of the range.
    pub fn seek(
        &mut self,
        store: &Store,
        keyspace: &KeyspaceState,
        key: Option<&[u8]>,
        forward: bool,
    ) -> bool {
        self.position = Position::OnRow;
        self.ahead.reset(0);
        self.stretch_rows = FIRST_STRETCH_ROWS;
        match self.place(store, key, forward) {
            Ok(()) => self.settle(store, keyspace),
            Err(error) => self.fail(error),
        }
    }

    #[inline(always)]
    pub fn step(&mut self, store: &Store, keyspace: &KeyspaceState, forward: bool) -> bool {
        if self.ahead_index + 1 < self.ahead.count() && self.merged.is_forward() == forward {
            self.ahead_index += 1;
            return true;
        }
        self.step_merge(store, keyspace, forward)
    }

    #[inline(never)]
    fn step_merge(&mut self, store: &Store, keyspace: &KeyspaceState, forward: bool) -> bool {
        if !self.is_on_row() || self.merged.is_forward() != forward {
            return self.start_or_turn(store, keyspace, forward);
        }
        match self.decode_ahead() {
            Ok(()) if self.ahead.count() > 0 => true,
            Ok(()) => {
                self.position = Position::OnRow;
                self.settle(store, keyspace)
            }
            Err(error) => self.fail(error),
        }
    }

    /// Moves to the next key, and takes the plain rows that start there.
    #[inline(always)]
    fn decode_ahead(&mut self) -> Result<()> {
        if !matches!(self.position, Position::Behind(Stop::OnNext)) {
            self.merged.advance()?;
        }
        self.ahead.reset(self.stretch_rows);
        self.ahead_index = 0;
        let uncovered = match self.span.as_deref() {
            None => &self.range,
            Some(Span { keys: Some(keys), cover: None, .. }) => keys,
            Some(_) => return Ok(()),
        };
        let stop = self.merged.take_plain_rows(uncovered, &mut self.ahead)?;
        self.position = Position::Behind(stop);
        self.stretch_rows = (self.stretch_rows + self.ahead.count()).min(MAX_STRETCH_ROWS);
        Ok(())
    }

    #[inline(never)]
    fn start_or_turn(&mut self, store: &Store, keyspace: &KeyspaceState, forward: bool) -> bool {
        let from = match &self.position {
            Position::Failed(_) => return false,
            Position::PastEnd if self.merged.is_forward() == forward => return false,
            Position::PastEnd | Position::Unplaced => None,
            _ if forward => Some(successor(self.row().0)),
            _ => Some(self.row().0.into()),
        };
        self.seek(store, keyspace, from.as_deref(), forward)
    }

    fn place(&mut self, store: &Store, key: Option<&[u8]>, forward: bool) -> Result<()> {
        store.status.check_not_inherited()?;
        self.view.check()?;
        if !std::mem::replace(&mut self.has_inputs, true) {
            let prefix = if store.options.use_filters { &self.prefix[..] } else { &[] };
            self.merged = MergingCursor::new(self.view.levels(), self.seq, &self.range, prefix);
        }
        let edge = if forward { Some(&self.range.start[..]) } else { self.range.end.key() };
        self.merged.seek(key.or(edge), forward)
    }

    #[cold]
    fn fail(&mut self, error: Error) -> bool {
        self.position = Position::Failed(Box::new(error));
        self.ahead.reset(0);
        false
    }

    /// Moves on until the merged key has a value, or leaves the range.
    #[inline(always)]
    fn settle(&mut self, store: &Store, keyspace: &KeyspaceState) -> bool {
        match self.examine(store) {
            Ok(Finding::Row) => true,
            Ok(finding) => self
                .pass_dead_rows(store, keyspace, finding)
                .unwrap_or_else(|error| self.fail(error)),
            Err(error) => self.fail(error),
        }
    }

    #[inline(never)]
    fn pass_dead_rows(
        &mut self,
        store: &Store,
        keyspace: &KeyspaceState,
        mut finding: Finding,
    ) -> Result<bool> {
        let mut skipped = DeadRows::default();
        loop {
            match (finding, self.merged.newest()) {
                (Finding::Row, _) => break,
                (Finding::End, _) | (_, None) => {
                    self.position = Position::PastEnd;
                    break;
                }
                (Finding::Dead, Some(newest)) => {
                    skipped.note(newest.key(), newest.table().is_some());
                    self.merged.advance()?;
                }
                (Finding::Covered, Some(_)) => {
                    if let Some(Span { cover: Some((level, _)), covered: Some(range), .. }) =
                        self.span.as_deref()
                    {
                        self.merged.skip(*level, range)?;
                    }
                }
            }
            finding = self.examine(store)?;
        }
        if skipped.is_worth_reporting() {
            skipped.report(store, keyspace);
        }
        Ok(self.is_on_row())
    }

    /// Resolves the merged key, into `value` if it has one.
    #[inline(always)]
    fn examine(&mut self, store: &Store) -> Result<Finding> {
        let Some(newest) = self.merged.newest() else {
            return Ok(Finding::End);
        };
        let key = newest.key();
        let in_range = match self.merged.is_forward() {
            true => self.range.end.is_after(key),
            false => self.range.start.is_empty() || compare(&self.range.start, key).is_le(),
        };
        if !in_range {
            return Ok(Finding::End);
        }
        let cover = self
            .span
            .as_mut()
            .and_then(|span| span.cover_of(key, &self.view, self.seq, &self.range));
        let (cover_level, cover_seq) = cover.unwrap_or((usize::MAX, 0));
        if cover_level < newest.level {
            return Ok(Finding::Covered);
        }
        let time = ReadTime::new(store.clock(), self.time.as_deref());
        let mut resolver = Resolver::new(&self.view, time, Some(&mut self.value));
        for input in self.merged.current().take_while(|input| input.level <= cover_level) {
            let deleted_at = (input.level == cover_level).then_some(cover_seq);
            if resolver.visit(input.versions(), deleted_at, input.table())? {
                break;
            }
        }
        let resolution = resolver.finish(key)?;
        self.expires_at = resolution.expires_at;
        Ok(if resolution.exists { Finding::Row } else { Finding::Dead })
    }
}
