//! From log files to the writes that they hold.

use std::sync::Arc;

use seekless_sstable::Malformed;
use seekless_wal::{Fault, Record, ReplayError, SegmentId};

use crate::fs::{FileKind, FileRef, Folder, StoredFile};
use crate::version::{Catalog, Horizon, KeyspaceId};
use crate::write::{Memtables, Op};
use crate::{Error, Result};

/// Some logs, oldest first.
pub(crate) struct Logs<'a> {
    folder: &'a Folder,
    pub files: Vec<Arc<StoredFile>>,
    /// The bytes of each, or why they could not be read.
    contents: Vec<Result<Vec<u8>>>,
}

/// The writes that some logs hold.
pub(crate) struct Replayed {
    pub memtables: Memtables,
    /// Whether a writer may still be waiting for the sync of one of them.
    pub awaits_sync: bool,
}

impl<'a> Logs<'a> {
    pub fn read(folder: &'a Arc<Folder>, listed: &[FileRef]) -> Self {
        let files: Vec<_> = listed.iter().map(|&log| folder.existing(FileKind::Log, log)).collect();
        let contents = files.iter().map(|file| read_log(file)).collect();
        Self { folder, files, contents }
    }

    /// Their writes, less those to keyspaces that `catalog` has dropped.
    pub(super) fn replay(&self, catalog: &Catalog) -> Result<Replayed> {
        let last_log = self.files.last().map_or(0, |file| file.name.number);
        let mut memtables = Memtables::new(last_log, catalog.last_seq);
        let awaits_sync = self.for_each_record(catalog.next_keyspace_id, |record| {
            for op in Op::all_in(record?) {
                if catalog.keyspaces.contains_key(&op.keyspace()) {
                    memtables.apply(&op, Horizon::no_readers);
                }
            }
            Ok(())
        })?;
        Ok(Replayed { memtables, awaits_sync })
    }

    /// Passes each record to `visit`, and each piece of damage as an error. Returns whether a writer
    /// may still be waiting for the sync of one.
    pub fn for_each_record(
        &self,
        next_keyspace_id: KeyspaceId,
        mut visit: impl FnMut(Result<&[u8]>) -> Result<()>,
    ) -> Result<bool> {
        let mut segments = Vec::new();
        for (file, contents) in self.files.iter().zip(&self.contents) {
            match contents {
                Ok(bytes) => segments.push((file.name.number, &bytes[..])),
                Err(error) => visit(Err(error.clone()))?,
            }
        }
        let mut replay = seekless_wal::replay(&segments);
        for record in &mut replay {
            let payload = record.and_then(|record| checked(record, next_keyspace_id));
            visit(payload.map_err(|error| self.named(error)))?;
        }
        Ok(replay.awaits_sync())
    }

    fn named(&self, error: ReplayError) -> Error {
        let file = self.folder.path_of(FileKind::Log.numbered(error.segment));
        match error.fault {
            Fault::Damaged(reason) => Error::corrupt(&file, error.offset, reason),
            Fault::UnsupportedFormat(version) => Error::UnsupportedFormat { file, version },
        }
    }
}

/// A log's salt is its id. A bad header is left for the replay to report.
fn read_log(file: &StoredFile) -> Result<Vec<u8>> {
    let bytes = file.read()?;
    if let Ok(id) = SegmentId::read(file.name.number, &bytes) {
        file.identify(id.salt.into())?;
    }
    Ok(bytes)
}

fn checked(
    record: Record<'_>,
    next_keyspace_id: KeyspaceId,
) -> std::result::Result<&[u8], ReplayError> {
    let Record { segment, offset, payload } = record;
    match Op::check_record(payload, next_keyspace_id) {
        Ok(()) => Ok(payload),
        Err(Malformed(reason)) => {
            Err(ReplayError { segment, offset, fault: Fault::Damaged(reason) })
        }
    }
}
