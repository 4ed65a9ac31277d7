//! Transactions that have read too much to check it all while other writers wait.

use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use seekless::{Change, Db, Durability, Error, Options, Result, Transaction};
use seekless::{KeyspaceOptions, MergeOperator, Verdict};
use seekless_tests::{Outcome, Scratch, fill, key, quick_or_long, without_hanging};

const READ_KEYS: u64 = 3000;

type Read = fn(&Db, &Transaction) -> Result<()>;
type Write = fn(&Db, u64) -> Result<()>;

const READS: [(&str, Read); 2] = [
    ("gets", |db, tx| (0..READ_KEYS).try_for_each(|number| tx.get(db, key(number)).map(drop))),
    ("a scan", |db, tx| tx.range(db, key(0)..key(READ_KEYS)).try_for_each(|row| row.map(drop))),
];

const WRITES: [(&str, Write); 4] = [
    ("a put", |db, number| db.put(key(number), "changed")),
    ("a delete", |db, number| db.delete(key(number))),
    ("a range delete", |db, number| db.delete_range(key(number)..key(number + 1))),
    ("an ingest", |db, number| {
        let mut ingest = db.ingest()?;
        ingest.put(key(number), "changed")?;
        ingest.commit()
    }),
];

fn filled() -> Result<(Scratch, Db)> {
    let (scratch, db) = Scratch::with_db(Options::default().durability(Durability::ProcessCrash))?;
    fill(&db, 0..READ_KEYS)?;
    db.flush()?;
    Ok((scratch, db))
}

fn has_committed(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(Error::Conflict) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

#[test]
fn it_conflicts_with_just_the_earlier_writes_to_what_it_read() -> Outcome {
    let (_scratch, db) = filled()?;
    for (read_name, read) in READS {
        for (write_name, write) in WRITES {
            for number in [0, READ_KEYS - 1, READ_KEYS] {
                let mut tx = db.transaction();
                read(&db, &tx)?;
                tx.put(&db, "outcome", "");
                write(&db, number)?;
                let is_unread = number == READ_KEYS;
                assert_eq!(has_committed(tx.commit())?, is_unread, "{read_name}, {write_name}");
            }
        }
    }
    Ok(())
}

/// Commits beside one write to the key `number`. Returns whether it committed, and whether a watcher
/// heard of the write first.
fn race(db: &Db, read: Read, write: Write, number: u64, lag: u64) -> Outcome<(bool, bool)> {
    let mut watcher = db.watch("")?;
    let mut tx = db.transaction();
    read(db, &tx)?;
    tx.put(db, "outcome", "");
    // With nothing written since it began, it would have nothing to check.
    db.delete("unrelated")?;
    watcher.next();

    let start = Barrier::new(2);
    let is_committed = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            start.wait();
            (0..lag).try_for_each(|_| db.get(key(0)).map(drop))?;
            write(db, number)
        });
        start.wait();
        let outcome = has_committed(tx.commit());
        writer.join().unwrap().and(outcome)
    })?;
    let first = watcher.next_timeout(Duration::ZERO);
    let is_commit_first = matches!(first, Some(Change::Put { key, .. }) if key == "outcome");
    Ok((is_committed, !is_commit_first))
}

#[test]
fn it_never_commits_after_a_write_that_races_with_its_checks() -> Outcome {
    without_hanging(|| {
        let (_scratch, db) = filled()?;
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..quick_or_long(10, 500) {
            for (read_name, read) in READS {
                for (write_name, write) in WRITES {
                    let lag = rng.u64(..READ_KEYS / 2);
                    let (is_committed, is_write_first) = race(&db, read, write, 0, lag)?;
                    assert_eq!(is_committed, !is_write_first, "{read_name}, {write_name}");
                    let (is_committed, _) = race(&db, read, write, READ_KEYS, lag)?;
                    assert!(is_committed, "{read_name} conflicted with {write_name} elsewhere");
                }
            }
        }
        Ok(())
    })
}

/// After a flush of a keyspace with a compaction filter, a commit reads its rows again. A merge
/// operator can then hold it between its early checks and the write lock.
#[test]
fn it_hears_of_each_kind_of_write_that_follows_its_early_checks() -> Outcome {
    for (write_name, write) in WRITES {
        for number in [0, READ_KEYS] {
            let (_scratch, db) = filled()?;
            db.pause_background_work()?;
            let pending = Arc::new(Mutex::new(None::<Db>));
            let in_operator = pending.clone();
            let operator = MergeOperator::new("held", move |_, _, _| {
                let db = in_operator.lock().unwrap().take();
                if let Some(db) = db {
                    thread::spawn(move || write(&db, number)).join().unwrap().unwrap();
                }
                Ok(Vec::new())
            });
            let options = KeyspaceOptions::default().compaction_filter(|_, _| Verdict::Keep);
            let held = db.keyspace_with("held", options.merge_operator(operator))?;
            held.merge("merged", "")?;

            let mut tx = db.transaction();
            tx.get(&held, "merged")?;
            tx.range(&db, key(0)..key(READ_KEYS)).try_for_each(|row| row.map(drop))?;
            tx.put(&db, "outcome", "");
            db.flush()?;
            *pending.lock().unwrap() = Some(db.clone());
            assert_eq!(has_committed(tx.commit())?, number == READ_KEYS, "{write_name}");
            assert!(pending.lock().unwrap().is_none(), "the commit was never held");
        }
    }
    Ok(())
}
