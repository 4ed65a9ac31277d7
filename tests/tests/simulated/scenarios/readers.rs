//! A read-only handle beside a writer whose sync has not ended.

use seekless::Db;
use seekless::Durability::{PowerLoss, ProcessCrash};
use seekless::sim::{Fault, Simulation};
use seekless_tests::Outcome;

use super::{fill, open, open_reader, prefix_len};

/// Two rows, each longer than a sector.
fn write_batch(db: &Db) -> seekless::Result<()> {
    let mut batch = db.batch();
    batch.put(db, "first", [1; 600]);
    batch.put(db, "second", [2; 600]);
    batch.commit()
}

fn has_batch(db: &Db) -> seekless::Result<bool> {
    let has_first = db.contains("first")?;
    assert_eq!(has_first, db.contains("second")?, "half of a batch");
    Ok(has_first)
}

#[test]
fn a_write_that_a_reader_shows_before_its_sync_survives_a_power_cut() -> Outcome {
    for fault in [Fault::Kill, Fault::Fail] {
        let mut shown_early = 0;
        for (operation, seed) in
            (0..8).flat_map(|operation| (0..20).map(move |seed| (operation, seed)))
        {
            let simulation = Simulation::new(seed);
            let db = open(&simulation, PowerLoss)?;
            let mut reader = open_reader(&simulation)?;
            simulation.schedule(fault, operation);
            let is_acknowledged = write_batch(&db).is_ok() && simulation.crashes() == 0;
            simulation.heal();
            if simulation.crashes() == 0 {
                reader.refresh()?;
            } else {
                reader = open_reader(&simulation)?;
            }
            let is_shown = has_batch(&reader)?;
            assert!(is_shown || !is_acknowledged);
            shown_early += u32::from(is_shown && !is_acknowledged);

            simulation.cut_power();
            let has_survived = has_batch(&open(&simulation, PowerLoss)?)?;
            assert!(has_survived || !is_shown, "{fault:?} at {operation}, with seed {seed}");
        }
        assert!(shown_early > 0, "{fault:?} never came between a write and its sync");
    }
    Ok(())
}

#[test]
fn a_reader_shows_relaxed_writes_at_once() -> Outcome {
    let simulation = Simulation::new(0);
    let db = open(&simulation, ProcessCrash)?;
    let reader = open_reader(&simulation)?;
    fill(&db, 0..10);
    reader.refresh()?;
    assert_eq!(prefix_len(&reader), 10);
    Ok(())
}
