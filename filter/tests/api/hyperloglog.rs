//! HyperLogLog's accuracy, size and merging.

use std::ops::Range;

use seekless_filter::{Error, HyperLogLog};

use crate::{effort, hash, seeds};

pub fn sketch(precision: u8, numbers: Range<u64>) -> HyperLogLog {
    let mut sketch = HyperLogLog::with_precision(precision).unwrap();
    numbers.for_each(|number| sketch.insert_hash(hash(number)));
    sketch
}

#[test]
fn estimates_are_unbiased_at_every_count() {
    let trials = effort(30);
    for precision in [10, 14] {
        let standard_error = 1.04 / f64::from(1 << precision).sqrt();
        for keys in [1, 10, 300, 2_500, 5_000, 16_000, 41_000, 80_000, 200_000] {
            let estimate = |trial| sketch(precision, trial * keys..(trial + 1) * keys).estimate();
            let errors: Vec<_> =
                (0..trials).map(|trial| estimate(trial) / keys as f64 - 1.0).collect();
            let trials = trials as f64;
            let bias = errors.iter().sum::<f64>() / trials;
            let spread = (errors.iter().map(|error| error * error).sum::<f64>() / trials).sqrt();
            assert!(bias.abs() < 4.0 * standard_error / trials.sqrt(), "{keys} keys: bias {bias}");
            assert!(spread < 1.5 * standard_error, "{keys} keys: spread {spread}");
        }
    }
}

#[test]
fn a_small_sketch_is_small_however_often_keys_repeat() {
    let empty = HyperLogLog::default();
    assert_eq!((empty.estimate(), empty.size_bytes(), empty.to_bytes().len()), (0.0, 0, 12));
    for keys in [4, 100, 1_500, 2_100, 4_000, 50_000] {
        let mut repeated = HyperLogLog::default();
        (0..100_000).for_each(|number| repeated.insert_hash(hash(number % keys)));
        assert_eq!(repeated.estimate(), sketch(14, 0..keys).estimate());
        assert!(repeated.size_bytes() <= (8 * keys as usize).min(1 << 14), "{keys} keys");
        assert!(repeated.to_bytes().len() <= repeated.size_bytes() + 12);
    }
}

#[test]
fn merging_equals_inserting_at_the_lower_precision() {
    for (seed, mut random) in seeds(300) {
        let [left, right] = [(); 2].map(|()| random.u8(7..=15));
        let [split, extra] = [(); 2].map(|()| random.u64(..20_000) >> random.u32(..14));
        let mut merged = HyperLogLog::from_bytes(&sketch(left, 0..split).to_bytes()).unwrap();
        merged.merge(&sketch(right, split / 2..split + extra));
        let direct = sketch(left.min(right), 0..split + extra);
        assert_eq!(merged.precision(), direct.precision(), "seed {seed}");
        assert_eq!(merged.estimate(), direct.estimate(), "seed {seed}");
    }
}

#[test]
fn unusable_precisions_are_refused() {
    for precision in [0, 6, 19, 255] {
        assert!(matches!(HyperLogLog::with_precision(precision), Err(Error::OutOfRange { .. })));
    }
}
