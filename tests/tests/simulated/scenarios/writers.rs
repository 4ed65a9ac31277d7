//! A writer that loses its folder, or whose lock lets a second writer in.

use std::time::Duration;

use seekless::Durability::{PowerLoss, ProcessCrash};
use seekless::sim::Simulation;
use seekless::{Db, Error, Result};
use seekless_tests::Outcome;

use super::{FOLDER, files, fill, open, prefix_len};

const SECOND: Duration = Duration::from_secs(1);

type Change = fn(&Db) -> Result<()>;

/// Every call that acknowledges a change, or promises that earlier ones will last.
const CHANGES: &[(&str, Change)] = &[
    ("put", |db| db.put("late", "")),
    ("compare and swap", |db| db.compare_and_swap("late", None, Some(b"")).map(drop)),
    ("transaction", |db| {
        let mut transaction = db.transaction();
        transaction.put(db, "late", "");
        transaction.commit()
    }),
    ("ingest", |db| {
        let mut ingest = db.ingest()?;
        ingest.put("late", "")?;
        ingest.commit()
    }),
    ("bulk load", |db| {
        let mut load = db.bulk_load()?;
        load.put(db, "late", "")?;
        load.commit()
    }),
    ("new keyspace", |db| db.keyspace("late").map(drop)),
    ("drop of a keyspace", |db| db.drop_keyspace("other")),
    ("flush", |db| db.flush()),
    ("compact", |db| db.compact()),
    ("close", |db| db.close()),
];

fn is_folder_lost(outcome: Result<()>) -> bool {
    match outcome {
        Err(Error::Stopped { cause }) => is_folder_lost(Err(*cause)),
        outcome => matches!(outcome, Err(Error::FolderLost { .. })),
    }
}

/// A writer with rows in a table and in its log.
fn first_writer(simulation: &Simulation) -> Result<Db> {
    simulation.set_locks(false);
    let db = open(simulation, ProcessCrash)?;
    db.keyspace("other")?;
    fill(&db, 0..10);
    db.flush()?;
    fill(&db, 10..20);
    Ok(db)
}

/// The names of the changes for which `holds` does not, each with the reason.
fn failures(holds: impl Fn(Change) -> Outcome) -> Vec<String> {
    let failure =
        |(name, change): &(&str, Change)| Some(format!("{name}: {}", holds(*change).err()?));
    CHANGES.iter().filter_map(failure).collect()
}

fn check_refused(db: &Db, change: Change) -> Outcome {
    let outcome = change(db);
    if is_folder_lost(outcome.clone()) { Ok(()) } else { Err(format!("{outcome:?}").into()) }
}

#[test]
fn the_writer_that_lost_acknowledges_nothing_a_second_later() {
    let failures = failures(|change| {
        let simulation = Simulation::new(0);
        let first = first_writer(&simulation)?;
        let _second = open(&simulation, PowerLoss)?;
        simulation.advance(SECOND);
        check_refused(&first, change)
    });
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_writer_whose_folder_is_deleted_acknowledges_nothing_a_second_later() {
    let failures = failures(|change| {
        let simulation = Simulation::new(0);
        let db = first_writer(&simulation)?;
        simulation.remove(FOLDER)?;
        simulation.advance(SECOND);
        // It may meet the missing folder before it looks for it.
        change(&db).map_or(Ok(()), |()| Err("it succeeded".into()))
    });
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn the_writer_that_lost_does_not_harm_the_one_that_won() {
    let failures = failures(|change| {
        // With more files of its own, the first writer's next numbers are the second's too.
        for spent_numbers in 0..6 {
            let simulation = Simulation::new(0);
            let first = first_writer(&simulation)?;
            for _ in 0..spent_numbers {
                first.ingest()?.put("abandoned", "")?;
            }
            let second = open(&simulation, PowerLoss)?;
            fill(&second, 20..30);
            let before = files(&simulation);
            simulation.advance(SECOND);
            let _ = change(&first);
            drop(first);
            let after = files(&simulation);
            assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));

            for start in [30, 40, 50] {
                second.flush()?;
                fill(&second, start..start + 10);
            }
            second.compact()?;
            simulation.cut_power();
            let db = open(&simulation, PowerLoss)?;
            assert_eq!(prefix_len(&db), 60);
            assert_eq!(db.keyspace_names().len(), 2);
            db.verify()?;
        }
        Ok(())
    });
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_steady_writer_notices_within_a_second() -> Outcome {
    for durability in [PowerLoss, ProcessCrash] {
        for lead_millis in (0..1000).step_by(100) {
            let simulation = Simulation::new(0);
            simulation.set_locks(false);
            let first = open(&simulation, durability)?;
            let write = || {
                simulation.advance(Duration::from_millis(1));
                first.put("count", "")
            };
            (0..lead_millis).try_for_each(|_| write())?;
            let _second = open(&simulation, durability)?;
            assert!(is_folder_lost((0..1000).try_for_each(|_| write())));
            assert!(is_folder_lost(write()));
        }
    }
    Ok(())
}
