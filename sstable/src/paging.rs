//! Reading a value that lies on several pages with one wait for the disk.
//!
//! A mapping fetches one page at each fault. A hint fetches them together, but is a system call, so
//! a thread gives one only while its reads have lately been waiting.

use std::cell::Cell;
use std::io;
use std::ops::Range;

use crate::table::PAGE_BYTES;
use crate::{DiskWatch, Source};

/// Copying this much from memory is far quicker than any read from the disk.
const QUICK_COPY_BYTES: u64 = 16 << 10;
/// A hint costs about this many times less than the wait that it may save.
const HINTED_READS_PER_WAIT: u8 = 16;
/// While none waits, one quick copy in so many is timed.
const READS_PER_TIMING: u8 = 7;

struct History {
    waits: Cell<u64>,
    hinted_reads_left: Cell<u8>,
    untimed_reads_left: Cell<u8>,
}

thread_local! {
    static HISTORY: History = const {
        History {
            waits: Cell::new(0),
            hinted_reads_left: Cell::new(0),
            untimed_reads_left: Cell::new(0),
        }
    };
}

impl History {
    fn note(&self, has_waited: bool) {
        if has_waited {
            self.waits.set(self.waits.get() + 1);
            self.hinted_reads_left.set(HINTED_READS_PER_WAIT);
            self.untimed_reads_left.set(0);
        } else if !count_down(&self.hinted_reads_left) {
            self.untimed_reads_left.set(READS_PER_TIMING - 1);
        }
    }
}

/// Returns whether there was any left.
#[inline]
fn count_down(left: &Cell<u8>) -> bool {
    left.replace(left.get().saturating_sub(1)) > 0
}

/// How many of this thread's reads were seen to wait.
#[inline]
pub(crate) fn waits() -> u64 {
    HISTORY.with(|history| history.waits.get())
}

/// Has `copy` copy the bytes at `extent`.
#[inline]
pub(crate) fn read(
    source: &(dyn Source + 'static),
    extent: Range<u64>,
    copy: impl FnOnce(&[u8]),
) -> io::Result<()> {
    let is_quick = extent.end - extent.start <= QUICK_COPY_BYTES;
    let read = || source.read(extent.clone(), &mut Vec::new()).map(copy);
    HISTORY.with(|history| {
        if is_quick && count_down(&history.untimed_reads_left) {
            return read();
        }
        let expects_wait = history.hinted_reads_left.get() > 0;
        if expects_wait {
            hint(source, &extent);
        }
        let mut watch = DiskWatch::start();
        if is_quick {
            read()?;
            history.note(watch.has_waited());
            return Ok(());
        }
        // Not the first page, which a read of the value before may have brought.
        source.read_at(extent.start.midpoint(extent.end), std::hint::black_box(&mut [0]))?;
        let has_waited = watch.has_waited();
        history.note(has_waited);
        if has_waited && !expects_wait {
            hint(source, &extent);
        }
        read()
    })
}

/// A read by position fetches all its pages at once anyway.
fn hint(source: &dyn Source, extent: &Range<u64>) {
    let page_end = (extent.start + 1).next_multiple_of(PAGE_BYTES as u64);
    if extent.end > page_end && source.mapped().is_some() {
        source.will_need(extent.clone());
    }
}
