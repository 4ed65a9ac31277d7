//! Reading a table's file as a series of frames: its blocks, and then its sections.

use std::ops::Range;
use std::sync::Arc;

use crate::encoding::Parser;
use crate::frame::{self, Frame};
use crate::table::PAGE_BYTES;
use crate::{FileId, Malformed, Result, Source};

/// The frames that follow the blocks, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Properties,
    Dictionary,
    RangeDeletes,
    Sketches,
    Index,
    Filters,
}

impl Section {
    /// What the section's body starts with. The zeros stand where a block has its row count.
    pub fn marker(self) -> [u8; 3] {
        [0, 0, self as u8]
    }
}

/// The bytes of one table, and what is needed to check them.
pub(crate) struct TableFile {
    pub source: Arc<dyn Source>,
    /// What the checksums start from: the table's id, or in format 1 its file number.
    pub id: FileId,
}

impl TableFile {
    #[inline]
    pub fn read<'a>(&'a self, extent: Range<u64>, scratch: &'a mut Vec<u8>) -> Result<Frame<'a>> {
        let offset = extent.start;
        let bytes = self.source.read(extent, scratch)?;
        Frame::new(bytes, frame::seed(self.id, offset)).map_err(|fault| fault.at(offset))
    }

    /// Where the frame that starts at `offset` says that it lies.
    pub fn extent_at(&self, offset: u64) -> Result<Range<u64>> {
        let room = self.source.size_bytes().saturating_sub(offset);
        let mut len = [0; 4];
        if room >= 4 {
            self.source.read_at(offset, &mut len)?;
        }
        match u64::from(u32::from_le_bytes(len)) {
            len if (1..=room).contains(&len) => Ok(offset..offset + len),
            _ => Err(Malformed("a block has the wrong length").at(offset)),
        }
    }

    /// Decodes the `section` that starts at `offset`, and moves `offset` past it.
    pub fn section<T>(
        &self,
        offset: &mut u64,
        section: Section,
        decode: impl FnOnce(&mut Parser<'_>) -> std::result::Result<T, Malformed>,
    ) -> Result<T> {
        let extent = self.extent_at(*offset)?;
        if extent.end - extent.start > PAGE_BYTES as u64 {
            self.source.will_need(extent.clone());
        }
        let bytes = self.source.copy(extent.clone())?;
        *offset = extent.end;
        let contents = || {
            let frame = Frame::new(&bytes, frame::seed(self.id, extent.start))?;
            let body = frame.checked_body()?.strip_prefix(&section.marker());
            let mut parser = Parser(body.ok_or(Malformed("a section is out of its place"))?);
            let contents = decode(&mut parser)?;
            parser.finish().map(|()| contents)
        };
        contents().map_err(|fault: Malformed| fault.at(extent.start))
    }
}
