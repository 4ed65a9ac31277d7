//! The sizing rules, and sharing bits among runs.

use seekless_filter::sizing::*;

use crate::seeds;

fn wasted_seeks(shares: &[f64]) -> f64 {
    shares.iter().copied().map(blocked_rate).sum()
}

/// A dense run takes a Bloom filter where that errs less.
fn wasted_seeks_by_kind(kinds: &[FilterKind], shares: &[f64]) -> f64 {
    kinds.iter().zip(shares).map(|(kind, &bits)| kind.rate(bits).min(blocked_rate(bits))).sum()
}

#[test]
fn bits_for_a_rate_are_enough_and_no_more() {
    for rate in (1..70).map(|tenths| 10_f64.powf(-f64::from(tenths) / 10.0)) {
        for kind in [FilterKind::Blocked, FilterKind::Dense] {
            let bits = kind.bits_for_rate(rate);
            assert!(kind.rate(bits) <= rate && rate < kind.rate(bits - 0.002), "{kind:?}, {rate}");
        }
        assert!(classic_rate(classic_bits_for_rate(rate)) <= rate * (1.0 + 1e-9), "{rate}");
    }
    for rate in [0.1, 0.01, 0.001, 1e-6] {
        assert!((classic_bits_for_rate(rate) / (-1.44 * rate.log2()) - 1.0).abs() < 0.01);
    }
}

#[test]
fn values_out_of_range_go_to_the_nearest_end() {
    for bits in [f64::NAN, -1.0, 0.0, f64::MIN_POSITIVE] {
        assert_eq!((blocked_rate(bits), classic_rate(bits), dense_rate(bits)), (1.0, 1.0, 1.0));
    }
    assert_eq!(blocked_rate(f64::INFINITY), blocked_rate(MAX_BITS_PER_KEY));
    for (rate, bits) in [(f64::NAN, 0.0), (2.0, 0.0), (1.0, 0.0), (0.0, 64.0), (-1.0, 64.0)] {
        assert_eq!((blocked_bits_for_rate(rate), classic_bits_for_rate(rate)), (bits, bits));
        assert_eq!(dense_bits_for_rate(rate), bits);
    }
    assert_eq!(share_bits(&[], 10.0), []);
    assert_eq!(share_bits(&[0, 0], 10.0), [24.0, 24.0]);
    assert_eq!(share_bits(&[5, 0], f64::NAN), [0.0, 0.0]);
    assert_eq!(share_bits(&[u64::MAX, 1], 1e9), [64.0, 64.0]);
}

#[test]
fn the_dense_rate_falls_with_each_bit_and_lies_between_bloom_and_the_bound() {
    let sizes: Vec<_> = (21..=640).map(|tenths| f64::from(tenths) / 10.0).collect();
    assert!(sizes.is_sorted_by(|&fewer, &more| dense_rate(fewer) > dense_rate(more)));
    for bits in sizes {
        assert!((0.5_f64.powf(bits)..blocked_rate(bits)).contains(&dense_rate(bits)), "{bits}");
    }
}

#[test]
fn small_runs_get_more_bits() {
    let shares = share_bits(&[75, 15, 5, 5], 10.0);
    for (share, expected) in shares.iter().zip([8.8, 12.4, 15.0, 15.0]) {
        assert!((share - expected).abs() < 0.1, "{shares:?}");
    }
    assert!((wasted_seeks(&shares) - 0.022).abs() < 0.0005);
}

#[test]
fn shares_spend_the_average_and_no_trade_improves_them() {
    check_shares(&[FilterKind::Blocked], 1.0, 1.05);
}

#[test]
fn shares_suit_dense_filters_alone_and_among_bloom_filters() {
    check_shares(&[FilterKind::Dense], 4.0, 1.3);
    check_shares(&[FilterKind::Dense, FilterKind::Blocked], 4.0, 1.3);
}

/// Runs take `kinds` in turn. No trade of memory may save 1% of the waste, or `scarce_tolerance`
/// where some run has less than `ample_bits`.
fn check_shares(kinds: &[FilterKind], ample_bits: f64, scarce_tolerance: f64) {
    for (seed, mut random) in seeds(500) {
        let magnitude = random.u32(1..60);
        let mut run_keys = || random.u64(..1 << magnitude) >> random.u32(..8);
        let runs: Vec<_> = (0..1 + seed % 9).map(|_| run_keys() + 1).collect();
        let average = 0.05 + 23.0 * random.f64();
        let kinds: Vec<_> = kinds.iter().copied().cycle().take(runs.len()).collect();
        let by_kind: Vec<_> = kinds.iter().copied().zip(runs.iter().copied()).collect();
        let shares = share_bits_by_kind(&by_kind, average);
        if !kinds.contains(&FilterKind::Dense) {
            assert_eq!(share_bits(&runs, average), shares, "seed {seed}");
        }
        let wasted_seeks = |shares: &[f64]| wasted_seeks_by_kind(&kinds, shares);
        assert!(shares.iter().all(|&bits| bits > 0.0 && bits <= 24.0), "seed {seed}");
        let spent: f64 = shares.iter().zip(&runs).map(|(bits, &keys)| bits * keys as f64).sum();
        let spent = spent / runs.iter().sum::<u64>() as f64;
        assert!((average - 0.001..average + 1e-9).contains(&spent), "seed {seed}");

        let is_ample = shares.iter().all(|&bits| bits >= ample_bits);
        let tolerance = if is_ample { 1.01 } else { scarce_tolerance };
        for _ in 0..20 {
            let [from, to] = [(); 2].map(|()| random.usize(..runs.len()));
            let moved = 2.0 * random.f64() * runs[from].min(runs[to]) as f64;
            let mut traded = shares.clone();
            traded[from] -= moved / runs[from] as f64;
            traded[to] += moved / runs[to] as f64;
            if traded[from] >= 0.0 && traded[to] <= 24.0 {
                assert!(
                    wasted_seeks(&shares) < tolerance * wasted_seeks(&traded),
                    "seed {seed}: {runs:?} got {shares:?}, not {traded:?}"
                );
            }
        }
    }
}
