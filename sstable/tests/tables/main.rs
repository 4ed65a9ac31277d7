//! Tables and their parts, each against a plain model.

mod byte_strings;
mod compression;
mod keys;
mod range_deletes;
mod round_trips;

use std::collections::BTreeSet;

use fastrand::Rng;

/// Runs `test` for `quick` seeds, or for many more if `SEEKLESS_LONG` is 1.
fn for_seeds(quick: u64, test: impl Fn(&mut Rng)) {
    let is_long = std::env::var("SEEKLESS_LONG").is_ok_and(|setting| setting == "1");
    for seed in 0..quick * if is_long { 50 } else { 1 } {
        println!("seed {seed}");
        test(&mut Rng::with_seed(seed));
    }
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Up to `max_len` bytes, of few values and from both extremes, so that keys often tie.
fn awkward_bytes(rng: &mut Rng, max_len: usize) -> Vec<u8> {
    (0..rng.usize(..=max_len)).map(|_| [0, 0, 1, b'k', 0xff][rng.usize(..5)]).collect()
}

/// Up to `count` rising keys. Each grows out of an earlier one, so they share prefixes of any length.
fn awkward_keys(rng: &mut Rng, count: usize) -> Vec<Vec<u8>> {
    let mut keys = vec![awkward_bytes(rng, 20)];
    while keys.len() < count {
        let stem = &keys[rng.usize(..keys.len())];
        let kept = stem.len().saturating_sub(rng.usize(..10));
        keys.push([&stem[..kept], &awkward_bytes(rng, 12)].concat());
    }
    BTreeSet::from_iter(keys).into_iter().collect()
}

/// `key`, and keys just before and after it.
fn around(key: &[u8]) -> [Vec<u8>; 4] {
    let shorter = &key[..key.len().saturating_sub(1)];
    [key.into(), shorter.into(), [key, &[0]].concat(), [shorter, &[0xff; 2]].concat()]
}
