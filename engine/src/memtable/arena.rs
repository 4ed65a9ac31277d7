//! Memory that never moves, and is freed all at once.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;

const CACHE_LINE_BYTES: usize = 64;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// From this size a block comes straight from the system, so freeing it really gives it back.
const MAPPED_BLOCK_BYTES: usize = 256 << 10;
const MIN_BLOCK_BYTES: usize = 512;
const MAX_BLOCK_BYTES: usize = 8 << 20;

/// Zeroed memory that starts on a cache line.
pub(super) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    mapping: Option<MmapMut>,
}

// SAFETY: A block is plain memory that it alone frees. Its users order their own accesses.
unsafe impl Send for Block {}
// SAFETY: As above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(len: usize) -> Self {
        let layout = Layout::from_size_align(len.max(1), CACHE_LINE_BYTES)
            .expect("the limits on keys and values keep a block far below `isize::MAX`");
        let mut mapping = match len {
            ..MAPPED_BLOCK_BYTES => None,
            MAPPED_BLOCK_BYTES..HUGE_PAGE_BYTES => MmapMut::map_anon(len).ok(),
            _ => MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE_BYTES))
                .inspect(crate::fs::advise_huge_pages)
                .ok(),
        };
        let start = match &mut mapping {
            Some(mapping) => mapping.as_mut_ptr(),
            // SAFETY: The layout's size is not zero.
            None => unsafe { alloc::alloc_zeroed(layout) },
        };
        Self {
            start: NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(layout)),
            layout,
            mapping,
        }
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.mapping.is_none() {
            // SAFETY: `new` allocated this with the same layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
        }
    }
}

/// Keeps an arena's memory alive.
pub(super) type Blocks = Arc<Mutex<Vec<Block>>>;

/// Hands out pieces of blocks. Blocks grow with the arena, so an idle keyspace costs little.
pub(super) struct Arena {
    blocks: Blocks,
    next: NonNull<u8>,
    room_bytes: usize,
    used_bytes: usize,
}

// SAFETY: `next` points into memory that `blocks` keeps alive, and that nobody else has been given.
unsafe impl Send for Arena {}

impl Arena {
    pub fn new(blocks: Blocks) -> Self {
        Self { blocks, next: NonNull::dangling(), room_bytes: 0, used_bytes: 0 }
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// Returns `len` bytes, aligned to 8, that are valid for as long as the [`Blocks`] live.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> NonNull<u8> {
        let len = len.next_multiple_of(8);
        if len > self.room_bytes {
            self.grow(len);
        }
        let start = self.next;
        // SAFETY: The current block has `room_bytes` left after `next`.
        self.next = unsafe { start.add(len) };
        self.room_bytes -= len;
        self.used_bytes += len;
        start
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        let usual = (self.used_bytes / 2).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        self.room_bytes = usual.next_power_of_two().max(len);
        let block = Block::new(self.room_bytes);
        self.next = block.start();
        self.blocks.lock().push(block);
    }
}
