//! One write, and its bytes in a log record. A record is the writes of one batch, end to end.

use seekless_sstable::encoding::{Parser, put_bytes, put_varint};
use seekless_sstable::{KeyRange, Kind, Malformed, Timestamp, Version};

use super::admission::Effect;
use crate::Result;
use crate::base::limits::{MAX_KEY_BYTES, check_row, check_size};
use crate::catalog::KeyspaceId;
use crate::read::ReadSet;

const PUT: u8 = 1;
const DELETE: u8 = 2;
const MERGE: u8 = 3;
const PUT_EXPIRING: u8 = 4;
const DELETE_RANGE: u8 = 5;
const MERGE_EXPIRING: u8 = 6;

#[derive(Clone, Debug)]
pub(crate) enum Op<'a> {
    /// The version is plain, and has no sequence number yet.
    Row(KeyspaceId, &'a [u8], Version<'a>),
    /// The range is not empty.
    DeleteRange(KeyspaceId, KeyRange),
}

impl<'a> Op<'a> {
    #[inline]
    pub fn put(id: KeyspaceId, key: &'a [u8], value: &'a [u8], until: Option<Timestamp>) -> Self {
        let mut version = Version::put(value);
        version.expires_at = until;
        Self::Row(id, key, version)
    }

    #[inline]
    pub fn merge(id: KeyspaceId, key: &'a [u8], operand: &'a [u8]) -> Self {
        Self::merge_until(id, key, operand, None)
    }

    /// An operand for a value that expires at `until`.
    #[inline]
    pub fn merge_until(
        id: KeyspaceId,
        key: &'a [u8],
        operand: &'a [u8],
        until: Option<Timestamp>,
    ) -> Self {
        Self::Row(
            id,
            key,
            Version { kind: Kind::Merge, expires_at: until, ..Version::put(operand) },
        )
    }

    #[inline]
    pub fn delete(id: KeyspaceId, key: &'a [u8]) -> Self {
        Self::Row(id, key, Version::delete(0))
    }

    #[inline]
    pub fn keyspace(&self) -> KeyspaceId {
        let (Self::Row(id, ..) | Self::DeleteRange(id, _)) = self;
        *id
    }

    #[inline]
    pub fn is_merge(&self) -> bool {
        matches!(self, Self::Row(_, _, version) if version.kind == Kind::Merge)
    }

    #[inline]
    pub fn effect(&self) -> Effect {
        match self {
            Self::DeleteRange(..) => Effect::DeletesRanges,
            Self::Row(_, _, Version { kind: Kind::Delete, .. }) => Effect::DeletesKeys,
            Self::Row(..) => Effect::Adds,
        }
    }

    pub fn writes_to(&self, reads: &ReadSet) -> bool {
        match self {
            Self::Row(id, key, _) => reads.has_key(*id, key),
            Self::DeleteRange(id, range) => reads.overlaps(*id, range),
        }
    }

    /// At least as many bytes as [`encode`](Self::encode) appends.
    pub fn max_encoded_len(&self) -> usize {
        32 + match self {
            Self::Row(_, key, version) => key.len() + version.bytes.len(),
            Self::DeleteRange(_, range) => {
                range.start.len() + range.end.key().map_or(0, <[u8]>::len)
            }
        }
    }

    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        match self {
            Self::Row(_, key, version) => check_row(key, version.bytes),
            // The bound just past a key is one byte longer than the key.
            Self::DeleteRange(_, range) => [&range.start[..], range.end.key().unwrap_or_default()]
                .map(|bound| bound.strip_suffix(&[0]).unwrap_or(bound).len())
                .into_iter()
                .try_for_each(|len| check_size("key", len, MAX_KEY_BYTES)),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (id, key, version) = match self {
            Self::Row(id, key, version) => (*id, key, version),
            Self::DeleteRange(id, range) => {
                out.push(DELETE_RANGE);
                put_varint(out, *id);
                return range.encode(out);
            }
        };
        out.push(match (version.kind, version.expires_at) {
            (Kind::Put, None) => PUT,
            (Kind::Put, Some(_)) => PUT_EXPIRING,
            (Kind::Delete, _) => DELETE,
            (Kind::Merge, None) => MERGE,
            (Kind::Merge, Some(_)) => MERGE_EXPIRING,
        });
        put_varint(out, id);
        put_bytes(out, key);
        if version.kind != Kind::Delete {
            put_bytes(out, version.bytes);
        }
        if let Some(expires_at) = version.expires_at {
            put_varint(out, expires_at.get());
        }
    }

    #[inline]
    fn decode(parser: &mut Parser<'a>) -> std::result::Result<Self, Malformed> {
        let (tag, id) = (parser.byte()?, parser.varint()?);
        Ok(match tag {
            PUT => Self::put(id, parser.bytes()?, parser.bytes()?, None),
            PUT_EXPIRING => Self::put(id, parser.bytes()?, parser.bytes()?, Some(parser.number()?)),
            DELETE => Self::delete(id, parser.bytes()?),
            MERGE => Self::merge(id, parser.bytes()?, parser.bytes()?),
            MERGE_EXPIRING => {
                Self::merge_until(id, parser.bytes()?, parser.bytes()?, Some(parser.number()?))
            }
            DELETE_RANGE => Self::DeleteRange(id, KeyRange::decode(parser)?),
            _ => return Err(Malformed("a write is of an unknown kind")),
        })
    }

    /// The writes of a record that this process encoded, or that has passed [`Self::check_record`].
    #[inline]
    pub fn all_in(record: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut parser = Parser(record);
        std::iter::from_fn(move || Self::decode(&mut parser).ok())
    }

    /// Checks a record from the disk, whose keyspaces must be below `next_keyspace_id`.
    pub fn check_record(
        record: &'a [u8],
        next_keyspace_id: KeyspaceId,
    ) -> std::result::Result<(), Malformed> {
        let mut parser = Parser(record);
        while !parser.0.is_empty() {
            let op = Self::decode(&mut parser)?;
            if op.check_limits().is_err() || op.keyspace() >= next_keyspace_id {
                return Err(Malformed("a write is too large or names an unknown keyspace"));
            }
        }
        Ok(())
    }
}
