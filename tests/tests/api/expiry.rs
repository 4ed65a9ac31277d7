//! Values that expire, on the real clock.

use std::time::{Duration, SystemTime};

use seekless::{KeyspaceOptions, MergeOperator};
use seekless_tests::{Outcome, Scratch, eventually, key, noise, small_buffer};

const SOON: Duration = Duration::from_millis(30);
const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn an_expired_key_is_absent_for_all_and_uncovers_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    db.put("session", "old")?;
    db.compact()?;
    db.put_with_ttl("session", "new", SOON)?;
    let snapshot = db.snapshot();
    std::thread::sleep(SOON * 2);
    assert!(db.explain("session")?.expired);
    for step in [seekless::Db::sync, seekless::Db::flush, seekless::Db::compact] {
        step(&db)?;
        assert_eq!((db.get("session")?, snapshot.get(&db, "session")?), (None, None));
        assert_eq!(db.iter().count() + snapshot.iter(&db).rev().count(), 0);
    }
    db.close()?;
    assert!(scratch.open(small_buffer())?.compare_and_swap("session", None, Some(b"next"))?);
    Ok(())
}

#[test]
fn an_expiry_lasts_through_recovery_compaction_and_merges() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    db.keyspace_with(
        "default",
        KeyspaceOptions::default().merge_operator(MergeOperator::append()),
    )?;
    db.put_with_ttl("hour", "a", HOUR)?;
    db.put_with_ttl("never", "a", Duration::MAX)?;
    db.put_with_ttl("zero", "a", Duration::ZERO)?;
    ["hour", "zero"].iter().try_for_each(|key| db.merge(key, "b"))?;

    let killed = scratch.copy();
    let db = killed.open(small_buffer())?;
    db.compact()?;
    let mut cursor = db.cursor();
    assert_eq!(cursor.next()?.unwrap().1, b"ab");
    let left = cursor.expires_at().unwrap().duration_since(SystemTime::now())?;
    assert!(HOUR / 2 < left && left <= HOUR);
    assert_eq!(cursor.next()?.unwrap().1, b"a");
    assert!(cursor.expires_at().is_none_or(|time| time > SystemTime::now() + HOUR));
    assert_eq!(cursor.next()?.unwrap().1, b"b");
    assert_eq!(cursor.expires_at(), None);
    Ok(())
}

#[test]
fn expired_data_gives_its_space_back_with_no_further_call() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    for number in 0..3000 {
        let value = noise(number, if number % 100 == 0 { 5000 } else { 100 });
        db.put_with_ttl(key(number), value, Duration::from_millis(500))?;
    }
    db.put("lasting", "value")?;
    db.flush()?;
    assert!(db.stats().flushed_bytes > 100_000);
    eventually("the space came back", || scratch.size_bytes("") < 10_000);
    assert_eq!(db.iter().count(), 1);
    Ok(())
}

#[test]
fn a_transaction_reads_repeatably_across_an_expiry_and_then_conflicts() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    // On a busy machine a lease can expire before the transaction begins.
    for ttl_millis in [100, 1000, 10_000] {
        db.put_with_ttl("lease", "ada", Duration::from_millis(ttl_millis))?;
        let mut holder = db.transaction();
        if holder.contains(&db, "lease")? {
            holder.put(&db, "work", "done under the lease");
            eventually("the lease expired", || !db.contains("lease").unwrap());
            db.compact()?;
            assert_eq!(holder.get(&db, "lease")?.unwrap(), "ada");
            assert!(matches!(holder.commit(), Err(seekless::Error::Conflict)));
            return Ok(());
        }
    }
    Err("no transaction began within its lease".into())
}

#[test]
fn a_transaction_does_not_see_its_own_row_that_has_no_time_to_live() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let mut transaction = db.transaction();
    std::thread::sleep(Duration::from_millis(2));
    transaction.put_with_ttl(&db, "key", "value", Duration::ZERO);
    assert_eq!(transaction.get(&db, "key")?, None);
    Ok(())
}
