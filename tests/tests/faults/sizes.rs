//! Every size makes a round trip, or is refused before anything is logged.

use seekless::{Db, MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use seekless_tests::{Model, Outcome, Scratch, assert_fails, assert_holds, noise};
use seekless_tests::{rows, small_buffer};

#[test]
fn awkward_keys_and_values_make_a_round_trip() -> Outcome {
    let key_lens = [0, 1, 2, 8, 9, 24, 25, 4096, MAX_KEY_BYTES - 1, MAX_KEY_BYTES];
    let value_lens = [0, 1, 25, 2047, 2048, 16 << 10, 200_000].into_iter().cycle();
    let keys = [0, b'k', 0xff].into_iter().flat_map(|byte| key_lens.map(|len| vec![byte; len]));
    let model: Model = keys.zip(value_lens).map(|(key, len)| (key, noise(1, len))).collect();
    let check = |db: &Db| {
        assert_holds(db, &model);
        for prefix in model.keys().chain([&vec![b'j', 0xff], &vec![0xff; MAX_KEY_BYTES + 1]]) {
            let expected = model.keys().filter(|key| key.starts_with(prefix)).count();
            assert_eq!(rows(db.prefix(prefix).rev()).unwrap().len(), expected);
        }
    };
    for buffer_bytes in [64 << 10, 64 << 20] {
        let options = small_buffer().write_buffer_bytes(buffer_bytes);
        let (scratch, db) = Scratch::with_db(options.clone())?;
        model.iter().try_for_each(|(key, value)| db.put(key, value))?;
        check(&db);
        db.wait_idle()?;
        let killed = scratch.copy();
        let db = killed.open(options)?;
        db.compact()?;
        check(&db);
        db.verify()?;
        let longest = vec![0xff; MAX_KEY_BYTES];
        db.delete_range(longest.clone()..=longest)?;
        db.flush()?;
        assert_eq!(db.iter().count(), model.len() - 1);
    }
    Ok(())
}

#[test]
fn a_key_past_the_limit_is_refused_before_logging() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let long = vec![1; MAX_KEY_BYTES + 1];
    assert_fails!(db.put(&long, ""), TooLarge { what: "key", limit_bytes: MAX_KEY_BYTES, .. });
    assert_fails!(db.delete(&long), TooLarge { .. });
    assert_fails!(db.merge(&long, ""), TooLarge { .. });
    assert_fails!(db.delete_range(&long[..]..), TooLarge { .. });
    assert_fails!(db.compare_and_swap(&long, None, None), TooLarge { .. });
    assert_fails!(db.bulk_load()?.put(&db, &long, ""), TooLarge { .. });
    let mut batch = db.batch();
    batch.put(&db, "fine", "");
    batch.put(&db, &long, "");
    assert_fails!(batch.commit(), TooLarge { .. });
    assert_eq!((db.stats().logged_bytes, db.iter().count()), (0, 0));
    Ok(db.put("still", "writable")?)
}

#[test]
#[ignore = "takes about 8 GiB of memory"]
fn the_largest_value_and_batch_make_a_round_trip() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let bytes = noise(0, MAX_VALUE_BYTES + 1);
    let (largest, rest) = (&bytes[1..], &bytes[..MAX_BATCH_BYTES - MAX_VALUE_BYTES - 100]);
    assert_fails!(db.put("a", &bytes), TooLarge { what: "value", .. });
    let commit = |second: &[u8]| {
        let mut batch = db.batch();
        batch.put(&db, "a", largest);
        batch.put(&db, "b", second);
        batch.commit()
    };
    assert_fails!(commit(largest), TooLarge { what: "batch", .. });
    assert_eq!(db.stats().logged_bytes, 0);
    commit(rest)?;
    let holds_both = |db: &Db| {
        Ok::<_, seekless::Error>(db.get("a")?.unwrap() == largest && db.get("b")?.unwrap() == rest)
    };
    assert!(holds_both(&scratch.open(small_buffer().read_only(true))?)?);
    db.close()?;
    assert!(holds_both(&scratch.open(small_buffer())?)?);
    Ok(())
}
