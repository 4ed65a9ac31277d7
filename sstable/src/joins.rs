//! Finding how far range deletes reach without a gap, however many fragments that takes.

use crate::{Fragment, Seq};

/// Stands for two fragments with keys between them.
const NEVER: Seq = Seq::MAX;

/// Join `i` lies between fragments `i` and `i + 1`. A reader *sees* it if the two touch, and it
/// sees a delete in each.
///
/// This is a tree of maximums. `tiers[t][n]` is the first sequence number at which a reader sees
/// all `2^t` joins from join `n * 2^t` on.
#[derive(Clone, Debug)]
pub(crate) struct Joins {
    tiers: Vec<Vec<Seq>>,
}

impl Joins {
    /// The most that it takes for each fragment.
    pub const BYTES_PER_FRAGMENT: usize = 2 * size_of::<Seq>();

    pub fn new(fragments: &[Fragment]) -> Self {
        let join = |[before, after]: &[Fragment; 2]| {
            if before.range.end.key() == Some(&after.range.start) {
                before.oldest().max(after.oldest())
            } else {
                NEVER
            }
        };
        let mut tiers = Vec::new();
        let mut tier: Vec<Seq> = fragments.array_windows().map(join).collect();
        while !tier.is_empty() {
            let above = tier.as_chunks().0.iter().map(|&[a, b]| Seq::max(a, b)).collect();
            tiers.push(std::mem::replace(&mut tier, above));
        }
        Self { tiers }
    }

    /// The furthest fragment that a reader at `seq` gets to from `fragment`, over joins it sees.
    pub fn reach(&self, mut fragment: usize, seq: Seq, forward: bool) -> usize {
        loop {
            match self.longest_stride(fragment, seq, forward) {
                0 => return fragment,
                stride if forward => fragment += stride,
                stride => fragment -= stride,
            }
        }
    }

    /// How many joins next to `fragment` one node of the tree shows to be seen.
    fn longest_stride(&self, fragment: usize, seq: Seq, forward: bool) -> usize {
        let mut longest = 0;
        for (height, tier) in self.tiers.iter().enumerate() {
            let stride = 1 << height;
            let node = (fragment / stride).checked_sub(usize::from(!forward));
            let seen_from = node.and_then(|node| tier.get(node)).copied().unwrap_or(NEVER);
            if !fragment.is_multiple_of(stride) || seen_from == NEVER || seen_from > seq {
                break;
            }
            longest = stride;
        }
        longest
    }
}
