//! How memory buys accuracy: rates from bits, bits from rates, and sharing bits among filters.
//!
//! Every function here takes microseconds at most, once the first call has filled a table in about
//! a millisecond. None fails: a value outside its range is taken as the nearest end of the range.
//!
//! ```
//! use seekless_filter::sizing;
//!
//! assert!(sizing::blocked_rate(10.0) < 0.01);
//! assert!(sizing::blocked_bits_for_rate(0.001) < 16.0);
//! assert!(sizing::dense_bits_for_rate(0.001) < 11.3);
//! ```

mod blocked;
mod classic;
mod dense;
mod kind;
mod share;

pub(crate) use blocked::blocked_rate_of_shape;
pub use blocked::{blocked_bits_for_rate, blocked_probes, blocked_rate};
pub use classic::{classic_bits_for_rate, classic_probes, classic_rate};
pub(crate) use dense::dense_rate_of_shape;
pub use dense::{dense_bits_for_rate, dense_rate};
pub use kind::FilterKind;
pub use share::{share_bits, share_bits_by_kind};

use crate::Error;
use crate::error::check_range;

/// The most bits per key that a Bloom or dense filter can be asked for.
pub const MAX_BITS_PER_KEY: f64 = 64.0;

/// The largest filter that can be made: 64 GiB.
pub const MAX_BYTES: u64 = 1 << 36;

/// How many whole numbers of bits per key there are, from none.
const WHOLE_BITS: usize = MAX_BITS_PER_KEY as usize + 1;

/// The bound that theory sets: the fewest bits per key with which any filter can reach `rate`.
///
/// It is 0 for a rate of 1 or NaN, and at most [`MAX_BITS_PER_KEY`].
///
/// ```
/// use seekless_filter::sizing::{bound_bits_for_rate, dense_rate};
///
/// assert_eq!(bound_bits_for_rate(1.0 / 256.0), 8.0);
/// assert!(bound_bits_for_rate(dense_rate(10.0)) > 8.9);
/// ```
pub fn bound_bits_for_rate(rate: f64) -> f64 {
    if rate <= 0.0 { MAX_BITS_PER_KEY } else { clamp_bits(-rate.log2()) }
}

pub(crate) fn check_bits_per_key(bits: f64) -> Result<(), Error> {
    let valid = bits > 0.0 && bits <= MAX_BITS_PER_KEY;
    check_range(valid, "bits per key", bits, "above 0 and at most 64")
}

/// Brings `bits` into range. NaN becomes 0.
fn clamp_bits(bits: f64) -> f64 {
    if bits > 0.0 { bits.min(MAX_BITS_PER_KEY) } else { 0.0 }
}

/// Inverts `rate_at`, which falls as bits are added, and whose values at whole bits are `rates`.
fn least_bits_for_rate(rate: f64, rates: &[f64; WHOLE_BITS], rate_at: fn(f64) -> f64) -> f64 {
    let whole_bits = rates.partition_point(|&reached| reached > rate);
    if whole_bits == 0 || whole_bits == WHOLE_BITS {
        return clamp_bits(whole_bits as f64);
    }
    (1..=10).fold(whole_bits as f64, |enough, halvings| {
        let fewer = enough - 0.5_f64.powi(halvings);
        if rate_at(fewer) <= rate { fewer } else { enough }
    })
}

pub(crate) fn bits_per_key(size_bytes: usize, keys: u64) -> f64 {
    size_bytes as f64 * 8.0 / keys.max(1) as f64
}

pub(crate) fn check_rate(rate: f64) -> Result<(), Error> {
    check_range((1e-9..1.0).contains(&rate), "the rate", rate, "at least 1e-9 and below 1")
}

/// The chance that any of `trials` succeeds, when each has `chance`, which is below 1.
pub(crate) fn any_of(trials: f64, chance: f64) -> f64 {
    -(trials * (-chance).ln_1p()).exp_m1()
}
