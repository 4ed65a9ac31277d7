//! Torn logs, damage and jobs that fail.

use std::path::PathBuf;

use seekless::Durability::{PowerLoss, ProcessCrash};
use seekless::sim::{Fault, Simulation};
use seekless::{Error, KeyspaceOptions, Options};

use super::{files, fill, key, open, open_tiny, prefix_len, value};
use crate::trial::watchdog;

/// The file that holds `text`, and where in it.
fn find(simulation: &Simulation, text: &str) -> (PathBuf, usize) {
    let within = |bytes: &[u8]| bytes.windows(text.len()).position(|part| part == text.as_bytes());
    files(simulation).into_iter().find_map(|(path, bytes)| Some((path, within(&bytes)?))).unwrap()
}

#[test]
fn a_torn_tail_leaves_a_prefix_and_new_writes_last() {
    let tears: [fn(&mut Vec<u8>, usize); 4] = [
        |log, at| log.truncate(at),
        |log, at| log[at..].fill(0),
        |log, at| fastrand::Rng::with_seed(at as u64).fill(&mut log[at..]),
        // A hole, with whole records after it.
        |log, at| log[at] ^= 0xff,
    ];
    for (tear, distance) in tears.into_iter().flat_map(|tear| (0..200).map(move |at| (tear, at))) {
        let simulation = Simulation::new(distance as u64);
        let db = open(&simulation, ProcessCrash).unwrap();
        fill(&db, 0..3);
        db.sync().unwrap();
        fill(&db, 3..10);
        simulation.kill();
        let end_of = |number| find(&simulation, &value(number)).1 + value(number).len();
        let (log, at) = (find(&simulation, &value(0)).0, end_of(2) + distance);
        let whole_rows = (0..10).filter(|&number| end_of(number) <= at).count();
        simulation.edit(log, |log| tear(log, at)).unwrap();

        for attempt in 1..=3 {
            simulation.schedule(Fault::PowerCut, (distance * attempt % 40) as u64);
            drop(open(&simulation, PowerLoss));
        }
        simulation.heal();
        let db = open(&simulation, PowerLoss).unwrap();
        assert_eq!(prefix_len(&db), whole_rows, "torn {distance} bytes in");
        fill(&db, whole_rows..whole_rows + 1);
        simulation.cut_power();
        assert_eq!(prefix_len(&open(&simulation, PowerLoss).unwrap()), whole_rows + 1);
    }
}

#[test]
fn damage_is_not_taken_for_the_end_and_changes_no_file() {
    fn flip_near(simulation: &Simulation, text: &str) {
        let (path, at) = find(simulation, text);
        simulation.edit(path, |bytes| bytes[at] ^= 1).unwrap();
    }
    type Damage = fn(&Simulation);
    let cases: [(usize, Damage); 6] = [
        (1000, |simulation| flip_near(simulation, &value(9))),
        (3, |simulation| flip_near(simulation, &value(0))),
        (3, |simulation| flip_near(simulation, &value(2))),
        (3, |simulation| flip_near(simulation, seekless::DEFAULT_KEYSPACE)),
        (3, |simulation| simulation.remove(find(simulation, &value(0)).0).unwrap()),
        (3, |simulation| simulation.remove("/db/seekless.manifest").unwrap()),
    ];
    for (rows, damage) in cases {
        let simulation = Simulation::new(0);
        let db = open(&simulation, PowerLoss).unwrap();
        fill(&db, 0..rows);
        simulation.kill();
        damage(&simulation);
        let before = files(&simulation);
        let outcome = open(&simulation, PowerLoss);
        assert!(matches!(outcome, Err(Error::Corrupt { .. })), "{outcome:?}");
        assert!(files(&simulation) == before);
    }
}

#[test]
fn several_logs_replay_in_order_and_later_writes_win() {
    let simulation = Simulation::new(0);
    let db = open_tiny(&simulation);
    db.put("key", "first log").unwrap();
    db.put("padding", [0; 600]).unwrap();
    db.put("key", "second log").unwrap();
    simulation.kill();
    assert_ne!(find(&simulation, "first log").0, find(&simulation, "second log").0);
    assert!(find(&simulation, "first log").0.extension().unwrap() == "wal");

    for round in 0..3 {
        let expected = if round == 0 { "second log".into() } else { value(round - 1) };
        // The second of these openings finds empty logs, so only the tables say what is newest.
        let _first = open_tiny(&simulation);
        simulation.kill();
        let db = open_tiny(&simulation);
        assert_eq!(db.get("key").unwrap().unwrap(), expected.as_str());
        db.put("key", value(round)).unwrap();
        db.compact().unwrap();
        assert_eq!(db.get("key").unwrap().unwrap(), value(round).as_str());
        assert!(db.contains("padding").unwrap());
    }
}

#[test]
fn a_close_with_no_room_for_its_flush_still_syncs_the_log() {
    for seed in 0..20 {
        let simulation = Simulation::new(seed);
        let db = open(&simulation, ProcessCrash).unwrap();
        fill(&db, 0..50);
        // The log's space is reserved, and a table's is not.
        simulation.set_capacity_bytes(simulation.used_bytes());
        db.close().unwrap();
        simulation.cut_power();
        simulation.set_capacity_bytes(None);
        assert_eq!(prefix_len(&open(&simulation, ProcessCrash).unwrap()), 50);
    }
}

#[test]
fn a_database_killed_with_too_many_runs_takes_writes_again() {
    let _watchdog = watchdog("writing after a kill during a stall".into());
    let simulation = Simulation::new(0);
    // Each recovery adds a run, and nothing compacts them.
    for number in 0..24 {
        let db = open_tiny(&simulation);
        fill(&db, number..number + 1);
        simulation.kill();
    }
    let db = open_tiny(&simulation);
    assert_eq!(db.stats().keyspaces[0].runs.len(), 24);
    fill(&db, 24..400);
    assert!(db.stats().stalls > 0);
    assert_eq!(prefix_len(&db), 400);
}

#[test]
fn a_stalled_writer_hears_of_a_job_that_fails() {
    let _watchdog = watchdog("a stall on a job that fails".into());
    let simulation = Simulation::new(0);
    let db = open_tiny(&simulation);
    fill(&db, 0..1);
    let disk = simulation.clone();
    simulation.before_syncs(move |path| {
        if path.extension().is_some_and(|extension| extension == "table") {
            disk.schedule(Fault::Fail, 0);
        }
    });
    let refusal = |number| Some((number, db.put(key(number), value(number)).err()?));
    let (written, error) = (1..100_000).find_map(refusal).unwrap();
    assert!(matches!(error, Error::Io { .. }), "{error}");
    assert!(matches!(db.put("later", ""), Err(Error::Stopped { .. })));
    assert!(db.flush().is_err() && db.wait_idle().is_err() && db.compact().is_err());
    assert_eq!(prefix_len(&db), written);
    assert!(db.close().is_err());
}

#[test]
fn a_stalled_writer_hears_of_a_job_that_panics() {
    let _watchdog = watchdog("a stall on a job that panics".into());
    let simulation = Simulation::new(0);
    let db = open_tiny(&simulation);
    // Unlike `panic!`, this prints nothing.
    let filter = |_: &[u8], _: &[u8]| std::panic::resume_unwind(Box::new("a bad filter"));
    let options = KeyspaceOptions::default().compaction_filter(filter);
    db.keyspace_with(seekless::DEFAULT_KEYSPACE, options).unwrap();
    let refusal = |number: usize| db.put(key(number % 50), value(number % 50)).err();
    let error = (0..100_000).find_map(refusal).unwrap();
    assert!(matches!(&error, Error::Panicked { message } if message == "a bad filter"), "{error}");
    assert!(matches!(db.put("later", ""), Err(Error::Stopped { .. })));
    assert!(db.close().is_err());
    assert_eq!(prefix_len(&open_tiny(&simulation)), 50);
}

#[test]
fn a_checkpoint_holds_every_acknowledged_write_once_writes_have_stopped() {
    let _watchdog = watchdog("a checkpoint once writes have stopped".into());
    for fault in [Fault::Fail, Fault::FailPartway, Fault::FailAfterEffect] {
        // The failure meets the log, a flush or a compaction.
        let mut stops = 0;
        for operation in 0..150 {
            let simulation = Simulation::new(operation);
            let db = open_tiny(&simulation);
            fill(&db, 0..100);
            simulation.schedule(fault, operation);
            let is_refused = |&number: &usize| db.put(key(number), value(number)).is_err();
            let Some(written) = (100..400).find(is_refused) else { continue };
            assert!(matches!(db.put("later", ""), Err(Error::Stopped { .. })));
            stops += 1;

            db.checkpoint("/backup").unwrap();
            simulation.cut_power();
            let copy = simulation.open("/backup", Options::default()).unwrap();
            // The write that failed is whole or absent.
            assert!((written..=written + 1).contains(&prefix_len(&copy)), "{fault:?} {operation}");
            copy.verify().unwrap();
        }
        // Most other operations are looks at who owns the folder, whose failures are ignored.
        assert!(stops > 20, "{fault:?} stopped writes only {stops} times");
    }
}
