//! Many watchers, whose prefixes nest and repeat, and who come and go.

use std::time::Duration;

use fastrand::Rng;
use seekless::{Change, Watcher};
use seekless_tests::{Outcome, Scratch, quick_or_long, small_buffer};

const BYTES: [u8; 3] = [0, 1, 0xff];
const MAX_LEN: usize = 3;

fn random_key(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..=MAX_LEN)).map(|_| BYTES[rng.usize(..BYTES.len())]).collect()
}

fn every_key() -> Vec<Vec<u8>> {
    let mut keys = vec![Vec::new()];
    let mut next = 0;
    while keys[next].len() < MAX_LEN {
        let longer = BYTES.map(|byte| [&keys[next][..], &[byte]].concat());
        keys.extend(longer);
        next += 1;
    }
    keys
}

#[test]
fn each_watcher_hears_once_of_each_write_that_touches_its_keys() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let keyspaces = [db.keyspace("one")?, db.keyspace("two")?];
    let mut watchers: Vec<(usize, Vec<u8>, Watcher)> = Vec::new();
    let mut rng = Rng::with_seed(1);
    let mut heard = 0;
    for step in 0..quick_or_long(3000, 100_000) {
        let place = rng.usize(..keyspaces.len());
        let keyspace = &keyspaces[place];
        // The crowd grows and shrinks in turn, so at times there is no watcher at all.
        let is_growing = step / 300 % 2 == 0;
        if is_growing && rng.u8(..4) == 0 {
            let prefix = random_key(&mut rng);
            watchers.push((place, prefix.clone(), keyspace.watch(prefix)?));
        } else if !watchers.is_empty() && !is_growing && rng.u8(..3) == 0 {
            watchers.swap_remove(rng.usize(..watchers.len()));
        }

        let key = random_key(&mut rng);
        let end = random_key(&mut rng);
        let (touched, change) = if key < end && rng.bool() {
            keyspace.delete_range(key.clone()..end.clone())?;
            let touched = every_key().into_iter().filter(|other| key <= *other && *other < end);
            let change = Change::DeleteRange { start: key[..].into(), end: Some(end[..].into()) };
            (touched.collect(), change)
        } else {
            keyspace.delete(&key)?;
            (vec![key.clone()], Change::Delete { key: key[..].into() })
        };
        for (watched, prefix, watcher) in &mut watchers {
            let is_told = *watched == place && touched.iter().any(|key| key.starts_with(prefix));
            let expected = is_told.then(|| change.clone());
            assert_eq!(watcher.next_timeout(Duration::ZERO), expected, "{prefix:?}, step {step}");
            assert_eq!(watcher.next_timeout(Duration::ZERO), None);
            heard += usize::from(is_told);
        }
    }
    assert!(heard > 1000);
    Ok(())
}

#[test]
fn an_ingest_reaches_only_the_watchers_of_its_range() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let cases = [("", true), ("a", false), ("b", true), ("b1", false), ("b2", true), ("d", false)];
    let mut watchers = cases.map(|(prefix, _)| db.watch(prefix).unwrap());
    let mut ingest = db.ingest()?;
    ingest.put("b2", "")?;
    ingest.put("c", "")?;
    ingest.commit()?;
    for (watcher, (prefix, is_told)) in watchers.iter_mut().zip(cases) {
        let expected = is_told.then_some(Change::Ingest);
        assert_eq!(watcher.next_timeout(Duration::ZERO), expected, "{prefix}");
    }
    Ok(())
}
