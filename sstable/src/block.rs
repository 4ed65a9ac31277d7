//! A block of rows: its first key, a hash tag and an offset for each row, and the rows.
//!
//! A row stores only the part of its key that differs from the block's first key, so any row can
//! be read without the ones before it.

use std::ops::Range;

use crate::Malformed;
use crate::encoding::{Reader, put_bytes, put_varint};
use crate::frame::{self, Frame};
use crate::key::shared_len;

const HEADER_BYTES: usize = 8;
const DIRECTORY_BYTES_PER_ROW: usize = 3;

/// Collects rows until the writer ends the block.
#[derive(Default)]
pub(crate) struct BlockBuilder {
    first_key: Vec<u8>,
    tags: Vec<u8>,
    offsets: Vec<u8>,
    rows: Vec<u8>,
    last_row_start: usize,
}

impl BlockBuilder {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    #[inline]
    pub fn frame_len(&self) -> usize {
        let directory = self.first_key.len() + self.tags.len() * DIRECTORY_BYTES_PER_ROW;
        frame::frame_len(HEADER_BYTES + directory + self.rows.len())
    }

    /// Adds a row whose versions `write_stack` appends. A row that starts past 64 KiB must be
    /// taken back.
    #[inline]
    pub fn push<T>(
        &mut self,
        key: &[u8],
        tag: u8,
        write_stack: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        if self.is_empty() {
            key.clone_into(&mut self.first_key);
        }
        self.tags.push(tag);
        self.last_row_start = self.rows.len();
        self.offsets.extend((self.rows.len() as u16).to_le_bytes());
        let shared = shared_len(&self.first_key, key);
        put_varint(&mut self.rows, shared as u64);
        put_bytes(&mut self.rows, &key[shared..]);
        write_stack(&mut self.rows)
    }

    /// Takes the last row back, and leaves its versions in `stack`.
    pub fn pop(&mut self, stack: &mut Vec<u8>) -> Result<(), Malformed> {
        self.tags.pop();
        self.offsets.truncate(self.tags.len() * 2);
        let start = self.last_row_start;
        Row::decode(&self.rows[start..])?.stack.clone_into(stack);
        self.rows.truncate(start);
        Ok(())
    }

    /// Appends the block as a frame of `frame_len` bytes, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>, seed: u32, frame_len: usize) {
        let parts = [
            &(self.tags.len() as u16).to_le_bytes()[..],
            &(self.first_key.len() as u16).to_le_bytes(),
            &(self.rows.len() as u32).to_le_bytes(),
            &self.first_key,
            &self.tags,
            &self.offsets,
            &self.rows,
        ];
        frame::write(out, seed, frame_len, &parts);
        self.tags.clear();
        self.offsets.clear();
        self.rows.clear();
    }
}

/// Where the parts of a block lie in its body.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub rows: usize,
    tags_start: usize,
    rows_start: usize,
    rows_len: usize,
}

impl Layout {
    /// The other methods rely on the bounds that this checks, so they must get the same body.
    #[inline]
    pub fn decode(body: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(body);
        let rows = usize::from(u16::from_le_bytes(reader.array()?));
        let tags_start = HEADER_BYTES + usize::from(u16::from_le_bytes(reader.array()?));
        let rows_len = u32::from_le_bytes(reader.array()?) as usize;
        let rows_start = tags_start + rows * DIRECTORY_BYTES_PER_ROW;
        if rows == 0 || rows_start.saturating_add(rows_len) > body.len() {
            return Err(Malformed("a block's header is damaged"));
        }
        Ok(Self { rows, tags_start, rows_start, rows_len })
    }

    #[inline]
    pub fn first_key<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        &body[HEADER_BYTES..self.tags_start]
    }

    #[inline]
    pub fn tags<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        &body[self.tags_start..][..self.rows]
    }

    /// Where row `index` claims to lie in the body. The claim is not checked.
    #[inline]
    pub fn row_range(&self, body: &[u8], index: usize) -> Range<usize> {
        let offsets = body[self.tags_start + self.rows..self.rows_start].as_chunks().0;
        let offset = |bytes: &[u8; 2]| usize::from(u16::from_le_bytes(*bytes));
        let end = offsets.get(index + 1).map_or(self.rows_len, offset);
        self.rows_start + offset(&offsets[index])..self.rows_start + end
    }

    /// Row `index`, and where in the body it ends.
    #[inline(always)]
    pub fn row<'a>(&self, body: &'a [u8], index: usize) -> Result<(Row<'a>, usize), Malformed> {
        let range = self.row_range(body, index);
        let bytes = body.get(range.clone());
        let row = Row::decode(bytes.ok_or(Malformed("a row lies outside its block"))?)?;
        match row.shared <= self.tags_start - HEADER_BYTES {
            true => Ok((row, range.end)),
            false => Err(Malformed("a row shares more than the block's first key")),
        }
    }
}

pub(crate) struct Row<'a> {
    /// How many bytes of the block's first key come before `suffix`.
    pub shared: usize,
    pub suffix: &'a [u8],
    pub stack: &'a [u8],
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        Ok(Self { shared: reader.number()?, suffix: reader.bytes()?, stack: reader.0 })
    }
}

/// Finds the versions of `key` by its tag. Checks the directory and the rows that it reads, and
/// leaves the rest of the block untouched.
#[inline]
pub(crate) fn find<'a>(
    frame: &Frame<'a>,
    key: &[u8],
    tag: u8,
) -> Result<Option<&'a [u8]>, Malformed> {
    let layout = Layout::decode(frame.body)?;
    let directory = frame.checked(0..layout.rows_start)?;
    let shared = shared_len(layout.first_key(directory), key);
    for index in memchr::memchr_iter(tag, layout.tags(directory)) {
        let row = Row::decode(frame.checked(layout.row_range(directory, index))?)?;
        if row.shared == shared && crate::key::compare(row.suffix, &key[shared..]).is_eq() {
            return Ok(Some(row.stack));
        }
    }
    Ok(None)
}

/// Starts loading the sectors that [`find`] will most likely check.
#[inline]
pub(crate) fn prefetch_row(frame: &Frame<'_>, tag: u8) {
    if let Ok(layout) = Layout::decode(frame.body)
        && let Some(index) = memchr::memchr(tag, layout.tags(frame.body))
    {
        frame.prefetch(layout.row_range(frame.body, index));
    }
}
