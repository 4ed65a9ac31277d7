//! A table, or the part of it that is still in use.
//!
//! A compaction takes one range of keys at a time. Of a table that reaches past that range, the rest
//! stays in its run as a slice, with nothing rewritten. The file goes with its last slice.

use std::ops::Deref;
use std::sync::Arc;

use seekless_sstable::{End, KeyRange, RangeDeletes};

use super::{LiveTable, TableRecord};

/// It derefs to the whole table, whose rows outside [`range`](Self::range) must not be read.
#[derive(Clone)]
pub(crate) struct TableSlice {
    pub whole: Arc<LiveTable>,
    /// `None` for all of it.
    clip: Option<Arc<Clip>>,
}

struct Clip {
    range: KeyRange,
    range_deletes: RangeDeletes,
    /// About how much of the table lies in the range.
    share: f64,
}

impl From<Arc<LiveTable>> for TableSlice {
    fn from(whole: Arc<LiveTable>) -> Self {
        Self { whole, clip: None }
    }
}

impl TableSlice {
    /// The part that lies in `range`, if any does.
    pub fn within(&self, range: &KeyRange) -> Option<Self> {
        let range = self.range().intersection(range);
        if range.is_empty() {
            return None;
        }
        if range == *self.range() {
            return Some(self.clone());
        }
        let range_deletes = self.range_deletes().clipped(&range);
        let clip = Clip { share: self.whole.share_in(&range), range, range_deletes };
        Some(Self { whole: self.whole.clone(), clip: Some(Arc::new(clip)) })
    }

    /// The parts that lie before and after `range`.
    pub fn outside(&self, range: &KeyRange) -> impl Iterator<Item = Self> + use<> {
        let before = KeyRange { start: Default::default(), end: End::Before(range.start.clone()) };
        let after = range.end.key().map(|end| KeyRange { start: end.into(), end: End::Unbounded });
        [self.within(&before), after.and_then(|after| self.within(&after))].into_iter().flatten()
    }

    /// The same part of the same table with other filters.
    pub fn of(&self, whole: Arc<LiveTable>) -> Self {
        Self { whole, clip: self.clip.clone() }
    }

    /// The keys that it keeps to, unless it is the whole table.
    #[inline]
    pub fn bounds(&self) -> Option<&KeyRange> {
        self.clip.as_ref().map(|clip| &clip.range)
    }

    #[inline]
    pub fn range(&self) -> &KeyRange {
        self.bounds().unwrap_or_else(|| self.whole.range())
    }

    #[inline]
    pub fn range_deletes(&self) -> &RangeDeletes {
        self.clip.as_ref().map_or_else(|| self.whole.range_deletes(), |clip| &clip.range_deletes)
    }

    /// About how much of the whole table it is.
    pub fn share(&self) -> f64 {
        self.clip.as_ref().map_or(1.0, |clip| clip.share)
    }

    /// About how much of the whole table lies both in this slice and in `range`.
    pub fn share_in(&self, range: &KeyRange) -> f64 {
        let both = self.range().intersection(range);
        if both == *self.range() { self.share() } else { self.whole.share_in(&both) }
    }

    pub fn keys(&self) -> u64 {
        self.part_of(self.properties().keys)
    }

    /// Its part of the table's file.
    pub fn table_bytes(&self) -> u64 {
        self.part_of(self.whole.size_bytes())
    }

    /// The same together with its separated values.
    pub fn data_bytes(&self) -> u64 {
        self.part_of(self.whole.data_bytes())
    }

    fn part_of(&self, amount: u64) -> u64 {
        self.clip.as_ref().map_or(amount, |clip| (amount as f64 * clip.share) as u64)
    }

    pub fn record(&self) -> TableRecord {
        TableRecord { bounds: self.bounds().cloned(), ..self.whole.record() }
    }
}

impl Deref for TableSlice {
    type Target = LiveTable;

    #[inline]
    fn deref(&self) -> &LiveTable {
        &self.whole
    }
}
