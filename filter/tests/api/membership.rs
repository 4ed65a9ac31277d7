//! No filter loses a key.

use std::fmt::Debug;

use fastrand::Rng;
use seekless_filter::*;

use crate::{effort, filled, hash, seeds};

fn any_rate(random: &mut Rng) -> f64 {
    0.99 * 10_f64.powf(-6.9 * random.f64())
}

fn any_count(random: &mut Rng) -> usize {
    let magnitude = random.u32(..12);
    random.usize(..=1 << magnitude)
}

for_each_kind!(planned_keys_fit_and_survive_saving);
fn planned_keys_fit_and_survive_saving<F: Filter + PartialEq + Debug>() {
    for (seed, mut random) in seeds(400) {
        let keys: Vec<Vec<u8>> = (0..any_count(&mut random))
            .map(|index| {
                let filler = vec![random.u8(..); random.usize(..40)];
                [&index.to_le_bytes()[..], &filler].concat()
            })
            .collect();
        let rate = any_rate(&mut random);
        let mut filter = F::with_rate(keys.len(), rate).unwrap();
        assert!(!filter.contains(""), "seed {seed}");
        assert_eq!(filter.predicted_rate(), 0.0, "seed {seed}");
        for key in &keys {
            assert_eq!(filter.try_insert(key), Ok(()), "seed {seed}");
        }
        assert!(filter.predicted_rate() <= rate * 1.01, "seed {seed}: {filter:?} at {rate}");
        let loaded = F::from_bytes(&filter.to_bytes()).unwrap();
        assert_eq!(loaded, filter, "seed {seed}");
        assert!(keys.iter().all(|key| loaded.contains(key)), "seed {seed}");
    }
}

for_each_kind!(unusable_settings_are_refused);
fn unusable_settings_are_refused<F: Filter + Debug>() {
    for rate in [f64::NAN, f64::INFINITY, -0.1, 0.0, 1e-10, 1.0] {
        assert!(matches!(F::with_rate(10, rate), Err(Error::OutOfRange { .. })), "{rate}");
    }
    assert!(matches!(F::with_rate(usize::MAX, 0.01), Err(Error::TooLarge { .. })));
    for rate in [1e-7, 1_f64.next_down()] {
        assert!(filled::<F>(100, rate).contains_hash(hash(99)));
    }
}

for_each_kind!(removal_matches_a_multiset: counting CountingBloom, cuckoo CuckooFilter, quotient QuotientFilter);
fn removal_matches_a_multiset<F: Remove + Clone + PartialEq + Debug>() {
    for (seed, mut random) in seeds(40) {
        let planned = random.usize(1..120);
        let mut filter = F::with_rate(planned, any_rate(&mut random)).unwrap();
        let distinct = random.u64(1..4 * planned as u64);
        let mut held = Vec::new();
        for step in 0..1_200 {
            // Fill far past the plan, drain, and fill again.
            let insert_chance = if step / 400 == 1 { 0.2 } else { 0.85 };
            if held.is_empty() || random.f64() < insert_chance {
                let (key, before) = (hash(random.u64(..distinct)), filter.clone());
                match filter.try_insert_hash(key) {
                    Ok(()) => held.push(key),
                    Err(error) => {
                        assert_eq!((error, &filter), (Error::Full, &before), "seed {seed}")
                    }
                }
            } else {
                let key = held.swap_remove(random.usize(..held.len()));
                assert!(filter.remove_hash(key), "seed {seed}");
            }
            assert_eq!(filter.keys(), held.len() as u64, "seed {seed}");
            assert!(held.iter().all(|&key| filter.contains_hash(key)), "seed {seed}, step {step}");
        }
    }
}

for_each_kind!(removing_every_key_leaves_nothing: counting CountingBloom, cuckoo CuckooFilter, quotient QuotientFilter);
fn removing_every_key_leaves_nothing<F: Remove + PartialEq + Debug>() {
    for rate in [0.3, 0.01, 1e-9] {
        let mut filter: F = filled(5_000, rate);
        assert!((0..5_000).all(|number| filter.remove_hash(hash(number))));
        assert!(!filter.remove("never added"));
        assert_eq!(filter, F::with_rate(5_000, rate).unwrap());
    }
}

for_each_kind!(a_full_table_refuses_and_loses_nothing: cuckoo CuckooFilter, quotient QuotientFilter);
fn a_full_table_refuses_and_loses_nothing<F: Filter + Clone + PartialEq + Debug>() {
    let planned = effort(200_000);
    let mut filter: F = filled(planned, 0.2);
    let refused = (planned..2 * planned).find(|&key| filter.try_insert_hash(hash(key)).is_err());
    let (refused, before) = (refused.unwrap(), filter.clone());
    assert_eq!(filter.try_insert_hash(hash(refused)), Err(Error::Full));
    assert_eq!(filter, before);
    assert!((0..refused).all(|key| filter.contains_hash(hash(key))));
}

#[test]
fn a_full_counter_sticks() {
    let mut filter = CountingBloom::with_rate(100, 0.01).unwrap();
    (0..16).for_each(|_| filter.insert("busy"));
    assert!((0..16).all(|_| filter.remove("busy")));
    assert!(filter.contains("busy"));
}

#[test]
fn a_scalable_filter_grows_for_new_keys_only() {
    let mut filter = ScalableBloom::new(0.01).unwrap();
    for number in 0..100_000 {
        filter.try_insert_hash(hash(number % 100)).unwrap();
    }
    assert_eq!((filter.keys(), filter.stages()), (100, 1));
    for number in 0..100_000 {
        if number % 30_000 == 0 {
            filter = ScalableBloom::from_bytes(&filter.to_bytes()).unwrap();
        }
        filter.try_insert_hash(hash(number)).unwrap();
    }
    assert_eq!(filter.stages(), 9);
    assert!((0..100_000).all(|number| filter.contains_hash(hash(number))));
}

#[test]
fn every_way_into_a_blocked_filter_agrees() {
    let hashes: Vec<_> = (0..4_000).map(hash).collect();
    for bits in [0.01, 2.0, 10.0, 14.0, 64.0] {
        let mut bulk = BlockedBloom::with_bits_per_key(2_000, bits).unwrap();
        let mut single = bulk.clone();
        bulk.insert_hashes(&hashes[..2_000]);
        (0..2_000_u64).for_each(|number| single.insert(number.to_be_bytes()));
        assert_eq!(bulk, single);
        let spare_bits = bulk.size_bytes() as f64 * 8.0 - 2_000.0 * bits;
        assert!((0.0..512.0).contains(&spare_bits));

        let answers: Vec<_> = hashes.iter().map(|&hash| bulk.contains_hash(hash)).collect();
        assert_eq!(bulk.contains_hashes(&hashes).collect::<Vec<_>>(), answers);
        for (&hash, answer) in hashes.iter().zip(answers) {
            let probe = bulk.inspect(hash);
            assert_eq!(probe.positions.len(), bulk.probes() as usize);
            assert_eq!(probe.positions.iter().all(|&position| probe.is_set(position)), answer);
        }
    }
}

#[test]
fn unusable_bits_per_key_are_refused() {
    for bits in [f64::NAN, -1.0, 0.0, 64.1] {
        assert!(matches!(BlockedBloom::with_bits_per_key(1, bits), Err(Error::OutOfRange { .. })));
        assert!(matches!(ClassicBloom::with_bits_per_key(1, bits), Err(Error::OutOfRange { .. })));
    }
}
