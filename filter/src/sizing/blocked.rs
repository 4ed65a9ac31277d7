//! The false-positive rate of a blocked Bloom filter.
//!
//! A query errs when none of its probed bits is clear. By inclusion and exclusion that is the sum
//! over `i` of (-1)^i, times the expected number of ways to pick `i` of its distinct bits, times
//! the chance that `i` given bits of a line are all clear. Averaged over the Poisson or binomial
//! number of keys in a line, that last chance has a closed form. So the model is exact for random
//! probes, in one term per probe; rounding leaves an absolute error of about 1e-11.

use std::sync::LazyLock;

use super::{WHOLE_BITS, clamp_bits, least_bits_for_rate};
use crate::blocked::MAX_PROBES;
use crate::lines::LINE_BITS;

const TERMS: usize = MAX_PROBES as usize + 1;

/// `WEIGHTS[k][i]` is (-1)^i times the expected number of `i`-bit subsets among `k` random probes.
static WEIGHTS: [[f64; TERMS]; TERMS] = {
    let mut weights = [[0.0; TERMS]; TERMS];
    weights[0][0] = 1.0;
    let mut probes = 1;
    while probes < TERMS {
        weights[probes][0] = 1.0;
        let mut size = 1;
        while size <= probes {
            // One more probe extends each smaller subset, unless it repeats an earlier probe.
            let earlier = &weights[probes - 1];
            weights[probes][size] = earlier[size] * missed_by_a_probe(size)
                - earlier[size - 1] * missed_by_a_probe(size - 1);
            size += 1;
        }
        probes += 1;
    }
    weights
};

/// The rate at each whole number of bits per key.
pub(super) static RATES: LazyLock<[f64; WHOLE_BITS]> =
    LazyLock::new(|| std::array::from_fn(|bits| blocked_rate(bits as f64)));

const fn missed_by_a_probe(bits: usize) -> f64 {
    1.0 - bits as f64 / LINE_BITS as f64
}

/// `all_clear` maps the chance that one key of the line touches some bits to the chance that no
/// key does.
fn rate(probes: u32, all_clear: impl Fn(f64) -> f64) -> f64 {
    let terms = WEIGHTS[probes as usize].iter().take(probes as usize + 1).enumerate();
    let sum: f64 = terms
        .map(|(size, weight)| weight * all_clear(1.0 - missed_by_a_probe(size).powi(probes as i32)))
        .sum();
    sum.clamp(0.0, 1.0)
}

/// The best probe count at `bits_per_key`, and its rate.
fn best(bits_per_key: f64) -> (u32, f64) {
    let bits = clamp_bits(bits_per_key);
    let keys_per_line = (LINE_BITS as f64 / bits).min(f64::MAX);
    let with = |probes| (probes, rate(probes, |touched| (-keys_per_line * touched).exp()));
    // The best count is never below this start, and the rate has one minimum.
    let mut best = with(((bits / 2.5) as u32).clamp(1, MAX_PROBES - 4));
    for next in (best.0 + 1..=MAX_PROBES).map(with) {
        if next.1 >= best.1 {
            break;
        }
        best = next;
    }
    best
}

/// The expected rate of a filter of `lines` that holds `keys`.
pub(crate) fn blocked_rate_of_shape(keys: u64, lines: usize, probes: u32) -> f64 {
    if keys == 0 {
        return 0.0;
    }
    rate(probes, |touched| (keys as f64 * (-touched / lines as f64).ln_1p()).exp())
}

/// The probe count that gives a blocked Bloom filter its lowest rate: 6 at 10 bits per key.
pub fn blocked_probes(bits_per_key: f64) -> u32 {
    best(bits_per_key).0
}

/// The false-positive rate of a large blocked Bloom filter with the best probe count: 1 at no bits.
pub fn blocked_rate(bits_per_key: f64) -> f64 {
    best(bits_per_key).1
}

/// The fewest bits per key, to within a thousandth, at which [`blocked_rate`] is at most `rate`.
///
/// It is 0 for a rate of 1 or NaN, and [`MAX_BITS_PER_KEY`](super::MAX_BITS_PER_KEY) for one too low
/// to reach.
pub fn blocked_bits_for_rate(rate: f64) -> f64 {
    least_bits_for_rate(rate, &RATES, blocked_rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_probe_count_beats_the_chosen_one() {
        for bits in (1..=640).map(|tenths| f64::from(tenths) / 10.0) {
            let keys_per_line = LINE_BITS as f64 / bits;
            for probes in 1..=MAX_PROBES {
                let other = rate(probes, |touched| (-keys_per_line * touched).exp());
                assert!(blocked_rate(bits) <= other, "{probes} probes at {bits} bits");
            }
        }
    }
}
