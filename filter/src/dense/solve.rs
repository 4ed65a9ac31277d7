//! Finds the line that satisfies the equations of some keys, by Gaussian elimination over GF(2).
//!
//! Everything here is inlined into its caller, which is compiled once for each instruction set.
//! The inner loop of elimination has no branch, so the compiler turns it into vector instructions.

use super::line::{COLUMN_SPACE_BITS, Layout, Line, MAX_COLUMNS, SEEDS};

/// How many equations are reduced at once.
const LANES: usize = 8;
/// How many columns are solved side by side, since each step of one waits for the step before.
/// With four, the compiler uses vectors, whose parities take longer.
const COLUMNS_AT_ONCE: usize = 3;

/// The same word of `LANES` equations.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([u64; LANES]);

/// Working memory, which serves one line after another.
///
/// An equation is a string of bits in `WORDS` words: one bit for each row at the bottom, and the
/// fingerprint at the top.
#[derive(Default)]
pub(super) struct Solver {
    /// Blocks of `WORDS` entries, each block with `LANES` equations.
    pending: Vec<Lanes>,
    /// The reduced equations. The lowest bit of each, its pivot, is clear in all later ones.
    reduced: Vec<u64>,
    /// The row of each pivot.
    pivots: Vec<u32>,
}

impl Solver {
    /// The line with the most columns that lets all of `patterns` through. They should be distinct,
    /// since each is given a row. The result does not depend on their order.
    #[inline(always)]
    pub(super) fn solve(&mut self, patterns: &[u64]) -> Line {
        let most_columns = COLUMN_SPACE_BITS as usize / patterns.len().max(1);
        for columns in (1..=MAX_COLUMNS.min(most_columns as u32)).rev() {
            for seed in 0..SEEDS {
                let layout = Layout::new(columns, seed);
                let solved = match (layout.rows + layout.columns).div_ceil(64) {
                    1 => self.attempt::<1>(layout, patterns),
                    2 => self.attempt::<2>(layout, patterns),
                    3 => self.attempt::<3>(layout, patterns),
                    4 => self.attempt::<4>(layout, patterns),
                    _ => self.attempt::<8>(layout, patterns),
                };
                if let Some(line) = solved {
                    return line;
                }
            }
        }
        Line::default()
    }

    /// `None` if the equations contradict each other under this layout.
    #[inline(always)]
    fn attempt<const WORDS: usize>(&mut self, layout: &Layout, patterns: &[u64]) -> Option<Line> {
        self.pending.clear();
        self.pending.resize(patterns.len().div_ceil(LANES) * WORDS, Lanes::default());
        self.reduced.resize(patterns.len() * WORDS, 0);
        self.pivots.resize(patterns.len(), 0);
        let (blocks, _) = self.pending.as_chunks_mut::<WORDS>();
        let (reduced, _) = self.reduced.as_chunks_mut::<WORDS>();

        write_equations(layout, patterns, blocks);
        let rank = eliminate(layout, blocks, reduced, &mut self.pivots)?;
        Some(substitute(layout, &reduced[..rank], &self.pivots[..rank]))
    }
}

#[inline(always)]
fn write_equations<const WORDS: usize>(
    layout: &Layout,
    patterns: &[u64],
    blocks: &mut [[Lanes; WORDS]],
) {
    for (block, patterns) in blocks.iter_mut().zip(patterns.chunks(LANES)) {
        for (lane, &pattern) in patterns.iter().enumerate() {
            let equation = layout.equation(pattern);
            // Knowing that one word holds one window saves the shift.
            let start = if WORDS == 1 { 0 } else { equation.start };
            let rows = shifted::<WORDS>(equation.coefficient, start);
            for word in 0..WORDS {
                block[word].0[lane] = rows[word];
            }
            block[WORDS - 1].0[lane] |= u64::from(equation.fingerprint) << (64 - layout.columns);
        }
    }
}

/// Fills the start of `reduced` and `pivots`, which have room for every equation, and returns how
/// far. `None` if the equations contradict each other.
#[inline(always)]
fn eliminate<const WORDS: usize>(
    layout: &Layout,
    blocks: &mut [[Lanes; WORDS]],
    reduced: &mut [[u64; WORDS]],
    pivots: &mut [u32],
) -> Option<usize> {
    let mut rank = 0;
    for index in 0..reduced.len() {
        let remaining = &mut blocks[index / LANES..];
        let equation: [u64; WORDS] =
            std::array::from_fn(|word| remaining[0][word].0[index % LANES]);
        // Nothing is left of an equation that follows from the earlier ones.
        let Some((pivot_word, pivot_bit)) = pivot(&equation) else { continue };
        // With only bits of the fingerprint left, it says that 0 equals 1.
        if 64 * pivot_word as u32 + pivot_bit >= layout.rows {
            return None;
        }
        let mask = equation[pivot_word] & equation[pivot_word].wrapping_neg();
        for block in remaining {
            let has_pivot = block[pivot_word].0.map(|word| all_or_none(word & mask != 0));
            for word in 0..WORDS {
                let old = block[word].0;
                block[word].0 =
                    std::array::from_fn(|lane| old[lane] ^ (equation[word] & has_pivot[lane]));
            }
        }
        reduced[rank] = equation;
        pivots[rank] = 64 * pivot_word as u32 + pivot_bit;
        rank += 1;
    }
    Some(rank)
}

/// Sets each pivot's row so that its equation holds, last equation first. Other rows stay clear.
#[inline(always)]
fn substitute<const WORDS: usize>(
    layout: &Layout,
    reduced: &[[u64; WORDS]],
    pivots: &[u32],
) -> Line {
    let mut words = [0; 8];
    for first in (0..layout.columns).step_by(COLUMNS_AT_ONCE) {
        // A column starts with its bit of the fingerprint set. The parity that it shares with an
        // equation is then the value that the pivot needs.
        let first_bit = 64 * WORDS as u32 - layout.columns + first;
        let mut columns: [[u64; WORDS]; COLUMNS_AT_ONCE] =
            std::array::from_fn(|index| shifted(1, first_bit + index as u32));
        for (equation, &pivot) in reduced.iter().zip(pivots).rev() {
            let is_pivot_word: [u64; WORDS] =
                std::array::from_fn(|word| all_or_none(WORDS == 1 || word == pivot as usize / 64));
            for column in &mut columns {
                let shared = (0..WORDS).fold(0, |sum, word| sum ^ (column[word] & equation[word]));
                // The parity is a coin toss. A shift, unlike a choice, is not compiled to a branch.
                let value = u64::from(shared.count_ones() % 2) << (pivot % 64);
                for word in 0..WORDS {
                    column[word] |= value & is_pivot_word[word];
                }
            }
        }
        for (index, column) in (first..layout.columns).zip(&columns) {
            put_column(&mut words, index * layout.rows, layout.rows, column);
        }
    }
    Line::new(layout, words)
}

/// Copies the low `rows` bits of `column` into `words`, from bit `start` on.
#[inline(always)]
fn put_column(words: &mut [u64; 8], start: u32, rows: u32, column: &[u64]) {
    for (first_row, word) in (0..rows).step_by(64).zip(column) {
        let kept = word & u64::MAX >> (first_row + 64).saturating_sub(rows);
        let position = (start + first_row) as usize;
        let wide = u128::from(kept) << (position % 64);
        words[position / 64] |= wide as u64;
        if let Some(next) = words.get_mut(position / 64 + 1) {
            *next |= (wide >> 64) as u64;
        }
    }
}

#[inline(always)]
fn all_or_none(all: bool) -> u64 {
    u64::from(all).wrapping_neg()
}

/// The word and the bit of the lowest bit that is set.
#[inline(always)]
fn pivot(equation: &[u64]) -> Option<(usize, u32)> {
    let word = equation.iter().position(|&word| word != 0)?;
    Some((word, equation[word].trailing_zeros()))
}

/// `value << position`, in `WORDS` words.
#[inline(always)]
fn shifted<const WORDS: usize>(value: u64, position: u32) -> [u64; WORDS] {
    let wide = u128::from(value) << (position % 64);
    let first = position as usize / 64;
    std::array::from_fn(|word| {
        let low = wide as u64 & all_or_none(word == first);
        let high = (wide >> 64) as u64 & all_or_none(word == first + 1);
        low | high
    })
}
