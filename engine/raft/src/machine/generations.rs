//! The keyspaces that hold a state machine's rows.
//!
//! A *generation* is one whole copy of the rows, in a keyspace of its own. A snapshot is received
//! into a fresh one, and installed by writing the one row that names the current generation. Any
//! other is dropped once nobody holds it, or at the next opening.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use seekless::{Db, Durability, Keyspace};

use super::View;
use crate::blocking::Result;
use crate::encoding::encode;
use crate::rows::{decode_if_present, open_state};

const CURRENT: &str = "current";

/// A generation's keyspace, which is not dropped while this is held.
pub type Generation = Arc<Keyspace>;

#[derive(Debug)]
pub struct Generations {
    pub db: Db,
    /// The row [`CURRENT`], and each generation's log position under the generation's name.
    pub state: Keyspace,
    /// A generation's name is this and a number.
    prefix: String,
    current: RwLock<Generation>,
    /// Held while the current generation or its position changes. Readers never take it.
    pub turn: Mutex<()>,
    /// Every generation on disk.
    all: Mutex<Vec<(u64, Weak<Keyspace>)>>,
}

impl Generations {
    /// Everyone who opens one group gets the same, or each would drop what the others hold.
    pub fn open(db: Db, group: &str) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Weak<Generations>>> = Mutex::new(Vec::new());
        let state = open_state(&db, &format!("{group}/machine/state"))?;
        let mut open = OPEN.lock();
        open.retain(|other| other.strong_count() > 0);
        if let Some(same) = open.iter().filter_map(Weak::upgrade).find(|other| other.state == state)
        {
            return Ok(same);
        }
        let generations = Arc::new(Self::load(db, state, group)?);
        open.push(Arc::downgrade(&generations));
        Ok(generations)
    }

    fn load(db: Db, state: Keyspace, group: &str) -> Result<Self> {
        let prefix = format!("{group}/machine/rows-");
        let name = decode_if_present(state.get(CURRENT)?)?.unwrap_or(format!("{prefix}0"));
        if state.contains(&name)? && !db.keyspace_names().contains(&name) {
            Err(format!("keyspace {name:?}, which held the rows, is gone; replace this node"))?;
        }
        let current = Arc::new(db.keyspace(&name)?);
        let all = db.keyspace_names().into_iter().filter_map(|other| {
            let holder = if other == name { Arc::downgrade(&current) } else { Weak::new() };
            Some((other.strip_prefix(&prefix)?.parse().ok()?, holder))
        });
        let all = Mutex::new(all.collect());
        let generations =
            Self { db, state, prefix, current: RwLock::new(current), turn: Mutex::new(()), all };
        generations.drop_unused()?;
        Ok(generations)
    }

    pub fn current(&self) -> Generation {
        self.current.read().clone()
    }

    /// The present instant of `generation`.
    pub fn view(&self, generation: Generation) -> View {
        View { instant: self.db.snapshot(), generation }
    }

    /// Makes an empty generation.
    pub fn create(&self) -> Result<Generation> {
        self.drop_unused()?;
        let mut all = self.all.lock();
        let number = all.iter().map(|(number, _)| number + 1).max().unwrap_or(0);
        let generation = Arc::new(self.db.keyspace(&self.name(number))?);
        all.push((number, Arc::downgrade(&generation)));
        Ok(generation)
    }

    /// Makes `generation` the current one, at the encoded `position`, durably and all at once.
    pub fn select(&self, generation: Generation, position: &[u8]) -> Result<()> {
        let mut batch = self.db.batch();
        batch.put(&self.state, generation.name(), position);
        batch.put(&self.state, CURRENT, encode(&generation.name().to_owned())?);
        // If this fails, the engine refuses to drop either generation until it is reopened.
        batch.commit_with(Durability::PowerLoss)?;
        *self.current.write() = generation;
        self.drop_unused()
    }

    pub fn drop_unused(&self) -> Result<()> {
        let mut all = self.all.lock();
        while let Some(at) = all.iter().position(|(_, holder)| holder.strong_count() == 0) {
            let name = self.name(all[at].0);
            self.state.delete(&name)?;
            self.db.drop_keyspace(&name)?;
            all.swap_remove(at);
        }
        Ok(())
    }

    fn name(&self, number: u64) -> String {
        format!("{}{number}", self.prefix)
    }
}
