//! Every feature at once, on many threads, under options that change at each reopening.
//!
//! `SEEKLESS_STRESS_SECONDS` sets how long it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use seekless::{Change, Db, Durability, Keyspace, KeyspaceOptions, MergeOperator, Options};
use seekless::{PrefixRule, Verdict};
use seekless_tests::{Model, Outcome, Scratch, assert_holds, key, noise, number_in, quick_or_long};
use seekless_tests::{rows, text, without_hanging};

use crate::bank::{Bank, Ledger};

const KEYS: u64 = 3000;

/// What lasts from one opening to the next.
#[derive(Default)]
struct Expected {
    models: [Model; 2],
    ledger: Ledger,
    transfers: AtomicU64,
    steps: AtomicU64,
}

#[test]
fn every_feature_at_once_gives_no_wrong_answer() -> Outcome {
    let seconds = std::env::var("SEEKLESS_STRESS_SECONDS").map(|seconds| seconds.parse());
    let duration = Duration::from_secs(seconds.unwrap_or(Ok(quick_or_long(3, 600)))?);
    let (scratch, started, mut expected) = (Scratch::empty(), Instant::now(), Expected::default());
    let mut openings = 0;
    while started.elapsed() < duration {
        openings += 1;
        let db = scratch.open(any_options(&mut Rng::with_seed(openings)))?;
        let until = Instant::now() + (duration / 4).min(Duration::from_secs(5));
        expected = without_hanging(move || stress(&db, &mut expected, until).map(|()| expected))?;
    }
    let Expected { steps, transfers, .. } = expected;
    println!("{openings} openings, {steps:?} steps, {transfers:?} transfers in {duration:?}");
    Ok(())
}

fn any_options(rng: &mut Rng) -> Options {
    Options::default()
        .durability(if rng.u8(..3) == 0 { Durability::PowerLoss } else { Durability::ProcessCrash })
        .write_buffer_bytes(32 << rng.usize(10..16))
        .max_mapped_files([0, 10, usize::MAX][rng.usize(..3)])
        .filter_budget_bytes([2000, usize::MAX][rng.usize(..2)])
        .filter_bits_per_key(rng.u8(..16).into())
        .row_cache_bytes(1 << rng.usize(12..18))
        .row_cache_admits_all(rng.u8(..4) > 0)
}

fn stress(db: &Db, expected: &mut Expected, until: Instant) -> Outcome {
    let Expected { models, ledger, transfers, steps } = expected;
    let (bank, mut watcher) = (Bank::open(db)?, db.watch("transfers")?);
    let mut heard = number_in(db.get("transfers")?);
    let reader = Db::open_with(db.path(), Options::default().read_only(true))?;
    let transfer = || Ok(bank.transfer().map(|_| transfers.fetch_add(1, Relaxed)).map(drop)?);
    let mut copies_ledger = Ledger::default();
    let mut jobs: Vec<Box<dyn FnMut() -> Outcome + Send>> = vec![
        Box::new(transfer),
        Box::new(transfer),
        Box::new(|| Ok(bank.audit(ledger).map(|_| thread::yield_now())?)),
        Box::new(|| maintain(db, &reader, &mut copies_ledger)),
        Box::new(|| {
            match watcher.next_timeout(Duration::from_millis(5)) {
                Some(Change::Lagged { missed }) => heard += missed as i64,
                Some(Change::Put { value, .. }) => {
                    heard += 1;
                    assert_eq!(number_in(Some(value)), heard);
                }
                other => assert_eq!(other, None),
            }
            Ok(())
        }),
    ];
    for (name, model) in ["first", "second"].into_iter().zip(models) {
        let keyspace = db.keyspace_with(name, any_keyspace_options())?;
        assert_holds(&keyspace, model);
        jobs.push(Box::new(move || change_and_check(db, &keyspace, model)));
    }
    let steps = &*steps;
    thread::scope(|scope| {
        for mut job in jobs {
            scope.spawn(move || {
                while Instant::now() < until {
                    job().unwrap();
                    steps.fetch_add(1, Relaxed);
                }
            });
        }
    });
    assert_eq!(bank.audit(ledger)? as u64, transfers.load(Relaxed));
    Ok(db.close()?)
}

fn any_keyspace_options() -> KeyspaceOptions {
    let options = KeyspaceOptions::default()
        .merge_operator(MergeOperator::append())
        .compression(fastrand::bool())
        .prefix_filter(fastrand::bool().then_some(PrefixRule::Length(10)));
    if fastrand::bool() { options.compaction_filter(|_, _| Verdict::Keep) } else { options }
}

/// One write to a keyspace that no other thread writes, and reads from before and after it.
fn change_and_check(db: &Db, keyspace: &Keyspace, model: &mut Model) -> Outcome {
    let number = fastrand::u64(..KEYS);
    let (target, snapshot) = (key(number), db.snapshot());
    let before = model.get(&target).cloned();
    change(db, keyspace, model, number)?;
    assert_eq!(snapshot.get(keyspace, &target)?.map(Vec::from), before);
    assert_eq!(keyspace.get(&target)?.as_deref(), model.get(&target).map(Vec::as_slice));

    let prefix = key(fastrand::u64(..KEYS))[..10].to_vec();
    let expected = model.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
    let found = rows(keyspace.prefix(&prefix).rev())?;
    assert!(found.iter().rev().map(|(key, value)| (key, value)).eq(expected));
    Ok(())
}

fn change(db: &Db, keyspace: &Keyspace, model: &mut Model, number: u64) -> Outcome {
    let (target, seed) = (key(number), fastrand::u64(..));
    let value = if seed % 30 == 0 { noise(seed, 5000) } else { text(seed) };
    let old = model.remove(&target);
    let new = match fastrand::u32(..1000) {
        0 => {
            let mut load = db.bulk_load()?;
            load.put(keyspace, &target, &value)?;
            load.commit().map(|()| Some(value))
        }
        1..10 => {
            let range = target.clone()..key(number + 1 + seed % 100);
            model.retain(|key, _| !range.contains(key));
            keyspace.delete_range(range).map(|()| None)
        }
        10..100 => keyspace.delete(&target).map(|()| None),
        100..150 => keyspace.put_with_ttl(&target, value, Duration::ZERO).map(|()| None),
        150..200 => keyspace.put_with_ttl(&target, &value, Duration::MAX).map(|()| Some(value)),
        200..300 => {
            let swapped = keyspace.compare_and_swap(&target, old.as_deref(), Some(&value));
            swapped.map(|swapped| assert!(swapped)).map(|()| Some(value))
        }
        300..500 => keyspace
            .merge(&target, &value)
            .map(|()| Some([old.unwrap_or_default(), value].concat())),
        _ => keyspace.put(&target, &value).map(|()| Some(value)),
    };
    model.extend(new?.map(|value| (target, value)));
    Ok(())
}

/// Work on the whole database. Each copy of it must be a later instant than the copy before.
fn maintain(db: &Db, reader: &Db, ledger: &mut Ledger) -> Outcome {
    thread::sleep(Duration::from_millis(fastrand::u64(..30)));
    match fastrand::u8(..8) {
        0 => db.flush()?,
        1 => db.compact()?,
        2 => db.keyspace("first")?.compact_range(key(fastrand::u64(..KEYS))..key(KEYS / 2))?,
        3 => db.verify()?,
        4 => assert!(db.stats().to_string().contains("north")),
        5 => {
            let backup = Scratch::empty();
            db.checkpoint(backup.path())?;
            Bank::open(&backup.open(Options::default())?)?.audit(ledger)?;
        }
        6 => {
            reader.refresh()?;
            Bank::open(reader)?.audit(ledger)?;
        }
        _ => {
            let passing = db.keyspace("passing")?;
            assert!(passing.compare_and_swap("key", None, Some(b"value"))?);
            db.drop_keyspace("passing")?;
        }
    }
    Ok(())
}
