//! Merge operators.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seekless::{Db, Keyspace, KeyspaceOptions, MergeOperator, Result};
use seekless_tests::{Outcome, Scratch, assert_fails, noise, number_in, small_buffer};

fn merging(db: &Db, operator: MergeOperator) -> Result<Keyspace> {
    db.keyspace_with("merged", KeyspaceOptions::default().merge_operator(operator))
}

/// Not associative: it shows each operand's place, and whether a value was under them.
fn nest() -> MergeOperator {
    MergeOperator::new("nest", |_, value, operands| {
        let start = value.unwrap_or(b"none").to_vec();
        Ok(operands.iter().fold(start, |inner, operand| [b"(", &inner[..], operand, b")"].concat()))
    })
}

#[test]
fn operands_apply_in_order_over_puts_and_deletes() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let merged = merging(&db, nest())?;
    ["deleted", "kept", "ranged"].iter().try_for_each(|key| merged.put(key, "0"))?;
    merged.delete("deleted")?;
    merged.delete_range("r"..)?;
    let mut snapshots = Vec::new();
    for operand in ["1", "2"] {
        ["deleted", "kept", "ranged"].iter().try_for_each(|key| merged.merge(key, operand))?;
        snapshots.push(db.snapshot());
        db.flush()?;
    }
    for step in [Db::sync, Db::compact] {
        step(&db)?;
        let values: Vec<_> = merged.iter().rev().map(|row| row.unwrap().1).collect();
        assert_eq!(values, ["((none1)2)", "((01)2)", "((none1)2)"]);
        assert_eq!(snapshots[0].get(&merged, "kept")?.unwrap(), "(01)");
    }
    Ok(())
}

#[test]
fn a_missing_operator_is_named_and_loses_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let merged = merging(&db, nest())?;
    merged.put("key", "0")?;
    merged.put("plain", "value")?;
    db.flush()?;
    merged.merge("key", "1")?;
    db.close()?;

    let db = scratch.open(small_buffer())?;
    let merged = db.keyspace("merged")?;
    db.compact()?;
    assert_fails!(merged.get("key"), MissingMergeOperator { operator, .. } if operator == "nest");
    assert_fails!(merged.iter().next().unwrap(), MissingMergeOperator { .. });
    assert_eq!(merged.get("plain")?.unwrap(), "value");
    assert_fails!(merging(&db, MergeOperator::append()), InvalidArgument { .. });
    merging(&db, nest())?;
    assert_eq!(merged.get("key")?.unwrap(), "(01)");
    Ok(())
}

#[test]
fn what_cannot_be_merged_is_refused_or_reported() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    assert_fails!(db.merge("key", "no operator"), InvalidArgument { .. });
    let impostor = MergeOperator::new("seekless.counter", |_, _, _| Ok(Vec::new()));
    assert_fails!(merging(&db, impostor), InvalidArgument { .. });
    let counts = merging(&db, MergeOperator::counter())?;
    assert_fails!(counts.merge("key", "short"), InvalidArgument { .. });

    counts.put("key", "not a number")?;
    db.flush()?;
    counts.merge("key", 1i64.to_le_bytes())?;
    db.compact()?;
    assert_fails!(counts.get("key"), MergeFailed { .. });
    counts.put("key", i64::MAX.to_le_bytes())?;
    counts.merge("key", 1i64.to_le_bytes())?;
    assert_eq!(number_in(counts.get("key")?), i64::MIN);
    Ok(())
}

#[test]
fn a_key_merged_a_million_times_has_few_operands_to_read() -> Outcome {
    let options = small_buffer().write_buffer_bytes(8 << 20);
    let (scratch, db) = Scratch::with_db(options.clone())?;
    let counts = merging(&db, MergeOperator::counter())?;
    for done in 1..=1_000_000 {
        counts.merge("hits", 1i64.to_le_bytes())?;
        if done % 9973 == 0 {
            let explanation = counts.explain("hits")?;
            assert!(explanation.operands < 200, "{explanation}");
            assert_eq!(number_in(explanation.value), done);
        }
    }
    db.close()?;
    assert_eq!(number_in(scratch.open(options)?.keyspace("merged")?.get("hits")?), 1_000_000);
    Ok(())
}

#[test]
fn a_key_merged_often_in_batches_has_few_operands_to_read() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(64 << 20))?;
    let seen = Arc::new(AtomicUsize::new(0));
    let counted = seen.clone();
    let latest = MergeOperator::new("latest", move |_, _, operands| {
        counted.fetch_add(operands.len(), Relaxed);
        Ok(operands[operands.len() - 1].to_vec())
    });
    let merged = merging(&db, latest)?;
    for round in 0..2000 {
        let mut batch = db.batch();
        (0..10).for_each(|_| batch.merge(&merged, "key", i64::to_le_bytes(round)));
        batch.commit()?;
    }
    seen.store(0, Relaxed);
    assert_eq!(number_in(merged.get("key")?), 1999);
    assert!(seen.load(Relaxed) < 200, "a get merged {seen:?} operands");
    Ok(())
}

#[test]
fn appends_grow_a_value_into_a_large_one() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let (log, mut expected) = (merging(&db, MergeOperator::append())?, Vec::new());
    for number in 0..1000 {
        let operand = noise(number, if number % 100 == 0 { 3000 } else { 100 });
        log.merge("log", &operand)?;
        expected.extend(operand);
    }
    assert!(log.get("log")?.unwrap() == expected);
    db.compact()?;
    assert!(log.get("log")?.unwrap() == expected);
    Ok(())
}
