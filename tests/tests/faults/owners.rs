//! One writer at a time, and other people's files are left alone.

use std::collections::BTreeMap;

use seekless::Db;
use seekless_tests::child::{self, Child};
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, fill, small_buffer};

#[test]
fn a_second_opening_is_locked_out_and_the_first_lock_holds() -> Outcome {
    if let Some(folder) = child::folder() {
        let opened = Db::open(folder);
        child::report(matches!(opened, Err(seekless::Error::Locked { .. })).into());
        loop {
            std::thread::park();
        }
    }
    let ((scratch, db), links) = (Scratch::with_db(small_buffer())?, Scratch::empty());
    std::os::unix::fs::symlink(scratch.path(), links.path().join("link"))?;
    assert_fails!(scratch.open(small_buffer()), Locked { .. });
    assert_fails!(Db::open(links.path().join("link")), Locked { .. });
    drop(scratch.open(small_buffer().read_only(true))?);
    assert_eq!(Child::start(scratch.path()).next_report(), Some(1));
    let model = fill(&db, 0..10)?;
    drop(db);

    let mut owner = Child::start(scratch.path());
    assert_eq!(owner.next_report(), Some(0));
    assert_fails!(scratch.open(small_buffer()), Locked { .. });
    owner.kill();
    assert_holds(&*scratch.open(small_buffer())?, &model);
    Ok(())
}

#[test]
fn foreign_files_are_never_touched() -> Outcome {
    let names = ["000003.log", "000004.sst", "CURRENT", "LOCK", "seekless-1.table"];
    let names = names.into_iter().chain(["seekless-000001.table.bak", "seekless-+00002.wal"]);
    let foreign: BTreeMap<String, Vec<u8>> = names.map(|name| (name.into(), name.into())).collect();
    let scratch = Scratch::holding(&foreign);
    for _ in 0..2 {
        let db = scratch.open(small_buffer())?;
        fill(&db, 0..2000)?;
        db.compact()?;
    }
    let mut after = scratch.contents();
    after.retain(|name, _| foreign.contains_key(name));
    assert_eq!(after, foreign);
    Ok(())
}
