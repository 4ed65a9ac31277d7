//! Reading a log back, and telling a torn tail from damage.
//!
//! Unsynced pages reach the disk in any order, so a valid record after a hole proves nothing by
//! itself. But each header says how much of the log was synced when it was written. A hole below
//! that point is damage. Any other hole is the end of the log.

use crate::SegmentId;
use crate::format::{Kind, RECORD_HEADER_BYTES, RecordHeader, SEGMENT_HEADER_BYTES};

/// One payload, and where it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The number of its segment.
    pub segment: u64,
    /// The offset of its header.
    pub offset: u64,
    /// The bytes that were appended.
    pub payload: &'a [u8],
}

/// A place in the log at which a record starts, or will. Later places are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The number of its segment.
    pub segment: u64,
    /// Its offset there.
    pub offset: u64,
}

/// Why a segment cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Bytes that had been synced have changed.
    #[error("{0}")]
    Damaged(&'static str),
    /// A newer release wrote it.
    #[error("format version {0} is not supported")]
    UnsupportedFormat(u32),
}

/// A [`Fault`], and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("log {segment}, offset {offset}: {fault}")]
pub struct ReplayError {
    /// The number of the segment.
    pub segment: u64,
    /// Where the unreadable bytes start.
    pub offset: u64,
    /// What is wrong.
    pub fault: Fault,
}

/// Reads the segments of a log, given oldest first with their numbers.
///
/// Yields the records in order, and ends quietly at a torn tail. At damage it yields an error and
/// goes on with the next valid record, which only a salvage should use.
pub fn replay<'a>(segments: &'a [(u64, &'a [u8])]) -> Replay<'a> {
    Replay {
        segments,
        place: None,
        synced_to: 0,
        awaited: None,
        start: SEGMENT_HEADER_BYTES,
        end: None,
    }
}

/// The records of a log, from [`replay`].
pub struct Replay<'a> {
    /// The current segment, then those after it.
    segments: &'a [(u64, &'a [u8])],
    /// The current segment's id and the next offset, once its header is read.
    place: Option<(SegmentId, usize)>,
    /// How far the current segment is known to have been synced.
    synced_to: u64,
    /// The segment and offset of the last record that awaits a sync, until that has a witness.
    awaited: Option<(u64, u64)>,
    /// The offset of the first record to read in the current segment.
    start: usize,
    end: Option<Position>,
}

impl<'a> Iterator for Replay<'a> {
    type Item = Result<Record<'a>, ReplayError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let &(segment, bytes) = self.segments.first()?;
            let error =
                |offset: usize, fault| ReplayError { segment, offset: offset as u64, fault };
            let Some((id, offset)) = self.place else {
                match SegmentId::read(segment, bytes) {
                    Ok(id) => self.place = Some((id, self.start)),
                    Err(fault) => {
                        self.leave_segment();
                        return Some(Err(error(0, fault)));
                    }
                }
                continue;
            };
            let record = read_record(id, bytes, offset);
            if let Some((header, _)) = record {
                self.note_syncs(header, segment, offset as u64);
            }
            match record.map(|(header, payload)| (header.kind, payload)) {
                Some((Kind::End, _)) => self.leave_segment(),
                Some((Kind::Mark, _)) => self.place = Some((id, offset + RECORD_HEADER_BYTES)),
                Some((Kind::Payload(_), payload)) => {
                    self.place = Some((id, offset + RECORD_HEADER_BYTES + payload.len()));
                    return Some(Ok(Record { segment, offset: offset as u64, payload }));
                }
                None if self.was_synced(id, bytes, offset) => {
                    match records_after(id, bytes, offset).next() {
                        Some((next, _)) => self.place = Some((id, next)),
                        None => self.leave_segment(),
                    }
                    let fault = Fault::Damaged("a synced log record is damaged");
                    return Some(Err(error(offset, fault)));
                }
                None => {
                    self.end = Some(Position { segment, offset: offset as u64 });
                    self.skip_torn_segments();
                }
            }
        }
    }
}

impl Replay<'_> {
    /// Starts the first segment at `offset`, where an earlier replay [ended](Self::end). Of the
    /// bytes before that, only the segment's header is read.
    #[must_use]
    pub fn resumed_at(self, offset: u64) -> Self {
        Self { start: offset as usize, ..self }
    }

    /// Where the log ended, once that is reached. It is `None` if the last segment was closed.
    pub fn end(&self) -> Option<Position> {
        self.end
    }

    /// Whether the writer of a record so far may still be waiting for its sync.
    pub fn awaits_sync(&self) -> bool {
        self.awaited.is_some()
    }

    fn note_syncs(&mut self, header: RecordHeader, segment: u64, offset: u64) {
        if let Some(synced_to) = header.synced_to {
            self.awaited.take_if(|awaited| *awaited < (segment, synced_to));
        }
        if header.awaits_sync && matches!(header.kind, Kind::Payload(_)) {
            self.awaited = Some((segment, offset));
        }
    }

    fn leave_segment(&mut self) {
        self.segments = &self.segments[1..];
        self.place = None;
        self.synced_to = 0;
        self.start = SEGMENT_HEADER_BYTES;
    }

    /// Records after a torn tail do not count, but a bad segment header there is still reported.
    fn skip_torn_segments(&mut self) {
        self.leave_segment();
        while let Some(&(number, bytes)) = self.segments.first()
            && SegmentId::read(number, bytes).is_ok()
        {
            self.leave_segment();
        }
    }

    /// Whether any later record is a witness that the bytes at `offset` had been synced.
    fn was_synced(&mut self, id: SegmentId, bytes: &[u8], offset: usize) -> bool {
        if self.synced_to <= offset as u64 {
            let in_later_segment = self.segments[1..].iter().any(|&(number, bytes)| {
                SegmentId::read(number, bytes).is_ok_and(|id| {
                    records_from(id, bytes, SEGMENT_HEADER_BYTES)
                        .any(|(_, header)| header.synced_to.is_some())
                })
            });
            let in_this_segment =
                records_after(id, bytes, offset).filter_map(|(_, header)| header.synced_to).max();
            self.synced_to = if in_later_segment { u64::MAX } else { in_this_segment.unwrap_or(0) };
        }
        self.synced_to > offset as u64
    }
}

fn read_record(id: SegmentId, bytes: &[u8], offset: usize) -> Option<(RecordHeader, &[u8])> {
    let header = RecordHeader::decode(id, bytes, offset)?;
    let payload = match header.kind {
        Kind::Payload(length) => bytes[offset + RECORD_HEADER_BYTES..].get(..length as usize)?,
        Kind::Mark | Kind::End => &[],
    };
    (crc32fast::hash(payload) == header.payload_checksum).then_some((header, payload))
}

/// The intact records after the broken one at `offset`, found by trying every later place.
fn records_after(
    id: SegmentId,
    bytes: &[u8],
    offset: usize,
) -> impl Iterator<Item = (usize, RecordHeader)> {
    // A header has its own checksum, so its length holds even when its payload is torn.
    let start = match RecordHeader::decode(id, bytes, offset).map(|header| header.kind) {
        Some(Kind::Payload(length)) => offset.saturating_add(RECORD_HEADER_BYTES + length as usize),
        _ => offset + 1,
    };
    records_from(id, bytes, start)
}

/// Only a whole record counts. Among many torn bytes, a header alone would pass by chance.
fn records_from(
    id: SegmentId,
    bytes: &[u8],
    mut next: usize,
) -> impl Iterator<Item = (usize, RecordHeader)> {
    // Crafted headers that each claim a long payload must not make the search quadratic.
    let mut budget_bytes = bytes.len().saturating_mul(4);
    std::iter::from_fn(move || {
        let (offset, header, len) = (next..bytes.len()).find_map(|offset| {
            if let Kind::Payload(length) = RecordHeader::decode(id, bytes, offset)?.kind {
                budget_bytes =
                    budget_bytes.checked_sub((length as usize).min(bytes.len() - offset))?;
            }
            read_record(id, bytes, offset).map(|(header, payload)| (offset, header, payload.len()))
        })?;
        next = offset + RECORD_HEADER_BYTES + len;
        Some((offset, header))
    })
}
