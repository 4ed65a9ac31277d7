//! Pausing background work.

use std::sync::{Arc, Barrier};
use std::thread;

use seekless::Db;
use seekless_tests::{Outcome, Scratch, assert_fails, assert_holds, eventually};
use seekless_tests::{fill, noise, small_buffer, without_hanging};

use crate::resources::start_flush_that_calls;

fn runs(db: &Db) -> usize {
    db.stats().keyspaces[0].runs.len()
}

/// Returns once the threads that all databases share have done work that came later than ours.
fn let_later_work_pass() -> Outcome {
    let (_scratch, other) = Scratch::with_db(small_buffer())?;
    fill(&other, 0..3000)?;
    Ok(other.wait_idle()?)
}

#[test]
fn nothing_is_compacted_until_the_last_pause_has_ended() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.pause_background_work()?;
    db.pause_background_work()?;
    for _ in 0..12 {
        fill(&db, 0..50)?;
        db.flush()?;
    }
    db.resume_background_work()?;
    let_later_work_pass()?;
    assert_eq!(runs(&db), 12);
    db.resume_background_work()?;
    eventually("the runs are merged", || runs(&db) < 12);
    Ok(())
}

#[test]
fn a_resumption_with_no_pause_does_not_cancel_the_next_pause() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.resume_background_work()?;
    db.pause_background_work()?;
    db.put("full", noise(0, 40 << 10))?;
    db.put("next", "")?;
    let_later_work_pass()?;
    assert_eq!(runs(&db), 0);
    db.resume_background_work()?;
    eventually("the memtable is flushed", || runs(&db) > 0);
    Ok(())
}

#[test]
fn every_call_that_waits_for_paused_work_does_it_itself() -> Outcome {
    without_hanging(|| {
        let (scratch, db) = Scratch::with_db(small_buffer())?;
        db.pause_background_work()?;
        for _ in 0..30 {
            fill(&db, 0..500)?;
        }
        let mut model = fill(&db, 0..15_000)?;
        assert!(db.stats().compacted_bytes > 0);
        let mut ingest = db.ingest()?;
        ingest.put("last", "row")?;
        ingest.commit()?;
        model.insert("last".into(), "row".into());
        db.wait_idle()?;
        db.checkpoint(Scratch::empty().path())?;
        db.compact()?;
        assert_eq!(runs(&db), 1);
        model.extend(fill(&db, 15_000..20_000)?);
        db.close()?;
        let reopened = scratch.open(small_buffer())?;
        assert_holds(&reopened, &model);
        Ok(())
    })
}

#[test]
fn a_pause_waits_for_the_job_that_is_running() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let meeting = Arc::new(Barrier::new(2));
    let in_flush = meeting.clone();
    start_flush_that_calls(&db, move || {
        in_flush.wait();
        in_flush.wait();
    })?;
    meeting.wait();

    let pausing = thread::spawn(move || db.pause_background_work().map(|()| db.stats().tables));
    let_later_work_pass()?;
    meeting.wait();
    assert!(pausing.join().unwrap()? > 0);
    Ok(())
}

#[test]
fn a_read_only_handle_has_nothing_to_pause() -> Outcome {
    let (scratch, _db) = Scratch::with_db(small_buffer())?;
    let reader = scratch.open(small_buffer().read_only(true))?;
    assert_fails!(reader.pause_background_work(), ReadOnly { .. });
    assert_fails!(reader.resume_background_work(), ReadOnly { .. });
    Ok(())
}
