//! The checksummed frame around each block and each section of a table.
//!
//! A frame is its length, a checksum for each 256-byte sector of its body, and the body. The
//! checksums are *running*: each continues from the one before. So any stretch of sectors takes
//! one pass to check, whether it holds one row for a get or the whole block for a scan.

use std::ops::Range;

use crate::Malformed;

const SECTOR_BYTES: usize = 256;
const WORD_BYTES: usize = 4;

/// The last sector also takes what is left over, so a 4 KiB frame's body starts on a cache line.
#[inline]
fn sectors_in(frame_len: usize) -> usize {
    (frame_len.saturating_sub(WORD_BYTES) / (SECTOR_BYTES + WORD_BYTES)).max(1)
}

/// The length of the smallest frame that holds `body_len` bytes.
#[inline]
pub(crate) fn frame_len(body_len: usize) -> usize {
    WORD_BYTES * (1 + (body_len / SECTOR_BYTES).max(1)) + body_len
}

/// Where the checksums of a frame start from, so that it is valid only in its own place.
#[inline]
pub(crate) fn seed(table_id: u64, offset: u64) -> u32 {
    (table_id as u32).wrapping_mul(0x9e37_79b1) ^ offset as u32
}

/// Appends a frame of `len` bytes. Its body is zeros until `fill` writes into it.
pub(crate) fn write(out: &mut Vec<u8>, seed: u32, len: usize, fill: impl FnOnce(&mut [u8])) {
    let (start, sectors) = (out.len(), sectors_in(len));
    out.extend((len as u32).to_le_bytes());
    out.resize(start + len, 0);
    let (checksums, body) = out[start + WORD_BYTES..].split_at_mut(sectors * WORD_BYTES);
    fill(body);
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    for (sector, checksum) in checksums.as_chunks_mut().0.iter_mut().enumerate() {
        hasher.update(&body[span(sector..sector + 1, sectors, body.len())]);
        *checksum = hasher.clone().finalize().to_le_bytes();
    }
}

#[inline]
fn span(sectors: Range<usize>, count: usize, body_len: usize) -> Range<usize> {
    let end = match sectors.end == count {
        true => body_len,
        false => sectors.end * SECTOR_BYTES,
    };
    sectors.start * SECTOR_BYTES..end
}

/// A frame whose body has not been checked yet.
pub(crate) struct Frame<'a> {
    seed: u32,
    checksums: &'a [[u8; WORD_BYTES]],
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], seed: u32) -> Result<Self, Malformed> {
        let (checksums, body) = bytes
            .strip_prefix(&(bytes.len() as u32).to_le_bytes())
            .and_then(|rest| rest.split_at_checked(sectors_in(bytes.len()) * WORD_BYTES))
            .ok_or(Malformed("a block has the wrong length"))?;
        let checksums = checksums.as_chunks().0;
        Ok(Self { seed, checksums, body })
    }

    /// The bytes at `range` of the body, once the sectors that hold them have passed their check.
    #[inline]
    pub fn checked(&self, range: Range<usize>) -> Result<&'a [u8], Malformed> {
        let bytes = self.body.get(range.clone());
        let bytes = bytes.ok_or(Malformed("a row lies outside its block"))?;
        self.check_sectors(self.sectors_of(range))?;
        Ok(bytes)
    }

    /// Starts loading what [`checked`](Self::checked) will read for `range`.
    #[inline]
    pub fn prefetch(&self, range: Range<usize>) {
        let span = span(self.sectors_of(range), self.checksums.len(), self.body.len());
        (self.body[span].iter().step_by(64)).for_each(seekless_filter::prefetch);
    }

    #[inline]
    fn sectors_of(&self, range: Range<usize>) -> Range<usize> {
        let sector_of = |offset: usize| (offset / SECTOR_BYTES).min(self.checksums.len() - 1);
        let last = range.end.saturating_sub(1).max(range.start);
        sector_of(range.start)..sector_of(last) + 1
    }

    pub fn checked_body(&self) -> Result<&'a [u8], Malformed> {
        self.checked(0..self.body.len())
    }

    /// Checks the stored checksums too, which one pass over the whole body does not read.
    pub fn check_every_sector(&self) -> Result<(), Malformed> {
        (0..self.checksums.len()).try_for_each(|sector| self.check_sectors(sector..sector + 1))
    }

    #[inline]
    fn check_sectors(&self, sectors: Range<usize>) -> Result<(), Malformed> {
        let stored = |sector: usize| u32::from_le_bytes(self.checksums[sector]);
        let expected = stored(sectors.end - 1);
        let initial = sectors.start.checked_sub(1).map_or(self.seed, stored);
        let mut hasher = crc32fast::Hasher::new_with_initial(initial);
        hasher.update(&self.body[span(sectors, self.checksums.len(), self.body.len())]);
        match hasher.finalize() == expected {
            true => Ok(()),
            false => Err(Malformed("a block fails its checksum")),
        }
    }
}
