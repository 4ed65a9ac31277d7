//! A database much larger than memory, in which a few scattered rows get nearly all gets.

use crate::data::{Data, Feed, Id, fresh_random};
use crate::engines::{Engine, Keyspace, Purpose, Seekless, Setup, Start, View};
use crate::metric::{Metric, Unit, own, time};
use crate::run::{Folder, Run};
use crate::suites::beyond_memory::build;
use crate::system;
use crate::timing::{Outcome, Timer, nanos_each, on_threads, together};
use crate::workloads::{check_get, check_scan, gets};
use anyhow::{Result, ensure};

/// What is left for the engine and the page cache together.
const MEMORY_BYTES: f64 = 1.5 * (1 << 30) as f64;
const ROW_CACHE_BYTES: usize = 512 << 20;
const ROWS_PER_HOT_ROW: u64 = 25;
const HOT_PERCENT: u32 = 95;
const THREADS: u64 = 8;
/// How often the warm-up reads each hot row.
const WARM_UP_PASSES: u64 = 3;

pub fn metrics() -> Vec<Metric> {
    let compared = [
        time("get", "Get", 1.8).headline(),
        time("get-8-threads", "Get, 8 threads", 1.8),
        time("scan", "Full scan, per row", 3.0),
        time("get-after-scan", "Get, just after a full scan", 1.8),
        time("even-get-8-threads", "Even gets, 8 threads", 1.5),
    ];
    let alone = [
        own("default-get", "Get, with the default cache size", Unit::Nanos, None),
        own("default-cache", "The default cache size", Unit::Bytes, None),
        own("default-memory", "Anonymous memory with it", Unit::Bytes, None),
        own("default-counted", "The same, by the statistics", Unit::Bytes, None),
    ];
    compared.map(Metric::only_row_cache).into_iter().chain(alone).collect()
}

pub fn run<E: Engine>(run: &Run) -> Result<()> {
    let Run { data, timer, .. } = *run;
    let folder = run.folder(Purpose::RowCache(ROW_CACHE_BYTES), data)?;
    build(run, folder.open::<E>()?)?;
    system::evict(folder.path())?;
    // A trial run with fewer rows would fit in what is left, so it holds no memory back.
    let outgrows_memory = system::disk_bytes(folder.path())? > MEMORY_BYTES;
    let _ballast = outgrows_memory.then(|| system::hold_memory_but(MEMORY_BYTES)).transpose()?;

    if run.setup == Setup::Seekless {
        run.part("default", || with_default_cache(run, &folder));
    }
    if !run.wants(&["get", "scan", "even"]) {
        return Ok(());
    }
    let db = folder.open_cold::<E>()?;
    warm_up(&db, data)?;
    run.measure("get", || skewed_gets(&db, data, timer));
    run.measure("get-8-threads", || together(THREADS, |_| skewed_gets(&db, data, timer)));
    if run.wants(&["scan", "get-after-scan"]) {
        run.report("scan", full_scan(&db, data)?);
    }
    run.measure("get-after-scan", || first_gets(&db, data));
    run.measure("even-get-8-threads", || {
        together(THREADS, |_| gets(&db, data, timer, View::Fastest, 0))
    });
    db.close()
}

fn with_default_cache(run: &Run, folder: &Folder) -> Result<()> {
    let memory_before = system::anonymous_memory_bytes()?;
    let engine = Seekless::open(folder.path(), run.config(Purpose::General, run.data))?;
    warm_up(&engine, run.data)?;
    run.measure("default-get", || skewed_gets(&engine, run.data, run.timer));
    let stats = engine.db.stats();
    run.report("default-cache", stats.row_cache_limit_bytes as f64);
    run.report("default-memory", system::anonymous_memory_bytes()? - memory_before);
    run.report("default-counted", stats.memory_bytes() as f64);
    engine.close()
}

/// The rows that were loaded first are the hot ones. Their keys lie all over the database.
fn hot_rows(data: Data) -> u64 {
    data.rows.div_ceil(ROWS_PER_HOT_ROW)
}

fn skewed_keys(data: Data) -> Feed<impl FnMut() -> Id> {
    let mut random = fresh_random();
    Feed::keys(data, move || {
        let rows = if random.u32(..100) < HOT_PERCENT { hot_rows(data) } else { data.rows };
        Id::stored(random.u64(..rows))
    })
}

fn get_each(
    db: &impl Engine,
    data: Data,
    mut feed: Feed<impl FnMut() -> Id>,
    count: u64,
) -> Result<()> {
    let keyspace = db.keyspace(0)?;
    let mut reader = keyspace.reader(View::Fastest)?;
    (0..count).try_for_each(|_| check_get(&mut reader, data, feed.advance(), true))
}

fn warm_up(db: &impl Engine, data: Data) -> Result<()> {
    let share = hot_rows(data) / THREADS;
    on_threads(THREADS, |thread| {
        let mut numbers = (thread * share..(thread + 1) * share).cycle();
        let feed = Feed::keys(data, || Id::stored(numbers.next().unwrap_or_default()));
        get_each(db, data, feed, WARM_UP_PASSES * share)?;
        get_each(db, data, skewed_keys(data), WARM_UP_PASSES * share)
    })?;
    Ok(())
}

fn skewed_gets(db: &impl Engine, data: Data, timer: Timer) -> Result<Outcome> {
    let keyspace = db.keyspace(0)?;
    let mut reader = keyspace.reader(View::Fastest)?;
    let mut feed = skewed_keys(data);
    timer.reads(|| check_get(&mut reader, data, feed.advance(), true))
}

/// With no warm-up, so that what the scan has evicted counts in full.
fn first_gets(db: &impl Engine, data: Data) -> Result<f64> {
    let count = hot_rows(data).div_ceil(2);
    nanos_each(count, || get_each(db, data, skewed_keys(data), count))
}

fn full_scan(db: &impl Engine, data: Data) -> Result<f64> {
    let keyspace = db.keyspace(0)?;
    nanos_each(data.rows, || {
        let mut reader = keyspace.reader(View::Fastest)?;
        let found = check_scan(&mut reader, data, Start::First, u64::MAX, |_, _| true)?.rows;
        ensure!(found == data.rows, "a scan found {found} rows of {}", data.rows);
        Ok(())
    })
}
