//! Threads whose transactions all want the same keys.

use crate::engines::{Purpose, Seekless, Setup, decode_number};
use crate::metric::{Metric, Target, Unit, near, own, size, time};
use crate::run::Run;
use crate::timing::{on_threads, peak, timed};
use anyhow::{Context, Result, ensure};
use seekless::Db;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const COUNTER: &str = "counter";
const COUNTING_THREADS: u64 = 8;
const QUICK_THREADS: u64 = 16;
const SLOW_BODY: Duration = Duration::from_millis(50);
const SLOW_TRANSACTIONS: usize = 5;
const PRODUCERS: u64 = 4;
/// The consumer stops once it has taken them all.
const QUEUED_JOBS: u64 = 2_000_000;

pub fn metrics() -> Vec<Metric> {
    let uneven = |name, title| size(name, title, Unit::Percent, Target::AtMost(20.0));
    let uneven_title = "The same: the most that a thread's share is from even";
    let nanos = |name, title, limit: Option<f64>| own(name, title, Unit::Nanos, limit);
    vec![
        time("synced-counter", "8 threads on one synced counter", 1.0).only_stock_fjall(),
        uneven("synced-counter-share", uneven_title).only_stock_fjall(),
        time("relaxed-counter", "8 threads on one relaxed counter", None).only_stock_fjall(),
        uneven("relaxed-counter-share", uneven_title).only_stock_fjall(),
        nanos("synced-slow", "A 50 ms transaction beside 16 quick threads, synced", Some(1e9)),
        nanos("relaxed-slow", "The same, relaxed", Some(1e9)),
        nanos("synced-pop", "A queue's consumer, synced: alone", None),
        near("synced-pop-beside", "The same, beside 4 producers", "synced-pop"),
        nanos("relaxed-pop", "A queue's consumer, relaxed: alone", None),
        near("relaxed-pop-beside", "The same, beside 4 producers", "relaxed-pop"),
    ]
}

pub fn run(run: &Run) {
    for (mode, purpose) in [("synced", Purpose::Durable), ("relaxed", Purpose::General)] {
        let counter_name = format!("{mode}-counter");
        run.part(&counter_name, || counter(run, &counter_name, purpose));
        run.measure(&format!("{mode}-slow"), || slowest_slow_transaction(run, purpose));
        run.measure(&format!("{mode}-pop"), || pops(run, purpose, 0));
        run.measure(&format!("{mode}-pop-beside"), || pops(run, purpose, PRODUCERS));
    }
}

fn increment(db: &Db, pause: Duration) -> Result<()> {
    db.transact(|tx| {
        let next = decode_number(tx.get(db, COUNTER)?.as_deref())? + 1;
        std::thread::sleep(pause);
        tx.put(db, COUNTER, next.to_le_bytes());
        Ok(())
    })
}

fn counter(run: &Run, name: &str, purpose: Purpose) -> Result<()> {
    let folder = run.folder(purpose, run.data)?;
    if run.setup == Setup::Seekless {
        let db = folder.open::<Seekless>()?.db;
        let total = || decode_number(db.get(COUNTER)?.as_deref());
        return count(run, name, || increment(&db, Duration::ZERO), total);
    }
    #[cfg(feature = "rivals")]
    {
        let db = fjall::SingleWriterTxDatabase::builder(folder.path()).open()?;
        let keyspace = db.keyspace(COUNTER, fjall::KeyspaceCreateOptions::default)?;
        let is_synced = purpose == Purpose::Durable;
        let mode =
            if is_synced { fjall::PersistMode::SyncData } else { fjall::PersistMode::Buffer };
        let increment = || {
            let mut tx = db.write_tx().durability(Some(mode));
            let old = fjall::Readable::get(&tx, &keyspace, COUNTER)?;
            tx.insert(&keyspace, COUNTER, (decode_number(old.as_deref())? + 1).to_le_bytes());
            Ok(tx.commit()?)
        };
        count(run, name, increment, || decode_number(keyspace.get(COUNTER)?.as_deref()))?;
    }
    Ok(())
}

fn count(
    run: &Run,
    name: &str,
    increment: impl Fn() -> Result<()> + Sync,
    total: impl Fn() -> Result<i64>,
) -> Result<()> {
    let end = Instant::now() + 4 * run.timer.phase;
    let (counts, nanos) = timed(|| {
        on_threads(COUNTING_THREADS, |_| {
            let mut count = 0;
            while Instant::now() < end {
                increment()?;
                count += 1;
            }
            Ok(count)
        })
    })?;
    let sum: i64 = counts.iter().sum();
    ensure!(total()? == sum, "an increment was lost");
    let even = sum as f64 / COUNTING_THREADS as f64;
    let distances = counts.iter().map(|&count| (count as f64 / even - 1.0).abs());
    run.report(name, nanos / sum as f64);
    run.report(&format!("{name}-share"), 100.0 * peak(distances));
    Ok(())
}

/// Runs `work` while so many `threads` repeat `step`, which is given a number that no other step has.
/// Also returns how many steps they took.
fn among<T>(
    threads: u64,
    step: impl Fn(u64) -> Result<()> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, u64)> {
    let is_over = AtomicBool::new(false);
    let repeat = |thread| {
        let mut steps = 0;
        while !is_over.load(Relaxed) {
            step(steps * threads + thread)?;
            steps += 1;
        }
        Ok(steps)
    };
    std::thread::scope(|scope| {
        let others = scope.spawn(|| on_threads(threads, repeat));
        let outcome = work();
        is_over.store(true, Relaxed);
        let steps = others.join().ok().context("a thread panicked")??;
        Ok((outcome?, steps.iter().sum()))
    })
}

fn slowest_slow_transaction(run: &Run, purpose: Purpose) -> Result<f64> {
    let folder = run.folder(purpose, run.data)?;
    let db = folder.open::<Seekless>()?.db;
    let slow =
        || (0..SLOW_TRANSACTIONS).map(|_| Ok(timed(|| increment(&db, SLOW_BODY))?.1)).collect();
    let (times, quick): (Vec<_>, _) =
        among(QUICK_THREADS, |_| increment(&db, Duration::ZERO), slow)?;
    let total = decode_number(db.get(COUNTER)?.as_deref())?;
    ensure!(total as u64 == quick + SLOW_TRANSACTIONS as u64, "an increment was lost");
    Ok(peak(times))
}

/// Each pop scans the whole queue for its first job, and deletes that. The producers never pause.
fn pops(run: &Run, purpose: Purpose, producers: u64) -> Result<f64> {
    let folder = run.folder(purpose, run.data)?;
    let db = folder.open::<Seekless>()?.db;
    let mut ingest = db.ingest()?;
    (0..QUEUED_JOBS).try_for_each(|job| ingest.put(job.to_be_bytes(), "job"))?;
    ingest.commit()?;

    let push = |number: u64| Ok(db.put((QUEUED_JOBS + number).to_be_bytes(), "job")?);
    let consume = || {
        let start = Instant::now();
        let mut taken = 0;
        while start.elapsed() < 2 * run.timer.phase && taken < QUEUED_JOBS {
            db.transact(|tx| {
                let (key, _) = tx.first(&db)?.context("the queue is empty")?;
                ensure!(key == taken.to_be_bytes(), "job {taken} is not the first");
                tx.delete(&db, key);
                Ok(())
            })?;
            taken += 1;
        }
        Ok(start.elapsed().as_nanos() as f64 / taken as f64)
    };
    Ok(among(producers, push, consume)?.0)
}
