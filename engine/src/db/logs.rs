//! From log files to the writes that they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use seekless_sstable::{Malformed, Seq};
use seekless_wal::{
    Fault, Position, RECORD_HEADER_BYTES, Record, ReplayError, SEGMENT_HEADER_BYTES, SegmentId,
};

use crate::catalog::{Catalog, Horizon, KeyspaceId, Manifest};
use crate::fs::{FileKind, FileRef, Folder, StoredFile};
use crate::write::{MemtableSet, Op};
use crate::{Error, Result};

/// The writes of a database's logs, as far as they have been read.
#[derive(Default)]
pub(super) struct LogReplay {
    pub files: Vec<Arc<StoredFile>>,
    pub memtables: MemtableSet,
    /// Whether a writer may still be waiting for the sync of one of these writes.
    pub awaits_sync: bool,
    /// How many writes were read, those to dropped keyspaces included.
    writes: u64,
    /// Where to go on. `None` starts again.
    end: Option<Position>,
    sealed: BTreeMap<u64, u64>,
}

impl LogReplay {
    /// Applies the writes that are new in the logs of `manifest`, less those to dropped keyspaces.
    pub fn catch_up(&mut self, folder: &Arc<Folder>, manifest: &Manifest) -> Result<()> {
        let has_same_logs =
            self.files.iter().map(|file| file.to_ref()).eq(manifest.logs.iter().copied());
        if has_same_logs && !self.may_have_more() {
            return Ok(());
        }
        let start = self.end.take().filter(|_| has_same_logs);
        if start.is_none() {
            let last_log = manifest.logs.last().map_or(0, |log| log.number);
            *self = Self {
                files: manifest
                    .logs
                    .iter()
                    .map(|&log| folder.existing(FileKind::Log, log))
                    .collect(),
                memtables: MemtableSet::new(last_log, manifest.history.log_start_seq),
                ..Self::default()
            };
        }
        let keyspaces: BTreeSet<_> = manifest.keyspaces.iter().map(|one| one.settings.id).collect();
        let logs = Logs::read_from(folder, &self.files, &manifest.sealed_logs, start);
        let end = logs.for_each_record(manifest.next_keyspace_id, |record| {
            for op in Op::all_in(record?) {
                self.writes += 1;
                if keyspaces.contains(&op.keyspace()) {
                    self.memtables.apply(&op, Horizon::no_readers);
                }
            }
            Ok(())
        })?;
        self.end = end.position;
        self.sealed.clone_from(&manifest.sealed_logs);
        self.awaits_sync |= end.awaits_sync;
        Ok(())
    }

    /// The position of the last commit in these logs and in their `catalog`.
    pub fn position(&self, catalog: &Catalog) -> Seq {
        catalog.history.position_after(self.writes).max(catalog.last_seq)
    }

    /// How much was replayed of each log that had anything to replay.
    pub fn lengths(&self) -> BTreeMap<u64, u64> {
        let length_of = |file: &Arc<StoredFile>| {
            let number = file.name.number;
            let len = match self.end {
                Some(end) if end.segment < number => return None,
                Some(end) if end.segment == number => end.offset,
                _ => self.sealed.get(&number).copied().unwrap_or(file.size_bytes()),
            };
            (len > SEGMENT_HEADER_BYTES as u64).then_some((number, len))
        };
        self.files.iter().filter_map(length_of).collect()
    }

    /// False if nothing has been written where the logs ended.
    pub fn may_have_more(&self) -> bool {
        let next_header = || {
            let end = self.end?;
            let log = self.files.iter().find(|file| file.name.number == end.segment)?;
            let file = log.open_unmapped().ok()?;
            let room_bytes = file.size_bytes().ok()?.checked_sub(end.offset)?;
            let mut header = vec![0; RECORD_HEADER_BYTES.min(room_bytes as usize)];
            file.read_at(end.offset, &mut header).ok()?;
            Some(header)
        };
        next_header().is_none_or(|header| header.iter().any(|&byte| byte != 0))
    }
}

/// The bytes of some logs, oldest first, or why each could not be read.
pub(super) struct Logs<'a> {
    folder: &'a Folder,
    contents: Vec<(u64, Result<Vec<u8>>)>,
    /// The lengths of the first few, if an opening has sealed them.
    sealed: &'a BTreeMap<u64, u64>,
    /// Where the first is to be replayed from, if not from its start.
    offset: Option<u64>,
}

/// What was found at the end of some logs.
pub(super) struct LogEnd {
    position: Option<Position>,
    awaits_sync: bool,
}

impl<'a> Logs<'a> {
    pub fn read(
        folder: &'a Arc<Folder>,
        listed: &[FileRef],
        sealed: &'a BTreeMap<u64, u64>,
    ) -> Self {
        let files: Vec<_> = listed.iter().map(|&log| folder.existing(FileKind::Log, log)).collect();
        Self::read_from(folder, &files, sealed, None)
    }

    pub fn read_from(
        folder: &'a Folder,
        files: &[Arc<StoredFile>],
        sealed: &'a BTreeMap<u64, u64>,
        start: Option<Position>,
    ) -> Self {
        let unread =
            files.iter().filter(|file| start.is_none_or(|start| start.segment <= file.name.number));
        let contents = unread.map(|file| {
            let start = start.filter(|start| start.segment == file.name.number);
            (file.name.number, read_log(file, start.map(|start| start.offset)))
        });
        Self {
            folder,
            sealed,
            contents: contents.collect(),
            offset: start.map(|start| start.offset),
        }
    }

    /// Passes each record to `visit`, and each piece of damage as an error.
    pub fn for_each_record(
        &self,
        next_keyspace_id: KeyspaceId,
        mut visit: impl FnMut(Result<&[u8]>) -> Result<()>,
    ) -> Result<LogEnd> {
        let mut open_segments = Vec::new();
        for (number, contents) in &self.contents {
            match (contents, self.sealed.get(number)) {
                (Err(error), _) => visit(Err(error.clone()))?,
                (Ok(bytes), None) => open_segments.push((*number, &bytes[..])),
                (Ok(bytes), Some(&len)) => {
                    // All of it was synced, so a replay that ends sooner has met damage.
                    let sealed = [(*number, bytes.get(..len as usize).unwrap_or(bytes))];
                    let end = self.replay(&sealed, None, next_keyspace_id, &mut visit)?.position;
                    if let Some(Position { segment, offset }) = end.filter(|end| end.offset != len)
                    {
                        let fault = Fault::Damaged("a synced log record is damaged");
                        visit(Err(named(self.folder, ReplayError { segment, offset, fault })))?;
                    }
                }
            }
        }
        self.replay(&open_segments, self.offset, next_keyspace_id, &mut visit)
    }

    fn replay(
        &self,
        segments: &[(u64, &[u8])],
        offset: Option<u64>,
        next_keyspace_id: KeyspaceId,
        visit: &mut impl FnMut(Result<&[u8]>) -> Result<()>,
    ) -> Result<LogEnd> {
        let offset = offset.unwrap_or(SEGMENT_HEADER_BYTES as u64);
        let mut replay = seekless_wal::replay(segments).resumed_at(offset);
        for record in &mut replay {
            let payload = record.and_then(|record| checked(record, next_keyspace_id));
            visit(payload.map_err(|error| named(self.folder, error)))?;
        }
        Ok(LogEnd { position: replay.end(), awaits_sync: replay.awaits_sync() })
    }
}

pub(super) fn named(folder: &Folder, error: ReplayError) -> Error {
    let file = folder.path_of(FileKind::Log.numbered(error.segment));
    match error.fault {
        Fault::Damaged(reason) => Error::corrupt(&file, error.offset, reason),
        Fault::UnsupportedFormat(version) => Error::UnsupportedFormat { file, version },
    }
}

/// A log's salt is its id. A bad header is left for the replay to report.
fn read_log(file: &StoredFile, offset: Option<u64>) -> Result<Vec<u8>> {
    let bytes = match offset {
        Some(offset) => read_header_and_rest(file, offset)?,
        None => file.read()?,
    };
    if let Ok(id) = SegmentId::read(file.name.number, &bytes) {
        file.identify(id.salt.into())?;
    }
    Ok(bytes)
}

/// The bytes between the header and `offset` stay zero, and so take no memory.
fn read_header_and_rest(log: &StoredFile, offset: u64) -> Result<Vec<u8>> {
    let file = log.open_unmapped()?;
    let read = || {
        let size_bytes = file.size_bytes()?.max(offset);
        let mut bytes = vec![0; size_bytes as usize];
        file.read_at(0, &mut bytes[..SEGMENT_HEADER_BYTES])?;
        file.read_at(offset, &mut bytes[offset as usize..])?;
        log.grow_to(size_bytes);
        Ok(bytes)
    };
    read().map_err(|error| log.read_error(error))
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
