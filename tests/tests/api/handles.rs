//! Opening, closing, keyspaces and options.

use seekless::*;
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, fill, small_buffer};

/// Handles can be kept and sent anywhere, or this does not compile.
const _: () = {
    const fn owned<T: Send + std::fmt::Debug + 'static>() {}
    const fn shared<T: Send + Sync + Clone + std::fmt::Debug + 'static>() {}
    shared::<(Db, Keyspace, Snapshot, Live, Bounds, Savepoint, Bytes, Error)>();
    shared::<(Options, KeyspaceOptions, MergeOperator, Stats, Explanation, SalvageReport)>();
    owned::<(Batch, Transaction, Iter, Cursor, Ingest, BulkLoad, Watcher)>();
};

#[test]
fn opening_creates_missing_folders() -> Outcome {
    let scratch = Scratch::empty();
    let path = scratch.path().join("a/b c/données");
    Db::open(&path)?.put("apple", "red")?;
    let db = Db::open(&path)?;
    assert_eq!(db.get("apple")?.unwrap(), "red");
    assert_eq!(db.path().canonicalize()?, path.canonicalize()?);
    Ok(())
}

#[test]
fn a_file_in_place_of_the_folder_is_named_and_kept() -> Outcome {
    let scratch = Scratch::empty();
    let path = scratch.path().join("notes.txt");
    std::fs::write(&path, "mine")?;
    let error = Db::open(&path).unwrap_err();
    assert!(matches!(error, Error::Io { .. }) && error.to_string().contains("notes.txt"));
    assert_eq!(std::fs::read(&path)?, b"mine");
    Ok(())
}

#[test]
fn bad_options_are_refused_before_anything_is_made() {
    let (scratch, options) = (Scratch::empty(), Options::default);
    let bits = [-1.0, 64.1, f64::NAN].map(|bits| options().filter_bits_per_key(bits));
    let rates = [0.0, 1.0, f64::NAN].map(|rate| options().filter_false_positive_rate(rate));
    for bad in bits.into_iter().chain(rates).chain([options().write_buffer_bytes(1023)]) {
        assert_fails!(scratch.open(bad), InvalidArgument { .. });
    }
    assert!(scratch.files("").is_empty());
}

#[test]
fn options_at_their_extremes_work() -> Outcome {
    let extremes = [
        small_buffer().write_buffer_bytes(1024),
        small_buffer().write_buffer_bytes(usize::MAX),
        small_buffer().filter_bits_per_key(0.0),
        small_buffer().filter_bits_per_key(0.01),
        small_buffer().filter_bits_per_key(64.0),
        small_buffer().filter_false_positive_rate(1e-6),
        small_buffer().filter_false_positive_rate(0.999),
        small_buffer().filter_budget_bytes(0),
        small_buffer().filter_budget_bytes(usize::MAX),
        small_buffer().max_mapped_files(1),
    ];
    for options in extremes {
        let (_scratch, db) = Scratch::with_db(options)?;
        let model = fill(&db, 0..700)?;
        db.flush()?;
        db.wait_idle()?;
        assert_holds(&db, &model);
    }
    Ok(())
}

#[test]
fn any_handle_keeps_the_database_open_until_it_is_dropped() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    db.put("apple", "red")?;
    let mut rows = db.iter();
    drop(db);
    assert_fails!(scratch.open(small_buffer()), Locked { .. });
    assert_eq!(rows.next().unwrap()?.1, "red");
    drop(rows);
    assert!(scratch.open(small_buffer())?.contains("apple")?);
    Ok(())
}

#[test]
fn closing_unlocks_and_fails_every_other_handle() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let model = fill(&db, 0..10)?;
    let (snapshot, mut batch, mut ingest) = (db.snapshot(), db.batch(), db.ingest()?);
    batch.put(&db, "late", "");
    ingest.put("late", "")?;
    db.close()?;
    db.close()?;
    let reopened = scratch.open(small_buffer())?;

    assert_fails!(db.get("key"), Closed { .. });
    assert_fails!(db.put("late", ""), Closed { .. });
    assert_fails!(db.iter().next().unwrap(), Closed { .. });
    assert_fails!(snapshot.get(&db, "key"), Closed { .. });
    assert_fails!(batch.commit(), Closed { .. });
    assert_fails!(ingest.commit(), Closed { .. });
    assert_fails!(db.keyspace("other"), Closed { .. });
    assert_fails!(db.watch(""), Closed { .. });
    for call in [Db::sync, Db::flush, Db::wait_idle, Db::compact, Db::verify, Db::refresh] {
        assert_fails!(call(&db), Closed { .. });
    }
    drop((db, snapshot));
    assert_holds(&reopened, &model);
    Ok(reopened.verify()?)
}

#[test]
fn an_ingest_left_over_from_a_closed_opening_cannot_harm_the_next() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let mut ingest = db.ingest()?;
    ingest.put("a", "")?;
    db.close()?;
    let reopened = scratch.open(small_buffer())?;
    let mut puts = (0..5000).map(|number| ingest.put(seekless_tests::key(number), [7; 100]));
    assert_fails!(puts.try_for_each(|put| put).and_then(|()| ingest.commit()), Closed { .. });
    let model = fill(&reopened, 0..5000)?;
    reopened.close()?;
    assert_holds(&*scratch.open(small_buffer())?, &model);
    Ok(())
}

#[test]
fn keyspaces_are_apart_and_last() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let long_name = "n".repeat(MAX_NAME_BYTES);
    for name in ["zebra", "../a/\0", &long_name] {
        db.keyspace(name)?.put("name", name)?;
    }
    assert_fails!(db.keyspace(""), InvalidArgument { .. });
    assert_fails!(db.keyspace(&format!("{long_name}n")), TooLarge { .. });
    drop(db);

    let db = scratch.open(small_buffer())?;
    assert_eq!(db.keyspace_names(), ["../a/\0", DEFAULT_KEYSPACE, &long_name, "zebra"]);
    assert_eq!(db.keyspace("zebra")?.get("name")?.unwrap(), "zebra");
    assert_eq!(db.get("name")?, None);
    Ok(())
}

#[test]
fn a_dropped_keyspace_frees_its_files_and_never_comes_back() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let old = db.keyspace("pets")?;
    fill(&old, 0..2000)?;
    let (snapshot, mut batch) = (db.snapshot(), db.batch());
    batch.put(&db, "with it", "");
    batch.put(&old, "late", "");
    db.drop_keyspace("pets")?;
    db.drop_keyspace("pets")?;
    assert_fails!(db.drop_keyspace(DEFAULT_KEYSPACE), InvalidArgument { .. });

    assert_eq!(db.keyspace("pets")?.iter().count(), 0);
    assert_fails!(old.get("key"), NoKeyspace { .. });
    assert_fails!(old.put("key", ""), NoKeyspace { .. });
    assert_fails!(snapshot.get(&old, "key"), NoKeyspace { .. });
    assert_fails!(batch.commit(), NoKeyspace { .. });
    assert!(!db.contains("with it")?);
    db.wait_idle()?;
    assert_eq!(scratch.size_bytes(".table"), 0);
    assert_eq!(scratch.copy().open(small_buffer())?.keyspace("pets")?.iter().count(), 0);
    Ok(())
}

#[test]
fn a_keyspace_of_another_database_is_refused() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let (_other_scratch, other) = Scratch::with_db(small_buffer())?;
    let mut batch = db.batch();
    batch.put(&db, "ours", "");
    batch.put(&other, "theirs", "");
    assert_fails!(batch.commit(), InvalidArgument { .. });
    assert_fails!(db.snapshot().get(&other, "key"), InvalidArgument { .. });
    assert_fails!(db.transaction().iter(&other).next().unwrap(), InvalidArgument { .. });
    assert_fails!(db.bulk_load()?.put(&other, "key", ""), InvalidArgument { .. });
    assert_eq!(db.iter().count() + other.iter().count(), 0);
    Ok(())
}

#[test]
fn a_batch_applies_in_order_and_only_when_committed() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.batch().put(&db, "dropped", "");
    db.batch().commit()?;
    let mut batch = db.batch();
    assert!(batch.is_empty());
    batch.put(&db, "a", "1");
    batch.put(&db, "b", "1");
    batch.delete_range(&db, "a".."c");
    batch.put(&db, "b", "2");
    assert_eq!((batch.len(), db.iter().count()), (4, 0));
    batch.commit_with(Durability::PowerLoss)?;
    assert_holds(&db, &[(b"b".into(), b"2".into())].into());
    Ok(())
}

#[test]
fn without_create_if_missing_only_an_existing_database_opens() -> Outcome {
    let existing_only = || small_buffer().create_if_missing(false);
    let scratch = Scratch::empty();
    assert_fails!(scratch.open(existing_only()), NoDatabase { .. });
    assert_fails!(Db::open_with(scratch.path().join("a/b"), existing_only()), NoDatabase { .. });
    assert!(scratch.files("").is_empty());

    let mut model = fill(&*scratch.open(small_buffer())?, 0..10)?;
    let db = scratch.open(existing_only())?;
    model.extend(fill(&db, 10..20)?);
    assert_holds(&db, &model);
    Ok(())
}

#[test]
fn existing_keyspace_creates_nothing() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let reader = scratch.open(small_buffer().read_only(true))?;
    let before = scratch.contents();
    assert_eq!(db.existing_keyspace("pets")?, None);
    assert!(scratch.contents() == before, "the folder changed");

    let pets = db.keyspace("pets")?;
    assert_eq!(db.existing_keyspace("pets")?, Some(pets));
    assert_eq!(reader.existing_keyspace("pets")?, None);
    reader.refresh()?;
    assert!(reader.existing_keyspace("pets")?.is_some());
    db.drop_keyspace("pets")?;
    assert_eq!(db.existing_keyspace("pets")?, None);
    db.close()?;
    assert_fails!(db.existing_keyspace("default"), Closed { .. });
    Ok(())
}

#[test]
fn a_chain_of_errors_names_the_systems_reason_once() -> Outcome {
    let scratch = Scratch::empty();
    let file = scratch.path().join("file");
    std::fs::write(&file, "")?;
    let error = Db::open(&file).unwrap_err();
    let seekless::Error::Io { source: reason, .. } = &error else {
        panic!("expected Io, and got {error:?}");
    };
    let chain =
        std::iter::successors(Some(&error as &dyn std::error::Error), |link| (*link).source());
    let report: String = chain.map(|link| link.to_string()).collect();
    assert_eq!(report.matches(&reason.to_string()).count(), 1, "{report}");
    Ok(())
}
