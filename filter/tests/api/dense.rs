//! The dense filter keeps every key, and errs as often as its model says.

use seekless_filter::*;

use crate::rates::SHAPES;
use crate::{effort, hash, is_long, seeds};

pub fn dense(numbers: impl Iterator<Item = u64>, bits: f64) -> DenseFilter {
    DenseFilter::from_hashes(&numbers.map(hash).collect::<Vec<_>>(), bits).unwrap()
}

/// The spread of one line's rate around the mean, for filters of this many keys per line. It is
/// taken from the headers of many lines, since a few cannot show the rare crowded ones.
fn deviation_of_a_line(bits: f64) -> f64 {
    let saved = dense(0..(2_000.0 * 512.0 / bits) as u64, bits).to_bytes();
    let headers = saved[14..].chunks_exact(64).map(|line| line[63]);
    let rates: Vec<_> = headers.map(|header| 0.5_f64.powi((header / 8).into())).collect();
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    (rates.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / rates.len() as f64).sqrt()
}

/// Builds `filters` filters of `keys` even numbers each, and asks for odd ones. The errors must be
/// within 4.5 standard errors of the prediction, and of the rate that the lines themselves promise.
fn check_rate(shape: fn(u64) -> KeyHash, keys: u64, filters: u64, bits: f64, line_deviation: f64) {
    let queries = (effort(200_000) / filters).max(keys);
    let mut errors = 0.0;
    let mut actual = 0.0;
    let mut predicted = 0.0;
    let mut lines = 0;
    for first in (0..filters).map(|filter| filter * 2 * queries) {
        let present: Vec<_> = (0..keys).map(|index| shape(first + 2 * index)).collect();
        let filter = DenseFilter::from_hashes(&present, bits).unwrap();
        assert!(filter.contains_hashes(&present).all(|found| found), "{keys} keys, {bits} bits");
        let absent = (0..queries).map(|index| shape(first + 2 * index + 1));
        errors += absent.filter(|&hash| filter.contains_hash(hash)).count() as f64;
        actual += filter.actual_rate() / filters as f64;
        predicted += filter.predicted_rate() / filters as f64;
        lines += filter.size_bytes() / 64;
    }
    let queries = (queries * filters) as f64;
    let measured = errors / queries;
    let report = format!(
        "{keys} keys, {bits} bits: measured {measured:.4e}, actual {actual:.4e}, predicted {predicted:.4e}"
    );
    println!("{report}");
    let luck_of_queries = (actual / queries).sqrt();
    assert!((measured - actual).abs() <= 4.5 * luck_of_queries + 2.0 / queries, "{report}");
    // Rounding up to whole lines lowers a small filter's rate, and its spread with it.
    let scale = predicted / sizing::dense_rate(bits);
    let luck_of_lines = scale * line_deviation / (lines as f64).sqrt();
    assert!((actual - predicted).abs() <= 4.5 * luck_of_lines, "{report}");
}

#[test]
fn rates_are_as_predicted_from_4_to_24_bits() {
    for bits in (4..=24).step_by(if is_long() { 1 } else { 4 }).chain([10]) {
        let shape = SHAPES[bits % SHAPES.len()];
        let deviation = deviation_of_a_line(bits as f64);
        for keys in [1, 10, 60, 130, 1_000, 50_000] {
            let filters = (effort(50_000) / keys).min(effort(500));
            check_rate(shape, keys, filters, bits as f64, deviation);
        }
    }
}

#[test]
fn rates_are_as_predicted_in_large_filters() {
    let sizes: &[(u64, f64)] = if is_long() {
        &[(10_000_000, 6.0), (100_000_000, 4.0), (100_000_000, 10.0), (100_000_000, 24.0)]
    } else {
        &[(1_000_000, 10.0)]
    };
    for &(keys, bits) in sizes {
        check_rate(hash, keys, 1, bits, deviation_of_a_line(bits));
    }
}

#[test]
fn ten_bits_err_a_fifth_as_often_as_in_a_bloom_filter() {
    let filter = dense(0..200_000, 10.0);
    assert_eq!((filter.keys(), filter.size_bytes()), (200_000, 250_048));
    let errors = (1_000_000..2_000_000).filter(|&number| filter.contains_hash(hash(number)));
    assert!((1_800..2_200).contains(&errors.count()));
}

#[test]
fn no_key_is_lost_at_any_size() {
    for (seed, mut random) in seeds(300) {
        let bits = 2_f64.powf(8.0 * random.f64() - 2.0);
        let count = random.usize(..3_000) >> random.u32(..10);
        let distinct = random.u64(1..=2 * count as u64 + 1);
        let mut keys: Vec<_> =
            (0..count).map(|_| format!("{seed}/{}", random.u64(..distinct))).collect();
        let filter = DenseFilter::from_keys(&keys, bits).unwrap();
        assert!(keys.iter().all(|key| filter.contains(key)), "seed {seed}");
        assert_eq!(filter.keys(), count as u64, "seed {seed}");
        assert_eq!(DenseFilter::from_bytes(&filter.to_bytes()).unwrap(), filter, "seed {seed}");

        random.shuffle(&mut keys);
        assert_eq!(DenseFilter::from_keys(&keys, bits).unwrap(), filter, "seed {seed}");
    }
}

#[test]
fn repeats_take_no_room_in_a_line() {
    let once = dense(0..1_000, 64.0);
    let eight_times = dense((0..8_000).map(|number| number % 1_000), 8.0);
    assert_eq!(eight_times.actual_rate(), once.actual_rate());

    let one_key = dense(std::iter::repeat_n(7, 100_000), 0.001);
    assert!(one_key.contains_hash(hash(7)) && one_key.actual_rate() < 1e-9);
}

#[test]
fn keys_that_crowd_into_one_line_are_kept() {
    for keys in [100, 400, 504, 505, 3_000] {
        // At 8 bits there are at most 47 lines, and these hashes all choose the first.
        let crowded = (0..).map(hash).filter(|hash| hash.to_u64() < u64::MAX / 64);
        let crowded: Vec<_> = crowded.take(keys).collect();
        let filter = DenseFilter::from_hashes(&crowded, 8.0).unwrap();
        assert!(crowded.iter().all(|&hash| filter.inspect(hash).line == 0));
        assert!(filter.contains_hashes(&crowded).all(|found| found), "{keys} keys");
        let lines = (filter.size_bytes() / 64) as f64;
        assert!(filter.actual_rate() < 1.001 / lines, "the other lines stop everything");
    }
}

#[test]
fn an_empty_filter_holds_nothing() {
    let filter = dense(0..0, 10.0);
    assert_eq!((filter.keys(), filter.size_bytes()), (0, 64));
    assert!((0..10_000).all(|number| !filter.contains_hash(hash(number))));
    assert!(filter.predicted_rate() < 1e-9);
}

#[test]
fn bits_out_of_range_are_refused_before_any_key_is_read() {
    for bits in [0.0, -1.0, 64.1, f64::NAN, f64::INFINITY] {
        let endless = std::iter::repeat("key");
        assert!(matches!(DenseFilter::from_keys(endless, bits), Err(Error::OutOfRange { .. })));
        assert!(matches!(DenseFilter::from_hashes(&[], bits), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn an_inspection_explains_the_answer() {
    for bits in [1.0, 3.0, 10.0, 40.0] {
        let filter = dense(0..2_000, bits);
        for key in (1_800..2_200).map(hash) {
            let probe = filter.inspect(key);
            let parities = probe.parities.unwrap();
            let set = probe.positions.iter().filter(|&&position| probe.is_set(position));
            let found = set.fold(0, |found, &at| found ^ 1 << (u32::from(at) / parities.rows));
            assert_eq!(found, parities.found);
            assert_eq!(filter.contains_hash(key), found == parities.expected);
        }
    }
}
