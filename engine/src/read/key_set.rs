//! Some keys of one keyspace.

use seekless_sstable::{Bytes, KeyRange};

/// Single keys and ranges. Its questions may be asked only after [`sort`](Self::sort).
#[derive(Clone, Default)]
pub(crate) struct KeySet {
    pub keys: Vec<Bytes>,
    pub ranges: Vec<KeyRange>,
}

impl KeySet {
    pub fn all() -> Self {
        Self { keys: Vec::new(), ranges: vec![KeyRange::all()] }
    }

    /// Sorts the keys, and joins the ranges that touch.
    pub fn sort(&mut self) {
        self.keys.sort_unstable();
        self.keys.dedup();
        self.ranges.retain(|range| !range.is_empty());
        self.ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        self.ranges.dedup_by(|next, joined| {
            let touches = joined.end.key().is_none_or(|end| &next.start[..] <= end);
            if touches && next.end > joined.end {
                joined.end = next.end.clone();
            }
            touches
        });
    }

    pub fn has_key(&self, key: &[u8]) -> bool {
        self.keys.binary_search_by(|known| known[..].cmp(key)).is_ok()
            || self.first_range_ending_after(key).is_some_and(|range| range.contains(key))
    }

    pub fn overlaps_range(&self, range: &KeyRange) -> bool {
        let first_key = self.keys.get(self.keys.partition_point(|key| *key < range.start));
        let first_range = self.first_range_ending_after(&range.start);
        first_key.is_some_and(|key| range.contains(key))
            || first_range.is_some_and(|known| known.overlaps(range))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let len = |set: &Self| set.keys.len() + set.ranges.len();
        let [few, many] = if len(self) < len(other) { [self, other] } else { [other, self] };
        few.keys.iter().any(|key| many.has_key(key))
            || few.ranges.iter().any(|range| many.overlaps_range(range))
    }

    fn first_range_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.ranges.get(self.ranges.partition_point(|range| !range.end.is_after(key)))
    }
}
