//! Shares memory among the filters that one lookup asks in turn.
//!
//! The sum of the rates is lowest when the last bit of memory saves as much in every filter. One
//! more bit per key costs a filter its key count, so the saving of that bit must equal one common
//! price times the key count. The price is found by bisection.

use std::sync::LazyLock;

use super::blocked::RATES;
use super::clamp_bits;

/// Past this a filter errs once in 15,000 queries, and more memory saves nothing worth having.
const USEFUL_BITS: f64 = 24.0;
/// Keeps every share a size that a filter can be built with.
const LEAST_BITS: f64 = 0.01;
/// Brackets the logarithm of the price for any key counts that fit in 64 bits.
const LOG_PRICE_RANGE: (f64, f64) = (-80.0, 1.0);

/// Entry `b` is the logarithm of the fall in rate from `b` to `b + 1` bits per key. It decreases.
static LOG_SAVINGS: LazyLock<Vec<f64>> =
    LazyLock::new(|| RATES.windows(2).map(|pair| (pair[0] - pair[1]).ln()).collect());

/// The bits per key at which one more saves `exp(log_saving)`, extrapolated past the table's ends.
fn bits_at(log_saving: f64) -> f64 {
    let table = LOG_SAVINGS.as_slice();
    let after = table.partition_point(|&entry| entry > log_saving).clamp(1, table.len() - 1);
    let fraction = (table[after - 1] - log_saving) / (table[after - 1] - table[after]);
    after as f64 - 0.5 + fraction
}

/// The bits per key for each run that waste the fewest seeks at an average of `average_bits`.
///
/// A lookup for an absent key asks one [`BlockedBloom`](crate::BlockedBloom) per run, and pays the
/// same for a false positive in any of them. Accuracy is cheaper in a small run, so small runs get
/// more bits per key (Dayan, Athanassoulis and Idreos call this Monkey).
///
/// The shares, weighted by `run_keys`, never average more than `average_bits`. None is above 24
/// bits, or the average if that is higher; an empty run gets that much. None is 0 unless the
/// average is. The waste is within about 1% of the least possible, or 5% if some run is left with
/// under one bit per key, where a filter hardly works.
///
/// ```
/// use seekless_filter::sizing::{blocked_rate, share_bits};
///
/// let shares = share_bits(&[750_000, 150_000, 50_000, 50_000], 10.0);
/// assert!(shares[0] < 9.0 && shares[3] > 14.0);
///
/// let wasted_seeks: f64 = shares.into_iter().map(blocked_rate).sum();
/// assert!(wasted_seeks < 0.6 * 4.0 * blocked_rate(10.0));
/// ```
pub fn share_bits(run_keys: &[u64], average_bits: f64) -> Vec<f64> {
    let average = clamp_bits(average_bits);
    if average == 0.0 {
        return vec![0.0; run_keys.len()];
    }
    let (least, most) = (average.min(LEAST_BITS), average.max(USEFUL_BITS));
    let log_keys: Vec<f64> = run_keys.iter().map(|&keys| (keys as f64).ln()).collect();
    let shares_at = |log_price: f64| {
        log_keys.iter().map(move |log_keys| bits_at(log_price + log_keys).clamp(least, most))
    };
    let (mut too_cheap, mut affordable) = LOG_PRICE_RANGE;
    for _ in 0..28 {
        let log_price = too_cheap.midpoint(affordable);
        let runs = shares_at(log_price).zip(run_keys);
        let overspent: f64 = runs.map(|(bits, &keys)| (bits - average) * keys as f64).sum();
        if overspent > 0.0 {
            too_cheap = log_price;
        } else {
            affordable = log_price;
        }
    }
    shares_at(affordable).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_bit_saves_less_than_the_one_before() {
        assert!(super::LOG_SAVINGS.is_sorted_by(|earlier, later| earlier > later));
    }
}
