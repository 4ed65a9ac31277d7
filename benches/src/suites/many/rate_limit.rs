//! The cap on what background work writes: it is kept to, and it gives way to writers.

use crate::data::Data;
use crate::engines::{Engine, Purpose, Seekless};
use crate::metric::{Metric, Unit, near, own};
use crate::run::{Folder, Run};
use crate::timing::nanos_each;
use crate::workloads::{fill, fill_memtables, verify};
use anyhow::{Result, ensure};
use seekless::{Options, Resources};
use std::time::{Duration, Instant};

const CAP_BYTES_PER_SECOND: u64 = 20_000_000;
/// Just past the half of the default write buffer at which a flush is due, and far from a stall.
const DUE_MEMTABLE_BYTES: u64 = 68 << 20;
const LONGEST_FLUSH: Duration = Duration::from_secs(60);
/// With a million keys, the puts fill several write buffers.
const PUTS_PER_KEY: u64 = 3;

pub fn metrics() -> Vec<Metric> {
    vec![
        own("cap-kept-flush", "A flush's rate over a cap of 20 MB/s", Unit::Multiple, 1.05),
        own("cap-kept-compact", "A compaction's rate over that cap", Unit::Multiple, 1.05),
        own("cap-none-put", "Put, with no cap", Unit::Nanos, None),
        near("cap-low-put", "Put, with a cap of 1 MB/s", "cap-none-put"),
    ]
}

fn open(folder: &Folder, cap: Option<u64>) -> Result<Seekless> {
    let mut resources = Resources::default();
    if let Some(cap) = cap {
        resources = resources.background_bytes_per_second(cap);
    }
    folder.open_seekless(Options::default().resources(&resources))
}

pub fn kept(run: &Run) -> Result<()> {
    let folder = run.folder(Purpose::General, run.data)?;
    let engine = open(&folder, Some(CAP_BYTES_PER_SECOND))?;
    let db = &engine.db;
    let over_cap =
        |bytes: u64, nanos: f64| bytes as f64 / (nanos / 1e9) / CAP_BYTES_PER_SECOND as f64;

    // A flush that a caller waits for is urgent, so this one is left to the background and polled.
    db.pause_background_work()?;
    let rows = fill_memtables(&engine, &mut run.data.in_load_order(), DUE_MEMTABLE_BYTES)?;
    let nanos = nanos_each(1, || {
        let start = Instant::now();
        db.resume_background_work()?;
        while db.stats().flushed_bytes == 0 {
            ensure!(start.elapsed() < LONGEST_FLUSH, "no flush came");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    })?;
    run.report("cap-kept-flush", over_cap(db.stats().flushed_bytes, nanos));

    engine.settle()?;
    let before = db.stats().compacted_bytes;
    let nanos = nanos_each(1, || engine.compact())?;
    let bytes = db.stats().compacted_bytes - before;
    ensure!(bytes > 0, "the compaction wrote nothing");
    verify(&engine, run.data, rows)?;
    run.report("cap-kept-compact", over_cap(bytes, nanos));
    Ok(())
}

pub fn puts(run: &Run, cap: Option<u64>) -> Result<f64> {
    let data = Data { rows: PUTS_PER_KEY * run.data.rows, ..run.data };
    let folder = run.folder(Purpose::General, data)?;
    let db = open(&folder, cap)?;
    let nanos = fill(&db, data)?;
    verify(&db, data, data.rows)?;
    Ok(nanos)
}
