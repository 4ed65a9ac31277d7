//! One cache line of a dense filter, and the equation that a key must satisfy in it.
//!
//! A line holds up to 31 columns of equal height, and then one byte of header. A key selects the
//! same rows in every column. It may be present if, in each column, the parity of those rows equals
//! one bit of its fingerprint.

use crate::lines::LINE_BYTES;

/// The bits of a line that are left for its columns.
pub(crate) const COLUMN_SPACE_BITS: u32 = 504;
pub(crate) const MAX_COLUMNS: u32 = 31;
pub(crate) const SEEDS: u32 = 8;
/// A key selects among this many neighbouring rows, so that one 8-byte read at any bit holds them.
const WINDOW_ROWS: u32 = 56;
/// How many windows a key chooses from.
const WINDOWS: usize = 16;
/// The portable probe branches after this many columns, which stop 63 in 64 absent keys.
const EARLY_COLUMNS: u32 = 6;

/// The first eight powers of an odd constant (2^64 over the golden ratio), one for each seed.
const MULTIPLIERS: [u64; SEEDS as usize] = {
    let mut powers = [0x9E37_79B9_7F4A_7C15_u64; SEEDS as usize];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1].wrapping_mul(powers[0]);
        index += 1;
    }
    powers
};

/// What a header byte stands for.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Layout {
    pub(super) header: u8,
    pub(super) columns: u32,
    pub(super) rows: u32,
    /// One low bit for each column.
    pub(super) column_mask: u32,
    /// One low bit for each row of a window.
    window_mask: u64,
    window_starts: [u16; WINDOWS],
    multiplier: u64,
}

/// By header byte, so that a query neither divides nor builds a mask.
static LAYOUTS: [Layout; 256] = {
    let mut layouts = [Layout::decode(0); 256];
    let mut header = 1;
    while header < layouts.len() {
        layouts[header] = Layout::decode(header as u8);
        header += 1;
    }
    layouts
};

/// What one key asks of a line.
#[derive(Clone, Copy)]
pub(super) struct Equation {
    /// The row that bit 0 of the coefficient stands for.
    pub(super) start: u32,
    /// The rows that the key selects.
    pub(super) coefficient: u64,
    /// The parity that each column must show, the first column's lowest.
    pub(super) fingerprint: u32,
}

impl Layout {
    const fn decode(header: u8) -> Self {
        let columns = header as u32 / SEEDS;
        let rows = match COLUMN_SPACE_BITS.checked_div(columns) {
            Some(rows) => rows,
            None => 0,
        };
        let window_rows = if rows < WINDOW_ROWS { rows } else { WINDOW_ROWS };
        Self {
            header,
            columns,
            rows,
            column_mask: (1 << columns) - 1,
            window_mask: (1 << window_rows) - 1,
            window_starts: window_starts(rows, window_rows),
            multiplier: MULTIPLIERS[header as usize % MULTIPLIERS.len()],
        }
    }

    #[inline]
    pub(super) fn new(columns: u32, seed: u32) -> &'static Self {
        &LAYOUTS[(columns * SEEDS + seed) as usize]
    }

    /// The whole equation comes from `pattern`, so keys with equal patterns never contradict each
    /// other.
    #[inline]
    pub(super) fn equation(&self, pattern: u64) -> Equation {
        let product = u128::from(pattern) * u128::from(self.multiplier);
        Equation {
            start: self.window_starts[(pattern >> (64 - WINDOWS.ilog2())) as usize].into(),
            coefficient: (product as u64 ^ (product >> 64) as u64) & self.window_mask,
            fingerprint: pattern as u32 & self.column_mask,
        }
    }

    /// Whether every column shows its bit of `fingerprint`. `parities` gives those of `STEP` columns
    /// from a given one, and may give anything for columns that the line does not have.
    #[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")))]
    #[inline(always)]
    pub(super) fn matches_in_steps<const STEP: u32>(
        &self,
        fingerprint: u32,
        parities: impl Fn(u32) -> u32,
    ) -> bool {
        let matches = |first: u32| {
            let wrong = (parities(first) << first ^ fingerprint) & self.column_mask;
            wrong & ((1 << STEP) - 1) << first == 0
        };
        // The column count differs from line to line, so a branch on it is hard to predict. Few
        // lines have more than 16, and testing that many costs less than a wrong guess.
        let sixteen_match = |first: u32| matches(first) && (STEP == 16 || matches(first + STEP));
        sixteen_match(0) && (self.columns <= 16 || sixteen_match(16))
    }
}

/// Windows are centred evenly over the rows, and then pushed inside the column. Were their starts
/// spread evenly instead, few keys would reach the first and last rows, which would go to waste.
const fn window_starts(rows: u32, window_rows: u32) -> [u16; WINDOWS] {
    let mut starts = [0; WINDOWS];
    let last = rows - window_rows;
    let mut window = 0;
    while window < WINDOWS {
        let centre = (2 * window as u32 + 1) * rows / (2 * WINDOWS as u32);
        let start = centre.saturating_sub(WINDOW_ROWS / 2);
        starts[window] = if start < last { start } else { last } as u16;
        window += 1;
    }
    starts
}

/// 512 bits, aligned so that they never straddle two cache lines. Any bytes are a valid line.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(64))]
pub(super) struct Line(pub(super) [u8; LINE_BYTES]);

impl Default for Line {
    /// A line with no column, which lets every key through.
    fn default() -> Self {
        Self([0; LINE_BYTES])
    }
}

impl Line {
    /// `words` hold the columns, and leave the last byte clear.
    #[inline]
    pub(super) fn new(layout: &Layout, words: [u64; 8]) -> Self {
        let mut line = Self::default();
        line.0.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        line.0[LINE_BYTES - 1] = layout.header;
        line
    }

    #[inline]
    pub(super) fn layout(&self) -> &'static Layout {
        &LAYOUTS[usize::from(self.0[LINE_BYTES - 1])]
    }

    pub(super) fn words(&self) -> [u64; 8] {
        let (words, _) = self.0.as_chunks();
        std::array::from_fn(|index| u64::from_le_bytes(words[index]))
    }

    /// The portable probe.
    pub(super) fn contains(&self, pattern: u64) -> bool {
        let layout = self.layout();
        let equation = layout.equation(pattern);
        let early = self.parities(equation, 0..EARLY_COLUMNS) & layout.column_mask;
        if early != equation.fingerprint % (1 << EARLY_COLUMNS) {
            return false;
        }
        early | self.parities(equation, EARLY_COLUMNS..layout.columns) == equation.fingerprint
    }

    /// The parity of the selected rows in each of `columns`, at that column's bit.
    #[inline]
    pub(super) fn parities(&self, equation: Equation, columns: std::ops::Range<u32>) -> u32 {
        let rows = self.layout().rows;
        let mut parities = 0;
        for column in columns {
            let selected = self.window(column * rows + equation.start) & equation.coefficient;
            parities |= (selected.count_ones() % 2) << column;
        }
        parities
    }

    /// At least 56 bits from `position` on, or as many as the line has. Anything past its end.
    #[inline]
    fn window(&self, position: u32) -> u64 {
        let first_byte = (position as usize / 8).min(LINE_BYTES - 8);
        let bytes = std::array::from_fn(|index| self.0[first_byte + index]);
        u64::from_le_bytes(bytes).wrapping_shr(position - 8 * first_byte as u32)
    }
}
