//! Ingests and bulk loads.

use std::time::{Duration, SystemTime};

use seekless_tests::{Model, Outcome, Scratch, assert_fails, assert_holds, fill, key, noise};
use seekless_tests::{small_buffer, text};

fn small_or_large(number: u64) -> Vec<u8> {
    if number.is_multiple_of(500) { noise(number, 4000) } else { text(number) }
}

#[test]
fn ingested_rows_appear_at_once_between_earlier_and_later_writes() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let mut ingest = db.ingest()?;
    let loaded: Model = (100..5000).map(|number| (key(number), small_or_large(number))).collect();
    loaded.iter().try_for_each(|(key, value)| ingest.put(key, value))?;
    let mut model = fill(&db, 0..200)?;
    db.delete_range(key(1000)..)?;
    assert_holds(&db, &model);
    let (before, logged_bytes) = (db.snapshot(), db.stats().logged_bytes);
    ingest.commit()?;
    assert_eq!(db.stats().logged_bytes, logged_bytes);
    model.extend(loaded);
    model.extend(fill(&db, 4990..5010)?);

    assert_holds(&db, &model);
    db.wait_idle()?;
    assert_holds(&*scratch.copy().open(small_buffer())?, &model);
    db.compact()?;
    assert_holds(&db, &model);
    assert_eq!(before.iter(&db).count(), 200);
    Ok(())
}

#[test]
fn a_key_out_of_order_is_named_and_the_ingest_goes_on() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.ingest()?.commit()?;
    let mut ingest = db.ingest()?;
    ingest.put("", "first")?;
    ingest.put("plum", "purple")?;
    assert_fails!(ingest.put("plum", ""), InvalidArgument { .. });
    assert_fails!(ingest.put("apple", ""), InvalidArgument { reason } if reason.contains("apple"));
    assert_fails!(ingest.put(vec![b'z'; 1 << 16], ""), TooLarge { .. });
    ingest.put_until("quince", "gone", SystemTime::UNIX_EPOCH)?;
    ingest.put_until("rowan", "red", SystemTime::now() + Duration::from_secs(3600))?;
    ingest.commit()?;
    assert_eq!(Vec::from_iter(db.iter().map(|row| row.unwrap().1)), ["first", "purple", "red"]);
    Ok(())
}

#[test]
fn a_bulk_load_sorts_across_keyspaces_and_the_later_row_wins() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let keyspaces = [db.keyspace("even")?, db.keyspace("odd")?];
    let mut models = [fill(&keyspaces[0], 0..100)?, Model::new()];
    let (mut load, mut rng) = (db.bulk_load()?, fastrand::Rng::with_seed(1));
    for turn in 0..12_000 {
        let (side, key) = (turn as usize % 2, key(rng.u64(..4000)));
        load.put(&keyspaces[side], &key, small_or_large(turn))?;
        models[side].insert(key, small_or_large(turn));
    }
    assert_eq!(keyspaces[1].iter().count(), 0);
    load.commit()?;
    (0..2).for_each(|side| assert_holds(&keyspaces[side], &models[side]));
    db.compact()?;
    db.close()?;
    assert_holds(&scratch.open(small_buffer())?.keyspace("even")?, &models[0]);
    Ok(())
}

#[test]
fn an_abandoned_load_leaves_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let (before, mut ingest, mut load) = (scratch.files(""), db.ingest()?, db.bulk_load()?);
    for number in 0..5000 {
        ingest.put(key(number), small_or_large(number))?;
        load.put(&db, key(number), small_or_large(number))?;
    }
    assert!(!scratch.files(".table").is_empty() && !scratch.files(".values").is_empty());
    let killed = scratch.copy();
    drop((ingest, load));
    db.wait_idle()?;
    assert_eq!((scratch.files(""), db.iter().count()), (before, 0));
    assert_eq!(killed.open(small_buffer())?.iter().count(), 0);
    assert_eq!(killed.size_bytes(".table") + killed.size_bytes(".values"), 0);
    Ok(())
}

#[test]
fn a_load_into_a_dropped_keyspace_fails_and_leaves_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let mut ingest = db.keyspace("pets")?.ingest()?;
    ingest.put("cat", "")?;
    db.drop_keyspace("pets")?;
    assert_fails!(ingest.commit(), NoKeyspace { .. });
    db.put("still", "writable")?;
    db.wait_idle()?;
    assert!(scratch.files(".table").is_empty());
    Ok(())
}
