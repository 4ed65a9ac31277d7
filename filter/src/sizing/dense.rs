//! The false-positive rate of a dense filter.
//!
//! A line of `c` columns lets through one absent key in `2^c`. Its column count follows from how
//! many keys it drew, and from the chance that their equations can be solved. The rate is the mean
//! of that over the Poisson or binomial number of keys in a line.
//!
//! The model takes each equation to be random in all rows, though a key selects only among 56. That
//! makes a line a little harder to solve than predicted when it has one or two columns.

use std::sync::LazyLock;

use super::{WHOLE_BITS, clamp_bits, least_bits_for_rate};
use crate::dense::{COLUMN_SPACE_BITS, MAX_COLUMNS, SEEDS};
use crate::lines::LINE_BITS;

/// The rate of a line with each number of keys that leaves room for a column.
static LINE_RATES: LazyLock<Vec<f64>> =
    LazyLock::new(|| (0..=COLUMN_SPACE_BITS).map(line_rate).collect());

/// The rate at each whole number of bits per key.
pub(super) static RATES: LazyLock<[f64; WHOLE_BITS]> =
    LazyLock::new(|| std::array::from_fn(|bits| dense_rate(bits as f64)));

/// The chance that random equations can be solved, when they leave `spare_rows`.
///
/// Each equation that depends on the others must agree with them in every column. The chance of
/// `d` such equations is the limit for a large random matrix over GF(2):
/// `2^(-d (d + spare)) * P(d + 1..) / P(1..=d + spare)`, where `P` multiplies `1 - 2^-i`.
fn solvable(spare_rows: u32, columns: u32) -> f64 {
    let half_to_the = |power: u32| 0.5_f64.powi(power as i32);
    let mut chance: f64 = (spare_rows + 1..54).map(|power| 1.0 - half_to_the(power)).product();
    let mut sum = chance;
    for dependent in 1..6 {
        chance *= half_to_the(2 * dependent - 1 + spare_rows + columns);
        chance /= (1.0 - half_to_the(dependent)) * (1.0 - half_to_the(dependent + spare_rows));
        sum += chance;
    }
    sum.min(1.0)
}

fn line_rate(keys: u32) -> f64 {
    let most_columns = MAX_COLUMNS.min(COLUMN_SPACE_BITS / keys.max(1));
    // A line that no seed solves has the rate of one with a column less.
    (1..=most_columns).fold(1.0, |fallback, columns| {
        let spare_rows = COLUMN_SPACE_BITS / columns - keys;
        let unsolved = (1.0 - solvable(spare_rows, columns)).powi(SEEDS as i32);
        unsolved * fallback + (1.0 - unsolved) * 0.5_f64.powi(columns as i32)
    })
}

/// The mean rate of lines that are empty with the chance `empty`. `growth(n)` is the chance of
/// `n + 1` keys over that of `n`.
fn mean_rate(empty: f64, growth: impl Fn(f64) -> f64) -> f64 {
    // Here a line has at least 690 keys on average, and next to none has room for a column.
    if empty < 1e-300 {
        return 1.0;
    }
    let mut chance = empty;
    let mut stopped = 0.0;
    for (keys, rate) in LINE_RATES.iter().enumerate() {
        stopped += chance * (1.0 - rate);
        chance *= growth(keys as f64);
        // Subnormal numbers are slow, and the rest adds nothing.
        if chance < 1e-300 {
            break;
        }
    }
    (1.0 - stopped).clamp(0.0, 1.0)
}

/// The expected rate of a filter of `lines` that holds `keys`.
pub(crate) fn dense_rate_of_shape(keys: u64, lines: usize) -> f64 {
    if lines == 1 {
        let rate = usize::try_from(keys).ok().and_then(|keys| LINE_RATES.get(keys));
        return rate.copied().unwrap_or(1.0);
    }
    let keys = keys as f64;
    let lines = lines as f64;
    let empty = (keys * (-1.0 / lines).ln_1p()).exp();
    mean_rate(empty, |held| (keys - held) / ((held + 1.0) * (lines - 1.0)))
}

/// The false-positive rate of a large [`DenseFilter`](crate::DenseFilter): 1 at no bits, 0.20% at
/// 10, and never below 2^-31.
pub fn dense_rate(bits_per_key: f64) -> f64 {
    let keys_per_line = LINE_BITS as f64 / clamp_bits(bits_per_key);
    mean_rate((-keys_per_line).exp(), |held| keys_per_line / (held + 1.0))
}

/// The fewest bits per key, to within a thousandth, at which [`dense_rate`] is at most `rate`.
///
/// It is 0 for a rate of 1 or NaN, and [`MAX_BITS_PER_KEY`](super::MAX_BITS_PER_KEY) for one too low
/// to reach.
pub fn dense_bits_for_rate(rate: f64) -> f64 {
    least_bits_for_rate(rate, &RATES, dense_rate)
}
