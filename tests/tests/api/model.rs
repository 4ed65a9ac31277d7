//! One random history, in the database and in a `BTreeMap`.

use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use seekless::{Db, Options, Snapshot};
use seekless_tests::{Model, Outcome, Scratch, assert_holds, noise, quick_or_long, rows};
use seekless_tests::{small_buffer, text, with_tiny_cache};

type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

#[test]
fn mapped_files_agree_with_a_btree_map() -> Outcome {
    (0..quick_or_long(2, 50)).try_for_each(|seed| run(seed, small_buffer()))
}

#[test]
fn positioned_reads_agree_with_a_btree_map() -> Outcome {
    let options = small_buffer().max_mapped_files(0);
    (100..quick_or_long(102, 150)).try_for_each(|seed| run(seed, options.clone()))
}

#[test]
fn a_tiny_row_cache_agrees_with_a_btree_map() -> Outcome {
    (200..quick_or_long(202, 250)).try_for_each(|seed| run(seed, with_tiny_cache(small_buffer())))
}

fn run(seed: u64, options: Options) -> Outcome {
    println!("seed {seed}");
    let (scratch, mut rng, mut model) = (Scratch::empty(), Rng::with_seed(seed), Model::new());
    for _ in 0..4 {
        let db = scratch.open(options.clone())?;
        assert_holds(&db, &model);
        let mut snapshots = vec![(db.snapshot(), model.clone())];
        for _ in 0..3000 {
            match rng.u32(..1000) {
                0 => db.flush()?,
                1 => db.compact_range(any_bounds(&mut rng))?,
                2..5 => snapshots.push((db.snapshot(), model.clone())),
                5..8 if snapshots.len() > 1 => drop(snapshots.remove(rng.usize(..snapshots.len()))),
                8..700 => write(&db, &mut model, &mut rng)?,
                700..800 => {
                    let (snapshot, then) = &snapshots[rng.usize(..snapshots.len())];
                    read(&db, snapshot, then, &mut rng)?;
                }
                _ => read(&db, &db.snapshot(), &model, &mut rng)?,
            }
        }
        assert_holds(&db, &model);
        db.verify()?;
    }
    Ok(())
}

fn write(db: &Db, model: &mut Model, rng: &mut Rng) -> Outcome {
    let mut batch = db.batch();
    for _ in 0..rng.usize(1..4) {
        let key = any_key(rng);
        match rng.u32(..200) {
            0 => {
                let range = key.clone()..=[&key[..], &any_key(rng)].concat();
                model.retain(|key, _| !range.contains(key));
                batch.delete_range(db, range);
            }
            1..40 => {
                batch.delete(db, &key);
                model.remove(&key);
            }
            _ => {
                let value = any_value(rng);
                batch.put(db, &key, &value);
                model.insert(key, value);
            }
        }
    }
    Ok(batch.commit()?)
}

fn read(db: &Db, snapshot: &Snapshot, model: &Model, rng: &mut Rng) -> Outcome {
    let keys = [any_key(rng), any_key(rng), any_key(rng)];
    for (key, found) in keys.iter().zip(snapshot.multi_get(db, &keys)?) {
        assert_eq!(found.as_deref(), model.get(key).map(Vec::as_slice));
        assert_eq!(snapshot.get(db, key)?, found);
        assert_eq!(snapshot.contains(db, key)?, found.is_some());
        assert!(snapshot.may_contain(db, key) || found.is_none());
    }
    let owned = |(key, value): (&Vec<u8>, &Vec<u8>)| (key.clone(), value.clone());

    let bounds = any_bounds(rng);
    let mut expected = model.iter().filter(|(key, _)| bounds.contains(*key)).map(owned);
    let mut scan = snapshot.range(db, bounds.clone());
    for _ in 0..12 {
        let (found, expected) = if rng.bool() {
            (scan.next(), expected.next())
        } else {
            (scan.next_back(), expected.next_back())
        };
        assert_eq!(rows(found.into_iter())?.pop(), expected, "in {bounds:?}");
    }

    let [prefix, target, _] = keys;
    let expected = model.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
    let found = rows(snapshot.prefix(db, &prefix).take(8))?;
    assert_eq!(found, expected.take(8).map(owned).collect::<Vec<_>>());

    let mut cursor = snapshot.cursor(db);
    let mut expected = model.range(..=target.clone()).next_back();
    assert_eq!(cursor.seek_back(&target)?, lent(expected));
    for _ in 0..6 {
        let Some((key, _)) = expected else { break };
        let forward = rng.bool();
        expected = if forward {
            model.range::<Vec<u8>, _>((Bound::Excluded(key), Bound::Unbounded)).next()
        } else {
            model.range::<Vec<u8>, _>(..key).next_back()
        };
        assert_eq!(if forward { cursor.next()? } else { cursor.prev()? }, lent(expected));
    }
    Ok(())
}

fn lent<'a>(row: Option<(&'a Vec<u8>, &'a Vec<u8>)>) -> Option<seekless::Row<'a>> {
    row.map(|(key, value)| (&key[..], &value[..]))
}

/// Keys that prefix each other, of bytes at both extremes, some after a long shared prefix.
fn any_key(rng: &mut Rng) -> Vec<u8> {
    let mut key = if rng.u8(..4) == 0 { vec![b'a'; 30] } else { Vec::new() };
    let len = rng.usize(..7).max(rng.usize(..7));
    key.extend((0..len).map(|_| [0, 1, b'a', 0xff][rng.usize(..4)]));
    key
}

fn any_value(rng: &mut Rng) -> Vec<u8> {
    match rng.u32(..100) {
        0 => noise(rng.u64(..), rng.usize(1500..6000)),
        1 => text(rng.u64(..)).repeat(50),
        2..50 => text(rng.u64(..)),
        _ => noise(rng.u64(..), rng.usize(..60)),
    }
}

fn any_bounds(rng: &mut Rng) -> Bounds {
    let mut bound = || match rng.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(any_key(rng)),
        _ => Bound::Excluded(any_key(rng)),
    };
    (bound(), bound())
}
