//! Searching sorted keys with few cache misses, and mostly without touching the keys.

use std::cmp::Ordering;

use crate::key::{compare, head, shared_len};

const FANOUT: usize = 16;
const FANOUT_BITS: usize = FANOUT.ilog2() as usize;

/// A static search tree over sorted keys that are stored elsewhere.
///
/// A node is one cache line. It strips the prefix that all keys below it share, however long,
/// and keeps the next four bytes of each. Whole keys are read only to break ties. The tree takes
/// a little over four bytes a key.
#[derive(Debug, Default)]
pub struct KeyTree {
    len: usize,
    /// The root's level first.
    levels: Vec<Box<[Node]>>,
}

/// Slot 0 holds the length of the shared prefix: a search that reaches the node is at or past its
/// first key, which therefore needs no head.
#[derive(Debug)]
#[repr(align(64))]
struct Node([u32; FANOUT]);

impl KeyTree {
    /// Builds the tree for the rising keys `key_at(0)` to `key_at(len - 1)`.
    pub fn new<'a>(len: usize, key_at: impl Fn(usize) -> &'a [u8]) -> Self {
        let mut levels = Vec::new();
        let mut stride = 1;
        while stride < len {
            let span = stride * FANOUT;
            let node = |first: usize| {
                let skip = shared_len(key_at(first), key_at((first + span).min(len - 1)));
                Node(std::array::from_fn(|slot| match first + slot * stride {
                    _ if slot == 0 => skip as u32,
                    index if index < len => short_head(key_at(index), skip),
                    _ => u32::MAX,
                }))
            };
            levels.insert(0, (0..len).step_by(span).map(node).collect());
            stride = span;
        }
        Self { len, levels }
    }

    /// How many of the keys are at or before `key`. `key_at` must be as it was for [`Self::new`].
    #[inline]
    pub fn count_through<'a>(&self, key: &[u8], key_at: impl Fn(usize) -> &'a [u8]) -> usize {
        self.descend(key, Ordering::is_le, self.levels.len(), key_at)
            .map_or_else(|count| count, |last| last + 1)
    }

    /// How many of the keys are before `key`.
    #[inline]
    pub fn count_before<'a>(&self, key: &[u8], key_at: impl Fn(usize) -> &'a [u8]) -> usize {
        self.descend(key, Ordering::is_lt, self.levels.len(), key_at)
            .map_or_else(|count| count, |last| last + 1)
    }

    /// About how far `key` lies from key `index` towards the next, from 0 to 1, if keys are spread
    /// evenly there. It reads no key, and has no answer at the edge of a node.
    #[inline]
    pub fn share_past(&self, index: usize, key: &[u8]) -> Option<f32> {
        let Node(slots) = self.levels.last()?.get(index / FANOUT)?;
        let (slot, wanted) = (index % FANOUT, short_head(key, slots[0] as usize));
        let (low, high) = (slots[slot], *slots.get(slot + 1)?);
        (slot > 0 && low < wanted && wanted < high)
            .then(|| (wanted - low) as f32 / (high - low) as f32)
    }

    /// Starts loading the lowest node on the way to `key`, which is the one least likely to be in
    /// the cache.
    #[inline]
    pub fn prefetch<'a>(&self, key: &[u8], key_at: impl Fn(usize) -> &'a [u8]) {
        if let Some((leaves, upper)) = self.levels.split_last()
            && let Ok(leaf) = self.descend(key, Ordering::is_le, upper.len(), key_at)
        {
            seekless_filter::prefetch(&leaves[leaf]);
        }
    }

    /// The position reached after `depth` levels or, for a key outside the tree's span, the count.
    /// A stored key is passed if its order against `key` `counts`.
    #[inline(always)]
    fn descend<'a>(
        &self,
        key: &[u8],
        counts: impl Fn(Ordering) -> bool,
        depth: usize,
        key_at: impl Fn(usize) -> &'a [u8],
    ) -> Result<usize, usize> {
        if self.len == 0 || !counts(compare(key_at(0), key)) {
            return Err(0);
        }
        if counts(compare(key_at(self.len - 1), key)) {
            return Err(self.len);
        }
        let mut position = 0;
        for (depth, level) in self.levels[..depth].iter().enumerate() {
            let shift = (self.levels.len() - 1 - depth) * FANOUT_BITS;
            let (mut low, mut high) = level[position].candidates(key);
            position *= FANOUT;
            while low < high {
                let middle = (low + high).div_ceil(2);
                let index = (position + middle) << shift;
                if index < self.len && counts(compare(key_at(index), key)) {
                    low = middle;
                } else {
                    high = middle - 1;
                }
            }
            position += low;
        }
        Ok(position)
    }

    /// The memory that the tree takes.
    pub fn size_bytes(&self) -> usize {
        self.levels.iter().map(|level| size_of_val(&**level)).sum()
    }
}

impl Node {
    /// The first and last slots that may be the last one at or before `key`.
    #[inline(always)]
    fn candidates(&self, key: &[u8]) -> (usize, usize) {
        let skip = self.0[0];
        let wanted = short_head(key, skip as usize);
        // Counting all sixteen slots and taking slot 0 back out lets the compiler use vectors.
        let below: u32 = self.0.iter().map(|&head| u32::from(head < wanted)).sum();
        let low = (below - u32::from(skip < wanted)) as usize;
        let ties = self.0[low + 1..].iter().take_while(|&&head| head == wanted);
        (low, low + ties.count())
    }
}

#[inline]
fn short_head(key: &[u8], skip: usize) -> u32 {
    (head(key, skip) >> 32) as u32
}
