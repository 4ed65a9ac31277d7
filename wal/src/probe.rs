//! Reading one record at a time, for those who follow a log while it grows.

use crate::SegmentId;
use crate::format::{Kind, RECORD_HEADER_BYTES, RecordHeader};

/// What stands at one place of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A record that passes its checksums.
    Whole(Extent),
    /// A valid header, whose record needs this many bytes and was given fewer.
    CutShort(usize),
    /// No valid record: the end of the log so far, a torn tail, or damage.
    Nothing,
}

/// One record. Its payload follows its header, and is empty for a mark and for the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Its length, with the header.
    pub size_bytes: usize,
    /// Whether it closes the segment, so that the log goes on in the next.
    pub is_end: bool,
    /// When it was written, all earlier segments and this one up to here were durable.
    pub synced_to: Option<u64>,
}

/// Looks at `bytes`, which were read from `offset` of a segment.
#[inline]
pub fn probe(segment: SegmentId, offset: u64, bytes: &[u8]) -> Probe {
    let Some(header) = RecordHeader::decode_first(segment, bytes, offset) else {
        return Probe::Nothing;
    };
    let size_bytes = match header.kind {
        Kind::Payload(length) => RECORD_HEADER_BYTES + length as usize,
        Kind::Mark | Kind::End => RECORD_HEADER_BYTES,
    };
    match bytes.get(RECORD_HEADER_BYTES..size_bytes) {
        None => Probe::CutShort(size_bytes),
        Some(payload) if crc32fast::hash(payload) != header.payload_checksum => Probe::Nothing,
        Some(_) => Probe::Whole(Extent {
            size_bytes,
            is_end: header.kind == Kind::End,
            synced_to: header.synced_to,
        }),
    }
}
