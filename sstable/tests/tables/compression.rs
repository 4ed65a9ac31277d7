//! What our LZ4 encoder writes, another library's decoder always reads.

use std::sync::Arc;

use fastrand::Rng;
use seekless_sstable::{
    Bytes, Dictionary, Form, RangeDeletes, Table, TableSettings, TableWriter, ValueFile,
    ValueFileWriter, ValuePointer, Version, decompress,
};

use crate::{for_seeds, noise};

/// Literals, runs, and copies from `phrases` and from itself, of lengths at the format's edges.
fn repetitive(rng: &mut Rng, phrases: &[u8], len: usize) -> Vec<u8> {
    let mut value = Vec::new();
    while value.len() < len {
        let piece_len = [1, 4, 15, 19, 270, 274][rng.usize(..6)] + rng.usize(..3) - 1;
        match rng.u8(..6) {
            0 => value.extend(noise(rng, piece_len)),
            1 => value.extend(vec![rng.u8(..2); piece_len]),
            2 | 3 if !value.is_empty() => {
                let distance = [rng.usize(1..=value.len()), 65_535, 65_536][rng.usize(..3)];
                let from = value.len().saturating_sub(distance);
                (from..from + piece_len).for_each(|index| value.push(value[index]));
            }
            _ => value.extend(phrases[rng.usize(..phrases.len())..].iter().take(piece_len)),
        }
    }
    value.truncate(len);
    value
}

fn any_values(rng: &mut Rng) -> Vec<Vec<u8>> {
    let phrases = noise(rng, 600);
    let value = |index| {
        let len = rng.usize(..if index % 200 == 199 { 200_000 } else { 300 });
        repetitive(rng, &phrases, len)
    };
    (0..1000).map(value).collect()
}

#[test]
fn values_decode_from_a_value_file() {
    for_seeds(10, |rng| {
        let values = any_values(rng);
        let mut writer = ValueFileWriter::new(Vec::new(), 1, 7, true);
        let pointers =
            Vec::from_iter(values.iter().map(|value| writer.add(value).unwrap().encode()));
        assert!(writer.size_bytes() < values.concat().len() as u64 * 3 / 4);
        let file = ValueFile::open(Arc::new(writer.finish().unwrap())).unwrap();
        let mut found = Bytes::default();
        for (pointer, value) in pointers.iter().zip(&values) {
            file.read(&ValuePointer::decode(pointer).unwrap(), &mut found).unwrap();
            assert!(found == *value);
        }
        file.verify().unwrap();
    });
}

fn table_of(compression: Option<Dictionary>, add: impl FnOnce(&mut TableWriter<Vec<u8>>)) -> Table {
    let settings = TableSettings { compression, ..TableSettings::default() };
    let mut writer = TableWriter::new(Vec::new(), settings);
    add(&mut writer);
    Table::open(Arc::new(writer.finish(RangeDeletes::default(), 0.0).unwrap().0), 0).unwrap()
}

/// Checks the table's values, and returns how many are compressed.
fn check_values(table: &Table, values: &[Vec<u8>]) -> usize {
    let mut values = values.iter();
    let mut compressed = 0;
    let checked = table.verify(|_, mut stack| {
        let version = stack.next().unwrap()?;
        let mut found = Bytes::from(version.bytes);
        if let Form::Compressed(dictionary) = version.form {
            decompress(version.bytes, dictionary, &mut found).unwrap();
            compressed += 1;
        }
        assert!(found == *values.next().unwrap());
        Ok(())
    });
    assert!(checked.is_ok() && values.next().is_none());
    compressed
}

#[test]
fn values_decode_with_a_dictionary_and_when_carried_into_another_table() {
    for_seeds(10, |rng| {
        let phrases = noise(rng, 600);
        let other_phrases = noise(rng, 600);
        let mut values = Vec::from_iter((0..1500).map(|_| repetitive(rng, &phrases, 100)));
        values.extend([repetitive(rng, &phrases, 200_000), repetitive(rng, &other_phrases, 100)]);
        let table = table_of(Some(Dictionary::default()), |writer| {
            for (number, value) in (0u32..).zip(&values) {
                writer.add(&number.to_be_bytes(), &[Version::put(value)]).unwrap();
            }
        });
        assert!(!table.dictionary().unwrap().as_bytes().is_empty());
        assert!(check_values(&table, &values) > 1000);

        for compression in [None, Some(Dictionary::default()), table.dictionary().cloned()] {
            let copy = table_of(compression.clone(), |writer| {
                table.verify(|key, mut stack| writer.add(key, &[stack.next().unwrap()?])).unwrap();
            });
            assert_eq!(check_values(&copy, &values) > 1000, compression.is_some());
        }
    });
}

/// The encoder tells one value's positions from another's by a count of 16 bits.
#[test]
fn values_decode_after_the_encoder_has_seen_65_536_of_them() {
    for_seeds(1, |rng| {
        let phrases = noise(rng, 600);
        let mut values = vec![vec![7; 24]; 66_000];
        for index in 0..400 {
            values[index] = repetitive(rng, &phrases, 300);
            values[index + 65_536] = values[index][index % 3 * 50..].to_vec();
        }
        let table = table_of(Some(Dictionary::default()), |writer| {
            for (number, value) in (0u32..).zip(&values) {
                writer.add(&number.to_be_bytes(), &[Version::put(value)]).unwrap();
            }
        });
        assert!(check_values(&table, &values) > 65_536);
    });
}

/// Positions have 16 bits, so here each word seems to have been seen at its own place.
#[test]
fn a_large_value_that_repeats_every_65_536_bytes_is_stored() {
    for_seeds(1, |rng| {
        let mut page = noise(rng, 1000);
        page.resize(65_536, 0);
        let values = [page.repeat(1024)];
        let table = table_of(Some(Dictionary::default()), |writer| {
            writer.add(&0u32.to_be_bytes(), &[Version::put(&values[0])]).unwrap();
        });
        assert_eq!(check_values(&table, &values), 1);
    });
}

#[test]
fn a_claimed_length_that_the_bytes_cannot_hold_is_refused() {
    let mut value = Bytes::default();
    for stored in [&[0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0x10, b'a'][..], &[2, 0x10, b'a'], &[]] {
        assert!(decompress(stored, &Dictionary::default(), &mut value).is_err());
    }
}
