//! Subscribers to changes.

use std::thread;
use std::time::Duration;

use seekless::{Change, Watcher};
use seekless_tests::{Outcome, Scratch, key, number_in, small_buffer, without_hanging};

fn waiting(watcher: &mut Watcher) -> Vec<Change> {
    std::iter::from_fn(|| watcher.next_timeout(Duration::ZERO)).collect()
}

fn put(key: &str, value: &str) -> Change {
    Change::Put { key: key.into(), value: value.into(), expires_at: None }
}

#[test]
fn a_watcher_hears_of_committed_changes_under_its_prefix_only() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.put("b/early", "")?;
    let mut watcher = db.watch("b/")?;
    db.keyspace("other")?.put("b/1", "")?;
    db.put("a", "")?;
    db.delete_range("c"..)?;
    assert!(!db.compare_and_swap("b/1", Some(b"wrong"), None)?);
    let mut doomed = db.transaction();
    doomed.get(&db, "b/1")?;
    doomed.put(&db, "b/doomed", "");

    let mut batch = db.batch();
    batch.put(&db, "b/1", "one");
    batch.delete(&db, "b/2");
    batch.delete_range(&db, "a".."b/0");
    batch.commit()?;
    assert!(doomed.commit().is_err());
    let mut ingest = db.ingest()?;
    ingest.put("b/3", "")?;
    ingest.commit()?;
    let range = Change::DeleteRange { start: "a".into(), end: Some("b/0".into()) };
    let expected = [put("b/1", "one"), Change::Delete { key: "b/2".into() }, range, Change::Ingest];
    assert_eq!(waiting(&mut watcher), expected);
    Ok(())
}

#[test]
fn changes_from_many_threads_come_in_commit_order_and_are_readable() -> Outcome {
    let (_scratch, db) = Scratch::with_db(seekless::Options::default())?;
    let mut watcher = db.watch("count")?;
    let increment = || {
        db.transact(|tx| {
            let next = number_in(tx.get(&db, "count")?) + 1;
            tx.put(&db, "count", next.to_le_bytes());
            seekless::Result::Ok(())
        })
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..100).for_each(|_| increment().unwrap()));
        }
        for expected in 1..=300 {
            let change = watcher.next_timeout(Duration::from_secs(60));
            let Some(Change::Put { value, .. }) = change else { panic!("{change:?}") };
            assert_eq!(number_in(Some(value)), expected);
            assert!(number_in(db.get("count")?) >= expected);
        }
        Ok(())
    })
}

#[test]
fn a_slow_watcher_is_told_how_much_it_missed_and_then_goes_on() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(64 << 20))?;
    let mut watcher = db.watch("")?;
    (0..1200).try_for_each(|number| db.put(key(number), [0; 10_000]))?;
    let (mut next, mut heard) = (0, 0);
    for change in waiting(&mut watcher) {
        match change {
            Change::Put { key: found, .. } if found == key(next) => {
                (next, heard) = (next + 1, heard + 1);
            }
            Change::Lagged { missed } => next += missed,
            _ => panic!("change {next} is out of place"),
        }
    }
    assert!(next == 1200 && heard * 10_000 <= 8 << 20, "heard {heard} of {next}");
    db.put("later", "")?;
    assert_eq!(waiting(&mut watcher), [put("later", "")]);
    Ok(())
}

#[test]
fn a_blocked_watcher_ends_with_its_keyspace_or_database() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let (of_pets, of_default) = (db.keyspace("pets")?.watch("")?, db.watch("")?);
    assert!(!of_pets.has_ended());
    let [of_pets, of_default] = [of_pets, of_default].map(|all| thread::spawn(|| all.count()));
    db.put("last", "")?;
    db.drop_keyspace("pets")?;
    assert_eq!(without_hanging(|| of_pets.join().unwrap()), 0);
    drop(db);
    assert_eq!(without_hanging(|| of_default.join().unwrap()), 1);
    Ok(())
}
