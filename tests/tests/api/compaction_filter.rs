//! Functions that change or drop rows as they are compacted.

use std::time::Duration;

use seekless::{Db, KeyspaceOptions, Result, Verdict};
use seekless_tests::{Model, Outcome, Scratch, assert_holds, key, noise, rows, small_buffer};

fn judge_by_first_byte(db: &Db) -> Result<()> {
    let options = KeyspaceOptions::default().compaction_filter(|_, value| match value[0] {
        b'd' => Verdict::Drop,
        b'c' => Verdict::Change([b"k", &value[1..]].concat()),
        _ => Verdict::Keep,
    });
    db.keyspace_with("default", options).map(drop)
}

/// Rows to drop, change and keep, small and large, over older values. Returns them before and after.
fn write_rows(db: &Db) -> Result<(Model, Model)> {
    let (mut before, mut after) = (Model::new(), Model::new());
    (0..300).try_for_each(|number| db.put(key(number), "k, but older"))?;
    db.compact()?;
    for (number, first) in (0..300).zip(b"dck".iter().cycle()) {
        let rest = noise(number, if number % 50 == 0 { 3000 } else { 10 });
        before.insert(key(number), [&[*first], &rest[..]].concat());
        after.extend((*first != b'd').then(|| (key(number), [b"k", &rest[..]].concat())));
        db.put(key(number), &before[&key(number)])?;
    }
    Ok((before, after))
}

#[test]
fn compact_passes_every_row_through_the_filter() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let (_, after) = write_rows(&db)?;
    db.compact()?;
    judge_by_first_byte(&db)?;
    db.compact()?;
    assert_holds(&db, &after);
    drop(db);
    assert_holds(&*scratch.open(small_buffer())?, &after);
    Ok(())
}

#[test]
fn a_filter_never_changes_what_a_snapshot_sees() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let (before, after) = write_rows(&db)?;
    let older_than_filter = db.snapshot();
    judge_by_first_byte(&db)?;
    let newer_than_filter = db.snapshot();
    db.compact()?;
    for snapshot in [older_than_filter, newer_than_filter] {
        assert!(rows(snapshot.iter(&db))? == Vec::from_iter(before.clone()));
    }
    db.compact()?;
    assert_holds(&db, &after);
    Ok(())
}

#[test]
fn a_changed_row_keeps_its_expiry() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    judge_by_first_byte(&db)?;
    db.put_with_ttl("key", "c", Duration::from_secs(3600))?;
    db.compact()?;
    let mut cursor = db.cursor();
    assert_eq!(cursor.next()?.unwrap().1, b"k");
    assert!(cursor.expires_at().is_some());
    Ok(())
}

#[test]
fn a_panic_in_a_requested_compaction_asks_for_no_reopening() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.put("key", "value")?;
    db.compact()?;
    let panicking = KeyspaceOptions::default().compaction_filter(|_, _| panic!("a bad filter"));
    db.keyspace_with("default", panicking)?;
    let message = db.compact().unwrap_err().to_string();
    assert!(message.contains("a bad filter") && !message.contains("reopen"), "{message}");
    db.put("more", "")?;
    assert_eq!(db.iter().try_count()?, 2);
    Ok(())
}
