use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::staging::Staging;
use crate::background::Task;
use crate::clock::to_timestamp;
use crate::compaction::{Flusher, NewRun};
use crate::engine::Owner;
use crate::version::{Horizon, KeyspaceId, Space};
use crate::write::{Memtables, Op};
use crate::{Keyspace, Result};

/// A load of rows in any order, into any keyspaces, in bounded memory.
///
/// It is a batch with no limit on size, which sorts its rows into tables as it goes and takes a
/// write buffer of its own to do so. Of two rows with one key, the later wins. At the commit
/// they appear all at once, newer than every earlier write, and survive power loss. Dropping it
/// instead leaves nothing.
///
#[doc = example!()]
/// let mut load = db.bulk_load()?;
/// load.put(&db, "plum", "purple")?;
/// load.put(&db, "apple", "red")?;
/// load.commit()?;
/// assert_eq!(db.iter().try_count()?, 2);
#[doc = end!()]
#[must_use = "a bulk load adds nothing until it is committed"]
pub struct BulkLoad {
    memtables: Memtables,
    spaces: BTreeMap<KeyspaceId, Arc<Space>>,
    runs: NewRuns,
    /// One set of memtables is written while the next is filled.
    writing: Task<Result<NewRuns>>,
    staging: Staging,
}

type NewRuns = Vec<(Arc<Space>, NewRun)>;

impl BulkLoad {
    pub(super) fn new(owner: Arc<Owner>) -> Result<Self> {
        Ok(Self {
            memtables: Memtables::default(),
            spaces: BTreeMap::new(),
            runs: Vec::new(),
            writing: Task::none(),
            staging: Staging::new(owner)?,
        })
    }

    /// Adds a row.
    pub fn put(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        self.add(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), None))
    }

    /// Adds a row that expires at `time`.
    pub fn put_until(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        time: SystemTime,
    ) -> Result<()> {
        let until = Some(to_timestamp(time));
        self.add(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), until))
    }

    /// Makes the rows visible and durable.
    pub fn commit(mut self) -> Result<()> {
        self.write_tables()?;
        let last = self.staging.attempt(|| self.writing.wait().transpose())?;
        self.runs.extend(last.unwrap_or_default());
        self.staging.owner.engine.ingest(self.runs)
    }

    fn add(&mut self, keyspace: &Keyspace, op: &Op<'_>) -> Result<()> {
        keyspace.check_belongs_to(&self.staging.owner)?;
        op.check_limits()?;
        if self.memtables.size_bytes >= keyspace.engine().options.generation_bytes() {
            self.write_tables()?;
        }
        self.spaces.entry(keyspace.id()).or_insert_with(|| keyspace.space.clone());
        self.memtables.apply(op, Horizon::no_readers);
        Ok(())
    }

    fn write_tables(&mut self) -> Result<()> {
        let engine = self.staging.owner.engine.clone();
        let buffers =
            self.memtables.buffers().map(|(id, buffer)| (self.spaces[&id].clone(), buffer.clone()));
        let buffers: Vec<_> = buffers.collect();
        self.staging.attempt(|| {
            self.runs.extend(self.writing.wait().transpose()?.unwrap_or_default());
            engine.check_writable()?;
            let shared = engine.clone();
            self.writing = Task::start(engine.options.environment.threads, move || {
                let catalog = shared.catalog.load_full();
                let flusher = Flusher::without_readers(&shared.folder, &shared.options, &catalog);
                let runs = buffers.into_iter().map(|(space, buffer)| {
                    let run = flusher.write_for_later(catalog.entry(&space)?, &buffer)?;
                    Ok((space, run))
                });
                runs.collect()
            });
            Ok(())
        })?;
        self.memtables = self.memtables.successor(self.memtables.log);
        Ok(())
    }
}

impl fmt::Debug for BulkLoad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkLoad").finish_non_exhaustive()
    }
}
