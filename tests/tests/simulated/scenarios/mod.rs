//! Faults that other engines have had, each told as its own story.

mod dense_filters;
mod disk;
mod exclusive;
mod full_disk;
mod readers;
mod slow_syncs;
mod space;
mod time;
mod upgrade;
mod writers;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use seekless::Durability::{self, ProcessCrash};
use seekless::sim::Simulation;
use seekless::{Db, Options};

const FOLDER: &str = "/db";

fn open(simulation: &Simulation, durability: Durability) -> seekless::Result<Db> {
    simulation.open(FOLDER, Options::default().durability(durability))
}

fn open_tiny(simulation: &Simulation) -> Db {
    let options = Options::default().durability(ProcessCrash).write_buffer_bytes(1 << 10);
    simulation.open(FOLDER, options).unwrap()
}

fn key(number: usize) -> String {
    format!("key {number:05}")
}

fn value(number: usize) -> String {
    format!("the value of {number:05}")
}

fn fill(db: &Db, numbers: Range<usize>) {
    numbers.into_iter().for_each(|number| db.put(key(number), value(number)).unwrap());
}

/// Checks that `db` holds the rows from the first on, with no gap, and counts them.
fn prefix_len(db: &Db) -> usize {
    let check = |(number, row): (usize, seekless::Result<(seekless::Bytes, seekless::Bytes)>)| {
        let (found_key, found_value) = row.unwrap();
        assert_eq!(
            (&found_key[..], &found_value[..]),
            (key(number).as_ref(), value(number).as_ref())
        );
    };
    db.iter().enumerate().map(check).count()
}

fn files(simulation: &Simulation) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = simulation.list(FOLDER).unwrap().into_iter();
    paths.map(|path| (path.clone(), simulation.read(path).unwrap())).collect()
}

fn open_reader(simulation: &Simulation) -> seekless::Result<Db> {
    simulation.open(FOLDER, Options::default().read_only(true))
}
