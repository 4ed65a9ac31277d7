//! Compression, large values and bulk loads.

use super::core::SIZE_TARGET;
use crate::data::{Data, Feed, Id, Shape, fresh_random, json_record, split_records};
use crate::engines::{Engine, Keyspace, Purpose, Reader, Start, View};
use crate::metric::{Baseline, Metric, Target, Unit, size, time};
use crate::run::Run;
use crate::system;
use crate::timing::{Outcome, nanos_each};
use crate::workloads::{gets, load, load_for_reading, verify};
use anyhow::{Context, Result, ensure};
use std::hint::black_box;

const LARGE_VALUES: [(&str, &str, usize); 3] =
    [("4kb", "4 KB", 4_000), ("100kb", "100 KB", 100_000), ("1mb", "1 MB", 1_000_000)];
/// So a million keys stand for 500 MB of large values, of which 100 MB are overwritten.
const LARGE_BYTES_PER_KEY: u64 = 500;
const OVERWRITTEN_BYTES_PER_KEY: u64 = 100;

pub fn metrics(has_records: bool) -> Vec<Metric> {
    let mut kinds = vec![("half", "Half-compressible"), ("json", "JSON")];
    if has_records {
        kinds.extend([("records", "Records"), ("sorted-records", "Records in file order")]);
    }
    let mut metrics = Vec::new();
    for (name, title) in kinds {
        metrics.push(size(
            format!("{name}-bytes"),
            format!("{title}: bytes per row"),
            Unit::Bytes,
            SIZE_TARGET,
        ));
        metrics.push(time(format!("{name}-get"), format!("{title}: get"), 3.0).headline());
    }
    for (name, title, _) in LARGE_VALUES {
        let target =
            if name == "100kb" { Target::AtMost(2.2) } else { Target::Ratio(Baseline::Best, None) };
        metrics.extend([
            time(format!("{name}-put"), format!("{title}: put"), 2.0).headline(),
            time(format!("{name}-get"), format!("{title}: get"), 2.0).headline(),
            time(format!("{name}-read"), format!("{title}: get, and read all of it"), 2.0),
            size(
                format!("{name}-written"),
                format!("{title}: written over loaded"),
                Unit::Multiple,
                target,
            ),
        ]);
    }
    metrics.extend([
        size(
            "overwritten",
            "100 KB: disk over live, after 16 overwrites",
            Unit::Multiple,
            Target::AtMost(2.0),
        ),
        time("ingest", "Ingest, per row", 2.0).headline(),
    ]);
    metrics
}

pub fn run<E: Engine>(run: &Run) -> Result<()> {
    let data = run.data;
    run.part("half", || half_compressible::<E>(run));
    run.part("json", || records::<E>(run, "json", Data { value_bytes: 135, ..data }, json_record));
    if let Some(path) = &run.arguments.records {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?;
        let all = split_records(&text);
        ensure!(!all.is_empty(), "{} holds no record", path.display());
        let data = Data { rows: all.len() as u64, value_bytes: text.len() / all.len(), ..data };
        let record = |number: u64| all[number as usize].clone().into_bytes();
        run.part("records", || records::<E>(run, "records", data, record));
        // Neighbours in a file are often alike, which favours the engines that compress whole blocks.
        let data = Data { shape: Shape::Rising, ..data };
        run.part("sorted-records", || records::<E>(run, "sorted-records", data, record));
    }
    for (name, _, value_bytes) in LARGE_VALUES {
        run.part(name, || large_values::<E>(run, name, value_bytes));
    }
    run.measure("overwritten", || overwrites::<E>(run));
    run.part("ingest", || ingest::<E>(run));
    Ok(())
}

fn half_compressible<E: Engine>(run: &Run) -> Result<()> {
    let data = run.data;
    let folder = run.folder(Purpose::General, data)?;
    let db = folder.open::<E>()?;
    load(&db, data)?;
    db.compact()?;
    verify(&db, data, data.rows)?;
    run.measure("half-get", || gets(&db, data, run.timer, View::Fastest, 0));
    db.close()?;
    run.measure("half-bytes", || Ok(folder.resting_bytes::<E>()? / data.rows as f64));
    Ok(())
}

/// Loads `record(number)` under each key of `data`, compacts, and measures gets and size.
fn records<E: Engine>(
    run: &Run,
    name: &str,
    data: Data,
    record: impl Fn(u64) -> Vec<u8>,
) -> Result<()> {
    let folder = run.folder(Purpose::General, data)?;
    let db = folder.open::<E>()?;
    {
        let keyspace = db.keyspace(0)?;
        let mut feed = data.in_load_order();
        for number in 0..data.rows {
            keyspace.put(&feed.advance().key, &record(number))?;
        }
        db.compact()?;
        let (mut feed, mut matches) = (data.in_key_order(), 0);
        keyspace.reader(View::Fastest)?.scan(Start::First, |key, value| {
            let row = feed.advance();
            matches += u64::from(key == row.key && value == record(row.id.number()));
            true
        })?;
        ensure!(matches == data.rows, "a scan matched {matches} records of {}", data.rows);
        run.measure(&format!("{name}-get"), || record_gets(run, &keyspace, data, record));
    }
    db.close()?;
    run.measure(&format!("{name}-bytes"), || Ok(folder.resting_bytes::<E>()? / data.rows as f64));
    Ok(())
}

/// The questions and their answers are listed beforehand and read in order, so no check misses the cache.
fn record_gets(
    run: &Run,
    keyspace: &impl Keyspace,
    data: Data,
    record: impl Fn(u64) -> Vec<u8>,
) -> Result<Outcome> {
    let digest = |value: &[u8]| {
        let word_at = |offset: usize| {
            value[offset..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
        };
        value.len() as u64
            ^ word_at(0)
            ^ word_at(value.len() / 2)
            ^ word_at(value.len().saturating_sub(8))
    };
    let mut numbers: Vec<u64> = (0..data.rows).collect();
    fresh_random().shuffle(&mut numbers);
    let digests: Vec<u64> = numbers.iter().map(|&number| digest(&record(number))).collect();
    let (mut numbers, mut digests) =
        (numbers.iter().copied().cycle(), digests.iter().copied().cycle());
    let mut feed = Feed::keys(data, || Id::stored(numbers.next().unwrap_or_default()));
    let mut reader = keyspace.reader(View::Fastest)?;
    run.timer.reads(|| {
        let found = reader.get(&feed.advance().key, |found| found.map(digest))?;
        ensure!(found == digests.next(), "wrong answer to a get of a record");
        Ok(())
    })
}

fn large_data(run: &Run, bytes_per_key: u64, value_bytes: usize) -> Data {
    let rows = (run.data.rows * bytes_per_key).div_ceil(value_bytes as u64);
    Data { rows, value_bytes, ..run.data }
}

fn large_values<E: Engine>(run: &Run, name: &str, value_bytes: usize) -> Result<()> {
    let data = large_data(run, LARGE_BYTES_PER_KEY, value_bytes);
    let folder = run.folder(Purpose::LargeValues, data)?;
    let db = folder.open::<E>()?;
    if let Some(load) = load_for_reading(run, &format!("{name}-put"), &db, data)? {
        run.measure(&format!("{name}-written"), || {
            Ok(load.bytes_written? / (data.rows * data.row_bytes()) as f64)
        });
    }
    run.measure(&format!("{name}-get"), || gets(&db, data, run.timer, View::Fastest, 0));
    run.measure(&format!("{name}-read"), || whole_reads(run, &db, data));
    db.close()
}

/// An engine that hands out a pointer into its cache has not yet brought the bytes to the
/// processor. Here the caller touches each cache line.
fn whole_reads(run: &Run, db: &impl Engine, data: Data) -> Result<Outcome> {
    let keyspace = db.keyspace(0)?;
    let (mut reader, mut feed) = (keyspace.reader(View::Fastest)?, data.random_keys(0));
    run.timer.reads(|| {
        let row = feed.advance();
        let read = |value: &[u8]| {
            black_box(value.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
            data.is_value_of(row.token, value)
        };
        ensure!(reader.get(&row.key, |found| found.is_some_and(read))?, "wrong answer to a get");
        Ok(())
    })
}

/// Each round overwrites every key in a new order, so that old files do not die all at once.
fn overwrites<E: Engine>(run: &Run) -> Result<f64> {
    let data = large_data(run, OVERWRITTEN_BYTES_PER_KEY, 100_000);
    let folder = run.folder(Purpose::LargeValues, data)?;
    let db = folder.open::<E>()?;
    let keyspace = db.keyspace(0)?;
    let mut numbers: Vec<u64> = (0..data.rows).collect();
    for _ in 0..=16 {
        fresh_random().shuffle(&mut numbers);
        let mut numbers = numbers.iter().copied();
        let mut feed = Feed::rows(data, || Id::stored(numbers.next().unwrap_or_default()));
        for _ in 0..data.rows {
            let row = feed.advance();
            keyspace.put(&row.key, &row.value)?;
        }
    }
    db.settle()?;
    let disk_bytes = system::disk_bytes(folder.path())?;
    verify(&db, data, data.rows)?;
    Ok(disk_bytes / (data.rows * data.row_bytes()) as f64)
}

fn ingest<E: Engine>(run: &Run) -> Result<()> {
    let data = run.data;
    let mut feed = data.in_key_order();
    run.measure("ingest", || {
        run.timer.passes(|| {
            let folder = run.folder(Purpose::General, data)?;
            let db = folder.open::<E>()?;
            let nanos = nanos_each(data.rows, || db.keyspace(0)?.ingest(&mut feed, data.rows))?;
            verify(&db, data, data.rows)?;
            Ok(nanos)
        })
    });
    Ok(())
}
