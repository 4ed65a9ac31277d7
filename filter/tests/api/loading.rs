//! Loading damaged bytes, and bytes that are wrong under a valid checksum.

use std::fmt::Debug;

use fastrand::Rng;
use seekless_filter::*;

use crate::dense::dense;
use crate::hyperloglog::sketch;
use crate::{filled, hash, seeds};

const HEADER_BYTES: usize = 6;

pub fn unsealed(mut frame: Vec<u8>) -> Vec<u8> {
    frame.truncate(frame.len() - 4);
    frame
}

pub fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Changes the fields, the array or the length of a frame's body, and makes its checksum valid.
fn mutated(frame: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    let mut bytes = unsealed(frame);
    for _ in 0..random.usize(1..4) {
        let reach = if random.bool() { HEADER_BYTES + 10 } else { bytes.len() };
        let start = random.usize(HEADER_BYTES..=reach.min(bytes.len()));
        let length = [1, 8, usize::MAX][random.usize(..3)].min(bytes.len() - start);
        let span = &mut bytes[start..start + length];
        match random.u8(..6) {
            0 => span.fill(0),
            1 => span.fill(0xFF),
            2 => span.fill(random.u8(..70)),
            3 => random.fill(span),
            4 => bytes.truncate(start),
            _ => bytes.resize(bytes.len() + (1 << random.u8(..8)), random.u8(..)),
        }
    }
    sealed(bytes)
}

/// Loads mutated filters, and uses those that load.
fn fuzz<F: Filter + Debug>(frame: impl Fn(&mut Rng) -> Vec<u8>, also: impl Fn(&mut F, KeyHash)) {
    let mut outcomes = [0; 2];
    for (seed, mut random) in seeds(1_500) {
        let bytes = frame(&mut random);
        let loaded = F::from_bytes(&bytes);
        outcomes[usize::from(loaded.is_ok())] += 1;
        let Ok(mut filter) = loaded else { continue };
        assert!(filter.size_bytes() <= bytes.len(), "seed {seed}");
        for key in (0..30).map(hash) {
            filter.contains_hash(key);
            also(&mut filter, key);
            assert!(
                matches!(filter.try_insert_hash(key), Ok(()) | Err(Error::Full)),
                "seed {seed}"
            );
        }
        assert!(filter.size_bytes() <= 8 * bytes.len() + 2_048, "seed {seed}");
        assert!((0.0..=1.0).contains(&filter.predicted_rate()), "seed {seed}: {filter:?}");
        assert!(
            filter.bits_per_key() >= 0.0 && filter.to_bytes().len() >= bytes.len(),
            "seed {seed}"
        );
    }
    assert!(outcomes.iter().all(|&count| count > 15), "refused and loaded: {outcomes:?}");
}

fn mutated_filter<F: Filter>(random: &mut Rng) -> Vec<u8> {
    mutated(filled::<F>(random.u64(..60), 0.01).to_bytes(), random)
}

for_each_kind!(wrong_bytes_never_panic);
fn wrong_bytes_never_panic<F: Filter + Debug>() {
    fuzz::<F>(mutated_filter::<F>, |_, _| ());
}

for_each_kind!(wrong_bytes_never_panic_on_removal: counting CountingBloom, cuckoo CuckooFilter, quotient QuotientFilter);
fn wrong_bytes_never_panic_on_removal<F: Remove + Debug>() {
    fuzz::<F>(mutated_filter::<F>, |filter, key| {
        filter.remove_hash(key);
    });
}

#[test]
fn wrong_stages_never_panic() {
    let frame = |random: &mut Rng| {
        let mut bytes = ScalableBloom::new(0.01).unwrap().to_bytes();
        bytes.truncate(HEADER_BYTES + 8);
        for _ in 0..random.usize(..3) {
            let stage = mutated_filter::<ClassicBloom>(random);
            for _ in 0..[1, 20, 40][random.usize(..3)] {
                bytes.extend((stage.len() as u64).to_le_bytes());
                bytes.extend(&stage);
            }
        }
        sealed(bytes)
    };
    fuzz::<ScalableBloom>(frame, |_, _| ());
}

#[test]
fn wrong_sketches_never_panic() {
    let mut loaded = 0;
    for (seed, mut random) in seeds(5_000) {
        let saved = sketch(random.u8(7..10), 0..random.u64(..100)).to_bytes();
        let bytes = mutated(saved, &mut random);
        let Ok(mut wrong) = HyperLogLog::from_bytes(&bytes) else {
            continue;
        };
        loaded += 1;
        assert!(wrong.size_bytes() <= bytes.len(), "seed {seed}");
        assert!(wrong.estimate().is_finite(), "seed {seed}");
        let mut other = sketch(random.u8(7..10), 0..random.u64(..100));
        other.merge(&wrong);
        wrong.merge(&other);
        wrong.insert("one more");
        assert!(wrong.estimate() >= other.estimate(), "seed {seed}");
        assert!(HyperLogLog::from_bytes(&wrong.to_bytes()).is_ok(), "seed {seed}");
    }
    assert!(loaded > 100);
}

#[test]
fn wrong_dense_filters_never_panic() {
    let mut outcomes = [0; 2];
    for (seed, mut random) in seeds(3_000) {
        let saved = dense(0..random.u64(..150), 10.0).to_bytes();
        let bytes = mutated(saved, &mut random);
        let loaded = DenseFilter::from_bytes(&bytes);
        outcomes[usize::from(loaded.is_ok())] += 1;
        if let Ok(filter) = loaded {
            assert_is_usable(&filter, &bytes, &format!("seed {seed}"));
        }
    }
    assert!(outcomes.iter().all(|&count| count > 300), "refused and loaded: {outcomes:?}");
}

#[test]
fn every_value_of_every_byte_of_a_dense_filter_is_safe() {
    let saved = dense(0..60, 10.0).to_bytes();
    for (index, change) in (0..saved.len()).flat_map(|index| (1..=255).map(move |by| (index, by))) {
        let mut changed = saved.clone();
        changed[index] ^= change;
        let case = format!("byte {index} ^ {change}");
        assert!(matches!(DenseFilter::from_bytes(&changed), Err(Error::Corrupt(_))), "{case}");

        let resealed = sealed(unsealed(changed));
        let loaded = DenseFilter::from_bytes(&resealed);
        assert_eq!(loaded.is_ok(), index >= HEADER_BYTES, "{case}");
        if let Ok(filter) = loaded {
            assert_is_usable(&filter, &resealed, &case);
        }
    }
}

fn assert_is_usable(filter: &DenseFilter, loaded_from: &[u8], case: &str) {
    for key in (0..4).map(hash) {
        let parities = filter.inspect(key).parities.unwrap();
        assert_eq!(filter.contains_hash(key), parities.found == parities.expected, "{case}");
    }
    for rate in [filter.predicted_rate(), filter.actual_rate()] {
        assert!((0.0..=1.0).contains(&rate), "{case}: {filter:?}");
    }
    assert_eq!(filter.to_bytes(), loaded_from, "{case}");
}

fn assert_damage_is_noticed<T>(saved: &[u8], load: fn(&[u8]) -> Result<T, Error>) {
    let is_corrupt = |bytes: &[u8]| matches!(load(bytes), Err(Error::Corrupt(_)));
    for bit in 0..8 * saved.len() {
        let mut flipped = saved.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(is_corrupt(&flipped), "bit {bit}");
    }
    assert!((0..saved.len()).all(|length| is_corrupt(&saved[..length])));
    assert!(is_corrupt(&[saved, &[0]].concat()));
}

for_each_kind!(damage_is_noticed);
fn damage_is_noticed<F: Filter>() {
    assert_damage_is_noticed(&filled::<F>(50, 0.01).to_bytes(), F::from_bytes);
}

#[test]
fn damage_to_a_sketch_is_noticed() {
    for keys in [0, 5, 500] {
        assert_damage_is_noticed(&sketch(7, 0..keys).to_bytes(), HyperLogLog::from_bytes);
    }
}

#[test]
fn damage_to_a_dense_filter_is_noticed() {
    for keys in [0, 200] {
        assert_damage_is_noticed(&dense(0..keys, 10.0).to_bytes(), DenseFilter::from_bytes);
    }
    let mut no_lines = dense(0..0, 10.0).to_bytes();
    no_lines.truncate(HEADER_BYTES + 8);
    assert_eq!(DenseFilter::from_bytes(&sealed(no_lines)), Err(Error::Corrupt("it has no lines")));
}

#[test]
fn another_kind_or_version_is_named() {
    let saved = filled::<CuckooFilter>(5, 0.01).to_bytes();
    let message = BlockedBloom::from_bytes(&saved).unwrap_err().to_string();
    assert_eq!(message, "the bytes hold a cuckoo filter, not a blocked Bloom filter");
    let message = BlockedBloom::from_bytes(&dense(0..5, 10.0).to_bytes()).unwrap_err().to_string();
    assert_eq!(message, "the bytes hold a dense filter, not a blocked Bloom filter");

    let mut newer = unsealed(saved);
    newer[4] = 2;
    assert_eq!(CuckooFilter::from_bytes(&sealed(newer)), Err(Error::UnsupportedVersion(2)));
}

#[test]
fn a_line_filter_loads_either_kind_and_no_other() {
    let chunks = [(0..70).map(hash).collect(), (70..100).map(hash).collect()];
    for kind in [sizing::FilterKind::Blocked, sizing::FilterKind::Dense] {
        let saved = LineFilter::build(kind, &chunks, 10.0).unwrap().to_bytes();
        let loaded = LineFilter::from_bytes(&saved).unwrap();
        assert_eq!((loaded.kind(), loaded.keys(), loaded.size_bytes()), (kind, 100, 128));
        assert!((0..100).all(|number| loaded.contains_hash(hash(number))));
        assert_damage_is_noticed(&saved, LineFilter::from_bytes);
    }
    let cuckoo = filled::<CuckooFilter>(5, 0.01).to_bytes();
    assert!(matches!(LineFilter::from_bytes(&cuckoo), Err(Error::WrongKind { .. })));
}
