//! Walking a table's rows in either direction.

use std::ops::Range;

use crate::block::Layout;
use crate::frame::{self, Frame};
use crate::key::{compare, shared_len};
use crate::source::ReadAhead;
use crate::{Malformed, Result, Stack, Table};

/// Short suffixes are copied as this many bytes, which needs no call to `memcpy`.
const SHORT_COPY_BYTES: usize = 32;

/// A position among the rows of a table.
///
/// The cursor does not borrow its table, so that an owner can hold both. Each call takes the
/// table, and only [`first`](Self::first), [`last`](Self::last) and [`seek`](Self::seek) may
/// bring a different one, which must have another id. A move returns whether the cursor is on a row. When it is not, or after
/// an error, only those three may follow.
///
/// It checks and reads its own copy of each block, so bytes that change on disk while it rests
/// cannot reach its caller.
#[derive(Debug, Default)]
pub struct TableCursor {
    table_id: u64,
    block: usize,
    block_offset: u64,
    /// The block's frame, with room for a short copy to run past its end.
    frame: Vec<u8>,
    body_start: usize,
    layout: Layout,
    row: usize,
    /// The key, with room for a short copy to run past its end.
    key: Vec<u8>,
    key_len: usize,
    /// How many leading bytes of `key` are those of the block's first key.
    key_shared: usize,
    stack: Range<usize>,
    read_ahead: ReadAhead,
    /// What is not yet prefetched of the block that a scan will step to next.
    coming: Range<u64>,
}

impl TableCursor {
    /// The current row's key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key[..self.key_len]
    }

    /// The current row's versions.
    #[inline]
    pub fn stack<'a>(&'a self, table: &'a Table) -> Stack<'a> {
        table.stack(&self.frame[self.stack.clone()], self.block_offset)
    }

    /// Moves to the first row.
    pub fn first(&mut self, table: &Table) -> Result<bool> {
        self.read_ahead.change_file();
        self.step_to_block(table, Some(0), true)
    }

    /// Moves to the last row.
    pub fn last(&mut self, table: &Table) -> Result<bool> {
        self.read_ahead.change_file();
        self.step_to_block(table, table.index.blocks.len().checked_sub(1), false)
    }

    /// Starts loading what [`seek`](Self::seek) will read, so that seeks in several tables overlap.
    pub fn prefetch(&self, table: &Table, key: &[u8]) {
        if let Some(block) = table.index.find(key).filter(|&block| !self.holds(table, block)) {
            (table.frames.source).prefetch(table.index.blocks.extent(block));
        }
    }

    /// Moves to the first row at or after `key` if `forward`, or else to the last row before `key`.
    pub fn seek(&mut self, table: &Table, key: &[u8], forward: bool) -> Result<bool> {
        (self.read_ahead, self.coming) = Default::default();
        let Some(block) = table.index.find(key) else {
            return Ok(forward && self.first(table)?);
        };
        if !self.holds(table, block) {
            self.load_block(table, block)?;
        }
        let before = (self.count_before(key)).map_err(|fault| fault.at(self.block_offset))?;
        self.row = before;
        match forward {
            true if before < self.layout.rows => self.load_row(),
            true => self.step_to_block(table, Some(block + 1), true),
            false => self.prev(table),
        }
    }

    /// Moves to the next row.
    #[inline(always)]
    pub fn next(&mut self, table: &Table) -> Result<bool> {
        if self.row + 1 >= self.layout.rows {
            return self.step_to_block(table, Some(self.block + 1), true);
        }
        self.row += 1;
        self.prefetch_some(table);
        self.load_row()
    }

    /// Moves to the row before.
    #[inline(always)]
    pub fn prev(&mut self, table: &Table) -> Result<bool> {
        if self.row == 0 {
            return self.step_to_block(table, self.block.checked_sub(1), false);
        }
        self.row -= 1;
        self.prefetch_some(table);
        self.load_row()
    }

    fn step_to_block(
        &mut self,
        table: &Table,
        block: Option<usize>,
        forward: bool,
    ) -> Result<bool> {
        let (blocks, source) = (&table.index.blocks, &table.frames.source);
        let Some(block) = block.filter(|&block| block < blocks.len()) else {
            return Ok(false);
        };
        let mut read_ahead = std::mem::take(&mut self.read_ahead);
        read_ahead
            .step(&**source, blocks.extent(block), forward, || self.load_block(table, block))?;
        self.read_ahead = read_ahead;
        let coming = block.wrapping_add_signed(if forward { 1 } else { -1 });
        if coming < blocks.len() && self.read_ahead.is_streak() {
            self.coming = blocks.extent(coming);
        }
        self.row = if forward { 0 } else { self.layout.rows - 1 };
        self.load_row()
    }

    /// Loads the coming block a little at a time, so that no step waits for memory.
    #[inline]
    fn prefetch_some(&mut self, table: &Table) {
        const ROWS: usize = 4;
        const BYTES: u64 = 512;
        if self.row.is_multiple_of(ROWS) && !self.coming.is_empty() {
            table.frames.source.prefetch(self.coming.start..self.coming.start + BYTES);
            self.coming.start += BYTES;
        }
    }

    /// Whether the cursor's own checked copy is of this block.
    fn holds(&self, table: &Table, block: usize) -> bool {
        self.layout.rows > 0 && (self.table_id, self.block) == (table.frames.id, block)
    }

    fn load_block(&mut self, table: &Table, block: usize) -> Result<()> {
        let extent = table.index.blocks.extent(block);
        let len = (extent.end - extent.start) as usize;
        (self.block, self.block_offset, self.key_shared) = (block, extent.start, 0);
        self.table_id = table.frames.id;
        (self.layout, self.row, self.stack) = (Layout::default(), 0, 0..0);
        self.frame.resize(len + SHORT_COPY_BYTES, 0);
        let bytes = &mut self.frame[..len];
        table.frames.source.read_at(extent.start, bytes)?;

        let damaged = |fault: Malformed| fault.at(extent.start);
        let frame = Frame::new(bytes, frame::seed(table.frames.id, extent.start));
        let body = frame.and_then(|frame| frame.checked_body()).map_err(damaged)?;
        self.layout = Layout::decode(body).map_err(damaged)?;
        self.body_start = len - body.len();
        Ok(())
    }

    #[inline(always)]
    fn load_row(&mut self) -> Result<bool> {
        let body = &self.frame[self.body_start..];
        let (row, row_end) =
            (self.layout.row(body, self.row)).map_err(|fault| fault.at(self.block_offset))?;
        self.key_len = row.shared + row.suffix.len();
        if self.key.len() < self.key_len + SHORT_COPY_BYTES {
            self.key.resize(self.key_len + 2 * SHORT_COPY_BYTES, 0);
        }
        if row.shared > self.key_shared {
            self.key[..row.shared].copy_from_slice(&self.layout.first_key(body)[..row.shared]);
        }
        self.key_shared = row.shared;
        let stack_start = row_end - row.stack.len();
        let with_slack = body[stack_start - row.suffix.len()..].first_chunk::<SHORT_COPY_BYTES>();
        match (with_slack, self.key[row.shared..].first_chunk_mut()) {
            (Some(from), Some(to)) if row.suffix.len() <= SHORT_COPY_BYTES => *to = *from,
            _ => self.key[row.shared..self.key_len].copy_from_slice(row.suffix),
        }
        self.stack = self.body_start + stack_start..self.body_start + row_end;
        Ok(true)
    }

    /// How many rows of the block have a key before `key`.
    fn count_before(&self, key: &[u8]) -> std::result::Result<usize, Malformed> {
        let body = &self.frame[self.body_start..];
        let first_key = self.layout.first_key(body);
        if compare(key, first_key).is_le() {
            return Ok(0);
        }
        let shared = shared_len(first_key, key);
        let (mut low, mut high) = (1, self.layout.rows);
        while low < high {
            let middle = low.midpoint(high);
            let (row, _) = self.layout.row(body, middle)?;
            // Of two keys past the first, the one that shares more with it is the smaller.
            let order = shared.cmp(&row.shared);
            match order.then_with(|| compare(row.suffix, &key[shared..])).is_lt() {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(low)
    }
}
