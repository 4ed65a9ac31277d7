//! One cache line of a blocked filter, and the bits that a key probes in it.

use crate::lines::LINE_BYTES;

pub(crate) const MAX_PROBES: u32 = 16;

/// The first eight powers of an odd constant (2^32 over the golden ratio). Multiplying, unlike
/// adding a stride, keeps two keys that share two probes from sharing the others.
pub(super) const MULTIPLIERS: [u32; 8] = {
    let mut powers = [0x9E37_79B9_u32; 8];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1].wrapping_mul(powers[0]);
        index += 1;
    }
    powers
};

/// The bit positions, below 512, that `pattern` probes. Each half of it yields eight.
#[inline]
pub(super) fn positions(pattern: u64, probes: u32) -> impl Iterator<Item = usize> {
    let eight = |half: u32, probes: u32| {
        let products = MULTIPLIERS.iter().map(move |multiplier| half.wrapping_mul(*multiplier));
        products.take(probes as usize).map(|product| (product >> 23) as usize)
    };
    eight(pattern as u32, probes).chain(eight((pattern >> 32) as u32, probes.saturating_sub(8)))
}

/// 512 bits, aligned so that they never straddle two cache lines.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(64))]
pub(super) struct Line(pub(super) [u64; 8]);

impl Line {
    #[inline]
    pub(super) fn insert(&mut self, pattern: u64, probes: u32) {
        positions(pattern, probes)
            .for_each(|position| self.0[position / 64] |= 1 << (position % 64));
    }

    /// Tests every probe without an early exit: whether one bit is set is a coin toss, and a
    /// mispredicted branch costs more than the remaining probes.
    #[cfg_attr(target_arch = "x86_64", cold)]
    #[cfg_attr(not(target_arch = "x86_64"), inline)]
    pub(super) fn contains(&self, pattern: u64, probes: u32) -> bool {
        let shifted =
            positions(pattern, probes).map(|position| self.0[position / 64] >> (position % 64));
        shifted.fold(1, |all, word| all & word) == 1
    }

    #[inline]
    pub(super) fn from_bytes(bytes: &[u8; LINE_BYTES]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }
}
