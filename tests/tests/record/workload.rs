//! Random commits, with a plain model of what each position must hold.

use std::collections::BTreeMap;

use fastrand::Rng;
use seekless::{Db, Keyspace, KeyspaceOptions, MergeOperator, Result};
use seekless_tests::{noise, rows};

/// Each row by its keyspace's name and its key.
pub type Contents = BTreeMap<(String, Vec<u8>), Vec<u8>>;

const NAMES: [&str; 3] = ["default", "orders", "users"];

pub fn contents(db: &Db) -> Result<Contents> {
    let mut contents = Contents::new();
    for name in db.keyspace_names() {
        let rows = rows(db.keyspace(&name)?.iter())?;
        contents.extend(rows.into_iter().map(|(key, value)| ((name.clone(), key), value)));
    }
    Ok(contents)
}

pub struct Workload {
    pub rng: Rng,
    /// What the database holds at each position, that of a commit that has failed included.
    pub states: BTreeMap<u64, Contents>,
    pub has_ingests: bool,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), states: [(0, Contents::new())].into(), has_ingests: true }
    }

    pub fn position(&self) -> u64 {
        *self.states.last_key_value().unwrap().0
    }

    #[track_caller]
    pub fn assert_holds_its_position(&self, db: &Db) {
        let position = db.position();
        let expected = self.states.get(&position).expect("the position is that of a commit");
        assert!(contents(db).unwrap() == *expected, "the rows are not those of {position}");
    }

    /// Forgets the commits that `db` turns out not to have.
    #[track_caller]
    pub fn go_on_from(&mut self, db: &Db) {
        self.assert_holds_its_position(db);
        self.states.split_off(&(db.position() + 1));
    }

    pub fn commits(&mut self, db: &Db, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.commit(db))
    }

    pub fn commit(&mut self, db: &Db) -> Result<()> {
        let position = self.position();
        let mut state = self.states[&position].clone();
        match self.rng.u8(..20) {
            0 => {
                let name = NAMES[self.rng.usize(1..3)];
                keyspace(db, name)?;
                state.retain(|(keyspace, _), _| keyspace != name);
                self.states.insert(position + 1, state);
                db.drop_keyspace(name)
            }
            1 if self.has_ingests => {
                let (name, key, value) = self.row();
                let mut ingest = keyspace(db, name)?.ingest()?;
                ingest.put(&key, &value)?;
                state.insert((name.into(), key), value);
                self.states.insert(position + 1, state);
                ingest.commit()
            }
            _ => self.commit_batch(db, state),
        }
    }

    fn commit_batch(&mut self, db: &Db, mut state: Contents) -> Result<()> {
        let mut batch = db.batch();
        for _ in 0..self.rng.usize(1..5) {
            let (name, key, value) = self.row();
            let keyspace = keyspace(db, name)?;
            match self.rng.u8(..12) {
                0 => {
                    batch.delete_range(&keyspace, &key[..]..);
                    state.retain(|(other, row), _| other != name || *row < key);
                }
                1 | 2 => {
                    batch.delete(&keyspace, &key);
                    state.remove(&(name.into(), key));
                }
                3..6 => {
                    batch.merge(&keyspace, &key, &value[..3]);
                    state.entry((name.into(), key)).or_default().extend(&value[..3]);
                }
                _ => {
                    batch.put(&keyspace, &key, &value);
                    state.insert((name.into(), key), value);
                }
            }
        }
        self.states.insert(self.position() + batch.len() as u64, state);
        batch.commit()
    }

    fn row(&mut self) -> (&'static str, Vec<u8>, Vec<u8>) {
        let len = if self.rng.u8(..40) == 0 { 20_000 } else { self.rng.usize(3..60) };
        (NAMES[self.rng.usize(..3)], vec![self.rng.u8(..16)], noise(self.rng.u64(..), len))
    }
}

fn keyspace(db: &Db, name: &str) -> Result<Keyspace> {
    db.keyspace_with(name, KeyspaceOptions::default().merge_operator(MergeOperator::append()))
}
