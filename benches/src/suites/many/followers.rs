//! A read-only handle beside a writer.

use crate::data::{Data, Shape};
use crate::engines::{Engine, Keyspace, Purpose, Seekless, Start, View};
use crate::metric::{Metric, Unit, own};
use crate::run::Run;
use crate::timing::{Latencies, Outcome, beside};
use crate::workloads::{check_scan, fill_memtables, put_rows, verify};
use anyhow::{Result, ensure};
use seekless::Options;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Nearly the half of the default write buffer at which a flush starts.
const FULL_MEMTABLE_BYTES: u64 = 56 << 20;
const INGESTED_ROWS: u64 = 10;
/// The ingests end then, so that an opening that starves shows as a time, and does not hang.
const INGESTING_TIME: Duration = Duration::from_secs(4);

pub fn metrics() -> Vec<Metric> {
    vec![
        own("follower-refresh", "Refresh with nothing new, over a full log", Unit::Nanos, 1e6),
        own("follower-open", "Slowest read-only opening beside small ingests", Unit::Nanos, 5e8),
    ]
}

pub fn empty_refresh(run: &Run) -> Result<Outcome> {
    let data = run.data;
    let folder = run.folder(Purpose::General, data)?;
    let writer = folder.open::<Seekless>()?;
    let mut feed = data.in_load_order();
    let rows = fill_memtables(&writer, &mut feed, FULL_MEMTABLE_BYTES)?;
    let follower = folder.open_seekless(Options::default().read_only(true))?;
    let outcome = run.timer.reads(|| Ok(follower.db.refresh()?))?;
    put_rows(&writer.keyspace(0)?, &mut feed, 1)?;
    follower.db.refresh()?;
    verify(&follower, data, rows + 1)?;
    Ok(outcome)
}

pub fn open_beside_ingests(run: &Run) -> Result<f64> {
    let data = Data { shape: Shape::Rising, ..run.data };
    let folder = run.folder(Purpose::General, data)?;
    let writer = folder.open::<Seekless>()?;
    let start = Instant::now();
    let ingested = AtomicU64::new(0);
    let mut feed = data.in_load_order();
    let ingest = || {
        if start.elapsed() < INGESTING_TIME {
            writer.keyspace(0)?.ingest(&mut feed, INGESTED_ROWS)?;
            ingested.fetch_add(INGESTED_ROWS, Ordering::Release);
        }
        Ok(())
    };
    let mut openings = Latencies::default();
    beside(ingest, || {
        while start.elapsed() < INGESTING_TIME {
            let least = ingested.load(Ordering::Acquire);
            let follower =
                openings.time(|| folder.open_seekless(Options::default().read_only(true)))?;
            let keyspace = follower.keyspace(0)?;
            let mut reader = keyspace.reader(View::Fastest)?;
            let rows = check_scan(&mut reader, data, Start::First, u64::MAX, |_, _| true)?.rows;
            let is_right = rows >= least && rows.is_multiple_of(INGESTED_ROWS);
            ensure!(is_right, "an opening after {least} rows saw {rows}");
        }
        Ok(())
    })?;
    openings.slowest()
}
