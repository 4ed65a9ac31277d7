//! Writers get an error or go on, and closing returns.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use seekless::{Db, Error, KeyspaceOptions, MergeOperator, Options, Verdict};
use seekless_tests::without_hanging;
use seekless_tests::{Outcome, Scratch, assert_fails, eventually, scatter, small_buffer, value};

fn options() -> Options {
    small_buffer().write_buffer_bytes(8 << 10)
}

/// A writer that waits for compactions, which wait in a filter until they are told what to do.
struct Stall {
    db: Db,
    scratch: Scratch,
    filter_panics: Arc<OnceLock<bool>>,
    acknowledged: Arc<AtomicU64>,
    writer: JoinHandle<Error>,
}

impl Stall {
    fn new() -> Outcome<Self> {
        let (scratch, db) = Scratch::with_db(options())?;
        let (filter_panics, acknowledged) =
            (Arc::new(OnceLock::<bool>::new()), Arc::new(AtomicU64::new(0)));
        let (panics, calls) = (filter_panics.clone(), Arc::new(AtomicU64::new(0)));
        let counted = calls.clone();
        let filter = KeyspaceOptions::default().compaction_filter(move |_, _| {
            counted.fetch_add(1, Relaxed);
            assert!(!*panics.wait(), "the filter gives up");
            Verdict::Keep
        });
        let (keyspace, count) = (db.keyspace_with("default", filter)?, acknowledged.clone());
        let writer = thread::spawn(move || {
            loop {
                match keyspace.put(scatter(count.load(Relaxed)).to_be_bytes(), value(0)) {
                    Ok(()) => count.fetch_add(1, Relaxed),
                    Err(error) => return error,
                };
            }
        });
        eventually("the writer stalled", || {
            let before = (acknowledged.load(Relaxed), scratch.files(""));
            thread::sleep(Duration::from_millis(300));
            calls.load(Relaxed) > 0 && before == (acknowledged.load(Relaxed), scratch.files(""))
        });
        Ok(Self { db, scratch, filter_panics, acknowledged, writer })
    }
}

/// Checks that the acknowledged writes are there, and that many more can follow.
fn reopen_and_write_on(scratch: &Scratch, acknowledged: u64) -> Outcome {
    let db = scratch.open(options())?;
    without_hanging(move || {
        assert_eq!(db.iter().count() as u64, acknowledged);
        seekless_tests::fill(&db, 0..500)?;
        Ok(db.close()?)
    })
}

#[test]
fn a_panicking_filter_frees_a_stalled_writer_with_an_error() -> Outcome {
    let Stall { db, scratch, filter_panics, acknowledged, writer } = Stall::new()?;
    filter_panics.set(true).unwrap();
    let error = without_hanging(|| writer.join().unwrap());
    assert!(error.to_string().contains("the filter gives up"), "{error}");
    assert_fails!(db.put("key", ""), Stopped { cause } if matches!(*cause, Error::Panicked { .. }));
    assert_eq!(db.iter().count() as u64, acknowledged.load(Relaxed));
    let waits = [Db::wait_idle, Db::flush, Db::compact, Db::close];
    assert!(without_hanging(move || waits.iter().all(|wait| wait(&db).is_err())));
    reopen_and_write_on(&scratch, acknowledged.load(Relaxed))
}

#[test]
fn a_kill_or_a_close_under_a_stalled_writer_loses_nothing() -> Outcome {
    let Stall { db, scratch, filter_panics, acknowledged, writer } = Stall::new()?;
    let before_kill = acknowledged.load(Relaxed);
    reopen_and_write_on(&scratch.copy(), before_kill)?;

    let closer = thread::spawn(move || db.close());
    filter_panics.set(false).unwrap();
    assert!(matches!(without_hanging(|| writer.join().unwrap()), Error::Closed { .. }));
    without_hanging(|| closer.join().unwrap())?;
    reopen_and_write_on(&scratch, acknowledged.load(Relaxed))
}

#[test]
fn an_operator_that_panics_in_its_caller_leaves_the_database_usable() -> Outcome {
    let (_scratch, db) = Scratch::with_db(options())?;
    let broken = MergeOperator::new("broken", |_, _, _| panic!("the operator gives up"));
    let keyspace =
        db.keyspace_with("default", KeyspaceOptions::default().merge_operator(broken))?;
    let swap = move || {
        keyspace.merge("key", "operand")?;
        keyspace.compare_and_swap("key", None, None)
    };
    assert!(thread::spawn(swap).join().is_err());
    without_hanging(move || {
        db.put("key", "reset")?;
        assert_eq!(db.get("key")?.unwrap(), "reset");
        Ok(db.close()?)
    })
}
