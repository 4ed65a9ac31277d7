//! What a query looks at, for tools that explain an answer.

/// What a query looks at in its one line. See [`BlockedBloom::inspect`](crate::BlockedBloom::inspect)
/// and [`DenseFilter::inspect`](crate::DenseFilter::inspect).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineProbe {
    /// The index of the key's line.
    pub line: usize,
    /// The line's 512 bits. Position `p` is bit `p % 64` of word `p / 64`.
    pub bits: [u64; 8],
    /// The probed positions, in probe order. In a Bloom filter, a position may repeat.
    pub positions: Vec<u16>,
    /// What a dense filter makes of those positions. `None` for a Bloom filter, which needs all of
    /// them to be set.
    pub parities: Option<Parities>,
}

impl LineProbe {
    /// Whether the line's bit at `position` is set. False past the end of the line.
    pub fn is_set(&self, position: u16) -> bool {
        let word = self.bits.get(usize::from(position / 64));
        word.is_some_and(|word| word >> (position % 64) & 1 == 1)
    }
}

/// The test that a dense filter makes. The key may be present if `found` equals `expected`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parities {
    /// How many columns the line has, from 0 to 31. Each stops half of the absent keys.
    pub columns: u32,
    /// The height of a column. Position `p` lies in column `p / rows`.
    pub rows: u32,
    /// The key's fingerprint: bit `c` is the parity that column `c` must show.
    pub expected: u32,
    /// Bit `c` is the parity of the line's bits at the probed positions of column `c`.
    pub found: u32,
}
