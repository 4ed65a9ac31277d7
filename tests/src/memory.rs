#![expect(unsafe_code, reason = "an allocator can be written in no other way")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, with a count of the bytes in use. The count is the whole process's, so
/// a test that reads it runs [`alone`](crate::child::alone).
pub struct CountingAllocator;

impl CountingAllocator {
    /// Runs `work`, and also returns the most memory that was in use meanwhile, beyond that before.
    pub fn peak_bytes_of<T>(work: impl FnOnce() -> T) -> (T, usize) {
        let before = LIVE_BYTES.load(Relaxed);
        assert!(before > 0, "this is not the global allocator");
        PEAK_BYTES.store(before, Relaxed);
        (work(), PEAK_BYTES.load(Relaxed).saturating_sub(before))
    }
}

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
