//! Reading finished files: through a mapping while there is room for one, or else by position.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use seekless_sstable::Source;

use super::{FileSystem, ReadFile};

/// The system limits mappings per process, so they are counted across databases.
static MAPPED_FILES: AtomicUsize = AtomicUsize::new(0);

/// An open file, or none. The second `Arc` is there because an `ArcSwap` cannot hold a `dyn`.
type Descriptor = ArcSwapOption<Arc<dyn ReadFile>>;

/// The descriptors of files read by position, in the order in which they will be closed. The system
/// limits them per process, so all its databases share these.
#[derive(Default)]
pub(crate) struct Descriptors(Mutex<VecDeque<Weak<Descriptor>>>);

pub(super) struct Sources {
    fs: Arc<dyn FileSystem>,
    pub max_mapped_files: usize,
    max_descriptors: usize,
}

impl Sources {
    pub fn new(fs: Arc<dyn FileSystem>, max_mapped_files: usize) -> Arc<Self> {
        Arc::new(Self {
            max_descriptors: (fs.descriptor_limit() / 4).clamp(1, 4096),
            fs,
            max_mapped_files,
        })
    }

    pub fn open(self: &Arc<Self>, path: &Path) -> io::Result<Arc<dyn Source>> {
        let file = self.fs.open(path)?;
        if MAPPED_FILES.load(Relaxed) < self.max_mapped_files
            && let Ok(mapping) = file.map()
        {
            MAPPED_FILES.fetch_add(1, Relaxed);
            return Ok(Arc::new(Mapped(mapping)));
        }
        let source = Positioned {
            sources: self.clone(),
            path: path.to_owned(),
            size_bytes: file.size_bytes()?,
            descriptor: Arc::default(),
        };
        source.hold(file);
        Ok(Arc::new(source))
    }
}

/// A mapping that counts in [`MAPPED_FILES`] for as long as it lives.
struct Mapped(Box<dyn Source>);

impl Source for Mapped {
    fn size_bytes(&self) -> u64 {
        self.0.size_bytes()
    }

    fn mapped(&self) -> Option<&[u8]> {
        self.0.mapped()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }

    fn will_need(&self, range: Range<u64>) {
        self.0.will_need(range);
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        MAPPED_FILES.fetch_sub(1, Relaxed);
    }
}

struct Positioned {
    sources: Arc<Sources>,
    path: PathBuf,
    size_bytes: u64,
    /// Empty while the file is closed to make room for others.
    descriptor: Arc<Descriptor>,
}

impl Positioned {
    fn with_file<T>(&self, action: impl FnOnce(&dyn ReadFile) -> T) -> io::Result<T> {
        if let Some(file) = &*self.descriptor.load() {
            return Ok(action(&***file));
        }
        let file = self.sources.fs.open(&self.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::new(error.kind(), "it is gone (beside a writer, call `refresh`)")
            }
            _ => error,
        })?;
        self.hold(file.clone());
        Ok(action(&*file))
    }

    /// Keeps `file` open, and closes the one that was opened longest ago if there is no room.
    fn hold(&self, file: Arc<dyn ReadFile>) {
        let mut open = self.sources.fs.descriptors().0.lock();
        open.retain(|descriptor| descriptor.strong_count() > 0);
        if open.len() >= self.sources.max_descriptors
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            oldest.store(None);
        }
        self.descriptor.store(Some(Arc::new(file)));
        open.push_back(Arc::downgrade(&self.descriptor));
    }
}

impl Source for Positioned {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn mapped(&self) -> Option<&[u8]> {
        None
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.with_file(|file| file.read_at(offset, buffer))?
    }

    fn will_need(&self, range: Range<u64>) {
        let _ = self.with_file(|file| file.will_need(range));
    }
}
