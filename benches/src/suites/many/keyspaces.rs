//! Many keyspaces in one database.

use crate::data::{Data, Row};
use crate::engines::{Engine, Keyspace, Purpose, Seekless, View};
use crate::metric::{Metric, Unit, near, own};
use crate::report::MEBIBYTE;
use crate::run::Run;
use crate::system;
use crate::timing::{nanos_each, on_threads, timed};
use crate::workloads::check_get;
use anyhow::{Context, Result, ensure};
use std::sync::{Barrier, OnceLock};

const READING_THREADS: u64 = 512;
const READ_KEYSPACES: usize = 300;

pub fn metrics() -> Vec<Metric> {
    vec![
        own("keyspaces-create-150", "150 keyspaces: create, each", Unit::Nanos, None),
        near("keyspaces-create-1500", "1,500 keyspaces: create, each", "keyspaces-create-150"),
        own("keyspaces-settle-150", "150 keyspaces: flush and settle, each", Unit::Nanos, None),
        near(
            "keyspaces-settle-1500",
            "1,500 keyspaces: flush and settle, each",
            "keyspaces-settle-150",
        ),
        own(
            "counters-memory",
            "512 threads read 300 keyspaces: added memory",
            Unit::Bytes,
            16.0 * MEBIBYTE,
        ),
    ]
}

pub fn create_and_settle(run: &Run) -> Result<()> {
    for count in [150, 1_500] {
        let folder = run.folder(Purpose::Keyspaces(count), run.data)?;
        let name = format!("keyspaces-create-{count}");
        let (db, nanos) = run.profiled(&name, || timed(|| folder.open::<Seekless>()))?;
        run.report(&name, nanos / count as f64);

        let row = put_in_each(&db, run.data)?;
        let name = format!("keyspaces-settle-{count}");
        let nanos = run.profiled(&name, || nanos_each(count as u64, || db.settle()))?;
        ensure!(db.db.stats().tables == count as u64, "not every keyspace has its table");
        get_from_each(&db, run.data, &row)?;
        run.report(&name, nanos);
    }
    Ok(())
}

/// What the process gains when threads that are already there read from every keyspace.
pub fn counters_memory(run: &Run) -> Result<f64> {
    let data = run.data;
    let folder = run.folder(Purpose::Keyspaces(READ_KEYSPACES), data)?;
    let db = folder.open::<Seekless>()?;
    let row = put_in_each(&db, data)?;
    db.settle()?;

    let barrier = Barrier::new(READING_THREADS as usize);
    // Measures once, at a moment when every thread is alive and waits.
    let measure_into = |bytes: &OnceLock<Result<f64>>| {
        barrier.wait();
        bytes.get_or_init(system::anonymous_memory_bytes);
    };
    let before = OnceLock::new();
    let after = OnceLock::new();
    on_threads(READING_THREADS, |_| {
        measure_into(&before);
        let result = get_from_each(&db, data, &row);
        measure_into(&after);
        result
    })?;
    let lookups = db.db.stats().lookups;
    ensure!(lookups == READING_THREADS * READ_KEYSPACES as u64, "{lookups} lookups were counted");
    let take = |bytes: OnceLock<Result<f64>>| bytes.into_inner().context("no thread ran")?;
    Ok(take(after)? - take(before)?)
}

fn put_in_each(db: &Seekless, data: Data) -> Result<Row> {
    let row = data.in_load_order().advance().clone();
    for keyspace in &db.keyspaces {
        keyspace.put(&row.key, &row.value)?;
    }
    Ok(row)
}

fn get_from_each(db: &Seekless, data: Data, row: &Row) -> Result<()> {
    (0..db.keyspaces.len()).try_for_each(|index| {
        check_get(&mut db.keyspace(index)?.reader(View::Fastest)?, data, row, true)
    })
}
