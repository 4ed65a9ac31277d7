//! The file under a log segment, and the quickest way to write each record into it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use seekless_wal::{SegmentFile, SyncFile, Urgency};

use super::{StoredFile, Window, WriteFile};

/// Past this length, one system call is cheaper than page faults or than writing zeros first.
const SMALL_RECORD_BYTES: usize = 16 << 10;
/// The file grows by about its own length at a time, within these bounds.
const MIN_STEP_BYTES: u64 = 16 << 10;
const MAX_ZEROED_STEP_BYTES: u64 = 512 << 10;
const MAX_MAPPED_STEP_BYTES: u64 = 4 << 20;

pub(super) struct LogFile {
    file: Arc<dyn WriteFile>,
    stored: Arc<StoredFile>,
    /// How far the file has really been written, with records or with zeros.
    filled_to: u64,
    window: Option<(Range<u64>, Box<dyn Window>)>,
    may_map: bool,
    record: Vec<u8>,
}

impl LogFile {
    pub fn new(file: Arc<dyn WriteFile>, stored: Arc<StoredFile>, may_map: bool) -> Self {
        Self { file, stored, filled_to: 0, window: None, may_map, record: Vec::new() }
    }

    fn map_window(&mut self, record: &Range<u64>) -> io::Result<()> {
        let step = record.start.clamp(MIN_STEP_BYTES, MAX_MAPPED_STEP_BYTES);
        let range = record.start..(record.end + step).next_multiple_of(MIN_STEP_BYTES);
        self.window = (self.file.map_reserved(range.clone())?).map(|window| (range, window));
        self.may_map = self.window.is_some();
        (self.window.iter()).for_each(|(range, _)| self.stored.grow_to(range.end));
        Ok(())
    }

    /// A sync of space that was already written changes no metadata, and so takes a third less.
    fn write_zeros_after(&mut self, end: u64) -> io::Result<()> {
        const PAGE_BYTES: u64 = 4096;
        let step = end.clamp(MIN_STEP_BYTES, MAX_ZEROED_STEP_BYTES);
        self.filled_to = (end + step).next_multiple_of(PAGE_BYTES);
        self.stored.grow_to(self.filled_to);
        // Page by page, since each sync would pay to look through a larger unit of the page cache.
        let pages = (end.next_multiple_of(PAGE_BYTES)..self.filled_to).step_by(PAGE_BYTES as usize);
        pages.into_iter().try_for_each(|page| self.file.write_at(page, &[0; PAGE_BYTES as usize]))
    }
}

impl SegmentFile for LogFile {
    fn write_at(
        &mut self,
        offset: u64,
        header: &[u8],
        payload: &[u8],
        urgency: Urgency,
    ) -> io::Result<()> {
        let payload_offset = offset + header.len() as u64;
        let record = offset..payload_offset + payload.len() as u64;
        if payload.len() > SMALL_RECORD_BYTES {
            self.stored.grow_to(record.end);
            self.file.write_at(offset, header)?;
            return self.file.write_at(payload_offset, payload);
        }
        // A sync makes mapped pages read-only again, so the mapping only pays between syncs.
        if urgency == Urgency::Relaxed && self.may_map {
            if (self.window.as_ref()).is_none_or(|(range, _)| range.end < record.end) {
                self.map_window(&record)?;
            }
            if let Some((range, window)) = &mut self.window {
                window.write((offset - range.start) as usize, header)?;
                return window.write((payload_offset - range.start) as usize, payload);
            }
        }
        if urgency == Urgency::SyncFollows && !payload.is_empty() && record.end > self.filled_to {
            self.write_zeros_after(record.end)?;
        }
        self.stored.grow_to(record.end);
        self.record.clear();
        self.record.extend_from_slice(header);
        self.record.extend_from_slice(payload);
        self.file.write_at(offset, &self.record)
    }

    fn sync_handle(&self) -> Arc<dyn SyncFile> {
        Arc::new(SyncHandle(self.file.clone()))
    }
}

struct SyncHandle(Arc<dyn WriteFile>);

impl SyncFile for SyncHandle {
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}
