//! Measured false-positive rates agree with the predicted ones.

use seekless_filter::*;

use crate::{effort, filled, hash};

/// A way to turn numbers into keys that a weak hash would handle badly.
type Shape = fn(u64) -> KeyHash;

pub const SHAPES: [Shape; 3] = [hash, little_endian, long_prefix];

fn little_endian(number: u64) -> KeyHash {
    KeyHash::of(&number.to_le_bytes())
}

fn long_prefix(number: u64) -> KeyHash {
    let mut key = *b"https://example.com/accounts/eu-west/documents/archive/000000000000";
    let digits = std::iter::successors(Some(number), |rest| Some(rest / 10));
    key.iter_mut().rev().take(12).zip(digits).for_each(|(byte, rest)| *byte += (rest % 10) as u8);
    KeyHash::of(&key)
}

/// Fills `filters` filters with `keys` even numbers each, and asks for the odd ones among and after
/// them. The mean rate must be within 4.5 standard errors of the mean prediction. It is returned.
fn check_rate<F: Filter>(shape: Shape, keys: u64, filters: u64, empty: impl Fn() -> F) -> f64 {
    let queries = (effort(240_000) / filters).max(keys);
    let (mut rates, mut predicted) = (Vec::new(), 0.0);
    for first in (0..filters).map(|filter| filter * 2 * queries) {
        let mut filter = empty();
        let present: Vec<_> = (0..keys).map(|index| shape(first + 2 * index)).collect();
        present.iter().for_each(|&key| filter.try_insert_hash(key).unwrap());
        assert!(present.iter().all(|&key| filter.contains_hash(key)));
        let errors =
            (0..queries).filter(|index| filter.contains_hash(shape(first + 2 * index + 1)));
        rates.push(errors.count() as f64 / queries as f64);
        predicted += filter.predicted_rate() / filters as f64;
    }
    let (filters, queries) = (filters as f64, queries as f64);
    let measured = rates.iter().sum::<f64>() / filters;
    // Filters differ by their own luck as well as by that of the queries.
    let variance = rates.iter().map(|rate| (rate - measured).powi(2)).sum::<f64>() / filters;
    let standard_error = (variance.max(predicted / queries) / filters).sqrt();
    let two_errors = 2.0 / (filters * queries);
    assert!(
        (measured - predicted).abs() <= 4.5 * standard_error + two_errors,
        "{} of {keys} keys: measured {measured}, predicted {predicted}",
        F::NAME
    );
    measured
}

#[test]
fn the_blocked_filter_is_never_quietly_poor() {
    for shape in SHAPES {
        for keys in [1, 10, 60, 1_000, effort(10_000)] {
            for bits in [6.0, 10.0, 14.0, 20.0] {
                let empty = || BlockedBloom::with_bits_per_key(keys as usize, bits).unwrap();
                check_rate(shape, keys, 24, empty);
            }
        }
    }
}

#[test]
fn the_blocked_filter_holds_its_rate_at_millions_of_keys() {
    for (shape, bits) in SHAPES.into_iter().zip([10.0, 20.0, 6.0]) {
        check_rate(shape, 2_000_000, 1, || {
            BlockedBloom::with_bits_per_key(2_000_000, bits).unwrap()
        });
    }
}

for_each_kind!(rates_are_as_predicted);
fn rates_are_as_predicted<F: Filter>() {
    for shape in SHAPES {
        for (keys, rate) in [(1, 0.01), (100, 1e-4), (1_000, 0.05), (10_000, 0.01), (3_000, 0.001)]
        {
            check_rate(shape, keys, 24, || F::with_rate(keys as usize, rate).unwrap());
        }
    }
}

#[test]
fn a_scalable_filter_holds_its_rate_with_no_count_known() {
    for (keys, rate) in [(1_000, 0.01), (16_000, 0.01), (16_000, 0.1), (8_000, 0.001)] {
        assert!(check_rate(hash, keys, 16, || ScalableBloom::new(rate).unwrap()) < rate);
    }
}

#[test]
fn the_textbook_rates_are_reproduced() {
    // Bits per key, then the classic and the blocked rate in percent, to two figures or more.
    let table = [
        (6.0, 5.6, 5.77),
        (8.0, 2.2, 2.32),
        (9.6, 1.0, 1.15),
        (10.0, 0.82, 0.97),
        (14.0, 0.12, 0.18),
        (20.0, 0.0067, 0.020),
    ];
    for (bits, classic, blocked) in table {
        let is_near = |rate: f64, percent: f64| (100.0 * rate / percent - 1.0).abs() < 0.025;
        assert!(is_near(sizing::classic_rate(bits), classic), "{bits} bits");
        assert!(is_near(sizing::blocked_rate(bits), blocked), "{bits} bits");

        let empty = || ClassicBloom::with_bits_per_key(20_000, bits).unwrap();
        let mut full = empty();
        (0..20_000_u64).for_each(|number| full.insert(number.to_be_bytes()));
        assert!(is_near(full.predicted_rate(), classic), "{bits} bits");
        check_rate(hash, 20_000, 16, empty);
    }
}

#[test]
fn a_blocked_filter_reports_its_own_bits() {
    let filter: BlockedBloom = filled(200_000, 0.01);
    let fill = 1.0 - (-f64::from(filter.probes()) / filter.bits_per_key()).exp();
    assert!((filter.fill_ratio() - fill).abs() < 0.005);
    assert!((filter.actual_rate() / filter.predicted_rate() - 1.0).abs() < 0.05);
}

#[test]
fn tags_are_independent_of_the_filter() {
    let mut filter = BlockedBloom::with_bits_per_key(1, 10.0).unwrap();
    let tagged = (0..).map(hash).filter(|hash| hash.tag() == 7);
    tagged.take(100).for_each(|hash| filter.insert_hash(hash));
    let mut counts = [0_u32; 256];
    let errors = (1 << 32..).map(hash).filter(|&hash| filter.contains_hash(hash));
    errors.take(256 * 400).for_each(|hash| counts[usize::from(hash.tag())] += 1);
    assert!(counts.iter().all(|count| (310..490).contains(count)), "{counts:?}");
}
