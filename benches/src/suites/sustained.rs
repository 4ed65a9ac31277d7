//! Writes that never pause: a load, overwrites at full speed, and then paced overwrites beside a
//! reader. The engine gets no time to settle between them.

use crate::data::Data;
use crate::engines::Setup::RocksdbStock;
use crate::engines::{Engine, Keyspace, Purpose, View};
use crate::metric::{Baseline, Metric, Target, Unit, own, size, time};
use crate::run::Run;
use crate::system;
use crate::timing::{Latencies, Pacer, beside, mean, nanos_each, on_threads, peak, sampled};
use crate::workloads::{Mixer, check_get, check_seek, put_rows, verify};
use anyhow::{Context, Result};
use std::path::Path;
use std::time::Duration;

const LOADING_THREADS: u64 = 8;
const OVERWRITES_PER_ROW: u64 = 2;
const GROUP_PUTS: u64 = 100;
const GROUP_INTERVAL: Duration = Duration::from_millis(1);
/// This makes the paced phase last 40 s with 8 million rows.
const ROWS_PER_GROUP: u64 = 200;
/// The reader changes between its kinds of read this often, so that each meets every state of the tree.
const READS_PER_TURN: u64 = 5_000;

pub fn metrics() -> Vec<Metric> {
    let over_stock = |name, title, factor: f64| {
        let target = Target::Ratio(Baseline::Rival(RocksdbStock), Some(1.0 / factor));
        size(name, title, Unit::Bytes, target)
    };
    vec![
        time("load", "Put, 8 threads", None),
        time("overwrite", "Overwrite", 4.0).headline(),
        over_stock("overwrite-disk-mean", "Disk per live row: mean", 1.1),
        over_stock("overwrite-disk-peak", "Disk per live row: peak", 1.0),
        over_stock("overwrite-bytes", "Bytes written per put", 1.25),
        time("paced-lateness", "Lateness of a paced group of puts: p99.9", 1.0).headline(),
        time("paced-get", "Get beside the writer, present key", 4.0).headline(),
        time("paced-get-absent", "Get beside the writer, absent key", 4.0).headline(),
        time("paced-seek", "Seek and read 10 rows beside the writer", 3.0).headline(),
        own("paced-wasted-seeks", "Wasted seeks per 100 absent keys", Unit::Count, 0.8),
    ]
}

pub fn run<E: Engine>(run: &Run) -> Result<()> {
    let data = run.data;
    let folder = run.folder(Purpose::General, data)?;
    let db = folder.open::<E>()?;
    run.report("load", run.profiled("load", || load_together(&db, data))?);
    let mut mixer = Mixer::new(db.keyspace(0)?, data);
    if run.wants(&["overwrite", "paced"]) {
        run.profiled("overwrite", || overwrite(run, &mut mixer, folder.path()))?;
    }
    if run.wants(&["paced"]) {
        run.profiled("paced", || paced(run, &db, &mut mixer))?;
    }
    mixer.check_tracked_rows()?;
    verify(&db, data, data.rows)
}

fn load_together(db: &impl Engine, data: Data) -> Result<f64> {
    let load_share = |thread: u64| {
        let count = (data.rows - thread).div_ceil(LOADING_THREADS);
        let mut feed = data.share_of_load(thread, LOADING_THREADS);
        put_rows(&db.keyspace(0)?, &mut feed, count)
    };
    nanos_each(data.rows, || on_threads(LOADING_THREADS, load_share).map(drop))
}

fn overwrite(run: &Run, mixer: &mut Mixer<impl Keyspace>, folder: &Path) -> Result<()> {
    let rows = run.data.rows;
    let count = OVERWRITES_PER_ROW * rows;
    let mut feed = run.data.random_rows();
    let bytes_before = system::bytes_written()?;
    let (nanos, bytes_per_row) = sampled(
        || Ok(system::disk_bytes(folder)? / rows as f64),
        || nanos_each(count, || (0..count).try_for_each(|_| mixer.put(feed.advance()))),
    )?;
    run.report("overwrite", nanos);
    run.report("overwrite-bytes", (system::bytes_written()? - bytes_before) / count as f64);
    run.report("overwrite-disk-mean", mean(bytes_per_row.iter().copied()));
    run.report("overwrite-disk-peak", peak(bytes_per_row));
    mixer.check_tracked_rows()
}

fn paced(run: &Run, db: &impl Engine, mixer: &mut Mixer<impl Keyspace>) -> Result<()> {
    let data = run.data;
    let mut feed = data.random_rows();
    let mut lateness = Latencies::default();
    let mut turns = Vec::new();
    let read = || {
        turns.push(Turn::take(db, data)?);
        Ok(())
    };
    beside(read, || {
        let mut pacer = Pacer::new(GROUP_INTERVAL);
        for _ in 0..data.rows / ROWS_PER_GROUP {
            let due = pacer.wait();
            (0..GROUP_PUTS).try_for_each(|_| mixer.put(feed.advance()))?;
            lateness.record(due.elapsed());
        }
        Ok(())
    })?;
    run.report("paced-lateness", lateness.quantile(999).context("no group was written")?);
    run.report("paced-get", mean(turns.iter().map(|turn| turn.present_nanos)));
    run.report("paced-get-absent", mean(turns.iter().map(|turn| turn.absent_nanos)));
    run.report("paced-seek", mean(turns.iter().map(|turn| turn.seek_nanos)));
    if let Some(wasted) = turns.iter().map(|turn| turn.wasted_seeks).sum::<Option<u64>>() {
        let absent_keys = turns.len() as u64 * READS_PER_TURN;
        run.report("paced-wasted-seeks", 100.0 * wasted as f64 / absent_keys as f64);
    }
    Ok(())
}

/// What the reader measured in one pass through its kinds of read.
struct Turn {
    present_nanos: f64,
    absent_nanos: f64,
    seek_nanos: f64,
    /// By the gets of absent keys.
    wasted_seeks: Option<u64>,
}

impl Turn {
    fn take(db: &impl Engine, data: Data) -> Result<Self> {
        let keyspace = db.keyspace(0)?;
        let time_reads = |absent_percent, is_seek| {
            let mut feed = data.random_keys(absent_percent);
            nanos_each(READS_PER_TURN, || {
                (0..READS_PER_TURN).try_for_each(|_| {
                    let row = feed.advance();
                    let mut reader = keyspace.reader(View::Fastest)?;
                    if is_seek {
                        check_seek(&mut reader, data, row, 10)
                    } else {
                        check_get(&mut reader, data, row, row.id.is_stored())
                    }
                })
            })
        };
        let present_nanos = time_reads(0, false)?;
        let wasted_before = db.wasted_seeks();
        let absent_nanos = time_reads(100, false)?;
        let wasted_seeks = db.wasted_seeks().zip(wasted_before).map(|(now, before)| now - before);
        let seek_nanos = time_reads(0, true)?;
        Ok(Self { present_nanos, absent_nanos, seek_nanos, wasted_seeks })
    }
}
