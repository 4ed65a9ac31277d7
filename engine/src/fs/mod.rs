//! The disk. Only `os` makes system calls, and all else goes through the traits here.

mod folder;
mod log_file;
mod names;
mod new_file;
mod os;
mod sources;
mod stored_file;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use seekless_sstable::Source;

pub(crate) use folder::Folder;
pub(crate) use names::{FileKind, FileName, MANIFEST, MANIFEST_DRAFT};
pub(crate) use new_file::NewFile;
pub(crate) use os::{OsFileSystem, advise_huge_pages, lower_thread_priority};
pub(crate) use sources::Descriptors;
pub(crate) use stored_file::StoredFile;

/// Holds a folder's lock until it is dropped.
pub(crate) type FolderLock = Box<dyn Send + Sync>;

/// No change to a folder's entries survives power loss until that folder is synced.
pub(crate) trait FileSystem: Send + Sync {
    /// Creates one folder. Fails with `AlreadyExists`, or with `NotFound` if it has no parent.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    /// Fails with `WouldBlock` if the folder is already locked, even by this process.
    fn lock(&self, folder: &Path) -> io::Result<FolderLock>;
    /// Fails with `AlreadyExists` rather than overwrite.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn WriteFile>>;
    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadFile>>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// The files that this process holds open to read by position.
    fn descriptors(&self) -> &Descriptors;
    /// How many files the process may have open.
    fn descriptor_limit(&self) -> usize;
}

pub(crate) trait WriteFile: Send + Sync {
    /// Writes all of `bytes`, and grows the file if they pass its end.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes the file's length and contents survive power loss, mapped writes included.
    fn sync(&self) -> io::Result<()>;
    /// Hints that `range` is final, so the disk can take it now and a later sync is short.
    fn start_writeback(&self, range: Range<u64>);
    /// Reserves disk space for `range`, growing the file, and maps it. Returns `None` where a
    /// reservation cannot promise that writing into the mapping will succeed.
    fn map_reserved(&self, range: Range<u64>) -> io::Result<Option<Box<dyn Window>>>;
}

/// A writable mapping of part of a file.
pub(crate) trait Window: Send {
    /// `offset` counts from the start of the window.
    fn write(&mut self, offset: usize, bytes: &[u8]);
}

pub(crate) trait ReadFile: Send + Sync {
    fn size_bytes(&self) -> io::Result<u64>;
    /// Fills all of `buffer`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn will_need(&self, range: Range<u64>);
    /// Maps the whole of a finished file. The mapping outlives this handle.
    fn map(&self) -> io::Result<Box<dyn Source>>;
}
