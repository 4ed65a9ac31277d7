//! The range delete over a scan's key, kept for the keys around it so that few rows need a search.

use seekless_sstable::{KeyRange, Seq};

use crate::catalog::{Cover, Levels};

#[derive(Default)]
pub(super) struct CoverCache {
    /// The keys that `cover` is right for. `None` before the first search.
    keys: Option<KeyRange>,
    cover: Option<Cover>,
}

impl CoverCache {
    /// The newest range delete over `key` that a reader at `seq` sees.
    pub fn cover_of(
        &mut self,
        key: &[u8],
        levels: Levels<'_>,
        seq: Seq,
        scan_range: &KeyRange,
    ) -> Option<Cover> {
        if !self.keys.as_ref().is_some_and(|keys| keys.contains(key)) {
            self.keys = Some(levels.span_around(key).intersection(scan_range));
            self.cover = levels.newest_cover(key, seq);
        }
        self.cover
    }

    /// Keys of the scan's range, around the last one asked about, that no range delete covers.
    #[inline]
    pub fn uncovered_keys(&self) -> Option<&KeyRange> {
        self.keys.as_ref().filter(|_| self.cover.is_none())
    }
}
