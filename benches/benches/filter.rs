//! The blocked Bloom and dense filters, beside `fastbloom` and the binary fuse filter of `xorf`.
//!
//! `cargo bench -p seekless-benches --bench filter --features fastbloom`

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use seekless_filter::{BlockedBloom, DenseFilter, HyperLogLog, KeyHash, sizing};
use xorf::{BinaryFuse8, Filter as _};

const BITS_PER_KEY: f64 = 10.0;
const KEY_COUNTS: [usize; 3] = [100_000, 10_000_000, 100_000_000];
/// Enough that neither the caches nor the branch predictor can learn the queries.
const QUERIES: usize = 4_000_000;

fn key_hash(number: usize) -> KeyHash {
    KeyHash::of(&(number as u128).to_be_bytes())
}

/// Even numbers are present and odd ones absent.
fn hashes(count: usize, parity: usize) -> impl Iterator<Item = KeyHash> {
    (0..count).map(move |number| key_hash(2 * number + parity))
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

fn dense_filter(hashes: &[KeyHash]) -> DenseFilter {
    DenseFilter::from_hashes(hashes, BITS_PER_KEY).expect("the size is in range")
}

/// Its size cannot be chosen. Of those that `xorf` offers, this is the nearest to ours.
fn fuse_filter(hashes: &[u64]) -> BinaryFuse8 {
    BinaryFuse8::try_from(hashes).expect("the hashes are distinct")
}

/// Counts the hashes that a filter takes for present.
type Count = Box<dyn Fn(&[KeyHash]) -> usize>;

/// Builds a filter of so many keys, and gives its size in bytes.
type Contender = fn(usize) -> (usize, Count);

const CONTENDERS: &[(&str, Contender)] = &[
    ("blocked", blocked),
    ("blocked in bulk", blocked_in_bulk),
    ("dense", dense),
    ("dense in bulk", dense_in_bulk),
    ("binary fuse", binary_fuse),
    #[cfg(feature = "fastbloom")]
    ("fastbloom", fastbloom),
];

fn one_by_one(contains: impl Fn(KeyHash) -> bool + 'static) -> Count {
    Box::new(move |hashes| hashes.iter().filter(|&&hash| contains(hash)).count())
}

fn blocked(keys: usize) -> (usize, Count) {
    let filter = full_filter(keys);
    (filter.size_bytes(), one_by_one(move |hash| filter.contains_hash(hash)))
}

fn blocked_in_bulk(keys: usize) -> (usize, Count) {
    let filter = full_filter(keys);
    let size_bytes = filter.size_bytes();
    (size_bytes, Box::new(move |hashes| filter.contains_hashes(hashes).map(usize::from).sum()))
}

fn dense(keys: usize) -> (usize, Count) {
    let filter = dense_filter(&present(keys).collect::<Vec<_>>());
    (filter.size_bytes(), one_by_one(move |hash| filter.contains_hash(hash)))
}

fn dense_in_bulk(keys: usize) -> (usize, Count) {
    let filter = dense_filter(&present(keys).collect::<Vec<_>>());
    let size_bytes = filter.size_bytes();
    (size_bytes, Box::new(move |hashes| filter.contains_hashes(hashes).map(usize::from).sum()))
}

fn binary_fuse(keys: usize) -> (usize, Count) {
    let filter = fuse_filter(&present(keys).map(KeyHash::to_u64).collect::<Vec<_>>());
    (filter.len(), one_by_one(move |hash| filter.contains(&hash.to_u64())))
}

/// The same memory and the same hashes, with the probe count that `fastbloom` chooses.
#[cfg(feature = "fastbloom")]
fn fastbloom(keys: usize) -> (usize, Count) {
    let size_bytes = empty_filter(keys).size_bytes();
    let mut filter = fastbloom::BloomFilter::with_num_bits(size_bytes * 8).expected_items(keys);
    for hash in present(keys) {
        filter.insert_hash(hash.to_u64());
    }
    (size_bytes, one_by_one(move |hash| filter.contains_hash(hash.to_u64())))
}

/// Times each filter on absent and on present keys, and prints its size and its error rate. A
/// filter is built only if it is selected.
fn queries(criterion: &mut Criterion) {
    let absent: Vec<_> = hashes(QUERIES, 1).collect();
    let mut group = criterion.benchmark_group("query");
    group.throughput(Throughput::Elements(QUERIES as u64)).sampling_mode(SamplingMode::Flat);
    for keys in KEY_COUNTS {
        let added: Vec<_> = (0..QUERIES).map(|index| key_hash(2 * (index % keys))).collect();
        for (name, build) in CONTENDERS {
            let filter = LazyCell::new(|| {
                let (size_bytes, count_found) = build(keys);
                assert_eq!(count_found(&added), QUERIES, "{name} lost a key");
                let errors = count_found(&absent);
                let bits = 8.0 * size_bytes as f64 / keys as f64;
                let percent = 100.0 * errors as f64 / QUERIES as f64;
                println!("\n{name}, {keys} keys: {bits:.1} bits, {percent:.3}% false positives");
                (count_found, errors)
            });
            group.bench_function(format!("{keys}/{name}/absent"), |bencher| {
                let (count_found, errors) = &*filter;
                bencher.iter(|| assert_eq!(count_found(black_box(&absent)), *errors));
            });
            group.bench_function(format!("{keys}/{name}/present"), |bencher| {
                let (count_found, _) = &*filter;
                bencher.iter(|| assert_eq!(count_found(black_box(&added)), QUERIES));
            });
        }
    }
}

/// Building from hashes that are already in memory.
fn builds(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("build");
    group.sampling_mode(SamplingMode::Flat);
    for keys in KEY_COUNTS {
        let hashes = LazyCell::new(|| present(keys).collect::<Vec<_>>());
        group.throughput(Throughput::Elements(keys as u64));
        group.bench_function(format!("{keys}/blocked"), |bencher| {
            let hashes = hashes.as_slice();
            bencher.iter(|| {
                let mut filter = empty_filter(keys);
                filter.insert_hashes(hashes);
                filter
            });
        });
        group.bench_function(format!("{keys}/dense"), |bencher| {
            let hashes = hashes.as_slice();
            bencher.iter(|| dense_filter(hashes));
        });
        group.bench_function(format!("{keys}/binary fuse"), |bencher| {
            let hashes: Vec<_> = hashes.iter().map(|hash| hash.to_u64()).collect();
            bencher.iter(|| fuse_filter(&hashes));
        });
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
    group.bench_function("build dense filter", |bencher| bencher.iter(|| dense_filter(&hashes)));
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
    group.bench_function("dense_rate", |bencher| {
        bencher.iter(|| sizing::dense_rate(black_box(BITS_PER_KEY)));
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(2_000))
        .configure_from_args();
    queries(&mut criterion);
    builds(&mut criterion);
    one_table(&mut criterion);
    sizing_calls(&mut criterion);
    criterion.final_summary();
}
