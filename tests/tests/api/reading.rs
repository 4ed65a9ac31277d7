//! Scans, cursors and `explain`.

use seekless::{Outcome as Answer, Place};
use seekless_tests::{Outcome, Scratch, fill, key, rows, small_buffer, value};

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
