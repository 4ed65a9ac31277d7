//! Keys, counts and lengths, which read no value.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use seekless::{Bytes, Error, KeyspaceOptions, MergeOperator, Options, Result};
use seekless_tests::{Outcome, Scratch, assert_fails, edit_file, fill, flip_bit, key, noise};
use seekless_tests::{released, small_buffer};

use crate::compressible;

#[test]
fn they_answer_when_every_value_is_damaged() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let len_of = |number: u64| 3000 + 41 * number as usize;
    for number in 0..300 {
        match number % 3 {
            0 => db.put(key(number), noise(number, len_of(number)))?,
            1 => db.put(key(number), compressible(number, len_of(number)))?,
            _ => {
                let value = compressible(number, len_of(number));
                db.put_with_ttl(key(number), value, Duration::from_secs(3600))?;
            }
        }
    }
    db.compact()?;
    db.close()?;
    for file in scratch.files(".values") {
        edit_file(&file, |bytes| bytes.iter_mut().rev().skip(24).for_each(|byte| *byte = 0));
    }

    let db = scratch.open(small_buffer())?;
    for number in 0..300 {
        assert_fails!(db.get(key(number)), Corrupt { .. });
        assert_eq!(db.value_len(key(number))?, Some(len_of(number)));
    }
    assert_fails!(db.iter().next().unwrap(), Corrupt { .. });
    assert_eq!(db.iter().try_count()?, 300);
    assert!(db.iter().keys().map(Result::unwrap).eq((0..300).map(key)));
    assert!(db.iter().keys().rev().map(Result::unwrap).eq((0..300).rev().map(key)));
    Ok(())
}

#[test]
fn a_damaged_table_is_an_error_and_not_a_short_answer() -> Outcome {
    let (scratch, db) = Scratch::with_db(Options::default())?;
    fill(&db, 0..10)?;
    db.flush()?;
    flip_bit(&scratch.files(".table")[0], 60);
    let mut keys = db.iter().keys();
    assert_fails!(keys.next().unwrap(), Corrupt { .. });
    assert!(keys.next().is_none());
    assert_fails!(db.iter().keys().try_count(), Corrupt { .. });
    assert_fails!(db.value_len(key(0)), Corrupt { .. });
    Ok(())
}

#[test]
fn only_a_length_needs_the_merge_operator() -> Outcome {
    let (_scratch, db) = Scratch::with_db(Options::default())?;
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let operator = MergeOperator::new("doubling", move |_, _, operands| {
        counted.fetch_add(1, Relaxed);
        Ok(operands.concat().repeat(2))
    });
    let merged = db.keyspace_with("merged", KeyspaceOptions::default().merge_operator(operator))?;
    merged.merge("key", "abc")?;
    assert_eq!(merged.iter().keys().collect::<Result<Vec<_>>>()?, ["key"]);
    assert_eq!((merged.iter().try_count()?, calls.load(Relaxed)), (1, 0));
    assert_eq!(merged.value_len("key")?, Some(6));
    Ok(())
}

#[test]
fn keys_go_on_from_where_the_rows_stopped() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    fill(&db, 0..500)?;
    db.flush()?;
    let mut rows = db.iter();
    rows.nth(9);
    rows.nth_back(19);
    let mut keys = rows.keys();
    assert_eq!(keys.next().transpose()?, Some(Bytes::from(key(10))));
    assert_eq!(keys.next_back().transpose()?, Some(Bytes::from(key(479))));
    assert_eq!(keys.try_count()?, 468);
    Ok(())
}

#[test]
fn a_transaction_depends_on_the_lengths_and_keys_that_it_read() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let mut by_length = db.transaction();
    by_length.put(&db, "own", compressible(1, 9000));
    assert_eq!(by_length.value_len(&db, "own")?, Some(9000));
    assert_eq!(by_length.value_len(&db, "film")?, None);
    let mut by_keys = db.transaction();
    assert_eq!(by_keys.prefix(&db, "f").keys().try_count()?, 0);
    by_keys.put(&db, "count", "0");
    db.put("film", "new")?;
    assert!(matches!(by_length.commit(), Err(Error::Conflict)));
    assert!(matches!(by_keys.commit(), Err(Error::Conflict)));
    Ok(())
}

#[test]
fn lengths_are_right_in_format_1() -> Outcome {
    let scratch = Scratch::copy_of(&released::format_1());
    let db = scratch.open(Options::default())?;
    for _ in 0..2 {
        assert_eq!(db.value_len("large")?, Some(3000));
        assert_eq!(db.value_len("large and compressed")?, Some(5000));
        assert_eq!(db.value_len(released::user(7))?, Some(released::profile(7).len()));
        db.compact()?;
    }
    Ok(())
}
