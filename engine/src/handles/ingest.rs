use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use seekless_sstable::{RangeDeletes, Timestamp, Version, key};

use super::staging::Staging;
use crate::clock::to_timestamp;
use crate::compaction::{RunWriter, Target};
use crate::limits::check_row;
use crate::version::Space;
use crate::{Bytes, Error, Keyspace, Result};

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
/// assert_eq!(db.iter().try_count()?, 1000);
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

impl fmt::Debug for Ingest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingest").field("keyspace", &self.space.name).finish_non_exhaustive()
    }
}
