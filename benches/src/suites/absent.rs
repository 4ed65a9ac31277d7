//! What absent keys cost once a load has settled: beside RocksDB with Ribbon filters of the same
//! size, and beside seekless itself with only Bloom filters.

use crate::engines::Setup::{self, RocksdbRibbon};
use crate::engines::{Engine, Keyspace, Purpose, Seekless, View};
use crate::metric::{Baseline, Metric, Target, Unit, own, size};
use crate::run::{Folder, Run};
use crate::timing::{Timer, mean, median, nanos_each};
use crate::workloads::{check_get, cold_count, cold_gets, gets, load};
use anyhow::Result;
use seekless::Options;

/// At a rate of 0.2%, this many leave a sampling error of 2%.
const COUNTED_GETS: u64 = 1_000_000;
/// One absent key in a hundred reads a page, at most.
const ABSENT_GETS_PER_PAGE: u64 = 100;
/// A small database is made cold again and again, until it has had this many gets.
const COLD_GETS: u64 = 800_000;
const MAX_COLD_ROUNDS: u64 = 32;
/// The two kinds of filter take this many turns each, so that both meet the same noise.
const TURNS: u32 = 9;

pub fn metrics() -> Vec<Metric> {
    let against_ribbon = |name, title, unit, ratio| {
        size(name, title, unit, Target::Ratio(Baseline::Rival(RocksdbRibbon), ratio)).only_ribbon()
    };
    let within = |name, title, control, slowdown: f64| {
        let mut metric = own(name, title, Unit::Nanos, None);
        metric.targets = vec![Target::Ratio(Baseline::Own(control), Some(1.0 / slowdown))];
        metric
    };
    vec![
        own("wasted-seeks", "Wasted seeks per 100 absent keys", Unit::Count, 0.5),
        own("filter-bits", "Filter bits per key", Unit::Count, 10.5),
        against_ribbon("cold-bytes", "Bytes read per cold absent key", Unit::Bytes, Some(3.0)),
        against_ribbon("cold-time", "Cold get, absent key", Unit::Nanos, Some(3.0)).headline(),
        against_ribbon(
            "compacted-bytes",
            "Bytes read per cold absent key, compacted",
            Unit::Bytes,
            None,
        ),
        against_ribbon("compacted-time", "Cold get, absent key, compacted", Unit::Nanos, None)
            .headline(),
        within("get-absent", "Get, absent key", "get-absent-bloom", 1.05),
        within("get-present", "Get, present key", "get-present-bloom", 1.05),
        within("put", "Put, with its compactions", "bloom-put", 1.1),
        own("get-absent-bloom", "Bloom: get, absent key", Unit::Nanos, None),
        own("get-present-bloom", "Bloom: get, present key", Unit::Nanos, None),
        own("bloom-put", "Bloom: put, with its compactions", Unit::Nanos, None),
        own("bloom-filter-bits", "Bloom: filter bits per key", Unit::Count, 10.5),
        own("bloom-wasted-seeks", "Bloom: wasted seeks per 100 absent keys", Unit::Count, None),
        own(
            "bloom-to-dense",
            "Replacing Bloom filters with dense ones, per key",
            Unit::Nanos,
            None,
        ),
    ]
}

pub fn run<E: Engine>(run: &Run) -> Result<()> {
    if run.wants(&["wasted", "filter", "cold", "compacted", "get", "put"]) {
        with_defaults::<E>(run)?;
    }
    run.part("bloom", || with_bloom_filters(run));
    Ok(())
}

fn with_defaults<E: Engine>(run: &Run) -> Result<()> {
    let folder = run.folder(Purpose::AbsentKeys, run.data)?;
    let db = folder.open::<E>()?;
    run.report("put", run.profiled("put", || load(&db, run.data))?.puts.amount);
    db.close()?;
    if run.setup == Setup::Seekless {
        let dense = folder.open_seekless(Options::default().read_only(true))?;
        run.measure("wasted-seeks", || wasted_per_100(run, &dense));
        run.report("filter-bits", bits_per_key(run, &dense));
        let bloom = folder.open_seekless(bloom_only().read_only(true))?;
        for (name, absent_percent) in [("get-absent", 100), ("get-present", 0)] {
            run.part(name, || gets_in_turns(run, name, [&dense, &bloom], absent_percent));
        }
    }
    run.part("cold", || cold::<E>(run, &folder, "cold"));
    run.part("compacted", || {
        let db = folder.open::<E>()?;
        db.compact()?;
        db.close()?;
        cold::<E>(run, &folder, "compacted")
    });
    Ok(())
}

fn with_bloom_filters(run: &Run) -> Result<()> {
    let folder = run.folder(Purpose::AbsentKeys, run.data)?;
    let db = folder.open_seekless(bloom_only())?;
    run.report("bloom-put", load(&db, run.data)?.puts.amount);
    run.report("bloom-filter-bits", bits_per_key(run, &db));
    run.measure("bloom-wasted-seeks", || wasted_per_100(run, &db));
    db.close()?;
    run.measure("bloom-to-dense", || {
        let db = folder.open::<Seekless>()?;
        nanos_each(run.data.rows, || db.settle())
    });
    Ok(())
}

fn bloom_only() -> Options {
    Options::default().dense_filters(false)
}

fn bits_per_key(run: &Run, engine: &Seekless) -> f64 {
    8.0 * engine.db.stats().filter_bytes as f64 / run.data.rows as f64
}

fn wasted_per_100(run: &Run, engine: &Seekless) -> Result<f64> {
    let keyspace = engine.keyspace(0)?;
    let mut reader = keyspace.reader(View::Fastest)?;
    let mut feed = run.data.random_keys(100);
    let before = engine.db.stats().wasted_seeks;
    (0..COUNTED_GETS).try_for_each(|_| check_get(&mut reader, run.data, feed.advance(), false))?;
    Ok(100.0 * (engine.db.stats().wasted_seeks - before) as f64 / COUNTED_GETS as f64)
}

/// The two handles read the same tables, the first with dense filters and the second with Bloom.
fn gets_in_turns(
    run: &Run,
    name: &str,
    handles: [&Seekless; 2],
    absent_percent: u32,
) -> Result<()> {
    let timer = Timer { phase: run.timer.phase / 3, ..run.timer };
    let mut turns = [Vec::new(), Vec::new()];
    for _ in 0..TURNS {
        for (db, nanos) in handles.into_iter().zip(&mut turns) {
            nanos.push(gets(db, run.data, timer, View::Fastest, absent_percent)?.amount);
        }
    }
    let [dense, bloom] = turns.map(median);
    run.report(name, dense);
    run.report(&format!("{name}-bloom"), bloom);
    Ok(())
}

fn cold<E: Engine>(run: &Run, folder: &Folder, name: &str) -> Result<()> {
    let count = ABSENT_GETS_PER_PAGE * cold_count(run.data);
    let rounds = COLD_GETS.div_ceil(count).min(MAX_COLD_ROUNDS);
    let rounds = (0..rounds).map(|_| cold_gets::<E>(folder, run.data, count, 100));
    let (nanos, bytes): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    run.report(&format!("{name}-time"), mean(nanos));
    run.report(&format!("{name}-bytes"), mean(bytes));
    Ok(())
}
