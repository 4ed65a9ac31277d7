use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use seekless_sstable::Source;

use super::{FileName, Folder, NewFile};
use crate::{Error, Result};

/// One numbered file. If it is not kept, it becomes garbage when its last user lets go.
pub(crate) struct StoredFile {
    pub name: FileName,
    pub path: PathBuf,
    folder: Arc<Folder>,
    size_bytes: AtomicU64,
    kept: AtomicBool,
}

impl StoredFile {
    pub(super) fn new(folder: &Arc<Folder>, name: FileName, kept: bool) -> Arc<Self> {
        Arc::new(Self {
            name,
            path: folder.path_of(name),
            folder: folder.clone(),
            size_bytes: AtomicU64::new(0),
            kept: AtomicBool::new(kept),
        })
    }

    /// Call this before writing a manifest that lists the file, since a write that reports
    /// failure may still have taken effect.
    pub fn keep(&self) {
        self.kept.store(true, Relaxed);
    }

    /// Call this only once a manifest without the file is durable.
    pub fn retire(&self) {
        self.kept.store(false, Relaxed);
    }

    pub fn size_bytes(&self) -> u64 {
        self.size_bytes.load(Relaxed)
    }

    pub fn grow_to(&self, size_bytes: u64) {
        self.size_bytes.fetch_max(size_bytes, Relaxed);
    }

    /// Ends and syncs the file that [`Folder::create`] returned with this.
    pub fn finish(&self, file: NewFile) -> Result<()> {
        let size_bytes = file.finish().map_err(|error| self.write_error(error.into()))?;
        self.grow_to(size_bytes);
        Ok(())
    }

    pub fn open(&self) -> Result<Arc<dyn Source>> {
        let source = self.folder.sources.open(&self.path);
        let source =
            source.map_err(|error| self.if_missing(Error::io("open", &self.path, error)))?;
        self.grow_to(source.size_bytes());
        Ok(source)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let bytes = (self.folder.read(self.name)).map_err(|error| self.if_missing(error))?;
        self.grow_to(bytes.len() as u64);
        Ok(bytes)
    }

    #[cold]
    pub fn read_error(&self, error: seekless_sstable::Error) -> Error {
        Error::in_file("read", &self.path, error)
    }

    #[cold]
    pub fn write_error(&self, error: seekless_sstable::Error) -> Error {
        Error::in_file("write", &self.path, error)
    }

    fn if_missing(&self, error: Error) -> Error {
        match error.is_io(ErrorKind::NotFound) {
            true => Error::corrupt(&self.path, 0, "the file is missing"),
            false => error,
        }
    }
}

impl Drop for StoredFile {
    fn drop(&mut self) {
        if !*self.kept.get_mut() {
            self.folder.garbage.lock().push(self.name);
        }
    }
}
