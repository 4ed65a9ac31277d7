//! Ertl's improved estimator, which needs no table of corrections at any count.

use std::f64::consts::LN_2;

/// Estimates the distinct keys from `histogram[rank]`, the number of registers at each rank from 0
/// to the highest possible.
pub(super) fn from_histogram(histogram: &[u32]) -> f64 {
    let registers = f64::from(histogram.iter().sum::<u32>());
    let [empty, middle @ .., saturated] = histogram else {
        return 0.0;
    };
    let top = registers * saturated_correction(1.0 - f64::from(*saturated) / registers);
    let sum = middle.iter().rfold(top, |sum, &count| 0.5 * (sum + f64::from(count)));
    let sum = sum + registers * empty_correction(f64::from(*empty) / registers);
    (registers * registers / (2.0 * LN_2 * sum)).min(u64::MAX as f64)
}

/// Enough terms for either series to converge in an `f64`.
const TERMS: i32 = 40;

/// Ertl's sigma: `x` plus the sum over k from 1 of `x^(2^k) * 2^(k-1)`.
fn empty_correction(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let squares = std::iter::successors(Some(share * share), |power| Some(power * power));
    share + squares.zip(0..TERMS).map(|(power, k)| power * 2_f64.powi(k)).sum::<f64>()
}

/// Ertl's tau: a third of `1 - x` less the sum over k from 1 of `(1 - x^(2^-k))^2 * 2^-k`.
fn saturated_correction(share: f64) -> f64 {
    if share == 0.0 {
        return 0.0;
    }
    let roots = std::iter::successors(Some(share.sqrt()), |root| Some(root.sqrt()));
    let series = roots.zip(1..TERMS).map(|(root, k)| (1.0 - root).powi(2) * 0.5_f64.powi(k));
    (1.0 - share - series.sum::<f64>()) / 3.0
}
