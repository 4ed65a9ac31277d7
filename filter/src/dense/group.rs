//! Gathers the distinct patterns of each line.
//!
//! Sending each hash straight to its line would miss the processor's cache once for every key. So
//! hashes first go to partitions of neighbouring lines, which are few enough that the end of each
//! stays in the cache. Each partition is then small enough to sort there.

use super::line::COLUMN_SPACE_BITS;
use crate::hash::spread;
use crate::{Error, KeyHash, memory};

const PARTITION_LINES: usize = 2048;
/// A line with this many distinct patterns has no room for a column, so more change nothing.
const TOO_MANY: usize = COLUMN_SPACE_BITS as usize + 1;
const SEEN_SLOTS: usize = 2048;

/// A hash, cut down to the 10 bytes that matter within a partition.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
struct Entry {
    pattern: u64,
    line: u16,
}

/// Calls `visit` with the index of each of `lines`, and the distinct patterns that fall in it. Of a
/// line that has too many for any column, it is given just enough to see that.
pub(super) fn for_each_line<'a>(
    hashes: impl Iterator<Item = &'a KeyHash> + Clone,
    lines: usize,
    mut visit: impl FnMut(usize, &[u64]),
) -> Result<(), Error> {
    let entries = hashes.map(|hash| {
        let line = spread(hash.place, lines);
        let entry = Entry { pattern: hash.pattern, line: (line % PARTITION_LINES) as u16 };
        (line / PARTITION_LINES, entry)
    });
    let mut partitions = Groups::default();
    partitions.fill(lines.div_ceil(PARTITION_LINES), entries)?;

    let mut by_line = Groups::default();
    let mut distinct = Vec::with_capacity(TOO_MANY);
    for (partition, first_line) in partitions.iter().zip((0..lines).step_by(PARTITION_LINES)) {
        let patterns = partition.iter().map(|entry| (usize::from(entry.line), entry.pattern));
        by_line.fill(PARTITION_LINES.min(lines - first_line), patterns)?;
        for (line, patterns) in (first_line..).zip(by_line.iter()) {
            keep_distinct(patterns, &mut distinct);
            visit(line, &distinct);
        }
    }
    Ok(())
}

/// Items in the order of their groups.
#[derive(Default)]
struct Groups<T> {
    items: Vec<T>,
    /// Where each group ends in `items`.
    ends: Vec<usize>,
}

impl<T: Copy + Default> Groups<T> {
    /// Replaces the contents by a counting sort of `items`, each of which comes with its group.
    fn fill(
        &mut self,
        groups: usize,
        items: impl Iterator<Item = (usize, T)> + Clone,
    ) -> Result<(), Error> {
        self.ends.clear();
        self.ends.resize(groups, 0);
        let next = self.ends.as_mut_slice();
        items.clone().for_each(|(group, _)| next[group] += 1);
        let mut total = 0;
        for count in next.iter_mut() {
            total += std::mem::replace(count, total);
        }
        if self.items.len() < total {
            memory::release(std::mem::take(&mut self.items));
            self.items = memory::zeroed(total as f64)?;
        }
        let sorted = self.items.as_mut_slice();
        items.for_each(|(group, item)| {
            sorted[next[group]] = item;
            next[group] += 1;
        });
        Ok(())
    }

    fn iter(&self) -> impl Iterator<Item = &[T]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.items[start..end])
    }
}

impl<T> Drop for Groups<T> {
    fn drop(&mut self) {
        memory::release(std::mem::take(&mut self.items));
    }
}

/// Without this, each repeat of a key would take a row, and raise the rate of its line.
fn keep_distinct(patterns: &[u64], distinct: &mut Vec<u64>) {
    distinct.clear();
    let mut seen = [false; SEEN_SLOTS];
    for &pattern in patterns {
        let may_repeat = std::mem::replace(&mut seen[pattern as usize % SEEN_SLOTS], true);
        if may_repeat && distinct.contains(&pattern) {
            continue;
        }
        distinct.push(pattern);
        if distinct.len() == TOO_MANY {
            break;
        }
    }
}
