use std::collections::BTreeMap;
use std::ops::Range;

use seekless::{Bytes, Error, Keyspace, Result};

/// What a keyspace should hold.
pub type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// A key that sorts as `number` does.
pub fn key(number: u64) -> Vec<u8> {
    format!("key{number:08}").into_bytes()
}

/// Forty bytes that differ for each `number`.
pub fn value(number: u64) -> Vec<u8> {
    noise(number, 40)
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A small record that resembles those of other numbers, and so compresses with a dictionary.
pub fn text(number: u64) -> Vec<u8> {
    let city = ["Lisbon", "Nairobi", "Osaka"][number as usize % 3];
    format!(r#"{{"id":{number},"status":"delivered","city":"{city}","currency":"EUR"}}"#).into()
}

/// Maps the numbers one to one, and far from their order.
pub fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The little-endian integer in a value. A missing value is zero.
pub fn number_in(value: Option<Bytes>) -> i64 {
    value.map_or(0, |value| i64::from_le_bytes(value[..].try_into().expect("eight bytes")))
}

/// Puts the [`key`] and [`value`] of each number, and returns them.
pub fn fill(keyspace: &Keyspace, numbers: Range<u64>) -> Result<Model> {
    let model: Model = numbers.map(|number| (key(number), value(number))).collect();
    model.iter().try_for_each(|(key, value)| keyspace.put(key, value))?;
    Ok(model)
}

/// Collects a scan, in the order that it gave.
pub fn rows(scan: impl Iterator<Item = Result<(Bytes, Bytes)>>) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    scan.map(|row| row.map(|(key, value)| (key.into(), value.into()))).collect()
}

/// Reads all of `model` by gets and by scans, and returns how many of those reads failed. Any that
/// succeeds must be right, and any failure must be about a file.
#[track_caller]
pub fn count_failed_reads(keyspace: &Keyspace, model: &Model) -> usize {
    let mut failures = Vec::new();
    for (key, value) in model {
        match keyspace.get(key) {
            Ok(found) => {
                assert!(found.as_deref() == Some(value), "a get of {} is wrong", key.escape_ascii())
            }
            Err(error) => failures.push(error),
        }
    }
    failures.extend(check_scan(keyspace.iter(), model.iter()).err());
    failures.extend(check_scan(keyspace.iter().rev(), model.iter().rev()).err());
    for error in &failures {
        assert!(matches!(error, Error::Corrupt { .. } | Error::Io { .. }), "{error}");
    }
    failures.len()
}

/// Asserts that `scan` gives the `expected` rows, up to its first error.
#[track_caller]
fn check_scan<'a>(
    scan: impl Iterator<Item = Result<(Bytes, Bytes)>>,
    mut expected: impl Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)>,
) -> Result<()> {
    for row in scan {
        let row = row?;
        let (key, value) = expected.next().expect("a scan has a row too many");
        assert!(*row.0 == **key && *row.1 == **value, "a scan is wrong at {:?}", row.0);
    }
    assert!(expected.next().is_none(), "a scan ended early, with no error");
    Ok(())
}

/// Asserts that gets, and scans in both directions, find just what `model` holds.
#[track_caller]
pub fn assert_holds(keyspace: &Keyspace, model: &Model) {
    let (mut forward, mut backward) = (keyspace.iter(), keyspace.iter().rev());
    for ((key, value), from_end) in model.iter().zip(model.iter().rev()) {
        let shown = key.escape_ascii();
        let found = keyspace.get(key).unwrap();
        assert!(found.as_deref() == Some(value), "a get of {shown} is wrong");
        let row = forward.next().expect("the scan ended early").unwrap();
        assert!(*row.0 == **key && *row.1 == **value, "the scan has {:?} for {shown}", row.0);
        let row = backward.next().expect("the backward scan ended early").unwrap();
        assert!(*row.0 == **from_end.0 && *row.1 == **from_end.1, "backward, {:?} is wrong", row.0);
    }
    let extra = forward.next().or_else(|| backward.next()).map(|row| row.unwrap().0);
    assert_eq!(extra, None, "a scan has a row too many");
}
