//! A forked child can neither use nor harm its parent's database, and can open its own.
#![expect(unsafe_code, reason = "`fork` has no safe interface")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use seekless::{Db, Options};
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, child, fill, key, noise};
use seekless_tests::{quick_or_long, small_buffer, value};

/// Far longer than any child takes: it catches hangs, and times nothing.
const PATIENCE_SECONDS: u32 = 60;

/// Runs `work` in a forked child, and waits for it. The test must run [`alone`](child::alone),
/// since the child would hold the locks of other tests' folders.
#[track_caller]
fn in_fork(work: impl FnOnce() -> Outcome) {
    // SAFETY: The child runs only `work`, and ends without returning to the test.
    let process = unsafe { libc::fork() };
    assert!(process >= 0, "cannot fork");
    if process == 0 {
        // SAFETY: The call takes no pointer.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        let outcome = catch_unwind(AssertUnwindSafe(|| work().unwrap()));
        // SAFETY: As above.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    let mut status = 0;
    // SAFETY: The pointer is to a whole integer.
    assert_eq!(unsafe { libc::waitpid(process, &mut status, 0) }, process);
    assert!(!libc::WIFSIGNALED(status) || libc::WTERMSIG(status) != libc::SIGALRM, "it hangs");
    assert_eq!(status, 0, "the forked child failed");
}

/// Fills the write buffer several times over.
fn use_a_database_of_its_own() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let model = fill(&db, 0..1500)?;
    db.compact()?;
    assert_holds(&db, &model);
    Ok(db.close()?)
}

fn assert_every_use_fails(db: &Db) {
    assert_fails!(db.put("key", "value"), Forked { .. });
    assert_fails!(db.delete_range("a".."b"), Forked { .. });
    assert_fails!(db.compare_and_swap("key", None, None), Forked { .. });
    assert_fails!(db.get(key(0)), Forked { .. });
    assert_fails!(db.contains(key(0)), Forked { .. });
    assert_fails!(db.multi_get(&[key(0)]), Forked { .. });
    assert_fails!(db.explain(key(0)), Forked { .. });
    assert_fails!(db.iter().try_count(), Forked { .. });
    assert_fails!(db.cursor().last(), Forked { .. });
    assert_fails!(db.snapshot().get(db, key(0)), Forked { .. });
    assert_fails!(db.transaction().get(db, key(0)), Forked { .. });
    assert_fails!(db.transaction().commit(), Forked { .. });
    assert_fails!(db.watch(""), Forked { .. });
    assert_fails!(db.ingest(), Forked { .. });
    assert_fails!(db.bulk_load(), Forked { .. });
    assert_fails!(db.keyspace("new"), Forked { .. });
    assert_fails!(db.existing_keyspace("default"), Forked { .. });
    assert_fails!(db.drop_keyspace("other"), Forked { .. });
    assert_fails!(db.checkpoint(Scratch::empty().path()), Forked { .. });
    assert_fails!(db.compact_range("a".."z"), Forked { .. });
    for call in [Db::sync, Db::flush, Db::wait_idle, Db::compact, Db::verify, Db::refresh] {
        assert_fails!(call(db), Forked { .. });
    }
    assert_fails!(db.close(), Forked { .. });
    // These cannot fail, so they must not wait, nor deny a key.
    assert!(db.may_contain(key(0)));
    db.stats();
    db.approximate_len();
}

#[test]
fn every_use_in_a_child_is_an_error() -> Outcome {
    child::alone(|| {
        let (scratch, db) = Scratch::with_db(small_buffer())?;
        let model = fill(&db, 0..2000)?;
        db.wait_idle()?;
        let reader = scratch.open(Options::default().read_only(true))?;
        let snapshot = db.snapshot();
        let mut scan = db.iter();
        let mut watcher = db.watch("")?;
        let mut batch = db.batch();
        batch.put(&db, "key", "value");
        let mut transaction = db.transaction();
        transaction.put(&db, "key", "value");
        let mut uncommitted = Some((batch, transaction, db.ingest()?, db.bulk_load()?));
        in_fork(|| {
            assert_every_use_fails(&db);
            assert_every_use_fails(&reader);
            assert_fails!(snapshot.get(&db, key(0)), Forked { .. });
            assert_fails!(scan.next().unwrap(), Forked { .. });
            assert!(watcher.has_ended() && watcher.next().is_none());
            let (batch, transaction, mut ingest, mut load) = uncommitted.take().unwrap();
            assert_fails!(batch.commit(), Forked { .. });
            assert_fails!(transaction.commit(), Forked { .. });
            assert_fails!(ingest.put("key", "value"), Forked { .. });
            assert_fails!(ingest.commit(), Forked { .. });
            assert_fails!(load.put(&db, "key", "value"), Forked { .. });
            assert_fails!(load.commit(), Forked { .. });
            Ok(())
        });
        assert_holds(&db, &model);
        Ok(())
    })
}

#[test]
fn dropping_every_handle_in_a_child_changes_nothing() -> Outcome {
    child::alone(|| {
        let (scratch, db) = Scratch::with_db(small_buffer())?;
        let mut model = fill(&db, 0..2000)?;
        // The scan is the last user of some tables, and the loads have unfinished files.
        let mut scan = db.iter();
        scan.next();
        db.compact()?;
        let mut ingest = db.ingest()?;
        let mut load = db.bulk_load()?;
        for number in 10_000..10_100 {
            model.insert(key(number), noise(number, 30_000));
            ingest.put(key(number), &model[&key(number)])?;
            load.put(&db, key(number), &model[&key(number)])?;
        }
        model.extend(fill(&db, 2000..2010)?);
        db.wait_idle()?;
        let others = (db.snapshot(), db.transaction(), db.batch(), db.cursor(), db.watch("")?);
        let mut handles = Some((db, scan, ingest, load, others));
        let files = scratch.files("");
        in_fork(|| {
            drop(handles.take());
            assert_fails!(scratch.open(small_buffer()), Locked { .. });
            use_a_database_of_its_own()
        });
        assert!(files.iter().all(|file| file.exists()), "the child deleted a file");
        assert_fails!(scratch.open(small_buffer()), Locked { .. });

        let (db, scan, ingest, load, _others) = handles.unwrap();
        assert_eq!(scan.try_count()?, 1999);
        ingest.commit()?;
        assert_holds(&db, &model);
        load.commit()?;
        db.verify()?;
        db.close()?;
        assert_holds(&*scratch.open(small_buffer())?, &model);
        Ok(())
    })
}

#[test]
fn a_child_and_its_child_work_whatever_the_parents_threads_were_doing() -> Outcome {
    child::alone(|| {
        let (scratch, db) = Scratch::with_db(small_buffer().max_mapped_files(4))?;
        let model = fill(&db, 0..3000)?;
        let reader = scratch.open(Options::default().read_only(true))?;
        let chores: [&(dyn Fn(u64) -> seekless::Result<()> + Sync); 4] = [
            &|number| db.put(key(number), value(number)),
            &|number| db.snapshot().get(&db, key(number)).map(drop),
            &|_| db.compact(),
            &|_| reader.refresh(),
        ];
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            for chore in chores {
                let numbers = (0..3000).cycle().take_while(|_| !is_done.load(Relaxed));
                scope.spawn(move || numbers.for_each(|number| chore(number).unwrap()));
            }
            let forks = catch_unwind(AssertUnwindSafe(|| {
                for _ in 0..quick_or_long(15, 1000) {
                    in_fork(|| {
                        assert_every_use_fails(&db);
                        assert_every_use_fails(&reader);
                        use_a_database_of_its_own()?;
                        in_fork(use_a_database_of_its_own);
                        Ok(())
                    });
                }
            }));
            is_done.store(true, Relaxed);
            forks.unwrap();
        });
        db.close()?;
        assert_holds(&*scratch.open(small_buffer())?, &model);
        Ok(())
    })
}

#[test]
fn a_child_forked_during_the_first_opening_can_open_too() -> Outcome {
    child::alone(|| {
        let released = concat!(env!("CARGO_MANIFEST_DIR"), "/released/format-1");
        let open = || Db::open_with(released, Options::default().read_only(true)).map(drop);
        for round in 0..quick_or_long(100, 5000) {
            // Each round has a process that has opened nothing yet.
            in_fork(|| {
                let has_started = AtomicBool::new(false);
                let has_forked = AtomicBool::new(false);
                thread::scope(|scope| {
                    scope.spawn(|| {
                        has_started.store(true, Relaxed);
                        thread::sleep(Duration::from_micros(round % 100));
                        open().unwrap();
                        while !has_forked.load(Relaxed) {
                            thread::yield_now();
                        }
                    });
                    while !has_started.load(Relaxed) {
                        thread::yield_now();
                    }
                    let forked = catch_unwind(|| in_fork(|| Ok(open()?)));
                    has_forked.store(true, Relaxed);
                    forked.unwrap();
                });
                Ok(())
            });
        }
        Ok(())
    })
}
