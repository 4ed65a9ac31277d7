//! The in-memory index of a table: which block may hold a key.

use std::ops::Range;

use crate::encoding::{Reader, put_bytes, put_list, put_varint};
use crate::key::shared_len;
use crate::table::PAGE_BYTES;
use crate::{KeyTree, Malformed};

/// For each block, where it lies and its *separator*: a short key that is past every key of the
/// block before, and not past any of its own.
#[derive(Debug, Default)]
pub(crate) struct Blocks {
    separators: Vec<u8>,
    separator_ends: Vec<u32>,
    block_ends: Vec<u32>,
    /// How many blocks from the start are one page each, as with small rows nearly all are.
    /// Finding those costs no cache miss.
    leading_pages: usize,
}

impl Blocks {
    #[inline]
    pub fn len(&self) -> usize {
        self.block_ends.len()
    }

    pub fn push(&mut self, separator: &[u8], block_end: u32) {
        self.separators.extend_from_slice(separator);
        self.separator_ends.push(self.separators.len() as u32);
        let is_page =
            self.leading_pages == self.len() && block_end as usize == (self.len() + 1) * PAGE_BYTES;
        self.leading_pages += usize::from(is_page);
        self.block_ends.push(block_end);
    }

    #[inline]
    pub fn separator(&self, block: usize) -> &[u8] {
        let range = part(&self.separator_ends, block);
        &self.separators[range.start as usize..range.end as usize]
    }

    /// Where `block` lies in the file.
    #[inline]
    pub fn extent(&self, block: usize) -> Range<u64> {
        if block < self.leading_pages {
            return (block * PAGE_BYTES) as u64..((block + 1) * PAGE_BYTES) as u64;
        }
        part(&self.block_ends, block)
    }

    pub fn end(&self) -> u64 {
        self.block_ends.last().map_or(0, |&end| end.into())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut previous = &[][..];
        put_list(out, 0..self.len(), |out, block| {
            let (separator, extent) = (self.separator(block), self.extent(block));
            let shared = shared_len(previous, separator);
            put_varint(out, extent.end - extent.start);
            put_varint(out, shared as u64);
            put_bytes(out, &separator[shared..]);
            previous = separator;
        });
    }

    /// Decodes the index of blocks that fill the first `blocks_end` bytes of a file.
    pub fn decode(reader: &mut Reader<'_>, blocks_end: u32) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("the index does not fit the table");
        let (mut blocks, mut separator, mut end) = (Self::default(), Vec::new(), 0u32);
        for block in 0..reader.varint()? {
            let (block_len, shared) = (reader.number::<u32>()?, reader.number()?);
            let suffix = reader.bytes()?;
            let replaced = separator.get(shared..).ok_or(DAMAGED)?;
            let rises = block == 0 || crate::key::compare(replaced, suffix).is_lt();
            // A block holds its first key, which bounds the memory that separators can claim.
            let fits = shared + suffix.len() < block_len as usize && block_len <= blocks_end - end;
            if !rises || !fits {
                return Err(DAMAGED);
            }
            separator.truncate(shared);
            separator.extend_from_slice(suffix);
            end += block_len;
            blocks.push(&separator, end);
        }
        (end == blocks_end).then_some(blocks).ok_or(DAMAGED)
    }
}

#[inline]
fn part(ends: &[u32], index: usize) -> Range<u64> {
    let start = index.checked_sub(1).map_or(0, |before| ends[before]);
    start.into()..ends[index].into()
}

#[derive(Debug)]
pub(crate) struct Index {
    pub blocks: Blocks,
    tree: KeyTree,
}

impl Index {
    pub fn new(mut blocks: Blocks) -> Self {
        blocks.separators.shrink_to_fit();
        blocks.separator_ends.shrink_to_fit();
        blocks.block_ends.shrink_to_fit();
        let tree = KeyTree::new(blocks.len(), |block| blocks.separator(block));
        Self { blocks, tree }
    }

    /// The only block that can hold `key`, or `None` if `key` is before them all.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let separator = |block| self.blocks.separator(block);
        self.tree.count_through(key, separator).checked_sub(1)
    }

    #[inline]
    pub fn share_past(&self, block: usize, key: &[u8]) -> Option<f32> {
        self.tree.share_past(block, key)
    }

    #[inline]
    pub fn prefetch(&self, key: &[u8]) {
        self.tree.prefetch(key, |block| self.blocks.separator(block));
    }

    pub fn size_bytes(&self) -> usize {
        self.blocks.separators.len() + self.blocks.len() * 8 + self.tree.size_bytes()
    }
}
