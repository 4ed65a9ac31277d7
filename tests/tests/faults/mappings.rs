//! A file that shrinks under its mapping gives errors, and never a signal or a wrong byte.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use seekless::{Db, Options};
use seekless_tests::{Model, Outcome, Scratch, assert_fails, assert_holds, count_failed_reads};
use seekless_tests::{key, noise, quick_or_long, small_buffer, text, value};

/// A closed database with one table and one value file, each of many pages.
pub fn table_and_values() -> Outcome<(Scratch, Model)> {
    let (scratch, db) = Scratch::with_db(Options::default())?;
    let row = |number: u64| match number % 50 {
        0 => noise(number, 10_000),
        1 => text(number).repeat(200),
        2..20 => text(number),
        _ => value(number),
    };
    let model: Model = (0..1000).map(|number| (key(number), row(number))).collect();
    let mut ingest = db.ingest()?;
    model.iter().try_for_each(|(key, value)| ingest.put(key, value))?;
    ingest.commit()?;
    db.close()?;
    Ok((scratch, model))
}

pub fn truncate(file: &Path, len: u64) -> Outcome {
    Ok(File::options().write(true).open(file)?.set_len(len)?)
}

#[test]
fn a_truncated_file_fails_its_reads_until_it_is_restored() -> Outcome {
    let (scratch, model) = table_and_values()?;
    for kind in [".table", ".values"] {
        let file = &scratch.files(kind)[0];
        let bytes = fs::read(file)?;
        // Past a cut within a page, the rest of that page reads as zeros and raises no signal.
        for len in [0, 100, 4096, 20_000] {
            let db = scratch.open(Options::default())?;
            assert_holds(&db, &model);
            truncate(file, len)?;
            assert!(count_failed_reads(&db, &model) > 0);
            assert!(db.multi_get(&Vec::from_iter(model.keys())).is_err());
            assert_fails!(db.verify(), Corrupt { file: blamed, .. } if blamed == *file);
            fs::write(file, &bytes)?;
            assert_holds(&db, &model);
        }
    }
    Ok(())
}

#[test]
fn a_compaction_over_a_truncated_table_fails_and_loses_nothing() -> Outcome {
    let (scratch, mut model) = table_and_values()?;
    let table = &scratch.files(".table")[0];
    let bytes = fs::read(table)?;
    let db = scratch.open(Options::default())?;
    db.put(key(5), model.entry(key(5)).insert_entry("newer".into()).get())?;
    db.flush()?;
    db.wait_idle()?;
    truncate(table, 8192)?;
    assert!(db.compact().is_err());
    drop(db);
    fs::write(table, bytes)?;
    assert_holds(&*scratch.open(Options::default())?, &model);
    Ok(())
}

#[test]
fn readers_beside_a_file_that_is_cut_and_restored_get_no_wrong_byte() -> Outcome {
    let (scratch, model) = table_and_values()?;
    let mut failures = 0;
    for round in 0..quick_or_long(60, 3000) {
        let path = &scratch.files([".table", ".values"][round as usize % 2])[0];
        // A mapping is given up at its first fault, so each round needs new ones.
        let open = |_| scratch.open(Options::default().read_only(true));
        let handles = (0..4).map(open).collect::<Result<Vec<_>, _>>()?;
        let is_done = AtomicBool::new(false);
        let read_all = || handles.iter().map(|db| count_failed_reads(db, &model)).sum::<usize>();
        thread::scope(|scope| {
            let cutter = scope.spawn(|| cut_and_restore(path, round, &is_done));
            let counts = [scope.spawn(read_all), scope.spawn(read_all)].map(|reader| reader.join());
            is_done.store(true, Relaxed);
            failures += counts.into_iter().map(Result::unwrap).sum::<usize>();
            cutter.join().unwrap()
        })?;
        assert_holds(&handles[0], &model);
    }
    assert!(failures > 0, "no read met a cut");
    Ok(())
}

fn cut_and_restore(path: &Path, seed: u64, is_done: &AtomicBool) -> Outcome {
    let bytes = fs::read(path)?;
    let file = File::options().write(true).open(path)?;
    let mut rng = fastrand::Rng::with_seed(seed);
    while !is_done.load(Relaxed) {
        let len = rng.usize(..bytes.len());
        file.set_len(len as u64)?;
        // Growing it first leaves zeros where the bytes were, with no signal to warn of them.
        if rng.bool() {
            file.set_len(bytes.len() as u64)?;
        }
        file.write_all_at(&bytes[len..], len as u64)?;
    }
    Ok(())
}

#[test]
fn a_truncated_log_stops_writes_and_a_checkpoint_still_has_them_all() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(8 << 20))?;
    // The timer's sync writes by position, which can grow the file again before a put meets the cut.
    let mut model = Model::new();
    for number in 0..100 {
        if db.put(key(number), value(number)).is_err() {
            break;
        }
        model.insert(key(number), value(number));
        if !is_mapped(&scratch.files(".wal")[0]) {
            eprintln!("skipped: this file system's logs are not mapped");
            return Ok(());
        }
        truncate(&scratch.files(".wal")[0], 0)?;
    }
    assert!(!model.is_empty());
    assert_fails!(db.put("more", ""), Stopped { .. });
    assert_holds(&db, &model);
    let rescued = Scratch::empty();
    db.checkpoint(rescued.path())?;
    assert_holds(&*Db::open(rescued.path())?, &model);
    Ok(())
}

/// Whether this process has mapped a file at or below `path`. Only Linux tells.
pub fn is_mapped(path: &Path) -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.contains(path.canonicalize().unwrap().to_str().unwrap())
}
