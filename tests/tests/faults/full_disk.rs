//! A full disk is an error and not a signal. This fills the file system of the folder that
//! `SEEKLESS_SMALL_FOLDER` names, so give it one of its own, of 16 to 64 MiB.

use std::io::ErrorKind;
use std::path::Path;

use seekless::{Db, Durability, Error, Options};
use seekless_tests::{Model, Outcome, assert_fails, assert_holds, key, noise, scatter};

/// The test refuses to fill a file system with more room than this.
const MAX_FREE_BYTES: usize = 128 << 20;

#[test]
#[ignore = "needs a small file system of its own, in SEEKLESS_SMALL_FOLDER"]
fn a_full_disk_gives_an_error_and_loses_nothing() -> Outcome {
    let small = std::env::var_os("SEEKLESS_SMALL_FOLDER").ok_or("set SEEKLESS_SMALL_FOLDER")?;
    for durability in [Durability::PowerLoss, Durability::ProcessCrash] {
        // With the large buffer the log fills the disk, and with the small one the tables do.
        for buffer_bytes in [1 << 20, 512 << 20] {
            for value_bytes in [100, 30_000] {
                print!("{durability:?}, buffer of {buffer_bytes}, values of {value_bytes}: ");
                let options = Options::default().write_buffer_bytes(buffer_bytes);
                let folder = tempfile::tempdir_in(&small)?;
                fill_up(folder.path(), options.durability(durability), value_bytes)?;
            }
        }
    }
    Ok(())
}

fn fill_up(folder: &Path, options: Options, value_bytes: usize) -> Outcome {
    let (ballast, path) = (folder.join("ballast"), folder.join("data"));
    let free_bytes = rustix::fs::statvfs(folder).map(|disk| disk.f_bavail * disk.f_frsize)?;
    assert!(free_bytes < MAX_FREE_BYTES as u64, "the file system is not small");
    std::fs::write(&ballast, noise(0, free_bytes as usize * 3 / 4))?;

    let (db, mut model) = (Db::open_with(&path, options.clone())?, Model::new());
    let (refused, error) = loop {
        let (key, value) =
            (key(scatter(model.len() as u64)), noise(model.len() as u64, value_bytes));
        match db.put(&key, &value) {
            Ok(()) => model.insert(key, value),
            Err(error) => break ((key, value), error),
        };
    };
    println!("{} puts, and then: {error}", model.len());
    assert!(is_full_disk(&error));
    assert_fails!(db.put("more", ""), Stopped { .. });
    assert_holds(&db, &model);
    assert!(db.close().is_err());
    if let Err(error) = Db::open_with(&path, options.clone()) {
        assert!(is_full_disk(&error), "{error}");
    }

    std::fs::remove_file(ballast)?;
    let db = Db::open_with(&path, options)?;
    model.extend(db.contains(&refused.0)?.then_some(refused));
    assert_holds(&db, &model);
    db.put("more", "")?;
    Ok(db.verify()?)
}

fn is_full_disk(error: &Error) -> bool {
    match error {
        Error::Io { source, .. } => source.kind() == ErrorKind::StorageFull,
        Error::Stopped { cause } => is_full_disk(cause),
        _ => false,
    }
}
