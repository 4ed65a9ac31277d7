//! Random histories of large and small values, read in every way and compared with a map.

use std::collections::BTreeMap;
use std::time::Duration;

use seekless::sim::Simulation;
use seekless::{Db, Options, Result, Snapshot};
use seekless_tests::{Outcome, key, noise, quick_or_long, rows};

use crate::{append_on_merge, compressible};

const KEYS: u64 = 60;
/// Time passes in whole ticks, and a value that expires does so between two of them.
const TICK: Duration = Duration::from_secs(10);

/// Each key's value, and the last tick at which it is live.
type Stored = BTreeMap<Vec<u8>, (Vec<u8>, u32)>;

fn random_value(random: &mut fastrand::Rng) -> Vec<u8> {
    let len = [random.usize(..200), random.usize(2040..2056), random.usize(..30_000)];
    let len = len[random.usize(..3)];
    match random.u8(..4) {
        0 => noise(random.u64(..), len),
        1 => vec![random.u8(..); len],
        _ => compressible(random.u64(..), len),
    }
}

#[track_caller]
fn assert_reads(db: &Db, snapshot: &Snapshot, stored: &Stored, tick: u32) -> Result<()> {
    let live = stored.iter().filter(|(_, (_, last_tick))| tick <= *last_tick);
    let live: Vec<_> = live.map(|(key, (value, _))| (key.clone(), value.clone())).collect();
    assert!(rows(snapshot.iter(db))? == live);
    assert!(rows(snapshot.iter(db).rev())?.iter().eq(live.iter().rev()));
    let keys = || live.iter().map(|(key, _)| key.clone());
    assert!(snapshot.iter(db).keys().map(Result::unwrap).eq(keys()));
    assert!(snapshot.iter(db).keys().rev().map(Result::unwrap).eq(keys().rev()));
    assert_eq!(snapshot.iter(db).try_count()?, live.len());

    let asked: Vec<_> = (0..KEYS).map(key).collect();
    for (key, found) in asked.iter().zip(snapshot.multi_get(db, &asked)?) {
        let expected = live.iter().find(|row| row.0 == *key).map(|row| &row.1[..]);
        assert!(found.as_deref() == expected);
        assert_eq!(snapshot.value_len(db, key)?, expected.map(<[u8]>::len));
    }
    Ok(())
}

fn run(seed: u64) -> Result<()> {
    let random = &mut fastrand::Rng::with_seed(seed);
    let simulation = Simulation::new(seed);
    let open = || {
        let db = simulation.open("db", Options::default().write_buffer_bytes(256 << 10))?;
        append_on_merge(&db).map(|()| db)
    };
    let mut db = open()?;
    let mut stored = Stored::new();
    let mut tick = 0;
    let mut earlier = (db.snapshot(), stored.clone());
    for _ in 0..400 {
        let number = random.u64(..KEYS);
        let value = random_value(random);
        match random.u8(..100) {
            0..25 => {
                db.put(key(number), &value)?;
                stored.insert(key(number), (value, u32::MAX));
            }
            25..40 => {
                db.put_with_ttl(key(number), &value, TICK * 3 / 2)?;
                stored.insert(key(number), (value, tick + 1));
            }
            40..50 => {
                let mut batch = db.batch();
                batch.put(&db, key(number), &value);
                batch.merge(&db, key(number), "!");
                batch.commit()?;
                stored.insert(key(number), ([&value[..], b"!"].concat(), u32::MAX));
            }
            50..70 => {
                db.merge(key(number), &value)?;
                stored.retain(|_, (_, last_tick)| tick <= *last_tick);
                stored.entry(key(number)).or_insert((Vec::new(), u32::MAX)).0.extend(value);
            }
            70..76 => {
                db.delete(key(number))?;
                stored.remove(&key(number));
            }
            76..80 => {
                let range = key(number)..key(number + 6);
                stored.retain(|key, _| !range.contains(key));
                db.delete_range(range)?;
            }
            80..84 => {
                simulation.advance(TICK);
                tick += 1;
            }
            84..87 => db.flush()?,
            87 => db.compact()?,
            88..91 => earlier = (db.snapshot(), stored.clone()),
            91..93 => {
                simulation.cut_power();
                drop((earlier, db));
                db = open()?;
                earlier = (db.snapshot(), stored.clone());
            }
            _ => {
                assert_reads(&db, &db.snapshot(), &stored, tick)?;
                assert_reads(&db, &earlier.0, &earlier.1, tick)?;
            }
        }
    }
    db.verify()
}

#[test]
fn every_read_agrees_through_expiry_merges_range_deletes_and_power_cuts() -> Outcome {
    for seed in 0..quick_or_long(4, 300) {
        println!("seed {seed}");
        run(seed)?;
    }
    Ok(())
}
