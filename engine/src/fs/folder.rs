//! A database's folder: its numbered files, and when they are deleted.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use seekless_wal::{Segment, SegmentId};

use super::log_file::LogFile;
use super::sources::Sources;
use super::{
    FileKind, FileName, FileSystem, FolderLock, MANIFEST, MANIFEST_DRAFT, NewFile, StoredFile,
};
use crate::environment::Environment;
use crate::{Error, Options, Result};

pub(crate) struct Folder {
    pub path: PathBuf,
    pub environment: Environment,
    pub(super) sources: Arc<Sources>,
    /// Nothing is changed without the lock, so nothing is changed after closing.
    lock: RwLock<Option<FolderLock>>,
    next_number: AtomicU64,
    /// Files that nothing refers to any more.
    pub(super) garbage: Mutex<Vec<FileName>>,
}

impl Folder {
    pub fn new(path: &Path, options: &Options) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            // The program may change its working directory while the database is open.
            path: std::path::absolute(path).map_err(|error| Error::io("find", path, error))?,
            sources: Sources::new(options.environment.fs.clone(), options.max_mapped_files),
            environment: options.environment.clone(),
            lock: RwLock::default(),
            next_number: AtomicU64::new(1),
            garbage: Mutex::default(),
        }))
    }

    pub fn path_of(&self, name: impl Display) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Creates the folder and its parents, where they are missing.
    pub fn create_if_missing(&self) -> Result<()> {
        create_folders(self.fs(), &self.path).map_err(|error| self.failed("create", error))
    }

    /// Makes the path to a new database survive power loss, whoever created its folders.
    pub fn sync_parents(&self) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        for parent in self.path.ancestors().skip(1) {
            match self.fs().sync_folder(parent) {
                // A folder that this process cannot sync is not one that it has just changed.
                Err(e)
                    if matches!(e.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) =>
                {
                    break;
                }
                outcome => outcome.map_err(|error| Error::io("sync", parent, error))?,
            }
        }
        Ok(())
    }

    pub fn lock(&self) -> Result<()> {
        let lock = self.fs().lock(&self.path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => Error::Locked { folder: self.path.clone() },
            _ => self.failed("lock", error),
        })?;
        *self.lock.write() = Some(lock);
        Ok(())
    }

    pub fn unlock(&self) {
        *self.lock.write() = None;
    }

    pub fn closed(&self) -> Error {
        let folder = self.path.clone();
        Error::Closed { folder }
    }

    pub fn list(&self) -> Result<Vec<String>> {
        (self.fs().list(&self.path)).map_err(|error| self.failed("list", error))
    }

    pub fn sync(&self) -> Result<()> {
        (self.fs().sync_folder(&self.path)).map_err(|error| self.failed("sync", error))
    }

    /// A number that no file or run of this database has had.
    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    pub fn next_number(&self) -> u64 {
        self.next_number.load(Relaxed)
    }

    pub fn skip_numbers_below(&self, number: u64) {
        self.next_number.fetch_max(number, Relaxed);
    }

    /// Starts a new file, which is deleted again unless it is [kept](StoredFile::keep).
    pub fn create(self: &Arc<Self>, name: FileName) -> Result<(Arc<StoredFile>, NewFile)> {
        let file = self.change(name, "create", |path| self.fs().create(path))?;
        Ok((StoredFile::new(self, name, false), NewFile::new(file, self.environment.threads)))
    }

    /// Writes and syncs a whole new file.
    pub fn write(self: &Arc<Self>, name: FileName, bytes: &[u8]) -> Result<Arc<StoredFile>> {
        let (stored, mut file) = self.create(name)?;
        let written = file.write_all(bytes);
        written.map_err(|error| stored.write_error(error.into()))?;
        stored.finish(file).map(|()| stored)
    }

    /// Creates an empty log segment, synced.
    pub fn create_log(self: &Arc<Self>, salt: u32) -> Result<(Arc<StoredFile>, Segment)> {
        let name = FileKind::Log.numbered(self.take_number());
        let file = self.change(name, "create", |path| self.fs().create(path))?;
        let (stored, number) = (StoredFile::new(self, name, false), name.number);
        let id = SegmentId { number, salt };
        self.on(name, "write", |_| file.write_at(0, &id.header()))?;
        self.on(name, "sync", |_| file.sync())?;
        stored.grow_to(id.header().len() as u64);
        let file = LogFile::new(file, stored.clone(), self.sources.max_mapped_files > 0);
        let file = Box::new(file);
        Ok((stored, Segment { id, file }))
    }

    /// Links `file` into this folder or, where that cannot be done, copies it from `contents`.
    pub fn link_or_copy(
        self: &Arc<Self>,
        file: &StoredFile,
        contents: impl FnOnce(&StoredFile, &mut NewFile) -> Result<()>,
    ) -> Result<Arc<StoredFile>> {
        let linked = self.change(file.name, "link", |path| self.fs().hard_link(&file.path, path));
        if linked.is_ok() {
            return Ok(StoredFile::new(self, file.name, false));
        }
        let (stored, mut copy) = self.create(file.name)?;
        contents(&stored, &mut copy)?;
        stored.finish(copy).map(|()| stored)
    }

    /// A file that the manifest lists.
    pub fn existing(self: &Arc<Self>, name: FileName) -> Arc<StoredFile> {
        StoredFile::new(self, name, true)
    }

    pub fn read(&self, name: impl Display) -> Result<Vec<u8>> {
        self.on(name, "read", |path| {
            let file = self.fs().open(path)?;
            let (size_bytes, mut bytes) = (file.size_bytes()? as usize, Vec::new());
            bytes.try_reserve_exact(size_bytes)?;
            bytes.resize(size_bytes, 0);
            file.read_at(0, &mut bytes).map(|()| bytes)
        })
    }

    /// Replaces the manifest atomically and durably. After an error, either one may be in force.
    pub fn replace_manifest(&self, bytes: &[u8]) -> Result<()> {
        let draft = self.change(MANIFEST_DRAFT, "create", |path| self.fs().create(path))?;
        self.on(MANIFEST_DRAFT, "write", |_| draft.write_at(0, bytes))?;
        self.on(MANIFEST_DRAFT, "sync", |_| draft.sync())?;
        let draft = self.path_of(MANIFEST_DRAFT);
        self.change(MANIFEST, "replace", |path| self.fs().rename(&draft, path))?;
        self.sync()
    }

    pub fn remove(&self, name: impl Display) -> Result<()> {
        self.change(name, "delete", |path| self.fs().remove(path))
    }

    /// Deletes the files that nothing refers to. One that resists is left for the next opening.
    pub fn sweep(&self) {
        let garbage = std::mem::take(&mut *self.garbage.lock());
        for error in garbage.into_iter().filter_map(|name| self.remove(name).err()) {
            tracing::warn!(%error, "an unused file stays on disk");
        }
    }

    pub fn has_garbage(&self) -> bool {
        !self.garbage.lock().is_empty()
    }

    fn fs(&self) -> &dyn FileSystem {
        &*self.environment.fs
    }

    fn change<T>(
        &self,
        name: impl Display,
        action: &'static str,
        operation: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        match &*self.lock.read() {
            Some(_) => self.on(name, action, operation),
            None => Err(self.closed()),
        }
    }

    fn on<T>(
        &self,
        name: impl Display,
        action: &'static str,
        operation: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.path_of(name);
        operation(&path).map_err(|error| Error::io(action, &path, error))
    }

    fn failed(&self, action: &'static str, error: io::Error) -> Error {
        Error::io(action, &self.path, error)
    }
}

fn create_folders(fs: &dyn FileSystem, path: &Path) -> io::Result<()> {
    let create = || match fs.create_folder(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    };
    match (create(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            create_folders(fs, parent).and_then(|()| create())
        }
        (outcome, _) => outcome,
    }
}
