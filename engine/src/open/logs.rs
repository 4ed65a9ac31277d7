//! From log files to the writes that they hold.

use std::sync::Arc;

use seekless_wal::{Fault, ReplayError};

use crate::fs::{FileKind, Folder, StoredFile};
use crate::version::{Catalog, Horizon, KeyspaceId};
use crate::write::{Memtables, Op};
use crate::{Error, Result};

/// The writes in the logs of `catalog`, less those to keyspaces that were dropped.
pub(super) fn replay_logs(folder: &Folder, catalog: &Catalog) -> Result<Memtables> {
    let last_log = catalog.logs.last().map_or(0, |log| log.name.number);
    let mut memtables = Memtables::new(last_log, catalog.last_seq);
    read_logs(folder, &catalog.logs, catalog.next_keyspace_id, |record| {
        let ops = Op::all_in(record?).filter(|op| catalog.keyspaces.contains_key(&op.keyspace()));
        ops.for_each(|op| memtables.apply(&op, Horizon::no_readers));
        Ok(())
    })?;
    Ok(memtables)
}

/// Passes each record of `logs` to `visit`, and each piece of damage as an error.
pub(crate) fn read_logs(
    folder: &Folder,
    logs: &[Arc<StoredFile>],
    next_keyspace_id: KeyspaceId,
    mut visit: impl FnMut(Result<&[u8]>) -> Result<()>,
) -> Result<()> {
    let mut contents = Vec::new();
    for log in logs {
        match log.read() {
            Ok(bytes) => contents.push((log.name.number, bytes)),
            Err(error) => visit(Err(error))?,
        }
    }
    let segments: Vec<_> = contents.iter().map(|(number, bytes)| (*number, &bytes[..])).collect();
    seekless_wal::replay(&segments).try_for_each(|record| {
        let checked =
            record.and_then(|record| match Op::check_record(record.payload, next_keyspace_id) {
                Ok(()) => Ok(record.payload),
                Err(fault) => Err(ReplayError {
                    segment: record.segment,
                    offset: record.offset,
                    fault: Fault::Damaged(fault.0),
                }),
            });
        visit(checked.map_err(|error| {
            let file = folder.path_of(FileKind::Log.numbered(error.segment));
            match error.fault {
                Fault::Damaged(reason) => Error::corrupt(&file, error.offset, reason),
                Fault::UnsupportedFormat(version) => Error::UnsupportedFormat { file, version },
            }
        }))
    })
}
