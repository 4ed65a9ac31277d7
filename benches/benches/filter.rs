//! The blocked Bloom filter, alone and beside the `fastbloom` crate.
//!
//! `cargo bench -p seekless-benches --bench filter --features fastbloom`

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use seekless_filter::{BlockedBloom, HyperLogLog, KeyHash, sizing};

const BITS_PER_KEY: f64 = 10.0;
const KEY_COUNTS: [usize; 3] = [100_000, 10_000_000, 100_000_000];
/// Enough that neither the caches nor the branch predictor can learn the queries.
const QUERIES: usize = 4_000_000;

/// Even numbers are present and odd ones absent.
fn hashes(count: usize, parity: u128) -> impl Iterator<Item = KeyHash> {
    (0..count as u128).map(move |number| KeyHash::of(&(2 * number + parity).to_be_bytes()))
}

fn present(count: usize) -> impl Iterator<Item = KeyHash> {
    hashes(count, 0)
}

fn empty_filter(keys: usize) -> BlockedBloom {
    BlockedBloom::with_bits_per_key(keys, BITS_PER_KEY).expect("the size is in range")
}

fn full_filter(keys: usize) -> BlockedBloom {
    let mut filter = empty_filter(keys);
    let mut hashes = present(keys);
    while filter.keys() < keys as u64 {
        filter.insert_hashes(&hashes.by_ref().take(10_000).collect::<Vec<_>>());
    }
    filter
}

/// Each contender counts the hashes that it takes for present.
fn blocked(keys: usize) -> impl Fn(&[KeyHash]) -> usize {
    let filter = full_filter(keys);
    move |hashes| hashes.iter().filter(|&&hash| filter.contains_hash(hash)).count()
}

fn blocked_in_bulk(keys: usize) -> impl Fn(&[KeyHash]) -> usize {
    let filter = full_filter(keys);
    move |hashes| filter.contains_hashes(hashes).filter(|&found| found).count()
}

/// The same memory and the same hashes, with the probe count that `fastbloom` chooses.
#[cfg(feature = "fastbloom")]
fn fastbloom(keys: usize) -> impl Fn(&[KeyHash]) -> usize {
    let bits = empty_filter(keys).size_bytes() * 8;
    let mut filter = fastbloom::BloomFilter::with_num_bits(bits).expected_items(keys);
    for hash in present(keys) {
        filter.insert_hash(hash.to_u64());
    }
    move |hashes| hashes.iter().filter(|hash| filter.contains_hash(hash.to_u64())).count()
}

/// Times one filter on the `absent` keys, and prints its error rate. It is built only if selected.
fn time_queries<Count: Fn(&[KeyHash]) -> usize>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    build: fn(usize) -> Count,
    keys: usize,
    absent: &[KeyHash],
) {
    let filter = LazyCell::new(|| {
        let count_found = build(keys);
        let added: Vec<_> = present(keys.min(QUERIES)).collect();
        assert_eq!(count_found(&added), added.len(), "{name} lost a key");
        let errors = count_found(absent);
        let percent = 100.0 * errors as f64 / absent.len() as f64;
        println!("\n{name}, {keys} keys: {percent:.3}% false positives");
        (count_found, errors)
    });
    group.bench_function(format!("{keys}/{name}"), |bencher| {
        let (count_found, errors) = &*filter;
        bencher.iter(|| assert_eq!(count_found(black_box(absent)), *errors));
    });
}

fn absent_keys(criterion: &mut Criterion) {
    let absent: Vec<_> = hashes(QUERIES, 1).collect();
    let mut group = criterion.benchmark_group("absent");
    group.throughput(Throughput::Elements(QUERIES as u64)).sampling_mode(SamplingMode::Flat);
    for keys in KEY_COUNTS {
        time_queries(&mut group, "blocked", blocked, keys, &absent);
        time_queries(&mut group, "bulk", blocked_in_bulk, keys, &absent);
        #[cfg(feature = "fastbloom")]
        time_queries(&mut group, "fastbloom", fastbloom, keys, &absent);
    }
}

/// What writing and opening a table of a million keys asks of this crate.
fn one_table(criterion: &mut Criterion) {
    let hashes: Vec<_> = present(1_000_000).collect();
    let build = || {
        let mut filter = empty_filter(hashes.len());
        filter.insert_hashes(&hashes);
        filter
    };
    let sketch = || {
        let mut sketch = HyperLogLog::default();
        hashes.iter().for_each(|&hash| sketch.insert_hash(hash));
        sketch
    };
    let saved = build().to_bytes();
    let load = || BlockedBloom::from_bytes(black_box(&saved)).expect("it was just saved");

    let mut group = criterion.benchmark_group("table");
    group.throughput(Throughput::Elements(hashes.len() as u64));
    group.bench_function("build filter", |bencher| bencher.iter(build));
    group.bench_function("build sketch", |bencher| bencher.iter(sketch));
    group.throughput(Throughput::Bytes(saved.len() as u64));
    group.bench_function("load filter", |bencher| bencher.iter(load));
}

fn sizing_calls(criterion: &mut Criterion) {
    let runs = [7_500_000, 1_500_000, 500_000, 500_000];
    let mut group = criterion.benchmark_group("sizing");
    group.bench_function("share_bits", |bencher| {
        bencher.iter(|| sizing::share_bits(black_box(&runs), BITS_PER_KEY));
    });
    group.bench_function("blocked_bits_for_rate", |bencher| {
        bencher.iter(|| sizing::blocked_bits_for_rate(black_box(0.01)));
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(2_000))
        .configure_from_args();
    absent_keys(&mut criterion);
    one_table(&mut criterion);
    sizing_calls(&mut criterion);
    criterion.final_summary();
}
