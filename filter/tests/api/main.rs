//! Tests of the public interface. All are seeded; `SEEKLESS_LONG=1` runs many more cases.

/// Runs a generic test once for each kind of filter.
macro_rules! for_each_kind {
    ($test:ident) => {
        for_each_kind!($test: blocked BlockedBloom, classic ClassicBloom, counting CountingBloom,
            scalable ScalableBloom, cuckoo CuckooFilter, quotient QuotientFilter);
    };
    ($test:ident: $($name:ident $kind:ident),+) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test::<seekless_filter::$kind>();
            })+
        }
    };
}

mod dense;
mod format;
mod hyperloglog;
mod loading;
mod membership;
mod rates;
mod sizing;

use fastrand::Rng;
use seekless_filter::{Filter, KeyHash};

fn is_long() -> bool {
    std::env::var("SEEKLESS_LONG").is_ok_and(|value| value == "1")
}

/// Scales an amount of work for a long run.
fn effort(quick: u64) -> u64 {
    if is_long() { quick * 20 } else { quick }
}

/// Each seed, with a generator that starts from it.
fn seeds(quick: u64) -> impl Iterator<Item = (u64, Rng)> {
    (0..effort(quick)).map(|seed| (seed, Rng::with_seed(seed)))
}

fn hash(number: u64) -> KeyHash {
    KeyHash::of(&number.to_be_bytes())
}

/// A filter sized for, and holding, the hashes of `0..keys`.
fn filled<F: Filter>(keys: u64, rate: f64) -> F {
    let mut filter = F::with_rate(keys as usize, rate).unwrap();
    (0..keys).for_each(|number| filter.try_insert_hash(hash(number)).unwrap());
    filter
}
