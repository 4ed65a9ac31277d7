//! Loading much data without the log.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use seekless_sstable::{RangeDeletes, Timestamp, Version, key};

use crate::background::Task;
use crate::compaction::{NewRun, RunWriter, Target, write_buffer};
use crate::engine::Owner;
use crate::environment::to_timestamp;
use crate::limits::check_row;
use crate::version::{Horizon, KeyspaceId, Space};
use crate::write::{Memtables, Op};
use crate::{Bytes, Error, Keyspace, Result};

/// What both kinds of load need. It is their last field, so it is dropped after their files.
struct Staging {
    owner: Arc<Owner>,
    /// A failed write leaves a file with rows missing, so nothing may follow it.
    failure: Option<Error>,
}

impl Staging {
    fn new(owner: Arc<Owner>) -> Result<Self> {
        owner.engine.check_writable()?;
        Ok(Self { owner, failure: None })
    }

    #[inline]
    fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            // After a close, another opening may have removed the files.
            None => work()
                .map_err(|error| self.owner.engine.check_open().err().unwrap_or(error))
                .inspect_err(|error| self.failure = Some(error.clone())),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.owner.engine.sweep();
    }
}

/// A load of rows in rising key order, written straight into tables in bounded memory.
///
/// At the commit they appear all at once, newer than every earlier write, and survive power loss.
/// Dropping it instead leaves nothing.
///
#[doc = example!()]
/// let mut ingest = db.ingest()?;
/// for number in 0..1000u32 {
///     ingest.put(number.to_be_bytes(), "row")?;
/// }
/// ingest.commit()?;
/// assert_eq!(db.iter().count(), 1000);
#[doc = end!()]
#[must_use = "an ingest adds nothing until it is committed"]
pub struct Ingest {
    writer: RunWriter,
    space: Arc<Space>,
    last_key: Option<Bytes>,
    staging: Staging,
}

impl Ingest {
    pub(super) fn new(keyspace: &Keyspace) -> Result<Self> {
        let (engine, staging) = (keyspace.engine(), Staging::new(keyspace.owner.clone())?);
        let target = Target::new(
            &engine.folder,
            &engine.options,
            engine.catalog.load().entry(&keyspace.space)?,
        );
        Ok(Self {
            writer: RunWriter::new(target, RangeDeletes::default()),
            space: keyspace.space.clone(),
            last_key: None,
            staging,
        })
    }

    /// Adds a row. Its key must be greater than the last, or it is refused.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.add(key.as_ref(), value.as_ref(), None)
    }

    /// Adds a row that expires at `time`.
    pub fn put_until(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        time: SystemTime,
    ) -> Result<()> {
        self.add(key.as_ref(), value.as_ref(), Some(to_timestamp(time)))
    }

    /// Makes the rows visible and durable.
    pub fn commit(mut self) -> Result<()> {
        let run = self.staging.attempt(|| self.writer.finish())?;
        self.staging.owner.engine.ingest(vec![(self.space, run)])
    }

    fn add(&mut self, key: &[u8], value: &[u8], expires_at: Option<Timestamp>) -> Result<()> {
        check_row(key, value)?;
        if let Some(last) = self.last_key.as_ref().filter(|last| key::compare(key, last).is_le()) {
            let (key, last) = (key.escape_ascii(), last.escape_ascii());
            return Err(Error::invalid(format!(
                "key \"{key}\" is out of order after \"{last}\"; sort the rows, or use `bulk_load`"
            )));
        }
        self.last_key.get_or_insert_default().assign(key);
        let version = Version { expires_at, ..Version::put(value) };
        self.staging.attempt(|| self.writer.add(key, &[version]))
    }
}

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
/// assert_eq!(db.iter().count(), 2);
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
                let (folder, options, catalog) =
                    (&shared.folder, &shared.options, shared.catalog.load_full());
                let runs = buffers.into_iter().map(|(space, buffer)| {
                    let (entry, horizon) = (catalog.entry(&space)?, Horizon::no_readers());
                    Ok((
                        space,
                        write_buffer(folder, options, &catalog, entry, &buffer, horizon, false)?,
                    ))
                });
                runs.collect()
            });
            Ok(())
        })?;
        self.memtables = self.memtables.successor(0);
        Ok(())
    }
}

impl fmt::Debug for Ingest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingest").field("keyspace", &self.space.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for BulkLoad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkLoad").finish_non_exhaustive()
    }
}
