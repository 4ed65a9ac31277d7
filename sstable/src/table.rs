//! Opening a table, and reading single keys from it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seekless_filter::KeyHash;

use crate::encoding::Parser;
use crate::frame::{Frame, SectorCopy};
use crate::index::Index;
use crate::table_file::{Section, TableFile};
use crate::trailer::{Trailer, content_id};
use crate::{
    Dictionary, FileId, KeyRange, Malformed, PartialSearch, Properties, RangeDeletes, Result, Seq,
    Sketches, Source, Stack, TableCursor, TableFilters, block,
};

pub(crate) const MAGIC: [u8; 8] = *b"SEEKLSST";
pub(crate) const PAGE_BYTES: usize = 4096;

/// A block's checksums and directory usually lie within this many bytes of its start.
const BLOCK_FRONT_BYTES: u64 = 320;

/// A guess at a row's place is usually right to within this.
const GUESS_REACH_BYTES: u64 = 640;

/// What the index and the sections before it usually take, at most.
const BYTES_PER_INDEX_BYTE: u64 = 256;
const SMALL_SECTIONS_BYTES: u64 = 64 << 10;
const ID_BYTES: u64 = 8;

/// How many blocks' checksums go into the id of a table of format 1.
const SAMPLED_BLOCKS: usize = 8;

/// An open table. Its index is in memory, and its rows are read from the source on demand.
///
/// Its filters are loaded apart, by [`read_filters`](Self::read_filters), so that its owner can
/// replace them.
pub struct Table {
    id: FileId,
    pub(crate) file: TableFile,
    frames_end: u64,
    /// What a row takes on average.
    row_bytes: usize,
    base_seq: AtomicU64,
    pub(crate) properties: Properties,
    /// `None` if the table was written with compression off.
    pub(crate) dictionary: Option<Dictionary>,
    pub(crate) range_deletes: RangeDeletes,
    pub(crate) sketches: Sketches,
    pub(crate) index: Index,
    pub(crate) range: KeyRange,
    pub(crate) filters_offset: u64,
}

/// The block that may hold a key, found by [`Table::locate`].
#[derive(Clone, Debug)]
pub struct BlockPlace {
    extent: Range<u64>,
}

/// Where a get keeps its checked copy of a row.
#[derive(Debug, Default)]
pub struct RowBuffer {
    /// The whole block, from a source that is not mapped.
    block: Vec<u8>,
    row: SectorCopy,
}

impl Table {
    /// Opens a table. Only one of format 1 needs its `file_number`, which stood for its id.
    pub fn open(source: Arc<dyn Source>, file_number: u64) -> Result<Self> {
        let trailer = Trailer::read(&*source, MAGIC)?;
        let damaged = |reason| Malformed(reason).at(trailer.offset);
        let has_id = trailer.version > 1;
        let frames_end = trailer.offset.saturating_sub(if has_id { ID_BYTES } else { 0 });
        let blocks_end = u32::try_from(trailer.word)
            .ok()
            .filter(|&end| u64::from(end) < frames_end)
            .ok_or_else(|| damaged("the trailer points outside the table"))?;
        // The filters come last, and may never be read.
        let usual_end = u64::from(blocks_end)
            + u64::from(blocks_end) / BYTES_PER_INDEX_BYTE
            + SMALL_SECTIONS_BYTES;
        source.will_need(blocks_end.into()..frames_end.min(usual_end));
        let mut id = file_number.to_le_bytes();
        if has_id {
            source.read_at(frames_end, &mut id)?;
        }

        let file = TableFile { source, id: u64::from_le_bytes(id) };
        let at = &mut u64::from(blocks_end);
        let properties = file.section(at, Section::Properties, Properties::decode)?;
        let dictionary = file.section(at, Section::Dictionary, decode_dictionary)?;
        let range_deletes = file.section(at, Section::RangeDeletes, RangeDeletes::decode)?;
        let sketches = file.section(at, Section::Sketches, Sketches::decode)?;
        let (rows, index) = file.section(at, Section::Index, |parser| {
            let rows = parser.option(KeyRange::decode)?;
            Ok((rows, Index::decode(parser, blocks_end)?))
        })?;
        let range = hull(rows, &range_deletes).ok_or_else(|| damaged("the table is empty"))?;
        let row_bytes = index.end() / properties.keys.max(1);
        Ok(Self {
            id: if has_id { file.id } else { sampled_id(&file, &index, *at)? },
            file,
            frames_end,
            row_bytes: row_bytes as usize,
            base_seq: AtomicU64::new(0),
            properties,
            dictionary,
            range_deletes,
            sketches,
            index,
            range,
            filters_offset: *at,
        })
    }

    /// The [id](crate::TableSettings::id) that it was written with. A table of format 1 has none,
    /// so its length and some of its checksums stand in.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// Gives `base_seq` to the versions that store no sequence number, in place of zero. Call it
    /// before other threads read the table.
    pub fn set_base_seq(&self, base_seq: Seq) {
        self.base_seq.store(base_seq, Relaxed);
    }

    /// Uses `other` for its dictionary if the two are equal, so that tables keep one copy in the
    /// processor's cache. Otherwise `other` becomes its dictionary, for the next table.
    pub fn share_dictionary(&mut self, other: &mut Dictionary) {
        match &mut self.dictionary {
            Some(own) if own == other => own.clone_from(other),
            own => *other = own.clone().unwrap_or_default(),
        }
    }

    /// Loads the filters that the table was written with.
    pub fn read_filters(&self) -> Result<TableFilters> {
        let at = &mut { self.filters_offset };
        self.file.section(at, Section::Filters, TableFilters::decode)
    }

    /// The smallest range that holds the table's rows and range deletes.
    #[inline]
    pub fn range(&self) -> &KeyRange {
        &self.range
    }

    /// Counts over the table's rows.
    #[inline]
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// The table's range deletes.
    #[inline]
    pub fn range_deletes(&self) -> &RangeDeletes {
        &self.range_deletes
    }

    /// Sketches of the table's keys.
    pub fn sketches(&self) -> &Sketches {
        &self.sketches
    }

    /// The dictionary of its compressed values, or `None` if compression was off.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref()
    }

    /// The sequence number of versions that store none.
    #[inline]
    pub fn base_seq(&self) -> Seq {
        self.base_seq.load(Relaxed)
    }

    /// The greatest sequence number of any version or range delete.
    #[inline]
    pub fn max_seq(&self) -> Seq {
        self.properties.max_seq.max(self.base_seq())
    }

    /// The length of the file.
    pub fn size_bytes(&self) -> u64 {
        self.file.source.size_bytes()
    }

    /// The memory that the index, dictionary and sketches take.
    pub fn memory_bytes(&self) -> usize {
        let sketches = self.sketches.live.size_bytes() + self.sketches.deleted.size_bytes();
        let dictionary = self.dictionary().map_or(0, |bytes| bytes.as_bytes().len());
        let samples = self.sketches.samples.iter().map(|key| size_of_val(key) + key.len());
        self.index.size_bytes() + sketches + dictionary + samples.sum::<usize>()
    }

    /// What share of the table's rows lies in `range`, to the nearest block. It reads nothing.
    pub fn share_in(&self, range: &KeyRange) -> f64 {
        let blocks = &self.index;
        let offset_of = |key: &[u8]| match self.index.find(key) {
            _ if key <= &self.range.start[..] => 0,
            _ if !self.range.end.is_after(key) => blocks.end(),
            Some(block) => blocks.extent(block).start.midpoint(blocks.extent(block).end),
            None => 0,
        };
        let end = range.end.key().map_or(blocks.end(), offset_of);
        end.saturating_sub(offset_of(&range.start)) as f64 / blocks.end().max(1) as f64
    }

    /// A key for about each megabyte of the table's rows. It reads nothing.
    pub fn sample_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.index.samples.iter().map(|key| &key[..])
    }

    /// The versions of `key`. This is one seek: [`locate`](Self::locate), then [`read`](Self::read).
    #[inline]
    pub fn get<'a>(
        &'a self,
        key: &[u8],
        hash: KeyHash,
        buffer: &'a mut RowBuffer,
    ) -> Result<Option<Stack<'a>>> {
        match self.locate(key) {
            Some(place) => {
                self.prefetch(&place, hash);
                self.read(&place, key, hash, buffer)
            }
            None => Ok(None),
        }
    }

    /// Finds the block that may hold `key`, from memory.
    #[inline]
    pub fn locate(&self, key: &[u8]) -> Option<BlockPlace> {
        self.finish_locate(self.start_locate(key), key)
    }

    /// The first half of [`locate`](Self::locate). It starts loading what the second needs.
    #[inline]
    pub fn start_locate(&self, key: &[u8]) -> PartialSearch {
        self.index.separators.start_search(key)
    }

    /// The second half, for the same `key`.
    #[inline]
    pub fn finish_locate(&self, search: PartialSearch, key: &[u8]) -> Option<BlockPlace> {
        let block = self.index.separators.finish_search(search, key).checked_sub(1)?;
        Some(BlockPlace { extent: self.index.extent(block) })
    }

    /// Starts loading a block's checksums and directory into the processor's cache. It never
    /// waits for the disk.
    #[inline]
    pub fn prefetch_front(&self, place: &BlockPlace) {
        self.file.source.prefetch(place.extent.start..place.extent.start + BLOCK_FRONT_BYTES);
    }

    /// Starts loading a block's front, and where a row with this hash most likely lies. A right
    /// guess saves waiting for memory a second time.
    #[inline]
    pub fn prefetch(&self, place: &BlockPlace, hash: KeyHash) {
        self.prefetch_front(place);
        let extent = &place.extent;
        let rows = extent.start + BLOCK_FRONT_BYTES / 2..extent.end;
        let guess = rows.start + rows.end.saturating_sub(rows.start) * u64::from(hash.tag()) / 256;
        let start = guess.saturating_sub(GUESS_REACH_BYTES).max(extent.start + BLOCK_FRONT_BYTES);
        self.file.source.prefetch(start..(guess + GUESS_REACH_BYTES).min(extent.end));
    }

    /// Starts loading the row with this hash into the processor's cache. It reads the block's
    /// directory unchecked, which is harmless in a hint, and may wait for the disk to do so.
    #[inline]
    pub fn prefetch_row(&self, place: &BlockPlace, hash: KeyHash) {
        let extent = place.extent.start as usize..place.extent.end as usize;
        if let Some(bytes) = self.file.source.mapped().and_then(|mapped| mapped.get(extent))
            && let Ok(frame) = Frame::new(bytes, 0)
        {
            block::prefetch_row(&frame, hash.tag(), self.row_bytes);
        }
    }

    /// Asks the disk to start reading the block at `place`.
    pub fn will_need(&self, place: &BlockPlace) {
        self.file.source.will_need(place.extent.clone());
    }

    /// The versions of `key` in the block at `place`.
    #[inline]
    pub fn read<'a>(
        &'a self,
        place: &BlockPlace,
        key: &[u8],
        hash: KeyHash,
        buffer: &'a mut RowBuffer,
    ) -> Result<Option<Stack<'a>>> {
        let offset = place.extent.start;
        let frame = self.file.read(place.extent.clone(), &mut buffer.block)?;
        let stack = block::find(&frame, key, hash.tag(), self.row_bytes, &mut buffer.row)
            .map_err(|fault| fault.at(offset))?;
        Ok(stack.map(|stack| self.stack(&buffer.row[stack], offset)))
    }

    /// The versions in a copy of one of this table's [encoded](Stack::encoded) rows.
    #[inline]
    pub fn stack_of<'a>(&'a self, encoded: &'a [u8]) -> Stack<'a> {
        self.stack(encoded, 0)
    }

    #[inline]
    pub(crate) fn stack<'a>(&'a self, bytes: &'a [u8], offset: u64) -> Stack<'a> {
        Stack {
            rest: Some(bytes),
            dictionary: self.dictionary.as_ref().unwrap_or(Dictionary::EMPTY),
            base_seq: self.base_seq(),
            through: Seq::MAX,
            offset,
        }
    }

    /// Checks the stored count of keys against the number that a walk of the table found.
    pub fn check_key_count(&self, found: u64) -> Result<()> {
        if found == self.properties.keys {
            Ok(())
        } else {
            Err(Malformed("the table's key count is wrong").at(self.index.end()))
        }
    }

    /// Checks every byte of the file, and that a get would find each row. Passes each row to
    /// `visit`, for checks of the caller's own.
    pub fn verify(&self, mut visit: impl FnMut(&[u8], Stack<'_>) -> Result<()>) -> Result<()> {
        let mut cursor = TableCursor::default();
        let mut buffer = RowBuffer::default();
        let mut keys = 0;
        let mut on_row = cursor.first(self)?;
        while on_row {
            let key = cursor.key();
            let stack = cursor.stack(self);
            let found = self.get(key, KeyHash::of(key), &mut buffer)?;
            if !self.range.contains(key) || found.is_none_or(|found| found.rest != stack.rest) {
                return Err(Malformed("a row is out of its place").at(stack.offset));
            }
            visit(key, stack)?;
            keys += 1;
            on_row = cursor.next(self)?;
        }
        self.check_key_count(keys)?;
        self.verify_checksums()
    }

    /// Checks every checksum of the file, and decodes no row.
    pub fn verify_checksums(&self) -> Result<()> {
        let mut scratch = Vec::new();
        let mut offset = 0;
        while offset < self.frames_end {
            let extent = self.file.extent_at(offset)?;
            let frame = self.file.read(extent.clone(), &mut scratch)?;
            frame.check_every_sector().map_err(|fault| fault.at(offset))?;
            offset = extent.end;
        }
        Ok(())
    }
}

/// An id made of the table's length and the checksums of some blocks and of the sections before
/// `filters_offset`. Reading every block's would take as long as reading the table.
fn sampled_id(file: &TableFile, index: &Index, filters_offset: u64) -> Result<FileId> {
    let stride = index.blocks().div_ceil(SAMPLED_BLOCKS).max(1);
    let mut extents: Vec<_> =
        (0..index.blocks()).step_by(stride).map(|block| index.extent(block)).collect();
    let mut offset = index.end();
    while offset < filters_offset {
        offset = extents.push_mut(file.extent_at(offset)?).end;
    }
    let mut hasher = crc32fast::Hasher::new();
    let mut scratch = Vec::new();
    for extent in extents {
        hasher.update(&file.read(extent, &mut scratch)?.stored_checksum().to_le_bytes());
    }
    Ok(content_id(file.source.size_bytes(), hasher.finalize().into()))
}

pub(crate) fn hull(rows: Option<KeyRange>, range_deletes: &RangeDeletes) -> Option<KeyRange> {
    let parts = rows.into_iter().chain(range_deletes.hull());
    parts.reduce(|a, b| a.hull(&b))
}

pub(crate) fn decode_dictionary(
    parser: &mut Parser<'_>,
) -> std::result::Result<Option<Dictionary>, Malformed> {
    Ok(parser.option(Parser::bytes)?.map(Dictionary::new))
}
