//! Reading finished files: through a mapping while there is room for one, or else by position.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;
use seekless_sstable::Source;

use super::{Directory, FileName, FileSystem, ReadFile};
use crate::base::sync::Mutex;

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
    directory: Arc<dyn Directory>,
    pub max_mapped_files: usize,
    max_descriptors: usize,
}

impl Sources {
    pub fn new(
        fs: Arc<dyn FileSystem>,
        directory: Arc<dyn Directory>,
        max_mapped_files: usize,
    ) -> Arc<Self> {
        let max_descriptors = (fs.descriptor_limit() / 4).clamp(1, 4096);
        Arc::new(Self { fs, directory, max_mapped_files, max_descriptors })
    }

    pub fn open(self: &Arc<Self>, name: FileName) -> io::Result<Arc<dyn Source>> {
        let file = self.directory.open(&name.to_string())?;
        let size_bytes = file.size_bytes()?;
        let may_map = MAPPED_FILES.load(Relaxed) < self.max_mapped_files;
        let source = FileSource {
            mapping: if may_map { file.map() } else { None },
            sources: self.clone(),
            name,
            size_bytes,
            descriptor: Arc::default(),
        };
        if source.mapping.is_some() {
            MAPPED_FILES.fetch_add(1, Relaxed);
        } else {
            source.hold(file);
        }
        Ok(Arc::new(source))
    }
}

/// A file that is read by position if it has no mapping, or once its mapping has had a fault. So a
/// bad sector fails only the reads that need it, and with the system's own error.
struct FileSource {
    mapping: Option<Box<dyn Source>>,
    sources: Arc<Sources>,
    name: FileName,
    size_bytes: u64,
    /// Empty while the mapping serves, or the file is closed to make room for others.
    descriptor: Arc<Descriptor>,
}

impl FileSource {
    fn with_file<T>(&self, action: impl FnOnce(&dyn ReadFile) -> T) -> io::Result<T> {
        if let Some(file) = &*self.descriptor.load() {
            return Ok(action(&***file));
        }
        let file = self.sources.directory.open(&self.name.to_string());
        let file = file.map_err(|error| match error.kind() {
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

impl Source for FileSource {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn mapped(&self) -> Option<&[u8]> {
        self.mapping.as_ref()?.mapped()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if self.mapping.as_ref().is_some_and(|mapping| mapping.read_at(offset, buffer).is_ok()) {
            return Ok(());
        }
        self.with_file(|file| file.read_at(offset, buffer))?
    }

    fn will_need(&self, range: Range<u64>) {
        match &self.mapping {
            Some(mapping) => mapping.will_need(range),
            None => drop(self.with_file(|file| file.will_need(range))),
        }
    }

    fn read_around(&self) {
        self.mapping.iter().for_each(|mapping| mapping.read_around());
    }
}

impl Drop for FileSource {
    fn drop(&mut self) {
        if self.mapping.is_some() {
            MAPPED_FILES.fetch_sub(1, Relaxed);
        }
    }
}
