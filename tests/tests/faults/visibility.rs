//! No reader sees a state that lies outside the order of commits.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use seekless::{Error, KeyspaceOptions, MergeOperator, Options};
use seekless_tests::{Outcome, Scratch, eventually, noise, number_in, quick_or_long, small_buffer};

#[test]
fn a_refresh_shows_no_thread_half_of_a_batch() -> Outcome {
    let (scratch, db) = Scratch::with_db(small_buffer())?;
    let names = Vec::from_iter((0..30).map(|number| format!("keyspace {number}")));
    let written = names.iter().map(|name| db.keyspace(name)).collect::<Result<Vec<_>, _>>()?;
    let reader = scratch.open(Options::default().read_only(true))?;
    let first = reader.keyspace(&names[0])?;
    let last = reader.keyspace(&names[29])?;
    let rounds = quick_or_long(300, 10_000);
    let write_and_refresh = || -> Outcome {
        for round in 1..=rounds {
            let mut batch = db.batch();
            written.iter().for_each(|keyspace| batch.put(keyspace, "n", i64::to_le_bytes(round)));
            batch.commit()?;
            reader.refresh()?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let writer = scope.spawn(write_and_refresh);
        let mut newest = 0;
        while !writer.is_finished() {
            for keyspace in [&first, &last] {
                let round = number_in(keyspace.get("n")?);
                assert!(round >= newest, "{keyspace:?} has batch {round} after {newest} was seen");
                newest = round;
            }
            // A snapshot waits for a refresh to end, so taking many would hide the race above.
            if fastrand::u16(..5000) == 0 {
                let snapshot = reader.snapshot();
                assert_eq!(snapshot.get(&first, "n")?, snapshot.get(&last, "n")?);
            }
        }
        writer.join().unwrap()
    })?;
    assert_eq!(number_in(last.get("n")?), rounds);
    Ok(())
}

#[test]
fn a_transaction_that_finds_a_lease_expired_sees_the_commit_that_relied_on_it() -> Outcome {
    // On a busy machine a lease can expire before its holder starts to commit.
    for ttl_millis in [100, 1000, 10_000] {
        if hold_a_commit_across_an_expiry(Duration::from_millis(ttl_millis))? {
            return Ok(());
        }
    }
    Err("no commit began within its lease".into())
}

/// Returns false if the lease expired too soon.
fn hold_a_commit_across_an_expiry(ttl: Duration) -> Outcome<bool> {
    let (_scratch, db) = Scratch::with_db(Options::default())?;
    // A merge into a value that expires is folded within the commit, after its reads are checked.
    // So this operator stands for a slow sync.
    let gate = Arc::new(Barrier::new(2));
    let is_held = Arc::new(AtomicBool::new(false));
    let operator = MergeOperator::new("gate", {
        let gate = gate.clone();
        let is_held = is_held.clone();
        move |_, _, _| {
            if !is_held.swap(true, SeqCst) {
                gate.wait();
            }
            Ok(Vec::new())
        }
    });
    let slow = db.keyspace_with("slow", KeyspaceOptions::default().merge_operator(operator))?;
    slow.put_with_ttl("key", "", Duration::from_secs(3600))?;
    db.put_with_ttl("lease", "ada", ttl)?;
    let mut holder = db.transaction();
    if !holder.contains(&db, "lease")? {
        return Ok(false);
    }
    holder.put(&db, "work", "done under the lease");
    holder.merge(&slow, "key", "");

    thread::scope(|scope| {
        let commit = scope.spawn(|| holder.commit());
        eventually("the commit began", || is_held.load(SeqCst) || commit.is_finished());
        if !is_held.load(SeqCst) {
            assert!(matches!(commit.join().unwrap(), Err(Error::Conflict)));
            return Ok(false);
        }
        eventually("the lease expired", || !db.contains("lease").unwrap());
        let (sender, begun) = mpsc::channel();
        let db = &db;
        let observer = scope.spawn(move || -> Outcome<_> {
            let observer = db.transaction();
            sender.send(())?;
            Ok((observer.contains(db, "lease")?, observer.contains(db, "work")?))
        });
        // The observer may rightly wait for the commit, so it only gets a chance to overtake it.
        let _ = begun.recv_timeout(Duration::from_millis(200));
        gate.wait();
        commit.join().unwrap()?;
        assert_eq!(observer.join().unwrap()?, (false, true));
        Ok(true)
    })
}

#[test]
fn a_lease_that_a_transaction_found_expired_is_not_then_renewed_by_a_swap() -> Outcome {
    let (_scratch, db) = Scratch::with_db(Options::default())?;
    // A large value makes the swap slow, and some of the leases expire within it.
    let renewed = noise(0, 4 << 20);
    for ttl_millis in 1..quick_or_long(16, 100) {
        db.put_with_ttl("lease", "old", Duration::from_millis(ttl_millis))?;
        thread::scope(|scope| -> Outcome {
            let swap = scope.spawn(|| db.compare_and_swap("lease", Some(b"old"), Some(&renewed)));
            let mut was_absent = false;
            while !swap.is_finished() {
                was_absent |= !db.transaction().contains(&db, "lease")?;
            }
            let is_renewed = swap.join().unwrap()?;
            assert!(!(was_absent && is_renewed), "a lease of {ttl_millis} ms came back");
            Ok(())
        })?;
    }
    Ok(())
}
