//! A second writer that acts while the first is between its append and its sync.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use seekless::Durability::{PowerLoss, ProcessCrash};
use seekless::sim::{Fault, Simulation};
use seekless::{Db, Result};
use seekless_tests::{Outcome, eventually};

use super::{files, open};
use crate::pause::{Paused, pause_point};

/// A second writer that rightly waits gives no sign of it, so one that does not gets this long to
/// go ahead. No outcome of a sound engine depends on it.
const HEAD_START: Duration = Duration::from_millis(100);

struct TwoWriters {
    simulation: Simulation,
    db: Db,
    /// The first writer, inside a sync that has had no effect yet.
    slow_sync: Paused,
    first: Receiver<Result<()>>,
    second: Receiver<Result<()>>,
}

impl TwoWriters {
    /// The first replaces "old" by "new", durably. Then the second starts on `action`.
    fn start(action: fn(&Db) -> Result<()>) -> Outcome<Self> {
        let simulation = Simulation::new(0);
        let db = open(&simulation, PowerLoss)?;
        db.put("key", "old")?;
        simulation.before_syncs(|_| pause_point());

        let (sender, first) = mpsc::channel();
        let writer = db.clone();
        let slow_sync = Paused::start(move || drop(sender.send(writer.put("key", "new"))));

        let operations = simulation.operations();
        let (sender, second) = mpsc::channel();
        let writer = db.clone();
        thread::spawn(move || sender.send(action(&writer)).is_ok());
        eventually("the second writer writes to the log", || simulation.operations() > operations);

        assert!(second.recv_timeout(HEAD_START).is_err(), "it overtook the first writer's sync");
        assert_eq!(db.get("key")?.unwrap(), "old");
        assert_eq!(count_tables(&simulation), 0, "a write reached a table before its sync");
        Ok(Self { simulation, db, slow_sync, first, second })
    }
}

fn count_tables(simulation: &Simulation) -> usize {
    files(simulation).keys().filter(|path| path.extension().unwrap() == "table").count()
}

fn write_relaxed(db: &Db) -> Result<()> {
    let mut batch = db.batch();
    batch.put(db, "later", "");
    batch.commit_with(ProcessCrash)
}

#[test]
fn a_flush_waits_for_the_sync_and_then_keeps_the_write() -> Outcome {
    let TwoWriters { simulation, db, slow_sync, first, second } = TwoWriters::start(Db::flush)?;
    drop(slow_sync);
    first.recv()??;
    second.recv()??;
    assert_eq!(db.get("key")?.unwrap(), "new");
    assert_eq!(count_tables(&simulation), 1);
    simulation.cut_power();
    assert_eq!(open(&simulation, PowerLoss)?.get("key")?.unwrap(), "new");
    Ok(())
}

#[test]
fn a_flush_does_not_bring_back_a_write_whose_sync_was_lost() -> Outcome {
    let TwoWriters { simulation, db, slow_sync, first, second } = TwoWriters::start(Db::flush)?;
    simulation.schedule(Fault::FailPartway, 0);
    drop(slow_sync);
    assert!(first.recv()?.is_err());
    assert!(second.recv()?.is_err());
    assert_eq!(db.get("key")?.unwrap(), "old");
    assert_eq!(count_tables(&simulation), 0);
    simulation.cut_power();
    assert_eq!(open(&simulation, PowerLoss)?.get("key")?.unwrap(), "old");
    Ok(())
}

#[test]
fn a_relaxed_write_does_not_show_the_durable_one_before_it_too_soon() -> Outcome {
    let TwoWriters { db, slow_sync, first, second, .. } = TwoWriters::start(write_relaxed)?;
    assert!(!db.contains("later")?);
    drop(slow_sync);
    first.recv()??;
    second.recv()??;
    assert_eq!(db.get("key")?.unwrap(), "new");
    assert!(db.contains("later")?);
    Ok(())
}

#[test]
fn a_transaction_that_finds_a_lease_expired_sees_the_commit_that_relied_on_it() -> Outcome {
    let simulation = Simulation::new(0);
    let db = open(&simulation, PowerLoss)?;
    db.put_with_ttl("lease", "held", Duration::from_secs(10))?;
    let mut holder = db.transaction();
    assert!(holder.contains(&db, "lease")?);
    holder.put(&db, "work", "done under the lease");
    simulation.before_syncs(|_| pause_point());
    let slow_sync = Paused::start(move || holder.commit().unwrap());

    simulation.advance(Duration::from_secs(11));
    assert!(!db.contains("lease")?);
    let (sender, begun) = mpsc::channel();
    let observer = thread::spawn(move || -> Outcome<_> {
        let observer = db.transaction();
        sender.send(())?;
        Ok((observer.contains(&db, "lease")?, observer.contains(&db, "work")?))
    });
    let _ = begun.recv_timeout(HEAD_START);
    drop(slow_sync);
    assert_eq!(observer.join().unwrap()?, (false, true));
    Ok(())
}
