//! What a put pays for many tables, many watchers, and a transaction that has read much.

use crate::data::{Data, Id};
use crate::engines::{Engine, Purpose, Seekless};
use crate::metric::{Metric, Unit, near, own};
use crate::run::{Folder, Run};
use crate::timing::{Latencies, Outcome, Pacer, beside, median, nanos_each, peak};
use crate::workloads::{fill, verify};
use anyhow::{Result, ensure};
use seekless::{Change, DEFAULT_KEYSPACE, Db, Options, Transaction};
use std::ops::Bound;
use std::time::{Duration, Instant};

/// Table sizes follow from the write buffer, so this one makes tables of a block or so.
const TINY_BUFFER_BYTES: usize = 8 << 10;
const ROWS_PER_TABLE: u64 = 60;
/// Tables grow with their keyspace, so one with 10,000 would hold terabytes.
const TABLES_PER_KEYSPACE: u64 = 100;
/// Enough for a delete in most tables, and in a few by chance for a compaction.
const PUTS_PER_DELETE: u64 = 30;
const PLANNING_TIME: Duration = Duration::from_secs(3);
const PUT_INTERVAL: Duration = Duration::from_micros(100);

const PAGED_ROWS: u64 = 100_000;
const PAGE_ROWS: usize = 10;
/// Both keys sort before all that the transaction reads.
const OTHER_WRITERS_KEY: &[u8] = &[];
const TRANSACTIONS_KEY: &[u8] = &[0];

pub fn metrics() -> Vec<Metric> {
    let time = |name, title, limit: Option<f64>| own(name, title, Unit::Nanos, limit);
    vec![
        time("tables-100-clean", "100 tables with deletes: first settling", None),
        time("tables-10000-clean", "10,000 tables in 100 keyspaces: first settling", None),
        time("tables-100-settle", "100 tables: flush and settle again", None),
        time("tables-10000-settle", "10,000 tables: flush and settle again", None),
        time("tables-100-put", "100 tables: slowest put meanwhile", None),
        near("tables-10000-put", "10,000 tables: slowest put meanwhile", "tables-100-put"),
        time("watchers-0", "Put, with no watchers", None),
        near("watchers-10000", "Put, with 10,000 watchers of other keys", "watchers-0"),
        time("paging-read", "A transaction pages through 100,000 rows: reads", None),
        near("paging-commit", "The same: commit", "paging-read"),
        time("paging-put", "The same: slowest put of another writer", Some(5e6)),
    ]
}

/// The first settling rewrites the tables with most deletes. Each later flush changes every tree, so
/// the planner has to look at all tables again.
pub fn beside_the_planner(run: &Run) -> Result<()> {
    for tables in [100, 10_000] {
        if !run.wants(&[&format!("tables-{tables}-")]) {
            continue;
        }
        let data = Data { rows: TABLES_PER_KEYSPACE * ROWS_PER_TABLE, ..run.data };
        let folder = run.folder(Purpose::General, data)?;
        let others = (1..tables / TABLES_PER_KEYSPACE).map(|number| format!("other {number}"));
        let names: Vec<_> = others.chain([DEFAULT_KEYSPACE.into()]).collect();
        write_tiny_tables(&folder, &names, data)?;
        let db = folder.open::<Seekless>()?;
        let found = db.db.stats().tables;
        ensure!(found >= tables, "the database has only {found} tables of {tables}");

        // A few keys from all over the range, so that the new runs stay too small to be merged down.
        let mut feed = Data { rows: ROWS_PER_TABLE, ..data }.random_rows();
        let mut pacer = Pacer::new(PUT_INTERVAL);
        let mut puts = Latencies::default();
        let put = || {
            pacer.wait();
            let row = feed.advance();
            Ok(puts.time(|| db.db.put(&row.key, &row.value))?)
        };
        let mut absent = data.random_keys(100);
        let mut settles = Vec::new();
        let settle = || {
            let clean_nanos = nanos_each(1, || db.settle())?;
            let start = Instant::now();
            while start.elapsed() < PLANNING_TIME {
                for name in &names {
                    db.db.keyspace(name)?.delete(&absent.advance().key)?;
                }
                settles.push(nanos_each(1, || db.settle())?);
                std::thread::sleep(Duration::from_millis(100));
            }
            Ok(clean_nanos)
        };
        let name = format!("tables-{tables}-settle");
        let clean_nanos = run.profiled(&name, || beside(put, settle))?;
        verify(&db, data, data.rows)?;
        run.report(&format!("tables-{tables}-clean"), clean_nanos);
        run.report(&name, median(settles));
        run.report(&format!("tables-{tables}-put"), puts.slowest()?);
    }
    Ok(())
}

/// One batch is flushed as one run. A transaction from before it keeps its deletes there.
fn write_tiny_tables(folder: &Folder, names: &[String], data: Data) -> Result<()> {
    let engine = folder.open_seekless(Options::default().write_buffer_bytes(TINY_BUFFER_BYTES))?;
    let db = &engine.db;
    let earlier = db.transaction();
    let mut batch = db.batch();
    for name in names {
        let keyspace = db.keyspace(name)?;
        let mut rows = data.in_load_order();
        let mut absent = data.random_keys(100);
        for number in 0..data.rows {
            let row = rows.advance();
            batch.put(&keyspace, &row.key, &row.value);
            if number.is_multiple_of(PUTS_PER_DELETE) {
                batch.delete(&keyspace, &absent.advance().key);
            }
        }
    }
    batch.commit()?;
    db.flush()?;
    drop(earlier);
    let stats = db.stats();
    let runs = stats.keyspaces.iter().flat_map(|keyspace| &keyspace.runs);
    let with_deletes = runs.flat_map(|run| &run.tables).filter(|table| table.deletes > 0).count();
    ensure!(2 * with_deletes as u64 > stats.tables, "only {with_deletes} tables have deletes");
    engine.close()
}

pub fn beside_watchers(run: &Run, count: u64) -> Result<Outcome> {
    let folder = run.folder(Purpose::General, run.data)?;
    let db = folder.open::<Seekless>()?.db;
    // The watched keys lie among those that are written.
    let shape = run.data.shape;
    let keys: Vec<_> =
        (0..count).map(|number| shape.key(shape.token(Id::absent(number)))).collect();
    let watchers = keys.iter().map(|key| db.watch(key)).collect::<Result<Vec<_>, _>>()?;
    let mut feed = run.data.in_load_order();
    let outcome = run.timer.writes(|| {
        let row = feed.advance();
        Ok(db.put(&row.key, &row.value)?)
    })?;
    for (key, mut watcher) in keys.iter().zip(watchers) {
        db.delete(key)?;
        let is_right =
            watcher.next_timeout(Duration::ZERO) == Some(Change::Delete { key: key[..].into() });
        ensure!(is_right, "a watcher saw a wrong change, or none");
    }
    Ok(outcome)
}

/// The other writer is at work from the start, so the commit has new writes to check.
pub fn beside_a_commit(run: &Run) -> Result<()> {
    let data = Data { rows: PAGED_ROWS, ..run.data };
    let folder = run.folder(Purpose::General, data)?;
    let engine = folder.open::<Seekless>()?;
    fill(&engine, data)?;
    let db = &engine.db;
    ensure!(db.stats().tables == 0, "the rows were flushed: give fewer --value-bytes");

    let mut pacer = Pacer::new(PUT_INTERVAL);
    let mut puts = Vec::new();
    let put = || {
        pacer.wait();
        let start = Instant::now();
        db.put(OTHER_WRITERS_KEY, "other")?;
        puts.push(start..Instant::now());
        Ok(())
    };
    let (read_nanos, commit) = beside(put, || {
        let mut transaction = db.transaction();
        let read_nanos = nanos_each(1, || page_through(&transaction, db, data))?;
        transaction.put(db, TRANSACTIONS_KEY, "done");
        let commit = run.profiled("paging-commit", || {
            let start = Instant::now();
            transaction.commit()?;
            Ok(start..Instant::now())
        })?;
        Ok((read_nanos, commit))
    })?;
    ensure!(db.contains(TRANSACTIONS_KEY)?, "the transaction's write is missing");
    let meanwhile = puts.iter().filter(|put| put.end > commit.start && put.start < commit.end);
    run.report("paging-read", read_nanos);
    run.report("paging-commit", (commit.end - commit.start).as_nanos() as f64);
    run.report("paging-put", peak(meanwhile.map(|put| (put.end - put.start).as_nanos() as f64)));
    Ok(())
}

fn page_through(transaction: &Transaction, db: &Db, data: Data) -> Result<()> {
    let mut last = TRANSACTIONS_KEY.to_vec();
    let mut count = 0;
    loop {
        let before = count;
        let rest = (Bound::Excluded(last.clone()), Bound::Unbounded);
        for row in transaction.range::<Vec<u8>>(db, rest).take(PAGE_ROWS) {
            let (key, value) = row?;
            ensure!(*key > *last && data.token_of(&key, &value).is_some(), "row {count} is wrong");
            last = key.to_vec();
            count += 1;
        }
        if count == before {
            ensure!(count == data.rows, "the pages held {count} rows of {}", data.rows);
            return Ok(());
        }
    }
}
