//! A table that claims a row too many stands in for a compaction that loses one.

use seekless_tests::{Model, Outcome, Scratch, assert_fails, assert_holds};
use seekless_tests::{key, small_buffer, value};

use crate::decode_all;
use crate::encode::{Field, Files, Wrap, encode_all};

/// A closed database with `runs` tables whose keys interleave. The oldest has the wrong count.
fn miscounted(runs: u64) -> Outcome<(Scratch, Model)> {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    db.pause_background_work()?;
    let mut model = Model::new();
    for run in 0..runs {
        for number in (0..100).map(|row| row * runs + run) {
            db.put(key(number), value(number))?;
            model.insert(key(number), value(number));
        }
        db.flush()?;
    }
    db.close()?;

    let mut fields = decode_all(&scratch.contents());
    let table = fields.iter_mut().find(|(name, _)| name.ends_with(".table"));
    let Some((_, Field::Group(Wrap::Table { blocks, .. }, frames))) = table else { panic!() };
    let Field::Group(_, properties) = &mut frames[*blocks] else { panic!() };
    let keys = properties.iter_mut().find(|field| matches!(field, Field::Varint(_)));
    let Some(Field::Varint(keys @ 100)) = keys else { panic!() };
    *keys += 1;
    Ok((Scratch::holding(&encode_all(&fields)), model))
}

fn tables(scratch: &Scratch) -> Files {
    scratch.contents().into_iter().filter(|(name, _)| name.ends_with(".table")).collect()
}

#[test]
fn a_violation_fails_the_caller_and_deletes_nothing() -> Outcome {
    let (scratch, model) = miscounted(2)?;
    let before = tables(&scratch);
    let db = scratch.open(small_buffer())?;
    db.pause_background_work()?;
    assert_fails!(db.compact(), Invariant { .. });
    assert!(tables(&scratch) == before);
    assert_holds(&db, &model);
    db.put("later", "")?;
    Ok(())
}

#[test]
fn a_violation_in_the_background_stops_writes_and_deletes_nothing() -> Outcome {
    let (scratch, model) = miscounted(12)?;
    let before = tables(&scratch);
    let db = scratch.open(small_buffer())?;
    assert!(db.wait_idle().is_err());
    assert_fails!(
        db.put("later", ""),
        Stopped { cause } if matches!(*cause, seekless::Error::Invariant { .. })
    );
    assert_holds(&db, &model);
    drop(db);
    let after = tables(&scratch);
    assert!(before.iter().all(|(name, bytes)| after.get(name) == Some(bytes)));
    let reader = scratch.open(small_buffer().read_only(true))?;
    assert_holds(&reader, &model);
    Ok(())
}
