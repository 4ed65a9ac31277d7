//! Gets from a database that the page cache cannot hold.

use crate::data::Data;
use crate::engines::{Engine, Keyspace, Purpose, Setup, View};
use crate::metric::{Baseline, Metric, Target, Unit, size};
use crate::run::Run;
use crate::workloads::{gets, verify};
use crate::{report, system};
use anyhow::{Result, ensure};

const DATA_OVER_MEMORY: f64 = 1.15;
/// Leaves room for indexes, filters and padding.
const ROOM_OVER_DATA: f64 = 1.1;
/// RocksDB keeps each ingested file whole, so it is given files of the size that it makes itself.
const ROCKSDB_FILE_BYTES: u64 = 64 << 20;

pub fn metrics() -> Vec<Metric> {
    let beside_stock = |name, title, unit, ratio| {
        let target = Target::Ratio(Baseline::Rival(Setup::RocksdbStock), ratio);
        size(name, title, unit, target).without_fjall().without_tuned_rocksdb()
    };
    vec![
        beside_stock("get", "Get, present key", Unit::Nanos, Some(1.0)).headline(),
        beside_stock("disk-bytes", "Bytes on disk", Unit::Bytes, None),
        beside_stock("memory", "Anonymous memory after load and reads", Unit::Bytes, None),
    ]
}

/// How many rows like those of `data` outgrow this machine's memory.
pub fn rows_beyond_memory(data: Data) -> Result<u64> {
    Ok((DATA_OVER_MEMORY * system::physical_memory_bytes()?) as u64 / data.row_bytes())
}

pub fn run<E: Engine>(run: &Run) -> Result<()> {
    let data = run.data;
    let folder = run.folder(Purpose::General, data)?;
    let needed_bytes = ROOM_OVER_DATA * data.rows as f64 * data.row_bytes() as f64;
    let free_bytes = system::free_disk_bytes(folder.path())?;
    ensure!(
        needed_bytes <= free_bytes,
        "the database needs {}, and the disk has {} free: give another --dir, or fewer --keys",
        report::amount(needed_bytes, Unit::Bytes),
        report::amount(free_bytes, Unit::Bytes),
    );
    build(run, folder.open::<E>()?)?;

    let db = folder.open::<E>()?;
    // This scan also fills the page cache, from which RocksDB's `SstFileWriter` drops what it writes.
    verify(&db, data, data.rows)?;
    run.measure("get", || gets(&db, data, run.timer, View::Fastest, 0));
    run.measure("disk-bytes", || system::disk_bytes(folder.path()));
    run.measure("memory", system::anonymous_memory_bytes);
    db.close()
}

/// Ingests every row, and closes the database.
pub fn build(run: &Run, db: impl Engine) -> Result<()> {
    let data = run.data;
    let rows_per_ingest = match run.setup.base() {
        Setup::RocksdbStock => ROCKSDB_FILE_BYTES.div_ceil(data.row_bytes()),
        _ => data.rows,
    };
    let mut feed = data.in_key_order();
    for first in (0..data.rows).step_by(rows_per_ingest as usize) {
        db.keyspace(0)?.ingest(&mut feed, rows_per_ingest.min(data.rows - first))?;
    }
    db.settle()?;
    db.close()
}
