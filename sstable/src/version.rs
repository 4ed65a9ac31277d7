//! The versions of one key, and their encoding in a row.

use std::num::NonZeroU64;

use crate::compression::Compressed;
use crate::encoding::{Parser, put_bytes, put_varint};
use crate::{Dictionary, Malformed, ValuePointer};

/// The place of a write in the order of all writes. Zero means "before every snapshot".
pub type Seq = u64;

/// Milliseconds since the Unix epoch.
pub type Timestamp = NonZeroU64;

const KIND: u8 = 0b11;
const COMPRESSED: u8 = 1 << 2;
const SEPARATED: u8 = 1 << 3;
const HAS_EXPIRY: u8 = 1 << 4;
const HAS_SEQ: u8 = 1 << 5;
const HAS_OLDER: u8 = 1 << 6;
const RESERVED: u8 = 1 << 7;

/// What a write did to its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// A whole word leaves a `Version` no padding, whose copy would stall the processor at each row.
#[repr(u64)]
pub enum Kind {
    /// Set its value.
    Put = 0,
    /// Removed it.
    Delete = 1,
    /// Added an operand, to be merged into the value below.
    Merge = 2,
}

/// How a version's bytes stand for its value.
#[derive(Clone, Copy, Debug)]
pub enum Form<'a> {
    /// They are the value.
    Plain,
    /// They are for [`decompress`](crate::decompress), with this dictionary.
    Compressed(&'a Dictionary),
    /// They are a [`ValuePointer`](crate::ValuePointer).
    Separated,
}

/// One write to a key.
#[derive(Clone, Copy, Debug)]
pub struct Version<'a> {
    /// When it was written.
    pub seq: Seq,
    /// What it did.
    pub kind: Kind,
    /// When it stops counting.
    pub expires_at: Option<Timestamp>,
    /// How to read `bytes`.
    pub form: Form<'a>,
    /// The value or operand, as stored.
    pub bytes: &'a [u8],
}

impl<'a> Version<'a> {
    /// A plain value that every snapshot sees.
    #[inline]
    pub fn put(value: &'a [u8]) -> Self {
        Self { seq: 0, kind: Kind::Put, expires_at: None, form: Form::Plain, bytes: value }
    }

    /// A delete.
    #[inline]
    pub fn delete(seq: Seq) -> Self {
        let kind = Kind::Delete;
        Self { seq, kind, ..Self::put(&[]) }
    }

    /// The length of its value, without decoding or fetching that. It is `None` if the bytes are
    /// damaged, or are a pointer that does not tell it.
    #[inline]
    pub fn value_len(&self) -> Option<usize> {
        match self.form {
            Form::Plain => Some(self.bytes.len()),
            Form::Compressed(dictionary) => {
                Some(Compressed::new(self.bytes, dictionary).ok()?.plain_len)
            }
            Form::Separated => ValuePointer::decode(self.bytes).ok()?.value_len(),
        }
    }

    /// Appends the version. The last of a row has no length: it runs to the row's end.
    #[inline]
    pub(crate) fn encode(&self, has_older: bool, out: &mut Vec<u8>) {
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        let form = match self.form {
            Form::Plain => 0,
            Form::Compressed(_) => COMPRESSED,
            Form::Separated => SEPARATED,
        };
        let fields = flag(self.expires_at.is_some(), HAS_EXPIRY) | flag(self.seq != 0, HAS_SEQ);
        out.push(self.kind as u8 | form | fields | flag(has_older, HAS_OLDER));
        if self.seq != 0 {
            put_varint(out, self.seq);
        }
        if let Some(expires_at) = self.expires_at {
            put_varint(out, expires_at.get());
        }
        if has_older {
            put_bytes(out, self.bytes);
        } else {
            out.extend_from_slice(self.bytes);
        }
    }
}

/// The versions that a table holds for one key, newest first.
#[derive(Clone, Debug)]
pub struct Stack<'a> {
    /// `None` after the oldest version.
    pub(crate) rest: Option<&'a [u8]>,
    pub(crate) dictionary: &'a Dictionary,
    /// The sequence number of a version that stores none.
    pub(crate) base_seq: Seq,
    /// Versions newer than this are passed over.
    pub(crate) through: Seq,
    /// Where the row's block starts, for errors.
    pub(crate) offset: u64,
}

impl<'a> Stack<'a> {
    /// Only the versions that were written through `seq`.
    #[inline]
    #[must_use]
    pub fn through(self, seq: Seq) -> Self {
        Self { through: seq, ..self }
    }

    /// The stored bytes of the versions that are left, for [`Table::stack_of`](crate::Table::stack_of).
    #[inline]
    pub fn encoded(self) -> &'a [u8] {
        self.rest.unwrap_or_default()
    }

    /// The newest version, unless it is damaged.
    #[inline(always)]
    pub(crate) fn newest(mut self) -> Option<Version<'a>> {
        self.decode(Parser(self.rest?)).ok()
    }

    #[inline(always)]
    fn decode(&mut self, mut parser: Parser<'a>) -> Result<Version<'a>, Malformed> {
        const UNKNOWN: Malformed = Malformed("a row has unknown flags");
        let flags = parser.byte()?;
        if flags & !COMPRESSED == Kind::Put as u8 {
            let form =
                if flags == COMPRESSED { Form::Compressed(self.dictionary) } else { Form::Plain };
            return Ok(Version { seq: self.base_seq, form, ..Version::put(parser.0) });
        }
        let kind = match flags & (KIND | RESERVED) {
            0 => Kind::Put,
            1 => Kind::Delete,
            2 => Kind::Merge,
            _ => return Err(UNKNOWN),
        };
        let form = match flags & (COMPRESSED | SEPARATED) {
            0 => Form::Plain,
            COMPRESSED => Form::Compressed(self.dictionary),
            SEPARATED => Form::Separated,
            _ => return Err(UNKNOWN),
        };
        let mut seq = self.base_seq;
        let mut expires_at = None;
        if flags & HAS_SEQ != 0 {
            seq = parser.count()?;
        }
        if flags & HAS_EXPIRY != 0 {
            expires_at = Timestamp::new(parser.varint()?);
        }
        let mut bytes = parser.0;
        if flags & HAS_OLDER != 0 {
            bytes = parser.bytes()?;
            self.rest = Some(parser.0);
        }
        Ok(Version { seq, kind, expires_at, form, bytes })
    }
}

impl<'a> Iterator for Stack<'a> {
    type Item = crate::Result<Version<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let parser = Parser(self.rest.take()?);
            match self.decode(parser) {
                Ok(version) if version.seq > self.through => {}
                Ok(version) => return Some(Ok(version)),
                Err(fault) => return Some(Err(fault.at(self.offset))),
            }
        }
    }
}
