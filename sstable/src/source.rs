use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The bytes of a finished file, however they are reached.
pub trait Source: Send + Sync {
    /// The length of the file.
    fn size_bytes(&self) -> u64;

    /// The whole file, if it can be read as memory. A failing disk or another program can change
    /// these bytes at any moment, so a reader copies them first and checks its copy.
    fn mapped(&self) -> Option<&[u8]>;

    /// Fills `buffer` from `offset`. A source that is not [`mapped`](Self::mapped) must provide it.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset..offset + buffer.len() as u64;
        buffer.copy_from_slice(slice(self.mapped().unwrap_or_default(), range)?);
        Ok(())
    }

    /// Hints that `range` will be read soon, so that the disk can start now.
    fn will_need(&self, _range: Range<u64>) {}

    /// Hints that every page is likely to be wanted, so that a read from the disk may as well
    /// bring its neighbours.
    fn read_around(&self) {}
}

impl dyn Source {
    /// A copy of the bytes at `range`.
    pub fn copy(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_into(range, &mut bytes)?;
        Ok(bytes)
    }

    /// The bytes at `range`: borrowed from a mapping, or else read into `scratch`.
    #[inline]
    pub(crate) fn read<'a>(
        &'a self,
        range: Range<u64>,
        scratch: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        if let Some(bytes) = self.mapped() {
            return slice(bytes, range);
        }
        self.copy_into(range, scratch)?;
        Ok(scratch)
    }

    fn copy_into(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<()> {
        if range.start > range.end || range.end > self.size_bytes() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        bytes.resize((range.end - range.start) as usize, 0);
        self.read_at(range.start, bytes)
    }

    /// Starts loading `range` into the processor's cache, if the file is mapped.
    #[inline]
    pub(crate) fn prefetch(&self, range: Range<u64>) {
        if let Some(bytes) = self.mapped() {
            let lines = bytes.get(range.start as usize..range.end as usize);
            let lines = lines.unwrap_or_default().iter().step_by(64);
            lines.for_each(seekless_filter::prefetch);
        }
    }
}

impl Source for Vec<u8> {
    fn size_bytes(&self) -> u64 {
        self.len() as u64
    }

    fn mapped(&self) -> Option<&[u8]> {
        Some(self)
    }
}

#[inline]
fn slice(bytes: &[u8], range: Range<u64>) -> io::Result<&[u8]> {
    let bytes = bytes.get(range.start as usize..range.end as usize);
    bytes.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Tells from the time that a read took whether it went to the disk. Asking the system would cost
/// a call on cached data too.
#[derive(Debug)]
pub struct DiskWatch(Instant);

impl DiskWatch {
    const FASTEST_DISK_READ: Duration = Duration::from_micros(12);

    /// Starts watching.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Whether the work since the last call, or the start, seems to have waited for the disk.
    pub fn has_waited(&mut self) -> bool {
        let started = std::mem::replace(&mut self.0, Instant::now());
        self.0 - started > Self::FASTEST_DISK_READ
    }
}

/// Keeps the disk ahead of a reader that moves through a file in one direction.
#[derive(Debug, Default)]
pub struct ReadAhead {
    /// How much has been read since the last jump.
    streak_bytes: u64,
    requested: Range<u64>,
    /// Whether a read has gone to the disk. Until one has, hints would only cost time.
    is_cold: bool,
}

impl ReadAhead {
    /// Short scans end before this, and so need no help.
    const STREAK_BYTES: u64 = 8 << 10;
    const MAX_WINDOW_BYTES: u64 = 8 << 20;

    /// Runs `read`, which reads `extent`, the neighbour of what was read last.
    pub(crate) fn step<T>(
        &mut self,
        source: &dyn Source,
        extent: Range<u64>,
        forward: bool,
        read: impl FnOnce() -> T,
    ) -> T {
        self.streak_bytes += extent.end - extent.start;
        if self.is_cold {
            let window = (self.streak_bytes * 4).min(Self::MAX_WINDOW_BYTES);
            self.request(source, extent, forward, window);
        } else if self.is_streak() {
            let mut watch = DiskWatch::start();
            let outcome = read();
            self.is_cold = watch.has_waited();
            return outcome;
        }
        read()
    }

    /// Asks for `extent`, which will be read soon, and for as much beyond it as was asked for
    /// before, up to `max_window_bytes`.
    pub(crate) fn ask(
        &mut self,
        source: &dyn Source,
        extent: Range<u64>,
        forward: bool,
        max_window_bytes: u64,
    ) {
        let window = self.streak_bytes.min(max_window_bytes);
        self.streak_bytes += extent.end - extent.start;
        self.request(source, extent, forward, window);
    }

    fn request(&mut self, source: &dyn Source, extent: Range<u64>, forward: bool, window: u64) {
        let around = |reach: u64| {
            if forward {
                extent.start..(extent.end + reach).min(source.size_bytes())
            } else {
                extent.start.saturating_sub(reach)..extent.end
            }
        };
        let soon = around(window / 2);
        let wanted = around(window);
        if self.requested.start <= soon.start && soon.end <= self.requested.end {
            return;
        }
        let near_edge = if forward { extent.start } else { extent.end };
        let is_begun = (self.requested.start..=self.requested.end).contains(&near_edge);
        source.will_need(match (is_begun, forward) {
            (true, true) => self.requested.end..wanted.end,
            (true, false) => wanted.start..self.requested.start,
            (false, _) => wanted.clone(),
        });
        self.requested = wanted;
    }

    pub(crate) fn is_streak(&self) -> bool {
        self.streak_bytes >= Self::STREAK_BYTES
    }

    /// Notes that the reader goes on in another file.
    pub(crate) fn change_file(&mut self) {
        self.requested = 0..0;
    }
}
