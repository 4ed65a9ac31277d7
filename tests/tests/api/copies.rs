//! Checkpoints and read-only handles.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use seekless::{Db, Options};
use seekless_tests::child::{self, Child};
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, fill, key, noise, number_in};
use seekless_tests::{quick_or_long, rows, small_buffer};

fn read_only() -> Options {
    small_buffer().read_only(true)
}

#[test]
fn a_checkpoint_is_linked_whole_and_independent() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let mut model = fill(&db, 0..3000)?;
    db.put("large", noise(0, 9000))?;
    model.insert(b"large".into(), noise(0, 9000));
    let pets = fill(&db.keyspace("pets")?, 0..5)?;
    let backup = Scratch::empty();
    db.checkpoint(backup.path())?;
    assert_eq!(backup.files(".values")[0].metadata()?.nlink(), 2);
    db.delete_range::<&[u8]>(..)?;
    db.compact()?;

    let copy = backup.open(small_buffer())?;
    copy.verify()?;
    assert_holds(&copy, &model);
    assert_holds(&copy.keyspace("pets")?, &pets);
    copy.put("only here", "")?;
    assert_eq!(db.iter().count(), 0);
    Ok(())
}

#[test]
fn a_checkpoint_never_overwrites() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let model = fill(&db, 0..10)?;
    let taken = Scratch::holding(&[("notes.txt".into(), b"mine".into())].into());
    let before = taken.contents();
    assert_fails!(db.checkpoint(taken.path()), InvalidArgument { .. });
    assert_fails!(db.checkpoint(scratch.path()), InvalidArgument { .. });
    assert_fails!(db.checkpoint(taken.path().join("notes.txt")), Io { .. });
    assert_eq!(taken.contents(), before);
    assert_fails!(scratch.open(small_buffer()), Locked { .. });
    assert_holds(&db, &model);
    Ok(())
}

#[test]
fn a_read_only_handle_sees_the_log_and_writes_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let model = fill(&db, 0..2000)?;
    db.wait_idle()?;
    let (killed, backup) = (scratch.copy(), Scratch::empty());
    let before = killed.contents();
    let reader = killed.open(read_only().filter_budget_bytes(500))?;
    assert_holds(&reader, &model);
    assert!(reader.stats().filter_bytes <= 500 && reader.stats().memtable_bytes > 0);
    assert_fails!(reader.put("key", ""), ReadOnly { .. });
    assert_fails!(reader.delete_range("a"..), ReadOnly { .. });
    assert_fails!(reader.compare_and_swap("key", None, None), ReadOnly { .. });
    assert_fails!(reader.ingest(), ReadOnly { .. });
    assert_fails!(reader.bulk_load(), ReadOnly { .. });
    assert_fails!(reader.compact(), ReadOnly { .. });
    assert_fails!(reader.drop_keyspace("pets"), ReadOnly { .. });
    assert_fails!(reader.keyspace("pets"), NoKeyspace { .. });
    reader.verify()?;
    reader.checkpoint(backup.path())?;
    reader.close()?;
    assert!(killed.contents() == before);
    assert_holds(&*backup.open(small_buffer())?, &model);
    Ok(())
}

#[test]
fn a_read_only_handle_creates_no_database() {
    let scratch = Scratch::empty();
    assert_fails!(scratch.open(read_only()), NoDatabase { .. });
    assert_fails!(Db::open_with(scratch.path().join("missing"), read_only()), NoDatabase { .. });
    assert!(scratch.files("").is_empty());
}

#[test]
fn a_reader_keeps_its_instant_until_it_refreshes() -> Outcome {
    for mapped_files in [0, 1000] {
        let (scratch, db) = Scratch::with_db(small_buffer())?;
        let old = fill(&db, 0..2000)?;
        db.keyspace("dropped")?;
        let reader = scratch.open(read_only().max_mapped_files(mapped_files))?;
        let (snapshot, dropped) = (reader.snapshot(), reader.keyspace("dropped")?);
        db.delete_range::<&[u8]>(..)?;
        db.drop_keyspace("dropped")?;
        db.compact()?;
        db.wait_idle()?;
        let new = fill(&db, 5000..5010)?;
        db.keyspace("added")?.put("key", "")?;

        assert_holds(&reader, &old);
        reader.refresh()?;
        assert_holds(&reader, &new);
        assert!(rows(snapshot.iter(&reader))? == Vec::from_iter(old));
        assert_fails!(dropped.get("key"), NoKeyspace { .. });
        let added = reader.keyspace("added")?;
        assert!(added.contains("key")? && !snapshot.contains(&added, "key")?);
    }
    Ok(())
}

#[test]
fn a_reader_is_consistent_beside_a_writer_in_another_process() -> Outcome {
    if let Some(folder) = child::folder() {
        return count_for_ever(&folder);
    }
    let scratch = Scratch::empty();
    let mut writer = Child::start(scratch.path());
    writer.next_report().unwrap();
    let (reader, mut seen) = (scratch.open(read_only())?, 0);
    let other = reader.keyspace("other")?;
    for round in 0..quick_or_long(100, 3000) {
        let acknowledged = writer.next_report().unwrap();
        reader.refresh()?;
        let count = number_in(reader.get("count")?);
        assert!(count >= acknowledged.max(seen), "{count} after {acknowledged} and {seen}");
        assert_eq!(number_in(other.get("count")?), count);
        assert_eq!(reader.prefix("key").count() as i64, count.min(500));
        seen = count;
        if round % 10 == 0 {
            scratch.open(read_only())?.verify()?;
        }
    }
    writer.kill();
    Ok(())
}

fn count_for_ever(folder: &Path) -> Outcome {
    let db = Db::open_with(folder, small_buffer())?;
    let other = db.keyspace("other")?;
    for count in 1..i64::MAX {
        let mut batch = db.batch();
        batch.put(&db, "count", count.to_le_bytes());
        batch.put(&db, key(count as u64 % 500), noise(count as u64, 200));
        batch.put(&other, "count", count.to_le_bytes());
        batch.commit()?;
        if count % 100 == 0 {
            child::report(count);
        }
    }
    Ok(())
}
