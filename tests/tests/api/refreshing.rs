//! A read-only handle that follows a writer step by step, and so reads only what is new.

use fastrand::Rng;
use seekless::{Db, Keyspace};
use seekless_tests::{Model, Outcome, Scratch, assert_holds, key, quick_or_long, rows};
use seekless_tests::{small_buffer, value};

const NAMES: [&str; 3] = ["one", "two", "three"];
const KEYS: u64 = 12;

fn change(db: &Db, name: &str, model: &mut Model, rng: &mut Rng) -> Outcome {
    let keyspace = db.keyspace(name)?;
    let number = rng.u64(..KEYS);
    match rng.u8(..20) {
        0 => db.flush()?,
        1 => {
            db.drop_keyspace(name)?;
            db.keyspace(name)?;
            model.clear();
        }
        2..6 => ingest(&keyspace, model, rng)?,
        6..9 => {
            let range = key(number)..key(number + rng.u64(1..5));
            keyspace.delete_range(range.clone())?;
            model.retain(|key, _| !range.contains(key));
        }
        9..11 => {
            keyspace.delete(key(number))?;
            model.remove(&key(number));
        }
        _ => {
            let value = value(rng.u64(..));
            keyspace.put(key(number), &value)?;
            model.insert(key(number), value);
        }
    }
    Ok(())
}

fn ingest(keyspace: &Keyspace, model: &mut Model, rng: &mut Rng) -> Outcome {
    let mut ingest = keyspace.ingest()?;
    for number in (rng.u64(..3)..KEYS).step_by(3) {
        let value = value(rng.u64(..));
        ingest.put(key(number), &value)?;
        model.insert(key(number), value);
    }
    Ok(ingest.commit()?)
}

#[test]
fn each_refresh_shows_just_what_was_written_and_leaves_snapshots_alone() -> Outcome {
    for seed in 0..quick_or_long(3, 100) {
        let mut rng = Rng::with_seed(seed);
        let (scratch, mut db) = Scratch::with_db(small_buffer())?;
        NAMES.iter().try_for_each(|name| db.keyspace(name).map(drop))?;
        let reader = scratch.open(small_buffer().read_only(true))?;
        let mut models = NAMES.map(|_| Model::new());
        for _ in 0..100 {
            let place = rng.usize(..NAMES.len());
            let followed = reader.keyspace(NAMES[place])?;
            let snapshot = reader.snapshot();
            let before = Vec::from_iter(models[place].clone());
            for _ in 0..rng.u8(..4) {
                let place = rng.usize(..NAMES.len());
                change(&db, NAMES[place], &mut models[place], &mut rng)?;
            }
            if rng.u8(..30) == 0 {
                db.close()?;
                db = scratch.open(small_buffer())?;
            }
            assert_eq!(rows(followed.iter())?, before);

            reader.refresh()?;
            for (name, model) in NAMES.iter().zip(&models) {
                let keyspace = reader.keyspace(name)?;
                assert_holds(&keyspace, model);
                for key in (0..KEYS).map(key) {
                    assert_eq!(keyspace.contains(&key)?, model.contains_key(&key), "seed {seed}");
                }
            }
            let is_dropped = followed.get("any").is_err();
            if !is_dropped {
                assert_eq!(rows(snapshot.iter(&followed))?, before, "seed {seed}");
            }
        }
    }
    Ok(())
}
