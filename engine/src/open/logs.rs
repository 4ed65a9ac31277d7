//! From log files to the writes that they hold.

use std::sync::Arc;

use seekless_sstable::Malformed;
use seekless_wal::{Fault, Record, ReplayError};

use crate::fs::{FileKind, Folder};
use crate::version::{Catalog, Horizon, KeyspaceId};
use crate::write::{Memtables, Op};
use crate::{Error, Result};

/// The contents of some logs, oldest first, or why each could not be read.
pub(crate) struct Logs<'a> {
    folder: &'a Folder,
    contents: Vec<(u64, Result<Vec<u8>>)>,
}

impl<'a> Logs<'a> {
    pub fn read(folder: &'a Arc<Folder>, numbers: &[u64]) -> Self {
        let read = |&number: &u64| (number, folder.existing(FileKind::Log.numbered(number)).read());
        Self { folder, contents: numbers.iter().map(read).collect() }
    }

    /// Their writes, less those to keyspaces that `catalog` has dropped.
    pub(super) fn replay(&self, catalog: &Catalog) -> Result<Memtables> {
        let last_log = self.contents.last().map_or(0, |(number, _)| *number);
        let mut memtables = Memtables::new(last_log, catalog.last_seq);
        self.for_each_record(catalog.next_keyspace_id, |record| {
            let ops =
                Op::all_in(record?).filter(|op| catalog.keyspaces.contains_key(&op.keyspace()));
            ops.for_each(|op| memtables.apply(&op, Horizon::no_readers));
            Ok(())
        })?;
        Ok(memtables)
    }

    /// Passes each record to `visit`, and each piece of damage as an error.
    pub fn for_each_record(
        &self,
        next_keyspace_id: KeyspaceId,
        mut visit: impl FnMut(Result<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let mut segments = Vec::new();
        for (number, contents) in &self.contents {
            match contents {
                Ok(bytes) => segments.push((*number, &bytes[..])),
                Err(error) => visit(Err(error.clone()))?,
            }
        }
        let checked = seekless_wal::replay(&segments).map(|record| {
            let Record { segment, offset, payload } = record?;
            let damaged =
                |Malformed(reason)| ReplayError { segment, offset, fault: Fault::Damaged(reason) };
            Op::check_record(payload, next_keyspace_id).map(|()| payload).map_err(damaged)
        });
        checked.into_iter().try_for_each(|record| visit(record.map_err(|error| self.named(error))))
    }

    fn named(&self, error: ReplayError) -> Error {
        let file = self.folder.path_of(FileKind::Log.numbered(error.segment));
        match error.fault {
            Fault::Damaged(reason) => Error::corrupt(&file, error.offset, reason),
            Fault::UnsupportedFormat(version) => Error::UnsupportedFormat { file, version },
        }
    }
}
