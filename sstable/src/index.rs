//! The index of a table: which block may hold a key.
//!
//! Each block has a *separator*: a short key that is past every key of the block before, and not
//! past any of its own.

use std::ops::Range;

use crate::encoding::{Parser, put_bytes, put_varint};
use crate::key::{compare, shared_len};
use crate::table::PAGE_BYTES;
use crate::{Bytes, KeyTree, Malformed};

/// One block in this many has its separator kept whole, for cutting the table into parts.
const BLOCKS_PER_SAMPLE: usize = 256;

/// Encodes the index as the blocks are written.
#[derive(Default)]
pub(crate) struct IndexBuilder {
    blocks: u64,
    entries: Vec<u8>,
    last_separator: Bytes,
}

impl IndexBuilder {
    pub fn push(&mut self, separator: &[u8], block_len: usize) {
        let shared = shared_len(&self.last_separator, separator);
        put_varint(&mut self.entries, block_len as u64);
        put_varint(&mut self.entries, shared as u64);
        put_bytes(&mut self.entries, &separator[shared..]);
        self.last_separator.assign(separator);
        self.blocks += 1;
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.blocks);
        out.extend_from_slice(&self.entries);
    }
}

#[derive(Debug)]
pub(crate) struct Index {
    pub separators: KeyTree,
    /// Where each block starts, and where the last one ends.
    edges: Vec<u32>,
    /// How many blocks from the start are one page each, as with small rows nearly all are.
    /// Finding those costs no cache miss.
    leading_pages: usize,
    pub samples: Vec<Bytes>,
}

impl Index {
    /// Decodes the index of blocks that fill the first `blocks_end` bytes of a file.
    pub fn decode(parser: &mut Parser<'_>, blocks_end: u32) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("the index does not fit the table");
        let mut edges = vec![0];
        let mut end = 0;
        let mut keys = Vec::new();
        let mut key_edges = vec![0];
        let mut last_key = 0..0;
        for block in 0..parser.varint()? {
            let block_len = parser.number::<u32>()?;
            let shared = parser.number()?;
            let suffix = parser.bytes()?;
            let replaced = keys[last_key.clone()].get(shared..).ok_or(DAMAGED)?;
            let rises = block == 0 || compare(replaced, suffix).is_lt();
            // A block holds its first key, which bounds the memory that separators can claim.
            let fits = shared + suffix.len() < block_len as usize && block_len <= blocks_end - end;
            if !rises || !fits {
                return Err(DAMAGED);
            }
            keys.extend_from_within(last_key.start..last_key.start + shared);
            keys.extend_from_slice(suffix);
            last_key = last_key.end..keys.len();
            key_edges.push(keys.len());
            end += block_len;
            edges.push(end);
        }
        if end != blocks_end {
            return Err(DAMAGED);
        }
        edges.shrink_to_fit();
        let blocks = edges.len() - 1;
        let separator = |block: usize| &keys[key_edges[block]..key_edges[block + 1]];
        let ends_its_page = |&block: &usize| edges[block + 1] as usize == (block + 1) * PAGE_BYTES;
        Ok(Self {
            separators: KeyTree::new(blocks, separator),
            samples: (0..blocks).step_by(BLOCKS_PER_SAMPLE).map(|b| separator(b).into()).collect(),
            leading_pages: (0..blocks).take_while(ends_its_page).count(),
            edges,
        })
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        self.edges.len() - 1
    }

    /// Where `block` lies in the file.
    #[inline]
    pub fn extent(&self, block: usize) -> Range<u64> {
        if block < self.leading_pages {
            (block * PAGE_BYTES) as u64..((block + 1) * PAGE_BYTES) as u64
        } else {
            self.edges[block].into()..self.edges[block + 1].into()
        }
    }

    /// Where the last block ends.
    pub fn end(&self) -> u64 {
        self.edges[self.blocks()].into()
    }

    /// The only block that can hold `key`, or `None` if `key` is before them all.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.separators.count_through(key).checked_sub(1)
    }

    pub fn size_bytes(&self) -> usize {
        let samples = self.samples.iter().map(|key| size_of::<Bytes>() + key.len());
        self.separators.size_bytes() + size_of_val(&self.edges[..]) + samples.sum::<usize>()
    }
}
