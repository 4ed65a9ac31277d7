//! No reader sees a state that lies outside the order of commits.

use std::thread;
use std::time::Duration;

use seekless::Options;
use seekless_tests::{Outcome, Scratch, noise, number_in, quick_or_long, small_buffer};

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
