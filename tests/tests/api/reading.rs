//! Scans, cursors and `explain`.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use seekless::{Cursor, Db, Iter, Outcome as Answer, Place, Transaction};
use seekless_tests::{Model, Outcome, Scratch, fill, key, noise, quick_or_long, rows};
use seekless_tests::{small_buffer, text, value};

#[test]
fn a_scan_keeps_its_instant_and_its_files() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer().max_mapped_files(0))?;
    let model = fill(&db, 0..3000)?;
    let (scan, mut cursor) = (db.iter(), db.cursor());
    db.delete_range::<&[u8]>(..)?;
    db.compact()?;
    assert_eq!(db.iter().count(), 0);
    assert_eq!(rows(scan)?, Vec::from_iter(model));
    assert_eq!(cursor.last()?.unwrap().0, key(2999));
    drop(cursor);
    db.wait_idle()?;
    assert_eq!(scratch.size_bytes(".table"), 0);
    Ok(())
}

#[test]
fn a_cursor_turns_round_at_both_ends() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    assert_eq!((db.cursor().next()?, db.cursor().last()?), (None, None));
    db.put("b", "")?;
    db.flush()?;
    db.put("d", "")?;
    let at = |key: &'static str| Some((key.as_bytes(), &[][..]));
    assert_eq!((db.cursor().next()?, db.cursor().prev()?), (at("b"), at("d")));
    let mut cursor = db.cursor();
    assert_eq!(cursor.seek("e")?, None);
    assert_eq!(cursor.next()?, None);
    assert_eq!(cursor.prev()?, at("d"));
    assert_eq!(cursor.seek_back("a")?, None);
    assert_eq!(cursor.current(), None);
    assert_eq!(cursor.next()?, at("b"));
    assert_eq!(cursor.seek_back("d")?, at("d"));
    assert_eq!(cursor.first()?, at("b"));
    assert_eq!(cursor.current(), at("b"));
    Ok(())
}

#[test]
fn empty_and_inverted_ranges_hold_nothing() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    fill(&db, 0..10)?;
    for range in [key(5)..key(5), key(7)..key(2)] {
        assert_eq!(db.range(range.clone()).count() + db.range(range.clone()).rev().count(), 0);
        db.delete_range(range.clone())?;
        db.compact_range(range.clone())?;
        assert_eq!(db.approximate_size(range), 0);
    }
    assert_eq!(db.iter().count(), 10);
    Ok(())
}

#[test]
fn multi_get_answers_many_and_repeated_keys_in_order() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    fill(&db, 0..3000)?;
    let numbers: Vec<u64> = (0..5000).map(|index| index * 7 % 4000).collect();
    let found = db.multi_get(&Vec::from_iter(numbers.iter().copied().map(key)))?;
    let expected = numbers.iter().map(|&number| (number < 3000).then(|| value(number).into()));
    assert_eq!(found, expected.collect::<Vec<_>>());
    assert_eq!(db.multi_get(&[""; 0])?, []);
    Ok(())
}

#[test]
fn explain_names_each_place_and_its_answer() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    fill(&db, 0..100)?;
    db.flush()?;
    db.put("fresh", "new")?;
    db.delete_range(key(10)..key(20))?;
    let answers = |key: &[u8]| {
        let steps = db.explain(key).unwrap().steps;
        steps.iter().map(|step| step.outcome).collect::<Vec<_>>()
    };
    assert_eq!(answers(b"fresh"), [Answer::InMemory]);
    assert_eq!(answers(b"zebra"), [Answer::NotInMemory, Answer::OutOfRange]);
    assert_eq!(answers(b"key00000050x"), [Answer::NotInMemory, Answer::RuledOut]);
    assert_eq!(answers(&key(50)), [Answer::NotInMemory, Answer::SeekFound]);

    let (found, covered) = (db.explain(key(50))?, db.explain(key(15))?);
    let table = db.stats().keyspaces[0].runs[0].tables[0].number;
    assert_eq!(found.steps[1].place, Place::Run { index: 0, table: Some(table) });
    assert_eq!(found.value, Some(value(50).into()));
    let drawn = format!("{found:#}");
    assert!(drawn.lines().count() > 8 + found.to_string().lines().count());
    assert!(covered.steps[0].range_deleted && covered.to_string().contains("absent (deleted)"));
    assert!(!db.explain("\x1b[2J")?.to_string().contains('\x1b'));
    assert_eq!(db.stats().lookups, 0);
    Ok(())
}

const LAYERED_KEYS: u64 = 3000;

/// A scan decodes up to 128 rows ahead, so these go far enough to turn and end inside such stretches.
#[test]
fn long_walks_over_overlapping_layers_agree_with_a_btree_map() -> Outcome {
    for seed in 0..quick_or_long(4, 200) {
        println!("seed {seed}");
        let (_scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(4 << 20))?;
        let (rng, mut model) = (&mut Rng::with_seed(seed), fill(&db, 0..LAYERED_KEYS)?);
        let mut snapshots = Vec::new();
        for _ in 0..4 {
            db.flush()?;
            // Each layer has versions that a snapshot must not see.
            overwrite_stretches(&db, &mut model, rng).commit()?;
            snapshots.push((db.snapshot(), model.clone()));
            overwrite_stretches(&db, &mut model, rng).commit()?;
        }
        assert!(db.stats().keyspaces[0].runs.len() > 1, "nothing overlaps");
        for (snapshot, then) in &snapshots {
            assert_walks(snapshot.cursor(&db), then, rng)?;
            assert_ends_meet(|range| snapshot.range(&db, range), then, rng)?;
        }
        let tx = overwrite_stretches(&db, &mut model, rng);
        assert_walks(tx.cursor(&db), &model, rng)?;
        assert_ends_meet(|range| tx.range(&db, range), &model, rng)?;
    }
    Ok(())
}

/// Dense and sparse stretches of plain rows, and here and there a row of each other kind.
fn overwrite_stretches(db: &Db, model: &mut Model, rng: &mut Rng) -> Transaction {
    let mut tx = db.transaction();
    for _ in 0..3 {
        let (start, stride) = (rng.u64(..LAYERED_KEYS), [1, 2, 40][rng.usize(..3)]);
        if rng.u8(..6) == 0 {
            let range = key(start)..key(start + rng.u64(1..200));
            model.retain(|key, _| !range.contains(key));
            tx.delete_range(db, range);
        }
        for number in (start..start + rng.u64(..500)).step_by(stride) {
            let key = [key(number), vec![0; usize::from(rng.u8(..8) == 0)]].concat();
            let value = match rng.u8(..100) {
                0 => noise(rng.u64(..), rng.usize(1000..9000)),
                1 => text(rng.u64(..)).repeat(rng.usize(50..80)),
                2..30 => text(rng.u64(..)),
                _ => noise(rng.u64(..), rng.usize(..20)),
            };
            let fate = rng.u8(..200);
            match fate {
                0 => tx.delete(db, &key),
                1 => tx.put_with_ttl(db, &key, &value, Duration::ZERO),
                2 => tx.put_with_ttl(db, &key, &value, Duration::from_secs(3600)),
                _ => tx.put(db, &key, &value),
            };
            if fate < 2 {
                model.remove(&key)
            } else {
                model.insert(key, value)
            };
        }
    }
    tx
}

fn assert_walks(mut cursor: Cursor, model: &Model, rng: &mut Rng) -> Outcome {
    let expected = Vec::from_iter(model.iter().map(|(key, value)| (&key[..], &value[..])));
    for _ in 0..6 {
        let target = key(rng.u64(..LAYERED_KEYS));
        let mut index = expected.partition_point(|row| row.0 < &target[..]) as isize;
        let mut forward = rng.bool();
        cursor.seek(&target)?;
        for _ in 0..8 {
            for _ in 0..rng.usize(1..600) >> rng.u8(..4) {
                index = (index + if forward { 1 } else { -1 }).clamp(-1, expected.len() as isize);
                let found = if forward { cursor.next()? } else { cursor.prev()? };
                assert_eq!(found, expected.get(index as usize).copied());
            }
            assert_eq!(cursor.current(), expected.get(index as usize).copied());
            forward = !forward;
        }
    }
    Ok(())
}

fn assert_ends_meet(
    scan: impl Fn(Range<Vec<u8>>) -> Iter,
    model: &Model,
    rng: &mut Rng,
) -> Outcome {
    for forward_tenths in [0, 1, 5, 9, 10].repeat(2) {
        let start = rng.u64(..LAYERED_KEYS);
        let range = key(start)..key(start + rng.u64(..1500));
        let (mut expected, mut scan) = (model.range(range.clone()), scan(range));
        loop {
            let (found, expected) = if rng.u8(..10) < forward_tenths {
                (scan.next().transpose()?, expected.next())
            } else {
                (scan.next_back().transpose()?, expected.next_back())
            };
            let found = found.as_ref().map(|(key, value)| (&key[..], &value[..]));
            assert_eq!(found, expected.map(|(key, value)| (&key[..], &value[..])));
            if found.is_none() {
                break;
            }
        }
    }
    Ok(())
}
