use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use seekless::sim::{Fault, Simulation};
use seekless::{Db, Durability, Error, Health, Options, Resources, Slowdown};
use seekless_tests::{
    Outcome, Scratch, assert_fails, eventually, fill, key, noise, scatter, small_buffer,
};

const A_WHILE: Duration = Duration::from_secs(2);

#[track_caller]
fn assert_says(db: &Db, start: &str) {
    let health = db.health().to_string();
    assert!(health.starts_with(start), "{health}");
}

/// The health at each sync from now on, once that sync has lasted a while.
fn during_syncs(simulation: &Simulation, db: &Db, suffix: &'static str) -> Arc<Mutex<Vec<Health>>> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (clock, db, shared) = (simulation.clone(), db.clone(), seen.clone());
    simulation.before_syncs(move |path| {
        if path.to_string_lossy().ends_with(suffix) {
            clock.advance(A_WHILE);
            shared.lock().unwrap().push(db.health());
        }
    });
    seen
}

fn slowdowns(seen: &Mutex<Vec<Health>>) -> Vec<Slowdown> {
    let cause = |health: &Health| {
        if let Health::Slowed(cause) = health { Some(cause.clone()) } else { None }
    };
    seen.lock().unwrap().iter().filter_map(cause).collect()
}

#[test]
fn a_failure_is_given_as_the_cause() -> Outcome {
    let simulation = Simulation::new(0);
    let db = simulation.open("/db", Options::default())?;
    assert_says(&db, "healthy");
    assert_says(&simulation.open("/db", Options::default().read_only(true))?, "read-only");
    simulation.schedule(Fault::FailLastingly, 0);
    let failure = db.put("apple", "red").unwrap_err();
    simulation.heal();
    assert_says(&db, &format!("writes are stopped, because {failure}"));
    assert!(!db.health().accepts_writes());
    Ok(())
}

#[test]
fn an_idle_writer_finds_that_its_folder_is_gone() -> Outcome {
    let simulation = Simulation::new(0);
    let db = simulation.open("/db", Options::default())?;
    simulation.remove("/db")?;
    simulation.advance(A_WHILE);
    assert!(matches!(db.health(), Health::Stopped { cause: Error::FolderLost { .. } }));
    Ok(())
}

#[test]
fn a_full_disk_shows_no_later_than_the_first_refusal_and_passes() -> Outcome {
    let simulation = Simulation::new(0);
    simulation.set_capacity_bytes(2 << 20);
    let db = simulation.open("/db", small_buffer())?;
    let mut healthy_puts = 0;
    for number in 0.. {
        let health = db.health();
        if db.put(key(number), noise(number, 500)).is_err() {
            assert!(matches!(health, Health::WaitingForDiskSpace { free_bytes: Some(_) }));
            break;
        }
        healthy_puts += u64::from(health.accepts_writes());
    }
    assert!(healthy_puts * 500 > 1 << 20, "{healthy_puts}");
    assert_says(&db, "writes wait for disk space");
    simulation.set_capacity_bytes(None);
    db.wait_idle()?;
    simulation.advance(A_WHILE);
    assert_says(&db, "healthy");
    Ok(())
}

#[test]
fn a_stuck_sync_shows_while_it_lasts() -> Outcome {
    let simulation = Simulation::new(0);
    let db = simulation.open("/db", Options::default())?;
    let seen = during_syncs(&simulation, &db, ".wal");
    db.put("apple", "red")?;
    simulation.before_syncs(|_| {});
    assert_eq!(slowdowns(&seen), [Slowdown::SlowSync]);
    Ok(())
}

#[test]
fn a_stall_shows_while_it_lasts_with_its_cause() -> Outcome {
    let simulation = Simulation::new(0);
    let db = simulation.open("/db", small_buffer().write_buffer_bytes(8 << 10))?;
    let seen = during_syncs(&simulation, &db, ".table");
    // Nothing runs in the background here, so every job is one that a writer waits for.
    let orders = db.keyspace("orders")?;
    (0..4000).try_for_each(|number| orders.put(key(scatter(number)), noise(number, 40)))?;
    simulation.before_syncs(|_| {});
    let causes = slowdowns(&seen);
    assert_eq!(causes[0], Slowdown::Flush);
    assert!(causes.contains(&Slowdown::TooManyRuns { keyspace: "orders".into() }), "{causes:?}");
    let stats = db.stats();
    assert!(stats.stalls > 0 && stats.stall_latency.count == stats.stalls);
    simulation.advance(A_WHILE);
    assert_says(&db, "healthy");
    Ok(())
}

#[test]
fn a_full_shared_buffer_is_named() -> Outcome {
    let simulation = Simulation::new(0);
    let resources = Resources::default().write_buffer_bytes(1 << 20);
    let options = Options::default().durability(Durability::ProcessCrash).resources(&resources);
    let hoarder = simulation.open("/hoarder", options.clone())?;
    let db = simulation.open("/db", options)?;
    let (holding, is_holding) = mpsc::channel();
    let release = Arc::new(AtomicBool::new(false));
    let is_released = release.clone();
    simulation.before_syncs(move |path| {
        if path.starts_with("/hoarder") && path.extension().is_some_and(|kind| kind == "values") {
            let _ = holding.send(());
            eventually("the release", || is_released.load(Relaxed));
        }
    });
    thread::scope(|scope| {
        scope.spawn(|| hoarder.put("large", noise(0, 900_000)).unwrap());
        is_holding.recv().unwrap();
        scope.spawn(|| fill(&db, 0..3000).unwrap());
        eventually("the wait for the buffer", || {
            simulation.advance(A_WHILE);
            matches!(db.health(), Health::Slowed(Slowdown::SharedWriteBuffer))
        });
        release.store(true, Relaxed);
    });
    simulation.before_syncs(|_| {});
    Ok(())
}

#[test]
fn the_counts_are_of_what_was_done_since_opening() -> Outcome {
    let (scratch, db) = Scratch::with_db(Options::default())?;
    db.put("before", "")?;
    drop(db);
    let db = scratch.open(Options::default())?;
    db.pause_background_work()?;
    assert_eq!(db.stats().sync_latency.quantile(0.5), None);
    let started = Instant::now();
    let mut loser = db.transaction();
    loser.get(&db, "apple")?;
    loser.put(&db, "pear", "green");
    let opened = Instant::now();
    db.put("apple", "red")?;
    let mut batch = db.batch();
    batch.put(&db, "plum", "blue");
    batch.delete(&db, "before");
    batch.commit()?;
    let _younger = db.snapshot();
    let least_age = opened.elapsed();
    let age = db.stats().oldest_snapshot_age.unwrap();
    assert!(least_age <= age && age <= started.elapsed());
    assert_fails!(loser.commit(), Conflict);
    drop(_younger);

    let stats = db.stats();
    assert_eq!((stats.writes, stats.commits, stats.conflicts, stats.syncs), (3, 2, 1, 2));
    assert_eq!((stats.flushes, stats.compactions, stats.oldest_snapshot_age), (0, 0, None));
    let latency = stats.sync_latency;
    assert_eq!(latency.quantile(1.0), Some(latency.max));
    assert!(latency.quantile(0.5).unwrap() >= latency.total - latency.max);
    assert_eq!(latency.buckets().last().unwrap().1, 2);

    db.keyspace("users")?;
    db.drop_keyspace("users")?;
    db.compact()?;
    let stats = db.stats();
    assert_eq!((stats.writes, stats.commits, stats.position), (3, 3, 5));
    assert_eq!((stats.flushes, stats.compactions), (1, 1));
    Ok(())
}
