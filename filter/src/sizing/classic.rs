//! The textbook rules for a classic Bloom filter.

use std::f64::consts::LN_2;

use super::clamp_bits;

/// The best probe count for a classic Bloom filter: `bits_per_key * ln 2`, rounded, and at least 1.
pub fn classic_probes(bits_per_key: f64) -> u32 {
    (clamp_bits(bits_per_key) * LN_2).round().max(1.0) as u32
}

/// The false-positive rate of a large classic Bloom filter: `(1 - e^(-k / bits_per_key))^k`.
pub fn classic_rate(bits_per_key: f64) -> f64 {
    let probes = f64::from(classic_probes(bits_per_key));
    (-(-probes / clamp_bits(bits_per_key)).exp_m1()).powf(probes)
}

/// The bits per key at which a classic Bloom filter reaches `rate`: `-1.44 log2(rate)`, plus the
/// little that a whole number of probes costs.
///
/// It is 0 for a rate of 1 or NaN, and [`MAX_BITS_PER_KEY`](super::MAX_BITS_PER_KEY) for one too low
/// to reach.
pub fn classic_bits_for_rate(rate: f64) -> f64 {
    let rate = rate.clamp(f64::MIN_POSITIVE, 1.0);
    let probes = f64::from(classic_probes(-rate.log2() / LN_2));
    clamp_bits(-probes / (-rate.powf(1.0 / probes)).ln_1p())
}
