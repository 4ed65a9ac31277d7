use seekless::{Db, Options};
use seekless_tests::{Outcome, Scratch, released, small_buffer};

use crate::workload::Workload;

#[test]
fn every_way_of_opening_finds_the_same_position() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let reader = scratch.open(small_buffer().read_only(true))?;
    db.pause_background_work()?;
    let mut workload = Workload::new(1);
    for _ in 0..12 {
        workload.commits(&db, 15)?;
        let position = workload.position();
        assert_eq!((db.position(), db.snapshot().position()), (position, position));

        let earlier = (reader.position(), reader.snapshot());
        reader.refresh()?;
        assert_eq!(earlier.1.position(), earlier.0);
        assert_eq!(reader.snapshot().position(), position);
        let killed = scratch.copy();
        let checkpoint = Scratch::empty();
        reader.checkpoint(checkpoint.path())?;
        for other in [&reader, &killed.open(small_buffer())?, &checkpoint.open(small_buffer())?] {
            assert_eq!(other.position(), position);
            workload.assert_holds_its_position(other);
        }
    }
    db.close()?;
    assert_eq!(scratch.open(small_buffer())?.position(), workload.position());
    Ok(())
}

#[test]
fn a_checkpoint_with_no_rows_left_keeps_its_position_and_gets_its_own_id() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    db.put("apple", "red")?;
    db.delete("apple")?;
    db.compact()?;
    let copy = Scratch::empty();
    db.checkpoint(copy.path())?;
    let checkpoint = copy.open(small_buffer())?;
    assert_eq!(checkpoint.position(), 2);

    let id = db.id();
    assert_ne!(checkpoint.id(), id);
    db.close()?;
    assert_eq!(scratch.open(small_buffer())?.id(), id);
    Ok(())
}

#[test]
fn a_write_that_changes_nothing_takes_no_position() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.batch().commit()?;
    db.keyspace("users")?.ingest()?.commit()?;
    db.drop_keyspace("never made")?;
    assert_eq!(db.position(), 0);
    Ok(())
}

#[test]
fn the_upgrade_from_format_1_keeps_the_position() -> Outcome {
    let scratch = Scratch::copy_of(&released::format_1());
    let before = Db::open_with(scratch.path(), Options::default().read_only(true))?;
    let db = Db::open(scratch.path())?;
    assert!(before.position() > 0);
    assert_eq!(db.position(), before.position());
    assert_eq!(before.id(), 0);
    assert_ne!(db.id(), 0);
    Ok(())
}
