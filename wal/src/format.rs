//! The bytes of a segment, as `docs/formats/log.md` describes them.

use crate::Fault;

const MAGIC: [u8; 8] = *b"SEEKLWAL";
const FORMAT_VERSION: u32 = 2;

/// The length of what starts a segment.
pub const SEGMENT_HEADER_BYTES: usize = 28;
/// The length of what starts a record. It is never all zeros.
pub const RECORD_HEADER_BYTES: usize = 16;

const MARK: u32 = u32::MAX - 1;
const END: u32 = u32::MAX;
/// The top bit of a record's distance. Format 1 has no such flag, so any record may await one.
const AWAITS_SYNC: u32 = 1 << 31;
const NOTHING_SYNCED: u32 = AWAITS_SYNC - 1;

/// The longest payload of one record.
pub const MAX_PAYLOAD_BYTES: usize = MARK as usize - 1;

/// What ties a record to its segment. Every header's checksum depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentId {
    /// The segment's file number.
    pub number: u64,
    /// A random value, so that stored data cannot pass for a record header.
    pub salt: u32,
    version: u32,
}

impl SegmentId {
    /// The id of a new segment.
    pub const fn new(number: u64, salt: u32) -> Self {
        Self { number, salt, version: FORMAT_VERSION }
    }

    /// The bytes that start the segment. They must be synced before anything is appended.
    pub fn header(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(self.version.to_le_bytes());
        bytes.extend(self.number.to_le_bytes());
        bytes.extend(self.salt.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads the id from the start of segment `number`.
    pub fn read(number: u64, segment: &[u8]) -> Result<Self, Fault> {
        let header = segment
            .first_chunk::<SEGMENT_HEADER_BYTES>()
            .filter(|header| header.starts_with(&MAGIC))
            .filter(|header| crc32fast::hash(&header[..24]) == word(header, 24))
            .ok_or(Fault::Damaged("the log's header is damaged"))?;
        let version = word(header, 8);
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(Fault::UnsupportedFormat(version));
        }
        if header[12..20] != number.to_le_bytes() {
            return Err(Fault::Damaged("the file is a copy of another log"));
        }
        Ok(Self { number, salt: word(header, 20), version })
    }

    fn header_checksum(self, offset: u64, fields: &[u8]) -> u32 {
        let place = self.salt ^ (self.number as u32).rotate_left(16) ^ offset as u32;
        let mut hasher = crc32fast::Hasher::new_with_initial(place);
        hasher.update(fields);
        hasher.finalize()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A payload of this many bytes follows.
    Payload(u32),
    /// Follows each sync, so that even the last synced record has a witness.
    Mark,
    /// The segment is complete, and the log goes on in the next one.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordHeader {
    pub kind: Kind,
    /// When this was written, all earlier segments and this one up to here were synced.
    pub synced_to: Option<u64>,
    /// Whether its writer shows the record to nobody before it is synced.
    pub awaits_sync: bool,
    pub payload_checksum: u32,
}

impl RecordHeader {
    #[inline]
    pub fn encode(self, segment: SegmentId, offset: u64) -> [u8; RECORD_HEADER_BYTES] {
        let length = match self.kind {
            Kind::Payload(length) => length,
            Kind::Mark => MARK,
            Kind::End => END,
        };
        let distance = self
            .synced_to
            .and_then(|synced_to| u32::try_from(offset - synced_to).ok())
            .map_or(NOTHING_SYNCED, |distance| distance.min(NOTHING_SYNCED));
        let distance = distance | if self.awaits_sync { AWAITS_SYNC } else { 0 };
        let mut bytes = [0; RECORD_HEADER_BYTES];
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        bytes[4..8].copy_from_slice(&distance.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.payload_checksum.to_le_bytes());
        let checksum = segment.header_checksum(offset, &bytes[..12]);
        bytes[12..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The header at `offset` of `bytes`, if a valid one stands there.
    pub fn decode(segment: SegmentId, bytes: &[u8], offset: usize) -> Option<Self> {
        Self::decode_first(segment, bytes.get(offset..)?, offset as u64)
    }

    /// As [`decode`](Self::decode), from only the `bytes` that start at `offset`.
    #[inline]
    pub fn decode_first(segment: SegmentId, bytes: &[u8], offset: u64) -> Option<Self> {
        let header = bytes.first_chunk::<RECORD_HEADER_BYTES>()?;
        let kind = match word(header, 0) {
            0 => return None,
            MARK => Kind::Mark,
            END => Kind::End,
            length => Kind::Payload(length),
        };
        if segment.header_checksum(offset, &header[..12]) != word(header, 12) {
            return None;
        }
        let field = word(header, 4);
        let flags = if segment.version == 1 { 0 } else { AWAITS_SYNC };
        let synced_to = if field | flags == u32::MAX {
            None
        } else {
            Some(offset.checked_sub((field & !flags).into())?)
        };
        let awaits_sync = field & flags == flags;
        Some(Self { kind, synced_to, awaits_sync, payload_checksum: word(header, 8) })
    }
}

fn word<const N: usize>(bytes: &[u8; N], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
