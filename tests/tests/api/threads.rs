//! The threads of the process, as Linux lists them.

use std::fs;

use seekless::Result;
use seekless_tests::{Outcome, Scratch, child, eventually, fill, noise, small_buffer};

fn engine_threads() -> usize {
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.flat_map(|task| fs::read_to_string(task.path().join("comm")));
    names.filter(|name| name.trim() == "seekless").count()
}

#[test]
fn idle_databases_hold_no_thread_and_get_one_again_for_work() -> Outcome {
    child::alone(|| {
        let all = (0..20).map(|_| Scratch::with_db(small_buffer())).collect::<Result<Vec<_>>>()?;
        for (_, db) in &all {
            fill(db, 0..10)?;
            db.flush()?;
        }
        assert!(engine_threads() > 0);
        eventually("every thread ends", || engine_threads() == 0);

        let (_, db) = &all[0];
        let flushed_bytes = db.stats().flushed_bytes;
        db.put("full", noise(0, 40 << 10))?;
        eventually("the memtable is flushed", || db.stats().flushed_bytes > flushed_bytes);
        Ok(())
    })
}
