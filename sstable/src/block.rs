//! A block of rows: its first key, a hash tag and an offset for each row, and the rows.
//!
//! A row stores only the part of its key that differs from the block's first key, so any row can
//! be read without the ones before it. The tags and offsets are in the order of the keys, but the
//! rows lie in the order of their tags. A get therefore knows from its key's hash about where its
//! row is, and can load it together with the directory rather than after it.

use std::cmp::Ordering;
use std::ops::Range;

use crate::Malformed;
use crate::encoding::{Parser, put_bytes, put_varint, varint_len, write_varint};
use crate::frame::{self, Frame, SectorCopy, Sectors};
use crate::key::{compare, shared_len};

const HEADER_BYTES: usize = 4;
const DIRECTORY_BYTES_PER_ROW: usize = 3;
/// Rows are sorted by this many of their tags' top bits.
const PLACE_BITS: u32 = 5;

const OUTSIDE: Malformed = Malformed("a row lies outside its block");

/// Collects rows until the writer ends the block.
#[derive(Default)]
pub(crate) struct BlockBuilder {
    first_key: Vec<u8>,
    tags: Vec<u8>,
    /// In the order of their keys, and without their lengths.
    rows: Vec<u8>,
    row_lens: Vec<usize>,
    /// What the rows will take with their lengths.
    stored_bytes: usize,
}

impl BlockBuilder {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    pub fn first_key(&self) -> &[u8] {
        &self.first_key
    }

    #[inline]
    pub fn frame_len(&self) -> usize {
        let directory = self.first_key.len() + self.tags.len() * DIRECTORY_BYTES_PER_ROW;
        frame::frame_len(HEADER_BYTES + directory + self.stored_bytes)
    }

    /// Adds a row whose versions `write_stack` appends. A row that follows 64 KiB of others must
    /// be taken back.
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
        let start = self.rows.len();
        let shared = shared_len(&self.first_key, key);
        put_varint(&mut self.rows, shared as u64);
        put_bytes(&mut self.rows, &key[shared..]);
        let outcome = write_stack(&mut self.rows);
        self.tags.push(tag);
        self.row_lens.push(self.rows.len() - start);
        self.stored_bytes += stored_len(self.rows.len() - start);
        outcome
    }

    /// Takes the last row back, and leaves its versions in `stack`.
    pub fn pop(&mut self, stack: &mut Vec<u8>) -> Result<(), Malformed> {
        self.tags.pop();
        let len = self.row_lens.pop().ok_or(OUTSIDE)?;
        let start = self.rows.len() - len;
        Row::decode(&self.rows[start..])?.stack.clone_into(stack);
        self.rows.truncate(start);
        self.stored_bytes -= stored_len(len);
        Ok(())
    }

    /// Appends the block as a frame of `frame_len` bytes, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>, seed: u32, frame_len: usize) {
        frame::write(out, seed, frame_len, |mut body| {
            let counts = [self.tags.len(), self.first_key.len()].map(|n| (n as u16).to_le_bytes());
            for part in [counts.as_flattened(), &self.first_key, &self.tags] {
                let (taken, rest) = body.split_at_mut(part.len());
                taken.copy_from_slice(part);
                body = rest;
            }
            let (offsets, rows) = body.split_at_mut(self.tags.len() * 2);
            self.place_rows(offsets.as_chunks_mut().0, rows);
        });
        self.tags.clear();
        self.rows.clear();
        self.row_lens.clear();
        self.stored_bytes = 0;
    }

    /// A counting sort of the rows by their tags.
    fn place_rows(&self, offsets: &mut [[u8; 2]], out: &mut [u8]) {
        // A row too long to be followed by an offset is the block's last, and must stay there.
        let mask = if self.stored_bytes <= usize::from(u16::MAX) { u8::MAX } else { 0 };
        let places = self.tags.iter().map(|tag| usize::from((tag & mask) >> (8 - PLACE_BITS)));
        let mut next_free = [0; 1 << PLACE_BITS];
        for (place, &len) in places.clone().zip(&self.row_lens) {
            next_free[place] += stored_len(len);
        }
        next_free.iter_mut().fold(0, |start, bytes| start + std::mem::replace(bytes, start));
        let mut rows = &self.rows[..];
        for ((place, &len), offset) in places.zip(&self.row_lens).zip(offsets) {
            let (row, rest) = rows.split_at(len);
            rows = rest;
            *offset = (next_free[place] as u16).to_le_bytes();
            let start = next_free[place] + write_varint(&mut out[next_free[place]..], len as u64);
            out[start..start + len].copy_from_slice(row);
            next_free[place] = start + len;
        }
    }
}

#[inline]
fn stored_len(row_len: usize) -> usize {
    varint_len(row_len as u64) + row_len
}

/// Where the parts of a block lie in its body.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub rows: usize,
    tags_start: usize,
    rows_start: usize,
}

impl Layout {
    /// The other methods rely on the bounds that this checks, so they must get the same body.
    #[inline]
    pub fn decode(body: &[u8]) -> Result<Self, Malformed> {
        let mut parser = Parser(body);
        let rows = usize::from(u16::from_le_bytes(parser.array()?));
        let tags_start = HEADER_BYTES + usize::from(u16::from_le_bytes(parser.array()?));
        let rows_start = tags_start + rows * DIRECTORY_BYTES_PER_ROW;
        if rows == 0 || rows_start > body.len() {
            return Err(Malformed("a block's header is damaged"));
        }
        Ok(Self { rows, tags_start, rows_start })
    }

    #[inline]
    pub fn first_key<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        &body[HEADER_BYTES..self.tags_start]
    }

    /// The first key and all that follows it.
    #[inline]
    pub fn starting_at_first_key<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        &body[HEADER_BYTES..]
    }

    #[inline]
    fn tags<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        &body[self.tags_start..][..self.rows]
    }

    /// Where row `index` claims to start in the body.
    #[inline(always)]
    fn row_start(&self, body: &[u8], index: usize) -> usize {
        let offsets = body[self.tags_start + self.rows..self.rows_start].as_chunks().0;
        self.rows_start + usize::from(u16::from_le_bytes(offsets[index]))
    }

    /// Where the rows with `tag` start, by the block's `directory`. As it gives each, it starts
    /// loading `row_bytes` of it.
    #[inline]
    fn candidates(
        self,
        frame: &Frame<'_>,
        directory: &[u8],
        tag: u8,
        row_bytes: usize,
    ) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(tag, self.tags(directory))
            .map(move |index| self.row_start(directory, index))
            .inspect(move |&start| frame.prefetch(start..start + row_bytes))
    }

    /// Row `index`, and where in the body it ends.
    #[inline(always)]
    pub fn row<'a>(&self, body: &'a [u8], index: usize) -> Result<(Row<'a>, usize), Malformed> {
        let (bytes, end) = row_at(body, self.row_start(body, index))?;
        let row = Row::decode(bytes)?;
        if row.shared <= self.tags_start - HEADER_BYTES {
            Ok((row, end))
        } else {
            Err(Malformed("a row shares more than the block's first key"))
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
        let mut parser = Parser(bytes);
        Ok(Self { shared: parser.number()?, suffix: parser.bytes()?, stack: parser.0 })
    }
}

/// A key, made ready to be compared with the rows of one block.
#[derive(Clone, Copy)]
pub(crate) struct SoughtKey<'a> {
    shared: usize,
    suffix: &'a [u8],
}

impl<'a> SoughtKey<'a> {
    /// There is none for a `key` that is before all rows.
    #[inline]
    pub fn new(first_key: &[u8], key: &'a [u8]) -> Option<Self> {
        let shared = shared_len(first_key, key);
        (key.get(shared) >= first_key.get(shared)).then(|| Self { shared, suffix: &key[shared..] })
    }

    /// The order of the row's key against this one.
    #[inline(always)]
    pub fn order_of(self, row: &Row<'_>) -> Ordering {
        // Of two keys that are not before the first, the one that shares more with it is the smaller.
        self.shared.cmp(&row.shared).then_with(|| compare(row.suffix, self.suffix))
    }
}

/// Finds the versions of `key` by its tag, and returns where they lie in `row_copy`. It checks the
/// directory and the rows that it reads, and leaves the rest of the block untouched.
///
/// A mapping can change at any moment, so a row is checked as a copy. No row vouches for an absence,
/// so that takes a copy of the directory.
#[inline]
pub(crate) fn find(
    frame: &Frame<'_>,
    key: &[u8],
    tag: u8,
    row_bytes: usize,
    row_copy: &mut SectorCopy,
) -> Result<Option<Range<usize>>, Malformed> {
    let directory = frame.sectors_with(0..Layout::decode(frame.body)?.rows_start)?;
    match search(frame, &directory, key, tag, row_bytes, row_copy)? {
        None => search_a_copy(frame, directory, key, tag, row_bytes, row_copy),
        found => Ok(found),
    }
}

#[cold]
#[inline(never)]
fn search_a_copy(
    frame: &Frame<'_>,
    directory: Sectors<'_>,
    key: &[u8],
    tag: u8,
    row_bytes: usize,
    row_copy: &mut SectorCopy,
) -> Result<Option<Range<usize>>, Malformed> {
    search(frame, &directory.copy_to(&mut SectorCopy::new()), key, tag, row_bytes, row_copy)
}

#[inline(always)]
fn search(
    frame: &Frame<'_>,
    directory: &Sectors<'_>,
    key: &[u8],
    tag: u8,
    row_bytes: usize,
    row_copy: &mut SectorCopy,
) -> Result<Option<Range<usize>>, Malformed> {
    let layout = Layout::decode(directory.bytes)?;
    let mut candidates = layout.candidates(frame, directory.bytes, tag, row_bytes);
    // The first row loads while the directory is checked.
    let mut candidate = candidates.next();
    // The first key is read before its check, which then fails if it has changed.
    let sought = std::hint::black_box(SoughtKey::new(layout.first_key(directory.bytes), key));
    directory.check()?;
    while let Some(start) = candidate {
        // This length only says how much to copy. It is read again once it has been checked.
        let (_, end) = row_at(frame.body, start)?;
        let sectors = frame.sectors_with(start..end)?.copy_to(row_copy);
        sectors.check()?;
        let (bytes, end) = row_at(sectors.bytes, start - sectors.start)?;
        let row = Row::decode(bytes)?;
        if sought.is_some_and(|sought| sought.order_of(&row).is_eq()) {
            return Ok(Some(end - row.stack.len()..end));
        }
        candidate = candidates.next();
    }
    Ok(None)
}

/// Starts loading the sectors that [`find`] will most likely check.
#[inline]
pub(crate) fn prefetch_row(frame: &Frame<'_>, tag: u8, row_bytes: usize) {
    if let Ok(layout) = Layout::decode(frame.body) {
        layout.candidates(frame, frame.body, tag, row_bytes).next();
    }
}

/// The bytes of the row whose length is at `start`, and where in the body they end.
#[inline(always)]
fn row_at(body: &[u8], start: usize) -> Result<(&[u8], usize), Malformed> {
    let mut parser = Parser(body.get(start..).ok_or(OUTSIDE)?);
    Ok((parser.bytes()?, body.len() - parser.0.len()))
}
