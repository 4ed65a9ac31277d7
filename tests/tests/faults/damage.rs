//! Damage is never taken for the end of the data, and opening then changes nothing.

use std::fs;

use seekless::Options;
use seekless_tests::{Outcome, Scratch, Specimen, assert_fails, assert_holds, edit_file, fill};
use seekless_tests::{flip_bit, key, small_buffer};

#[track_caller]
fn assert_refused(scratch: &Scratch, culprit: &str) {
    let before = scratch.contents();
    for read_only in [false, true] {
        let opened = scratch.open(small_buffer().read_only(read_only));
        assert_fails!(opened, Corrupt { file, .. } if file.to_string_lossy().ends_with(culprit));
    }
    assert!(scratch.contents() == before, "opening changed the folder");
}

fn offset_of(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

#[test]
fn a_flipped_bit_in_any_synced_record_is_corruption() -> Outcome {
    for (records, damaged) in [(1000, &[9, 999][..]), (3, &[0, 1, 2])] {
        let (scratch, db) = Scratch::with_db(Options::default())?;
        fill(&db, 0..records)?;
        for &number in damaged {
            let killed = scratch.copy();
            let log = &killed.files(".wal")[0];
            flip_bit(log, offset_of(&fs::read(log)?, &key(number)) as u64);
            assert_refused(&killed, ".wal");
        }
    }
    Ok(())
}

#[test]
fn any_missing_or_emptied_file_is_corruption() -> Outcome {
    let specimen = Specimen::build()?;
    for name in specimen.files.keys() {
        let scratch = Scratch::holding(&specimen.files);
        fs::write(scratch.path().join(name), "")?;
        assert_refused(&scratch, name);
        fs::remove_file(scratch.path().join(name))?;
        assert_refused(&scratch, name);
    }
    Ok(())
}

#[test]
fn a_file_cut_short_or_copied_over_another_is_corruption() -> Outcome {
    let specimen = Specimen::build()?;
    for name in specimen.files.keys().filter(|name| !name.ends_with(".wal")) {
        let scratch = Scratch::holding(&specimen.files);
        edit_file(&scratch.path().join(name), |bytes| bytes.truncate(bytes.len() - 1));
        assert_refused(&scratch, name);
    }
    for kind in [".table", ".wal"] {
        let scratch = Scratch::holding(&specimen.files);
        fs::copy(&scratch.files(kind)[1], &scratch.files(kind)[0])?;
        assert_refused(&scratch, kind);
    }
    Ok(())
}

#[test]
fn a_scan_gives_every_row_before_the_damage_even_where_that_is_overwritten() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(8 << 20))?;
    fill(&db, 0..2000)?;
    db.flush()?;
    flip_bit(&scratch.files(".table")[0], 2 * 4096 + 1000);
    let readable = || db.iter().take_while(Result::is_ok).count();
    let before = readable();
    assert!((1..2000).contains(&before));
    (0..2000).try_for_each(|number| db.put(key(number), "newer"))?;
    assert_eq!(readable(), before);
    Ok(())
}

#[test]
fn a_count_over_damage_is_an_error() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(8 << 20))?;
    fill(&db, 0..2000)?;
    db.flush()?;
    assert_eq!(db.iter().try_count()?, 2000);
    let table = &scratch.files(".table")[0];
    flip_bit(table, 2 * 4096 + 1000);
    assert_fails!(db.iter().try_count(), Corrupt { file, .. } if file == *table);
    assert_eq!(db.range(key(1500)..).try_count()?, 500);
    Ok(())
}

#[test]
fn a_torn_tail_leaves_a_prefix_and_new_writes_last() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let mut model = fill(&db, 0..20)?;
    db.put("torn", "value")?;
    let killed = scratch.copy();
    edit_file(&killed.files(".wal")[0], |log| log.truncate(offset_of(log, b"torn") + 2));

    let db = killed.open(small_buffer())?;
    model.extend(fill(&db, 20..30)?);
    db.wait_idle()?;
    assert_holds(&*killed.copy().open(small_buffer())?, &model);
    Ok(())
}
