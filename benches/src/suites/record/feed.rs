//! What retention costs writers, and whether a consumer keeps up with one.

use crate::data::Data;
use crate::engines::{Engine, Purpose, Seekless};
use crate::metric::{Baseline, Metric, Unit, own};
use crate::run::{Folder, Run};
use crate::timing::{median, nanos_each};
use crate::workloads::{fill, load, put_rows, verify};
use anyhow::{Context, Result, bail, ensure};
use seekless::{Change, Feed, Options};
use std::time::Duration;

/// With a million keys, the puts fill several write buffers, and pass the retention twice.
const PUTS_PER_KEY: u64 = 4;
const RETENTION_BYTES_PER_KEY: u64 = 256;
const PAIRS: usize = 9;
const KEYS_PER_DURABLE_PUT: u64 = 500;
const PATIENCE: Duration = Duration::from_secs(30);

pub fn metrics() -> Vec<Metric> {
    let retention = |kind: &str, title: &str| {
        let name = format!("retention-{kind}");
        [
            own(format!("{name}-off"), format!("{title}, with no retention"), Unit::Nanos, None),
            own(format!("{name}-on"), format!("{title}, with retention"), Unit::Nanos, None),
            own(format!("{name}-cost"), "The median of their ratios", Unit::Multiple, 1.05),
        ]
    };
    let mut metrics = [retention("relaxed", "Put"), retention("durable", "Durable put")].concat();
    metrics.extend([
        own("feed-put", "Put, with no consumer", Unit::Nanos, None),
        own("feed-read", "Read one of those commits from the feed", Unit::Nanos, None)
            .also(Baseline::Own("feed-put"), 1.0),
        own("feed-live", "Put, until a live consumer has read it", Unit::Nanos, None),
    ]);
    metrics
}

fn many_rows(run: &Run) -> Data {
    Data { rows: PUTS_PER_KEY * run.data.rows, ..run.data }
}

fn open(run: &Run, purpose: Purpose, retention_bytes: u64) -> Result<(Folder, Seekless)> {
    let folder = run.folder(purpose, many_rows(run))?;
    let engine = folder.open_seekless(Options::default().feed_retention_bytes(retention_bytes))?;
    Ok((folder, engine))
}

/// The machine's noise is larger than the cost, so the two take turns, and also turns to go first.
fn compare(run: &Run, name: &str, time_with: impl Fn(u64) -> Result<f64>) -> Result<()> {
    let retention_bytes = RETENTION_BYTES_PER_KEY * run.data.rows;
    let mut pairs = Vec::new();
    for pair in 0..PAIRS {
        let mut nanos = [0.0; 2];
        for side in [pair % 2, 1 - pair % 2] {
            nanos[side] = time_with(side as u64 * retention_bytes)?;
        }
        pairs.push(nanos);
    }
    let median_of = |figure: fn(&[f64; 2]) -> f64| median(pairs.iter().map(figure).collect());
    run.report(&format!("{name}-off"), median_of(|[off, _]| *off));
    run.report(&format!("{name}-on"), median_of(|[_, on]| *on));
    run.report(&format!("{name}-cost"), median_of(|[off, on]| on / off));
    Ok(())
}

pub fn relaxed_retention(run: &Run) -> Result<()> {
    let data = many_rows(run);
    compare(run, "retention-relaxed", |retention_bytes| {
        let (_folder, engine) = open(run, Purpose::General, retention_bytes)?;
        let nanos = load(&engine, data)?.puts.amount;
        ensure!(engine.db.stats().retained_log_bytes >= retention_bytes, "too little was retained");
        verify(&engine, data, data.rows)?;
        Ok(nanos)
    })
}

pub fn durable_retention(run: &Run) -> Result<()> {
    let puts = run.data.rows.div_ceil(KEYS_PER_DURABLE_PUT);
    compare(run, "retention-durable", |retention_bytes| {
        let (_folder, engine) = open(run, Purpose::Durable, retention_bytes)?;
        let nanos = nanos_each(puts, || {
            put_rows(&engine.keyspace(0)?, &mut run.data.in_load_order(), puts)?;
            engine.settle()
        })?;
        verify(&engine, run.data, puts)?;
        Ok(nanos)
    })
}

pub fn reading(run: &Run) -> Result<()> {
    let data = many_rows(run);
    let (folder, engine) = open(run, Purpose::General, u64::MAX)?;
    run.report("feed-put", fill(&engine, data)?);
    engine.settle()?;
    let read = || nanos_each(data.rows, || consume(engine.db.feed(0)?, data));
    run.report("feed-read", run.timer.passes(read)?);
    drop((engine, folder));

    let (_folder, engine) = open(run, Purpose::General, u64::MAX)?;
    let feed = engine.db.feed(0)?;
    let follow = || {
        std::thread::scope(|scope| {
            let consumer = scope.spawn(|| consume(feed, data));
            fill(&engine, data)?;
            engine.db.sync()?;
            consumer.join().ok().context("the consumer panicked")?
        })
    };
    run.report("feed-live", nanos_each(data.rows, follow)?);
    Ok(())
}

/// Reads a commit for each row, and checks its position, its key and its value.
fn consume(mut feed: Feed, data: Data) -> Result<()> {
    for position in 1..=data.rows {
        let commit = feed.next_timeout(PATIENCE)?.context("a commit did not come")?;
        let Some(Change::Put { key, value, .. }) = commit.changes().next().map(|one| one.change)
        else {
            bail!("commit {position} is no put");
        };
        let is_right = commit.position() == position && data.token_of(&key, &value).is_some();
        ensure!(is_right, "commit {position} is wrong");
    }
    Ok(())
}
