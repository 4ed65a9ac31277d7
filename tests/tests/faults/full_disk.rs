//! A full disk heals. These tests fill the file system of the folder that `SEEKLESS_SMALL_FOLDER`
//! names, so give them one of their own, of 16 MiB to 1 GiB, and run them one at a time.

use std::fs;

use seekless::{Db, Durability, Options};
use seekless_tests::{Deletion, Model, Outcome, assert_holds, fill_delete_and_refill, fill_disk};
use seekless_tests::{eventually, fill, noise};
use tempfile::TempDir;

/// The tests refuse to fill a file system with more room than this.
const MAX_FREE_BYTES: u64 = 1 << 30;

fn free_bytes(folder: &TempDir) -> Outcome<u64> {
    Ok(rustix::fs::statvfs(folder.path()).map(|disk| disk.f_bavail * disk.f_frsize)?)
}

fn small_folder() -> Outcome<TempDir> {
    let small = std::env::var_os("SEEKLESS_SMALL_FOLDER").ok_or("set SEEKLESS_SMALL_FOLDER")?;
    let folder = tempfile::tempdir_in(small)?;
    assert!(free_bytes(&folder)? <= MAX_FREE_BYTES, "the file system is not small");
    Ok(folder)
}

#[test]
#[ignore = "needs a small file system of its own, in SEEKLESS_SMALL_FOLDER"]
fn deleting_half_of_a_full_disk_makes_room() -> Outcome {
    for (value_bytes, durability) in
        [(200, Durability::ProcessCrash), (30_000, Durability::PowerLoss)]
    {
        for deletion in [Deletion::Keys, Deletion::Range] {
            for reopens in [false, true] {
                print!("values of {value_bytes}, {deletion:?}, reopens {reopens}: ");
                let folder = small_folder()?;
                let open =
                    || Db::open_with(folder.path(), Options::default().durability(durability));
                let interrupt =
                    |db: Db| if reopens { db.close().and_then(|()| open()) } else { Ok(db) };
                let (first, later) =
                    fill_delete_and_refill(open()?, value_bytes, deletion, interrupt)?;
                println!("{first} rows, and then {later}");
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a small file system of its own, in SEEKLESS_SMALL_FOLDER"]
fn a_disk_that_another_program_fills_takes_deletes_and_later_writes() -> Outcome {
    let folder = small_folder()?;
    let (ballast, path) = (folder.path().join("ballast"), folder.path().join("data"));
    let open = || Db::open_with(&path, Options::default().durability(Durability::ProcessCrash));
    let db = open()?;
    let mut model: Model = fill(&db, 0..20_000)?;
    db.flush()?;
    model.extend(fill(&db, 20_000..40_000)?);
    assert!(fs::write(&ballast, noise(0, free_bytes(&folder)? as usize + 4096)).is_err());
    fill_disk(&db, &mut model, 0, 100)?;
    db.close()?;

    let db = open()?;
    db.delete(model.pop_first().unwrap().0)?;
    assert!(db.put("more", "").is_err_and(|error| error.is_disk_full()));
    assert_holds(&db, &model);
    fs::remove_file(ballast)?;
    eventually("the flush went on by itself", || db.stats().flushed_bytes > 0);
    db.put("more", "")?;
    Ok(db.verify()?)
}
