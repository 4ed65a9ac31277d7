//! A large value is compressed once, and the log and its value file hold the same bytes.

use std::time::Duration;

use seekless::sim::Simulation;
use seekless::{Change, Db, KeyspaceOptions, Options};
use seekless_tests::{Model, Outcome, Scratch, assert_fails, assert_holds, flip_bit, key, noise};

use crate::compressible;

const HOUR: Duration = Duration::from_secs(3600);

/// Writes eight values of `len` bytes, in each way that is logged.
fn write_each_way(db: &Db, len: usize) -> Outcome<Model> {
    let model: Model = (0..8).map(|number| (key(number), compressible(number, len))).collect();
    for (number, (key, value)) in model.iter().enumerate() {
        match number % 5 {
            0 => db.put(key, value)?,
            1 => db.put_with_ttl(key, value, HOUR)?,
            2 => assert!(db.compare_and_swap(key, None, Some(value))?),
            3 => {
                let mut batch = db.batch();
                batch.put(db, key, value);
                assert!(batch.size_bytes() > len);
                batch.commit()?;
            }
            _ => {
                let mut transaction = db.transaction();
                transaction.put(db, key, value);
                assert!(transaction.get(db, key)?.unwrap() == *value);
                transaction.commit()?;
            }
        }
    }
    Ok(model)
}

#[test]
fn values_that_halve_are_written_little_more_than_once() -> Outcome {
    for len in [4000, 100_000, 1_000_000] {
        let (scratch, db) = Scratch::with_db(Options::default())?;
        let model = write_each_way(&db, len)?;
        assert_holds(&db, &model);
        let killed = scratch.copy();
        db.flush()?;
        let written = db.stats().logged_bytes + scratch.size_bytes(".values");
        assert!(written < 8 * len as u64 * 12 / 10, "{written} bytes for values of {len}");
        assert_holds(&db, &model);

        assert_holds(&*killed.open(Options::default().read_only(true))?, &model);
        let recovered = killed.open(Options::default())?;
        assert_holds(&recovered, &model);
        assert_eq!(killed.size_bytes(".values"), scratch.size_bytes(".values"));
        let mut cursor = recovered.cursor();
        cursor.seek(key(1))?;
        assert!(cursor.expires_at().is_some());
        recovered.verify()?;
    }
    Ok(())
}

#[test]
fn a_keyspace_without_compression_logs_its_values_as_they_are() -> Outcome {
    let (scratch, db) = Scratch::with_db(Options::default())?;
    let plain = db.keyspace_with("plain", KeyspaceOptions::default().compression(false))?;
    plain.put("zeros", vec![0; 50_000])?;
    db.flush()?;
    assert!(db.stats().logged_bytes > 50_000 && scratch.size_bytes(".values") > 50_000);
    Ok(())
}

#[test]
fn a_watcher_gets_whole_values_and_is_charged_for_them() -> Outcome {
    let (_scratch, db) = Scratch::with_db(Options::default())?;
    let mut watcher = db.watch("")?;
    for (key, value) in write_each_way(&db, 5000)? {
        let change = watcher.next_timeout(Duration::ZERO);
        assert!(
            matches!(change, Some(Change::Put { key: seen, value: whole, .. }) if seen == key && whole == value)
        );
    }
    for number in 0..12 {
        db.put(key(number), vec![0; 1 << 20])?;
    }
    let mut changes = std::iter::from_fn(|| watcher.next_timeout(Duration::ZERO));
    assert!(changes.any(|change| matches!(change, Change::Lagged { .. })));
    Ok(())
}

#[test]
fn damage_to_a_logged_value_is_refused() -> Outcome {
    let (scratch, db) = Scratch::with_db(Options::default())?;
    write_each_way(&db, 20_000)?;
    let killed = scratch.copy();
    flip_bit(&killed.files(".wal")[0], 5000);
    assert_fails!(killed.open(Options::default()), Corrupt { .. });
    Ok(())
}

#[test]
fn a_full_disk_refuses_whole_values_and_loses_none() -> Outcome {
    for (seed, len) in (0..).zip([3000, 20_000, 300_000]) {
        let simulation = Simulation::new(seed);
        simulation.set_capacity_bytes(4 << 20);
        let open = || simulation.open("db", Options::default().write_buffer_bytes(512 << 10));
        let value =
            |number| if number % 4 == 0 { noise(number, len) } else { compressible(number, len) };
        let db = open()?;
        let mut model = Model::new();
        for number in 0.. {
            match db.put(key(number), value(number)) {
                Ok(()) => model.insert(key(number), value(number)),
                Err(error) if error.is_disk_full() => break,
                Err(error) => return Err(error.into()),
            };
        }
        assert!(model.len() * len > 2 << 20, "only {} values fitted", model.len());
        simulation.cut_power();
        drop(db);

        let db = open()?;
        assert_holds(&db, &model);
        assert_eq!(db.iter().try_count()?, model.len());
        db.delete_range::<&[u8]>(..)?;
        db.wait_idle()?;
        db.put(key(1), value(1))?;
        assert_holds(&db, &Model::from([(key(1), value(1))]));
    }
    Ok(())
}
