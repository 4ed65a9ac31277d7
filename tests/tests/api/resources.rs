//! Databases that share threads, a write buffer and a cap on background writes.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use seekless::{Db, Durability, KeyspaceOptions, MergeOperator, Options, Resources, Result};
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, eventually};
use seekless_tests::{fill, noise, small_buffer, without_hanging};

const BUDGET_BYTES: usize = 256 << 10;
/// These take between a quarter and a half of the budget, so alone they start no flush.
const ROWS_THAT_FIT: u64 = 700;

/// The database's own write buffer is never what makes it flush.
fn open_sharing(resources: &Resources) -> Result<(Scratch, Db)> {
    Scratch::with_db(Options::default().durability(Durability::ProcessCrash).resources(resources))
}

fn budget() -> Resources {
    Resources::default().write_buffer_bytes(BUDGET_BYTES)
}

fn memtable_bytes(db: &Db) -> usize {
    db.stats().memtable_bytes as usize
}

#[test]
fn limits_that_allow_no_work_are_refused() {
    for resources in [
        Resources::default().threads(0),
        Resources::default().background_bytes_per_second(0),
        Resources::default().write_buffer_bytes((64 << 10) - 1),
    ] {
        assert_fails!(open_sharing(&resources), InvalidArgument { .. });
    }
}

/// Fills a small write buffer. Its flush calls `in_flush` halfway, through a merge operator.
pub fn start_flush_that_calls(db: &Db, in_flush: impl FnOnce() + Send + 'static) -> Result<()> {
    let in_flush = Mutex::new(Some(in_flush));
    let operator = MergeOperator::new("held", move |_, _, _| {
        if let Some(in_flush) = in_flush.lock().unwrap().take() {
            in_flush();
        }
        Ok(Vec::new())
    });
    let held = db.keyspace_with("held", KeyspaceOptions::default().merge_operator(operator))?;
    held.put("merged", "")?;
    held.merge("merged", "")?;
    held.put("full", noise(0, 40 << 10))?;
    held.put("next", "")
}

#[test]
fn many_databases_stay_within_one_write_buffer() -> Outcome {
    without_hanging(|| {
        // The statistics count a background flush for a moment after it has given its share back.
        for (is_paused, max_bytes) in [(true, BUDGET_BYTES), (false, 2 * BUDGET_BYTES)] {
            let resources = budget();
            let all = (0..12).map(|_| open_sharing(&resources)).collect::<Result<Vec<_>>>()?;
            if is_paused {
                all.iter().try_for_each(|(_, db)| db.pause_background_work())?;
            }
            for start in (0..1000).step_by(50) {
                for (_, db) in &all {
                    fill(db, start..start + 50)?;
                    let used_bytes: usize = all.iter().map(|(_, db)| memtable_bytes(db)).sum();
                    assert!(used_bytes <= max_bytes, "they hold {used_bytes} bytes");
                }
            }
            assert!(all.iter().all(|(_, db)| db.iter().count() == 1000));
        }
        Ok(())
    })
}

#[test]
fn writers_side_by_side_share_one_thread_and_one_write_buffer() -> Outcome {
    without_hanging(|| {
        let resources = budget().threads(1);
        let write = |rows: u64| -> Outcome {
            let (scratch, db) = open_sharing(&resources)?;
            let model = fill(&db, 0..rows)?;
            db.close()?;
            let reopened = scratch.open(small_buffer())?;
            assert_holds(&reopened, &model);
            Ok(())
        };
        // They end at different times, so each closes beside others that still write.
        thread::scope(|scope| {
            let writers =
                [500, 1000, 2000, 4000, 6000].map(|rows| scope.spawn(move || write(rows)));
            writers.into_iter().try_for_each(|writer| writer.join().unwrap())
        })
    })
}

#[test]
fn an_idle_database_is_flushed_for_a_busy_one_even_while_it_is_paused() -> Outcome {
    without_hanging(|| {
        for is_paused in [false, true] {
            let resources = budget();
            let (_idle_folder, idle) = open_sharing(&resources)?;
            let (_busy_folder, busy) = open_sharing(&resources)?;
            let model = fill(&idle, 0..ROWS_THAT_FIT)?;
            assert!((BUDGET_BYTES / 4..BUDGET_BYTES / 2).contains(&memtable_bytes(&idle)));
            if is_paused {
                idle.pause_background_work()?;
            }
            fill(&busy, 0..5000)?;
            eventually("the idle database is flushed", || memtable_bytes(&idle) == 0);
            assert_holds(&idle, &model);
        }
        Ok(())
    })
}

#[test]
fn a_database_that_is_closed_or_dropped_gives_its_share_back() -> Outcome {
    without_hanging(|| {
        let resources = budget();
        let mut closed = Vec::new();
        for keeps_handle in [true, false, true, false] {
            let (scratch, db) = open_sharing(&resources)?;
            fill(&db, 0..ROWS_THAT_FIT)?;
            assert_eq!(db.stats().flushed_bytes, 0);
            assert!(memtable_bytes(&db) > BUDGET_BYTES / 4);
            if keeps_handle {
                db.close()?;
                closed.push((scratch, db));
            }
        }
        Ok(())
    })
}

#[test]
fn a_database_whose_writes_have_stopped_does_not_stop_the_others() -> Outcome {
    without_hanging(|| {
        let resources = budget();
        // Together their memtables, which can never be flushed, exceed the budget.
        let mut stopped = Vec::new();
        for _ in 0..5 {
            let (scratch, db) = open_sharing(&resources)?;
            let model = fill(&db, 0..ROWS_THAT_FIT)?;
            std::fs::remove_file(&scratch.files(".manifest")[0])?;
            assert!(db.flush().is_err());
            assert_fails!(db.put("more", ""), Stopped { .. });
            stopped.push((db, model));
        }
        let (_folder, db) = open_sharing(&resources)?;
        assert_holds(&db, &fill(&db, 0..5000)?);
        stopped.iter().for_each(|(db, model)| assert_holds(db, model));
        Ok(())
    })
}

/// At this rate, no table would ever be finished.
fn standstill() -> Resources {
    Resources::default().background_bytes_per_second(1)
}

#[test]
fn the_cap_yields_to_writers_to_a_flush_to_a_pause_and_to_closing() -> Outcome {
    without_hanging(|| {
        let (scratch, db) = Scratch::with_db(small_buffer().resources(&standstill()))?;
        let mut model = fill(&db, 0..10_000)?;
        db.flush()?;
        model.extend(fill(&db, 10_000..10_400)?);
        db.pause_background_work()?;
        db.resume_background_work()?;
        model.extend(fill(&db, 10_400..10_800)?);
        db.close()?;
        let reopened = scratch.open(small_buffer())?;
        assert_holds(&reopened, &model);
        Ok(())
    })
}

/// Writes until a flush has begun, and no further, so that nobody waits for that flush.
fn start_a_flush(db: &Db) -> Outcome {
    let tables = |db: &Db| -> Outcome<usize> {
        let paths = std::fs::read_dir(db.path())?.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|end| end == "table")).count())
    };
    db.put("full", seekless_tests::noise(0, 40 << 10))?;
    db.put("next", "")?;
    eventually("the flush starts", || tables(db).unwrap() > 0);
    Ok(())
}

#[test]
fn the_cap_holds_a_flush_that_nobody_waits_for() -> Outcome {
    without_hanging(|| {
        let (_capped_folder, capped) = Scratch::with_db(small_buffer().resources(&standstill()))?;
        start_a_flush(&capped)?;
        let (_free_folder, free) = Scratch::with_db(small_buffer())?;
        fill(&free, 0..3000)?;
        free.wait_idle()?;
        assert_eq!(capped.stats().tables, 0);
        capped.flush()?;
        assert!(capped.stats().tables > 0);
        Ok(())
    })
}

#[test]
fn capped_jobs_that_hold_every_thread_stall_no_other_database() -> Outcome {
    without_hanging(|| {
        let options = small_buffer().resources(&standstill().threads(1));
        let (_capped_folder, capped) = Scratch::with_db(options.clone())?;
        start_a_flush(&capped)?;
        let (_folder, db) = Scratch::with_db(options)?;
        assert_holds(&db, &fill(&db, 0..3000)?);
        Ok(db.close()?)
    })
}

#[test]
fn no_more_background_jobs_run_at_once_than_there_are_threads() -> Outcome {
    without_hanging(|| {
        let options = small_buffer().resources(&Resources::default().threads(2));
        let started = Arc::new(AtomicUsize::new(0));
        let mut all = Vec::new();
        for _ in 0..4 {
            let (scratch, db) = Scratch::with_db(options.clone())?;
            let (hold, released) = mpsc::channel::<()>();
            let started = started.clone();
            start_flush_that_calls(&db, move || {
                started.fetch_add(1, SeqCst);
                released.recv().unwrap_err();
            })?;
            all.push((hold, db, scratch));
        }
        eventually("two flushes run side by side", || started.load(SeqCst) >= 2);
        let (_free_folder, free) = Scratch::with_db(small_buffer())?;
        fill(&free, 0..3000)?;
        free.wait_idle()?;
        assert_eq!(started.load(SeqCst), 2);
        let open: Vec<_> = all.into_iter().map(|(_, db, scratch)| (db, scratch)).collect();
        eventually("all are flushed", || open.iter().all(|(db, _)| db.stats().tables > 0));
        Ok(())
    })
}
