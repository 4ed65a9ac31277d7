//! A database's folder: its numbered files, and when they are deleted.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seekless_wal::{Segment, SegmentId};

use super::log_file::LogFile;
use super::ownership::Ownership;
use super::sources::Sources;
use super::{
    Directory, FileKind, FileName, FileRef, FileSystem, FolderLock, MANIFEST, MANIFEST_DRAFT,
    NewFile, StoredFile,
};
use crate::environment::Environment;
use crate::process::Origin;
use crate::sync::{Mutex, RwLock};
use crate::{Error, Options, Result};

/// Half of the second within which a writer notices that it has lost its folder.
const OWNERSHIP_CHECK_MILLIS: u64 = 500;

pub(crate) struct Folder {
    /// What it was opened by. Files are reached through `directory`, and never through this.
    pub path: PathBuf,
    pub environment: Environment,
    directory: Arc<dyn Directory>,
    origin: Origin,
    pub(super) sources: Arc<Sources>,
    /// Nothing is changed without the lock, so nothing is changed after closing.
    lock: RwLock<Option<FolderLock>>,
    ownership: Mutex<Ownership>,
    /// The uptime from which ownership has to be checked again.
    next_check_millis: AtomicU64,
    next_number: AtomicU64,
    /// Files that nothing refers to any more.
    garbage: Mutex<Vec<FileName>>,
    /// Held while they are deleted.
    sweeping: Mutex<()>,
}

impl Folder {
    /// Fails with `NoDatabase` if there is no such folder.
    pub fn open(path: &Path, options: &Options) -> Result<Arc<Self>> {
        // The program may change its working directory while the database is open.
        let path = std::path::absolute(path).map_err(|error| Error::io("find", path, error))?;
        let fs = &options.environment.fs;
        let directory = fs.open_folder(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NoDatabase { folder: path.clone() },
            _ => Error::io("open", &path, error),
        })?;
        Ok(Arc::new(Self {
            path,
            environment: options.environment.clone(),
            origin: Origin::this_process(),
            sources: Sources::new(fs.clone(), directory.clone(), options.max_mapped_files),
            directory,
            lock: RwLock::default(),
            ownership: Mutex::default(),
            next_check_millis: AtomicU64::new(0),
            next_number: AtomicU64::new(1),
            garbage: Mutex::default(),
            sweeping: Mutex::default(),
        }))
    }

    /// Creates the folder and its parents, where they are missing, and opens it.
    pub fn open_or_create(path: &Path, options: &Options) -> Result<Arc<Self>> {
        std::path::absolute(path)
            .and_then(|path| create_folders(&*options.environment.fs, &path))
            .map_err(|error| Error::io("create", path, error))?;
        Self::open(path, options)
    }

    pub fn path_of(&self, name: impl Display) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Makes the path to a new database survive power loss, whoever created its folders.
    pub fn sync_parents(&self) -> Result<()> {
        for parent in self.path.ancestors().skip(1) {
            match self.environment.fs.open_folder(parent).and_then(|parent| parent.sync()) {
                // A folder that this process cannot sync is not one that it has just changed.
                Err(error) if cannot_sync(&error) => break,
                outcome => outcome.map_err(|error| Error::io("sync", parent, error))?,
            }
        }
        Ok(())
    }

    pub fn lock(&self) -> Result<()> {
        let lock = self.directory.clone().lock().map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => Error::Locked { folder: self.path.clone() },
            _ => self.failed("lock", error),
        })?;
        *self.lock.write() = Some(lock);
        Ok(())
    }

    pub fn unlock(&self) {
        *self.lock.write() = None;
    }

    /// Takes the manifest that is now in the folder for this writer's own.
    pub fn take_ownership(&self) -> Result<()> {
        *self.ownership.lock() = Ownership::new(&self.read(MANIFEST)?, Vec::new());
        Ok(())
    }

    /// Fails if the folder was found to be no longer this writer's. It looks twice a second at most.
    #[inline]
    pub fn check_ownership_if_due(&self) -> Result<()> {
        if self.environment.clock.uptime_millis() < self.next_check_millis.load(Relaxed) {
            return Ok(());
        }
        self.check_ownership(&self.ownership.lock())
    }

    #[cold]
    fn check_ownership(&self, ownership: &Ownership) -> Result<()> {
        let started = self.environment.clock.uptime_millis();
        if ownership.is_lost(&*self.directory, &self.path) {
            return Err(self.lost());
        }
        self.next_check_millis.store(started + OWNERSHIP_CHECK_MILLIS, Relaxed);
        Ok(())
    }

    /// Fails if the path now leads to another folder, or to none.
    pub fn check_path(&self) -> Result<()> {
        match self.directory.is_at(&self.path) {
            Ok(false) => Err(self.lost()),
            // A folder on the way may have been closed to this process since.
            Ok(true) | Err(_) => Ok(()),
        }
    }

    /// Whether this process is a fork of the one that opened the folder.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }

    #[inline]
    pub fn check_not_inherited(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(Error::Forked { folder: self.path.clone() });
        }
        Ok(())
    }

    pub fn closed(&self) -> Error {
        Error::Closed { folder: self.path.clone() }
    }

    pub fn list(&self) -> Result<Vec<String>> {
        self.directory.list().map_err(|error| self.failed("list", error))
    }

    pub fn sync(&self) -> Result<()> {
        self.directory.sync().map_err(|error| self.failed("sync", error))
    }

    /// For a reader: makes sure that the manifest and the `logs` that it has read are durable,
    /// though their writer may still be syncing them.
    pub fn sync_for_writer(&self, logs: &[FileRef]) -> Result<()> {
        // Nobody is writing to a medium that cannot be synced. A log that has gone was flushed.
        let excuse = |error: io::Error| {
            let is_excused = cannot_sync(&error) || error.kind() == ErrorKind::NotFound;
            if is_excused { Ok(()) } else { Err(error) }
        };
        for log in logs {
            self.on(FileKind::Log.numbered(log.number), "sync", |name| {
                self.directory.open(name).and_then(|file| file.sync()).or_else(excuse)
            })?;
        }
        self.directory.sync().or_else(excuse).map_err(|error| self.failed("sync", error))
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
        let file = self.change(name, "create", |name| self.directory.create(name))?;
        Ok((StoredFile::new(self, name), NewFile::new(file, self.environment.threads)))
    }

    /// Writes and syncs a whole new file.
    pub fn write(self: &Arc<Self>, name: FileName, bytes: &[u8]) -> Result<Arc<StoredFile>> {
        let (stored, mut file) = self.create(name)?;
        file.write_all(bytes).map_err(|error| stored.write_error(error.into()))?;
        stored.finish(file)?;
        Ok(stored)
    }

    /// Creates an empty log segment, synced.
    pub fn create_log(self: &Arc<Self>) -> Result<(Arc<StoredFile>, Segment)> {
        let name = FileKind::Log.numbered(self.take_number());
        let file = self.change(name, "create", |name| self.directory.create(name))?;
        let stored = StoredFile::new(self, name);
        let id = SegmentId::new(name.number, self.environment.clock.random() as u32);
        stored.identify(id.salt.into())?;
        self.on(name, "write", |_| file.write_at(0, &id.header()))?;
        self.on(name, "sync", |_| file.sync())?;
        stored.grow_to(id.header().len() as u64);
        let file = LogFile::new(file, stored.clone(), self.sources.max_mapped_files > 0);
        Ok((stored, Segment { id, file: Box::new(file) }))
    }

    /// Links `file` into this folder or, where that cannot be done, copies it from `contents`.
    pub fn link_or_copy(
        self: &Arc<Self>,
        file: &StoredFile,
        contents: impl FnOnce(&StoredFile, &mut NewFile) -> Result<()>,
    ) -> Result<Arc<StoredFile>> {
        let from = &*file.folder.directory;
        if self.change(file.name, "link", |name| self.directory.hard_link(from, name)).is_ok() {
            return Ok(StoredFile::new(self, file.name));
        }
        let (stored, mut copy) = self.create(file.name)?;
        contents(&stored, &mut copy)?;
        stored.finish(copy)?;
        Ok(stored)
    }

    /// A file that the manifest lists.
    pub fn existing(self: &Arc<Self>, kind: FileKind, listed: FileRef) -> Arc<StoredFile> {
        StoredFile::listed(self, kind, listed)
    }

    pub fn read(&self, name: impl Display) -> Result<Vec<u8>> {
        self.on(name, "read", |name| {
            let file = self.directory.open(name)?;
            let size_bytes = file.size_bytes()? as usize;
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(size_bytes)?;
            bytes.resize(size_bytes, 0);
            file.read_at(0, &mut bytes)?;
            Ok(bytes)
        })
    }

    /// Replaces the manifest with one that lists `logs`, atomically and durably, unless the folder
    /// is no longer this writer's. After an error, either one may be in force.
    pub fn replace_manifest(&self, bytes: &[u8], logs: Vec<FileName>) -> Result<()> {
        let draft = self.change(MANIFEST_DRAFT, "create", |name| self.directory.create(name))?;
        self.on(MANIFEST_DRAFT, "write", |_| draft.write_at(0, bytes))?;
        self.on(MANIFEST_DRAFT, "sync", |_| draft.sync())?;
        let mut ownership = self.ownership.lock();
        if let Err(lost) = self.check_ownership(&ownership) {
            // The new owner could not write a draft of its own beside this one.
            let _ = self.remove(MANIFEST_DRAFT);
            return Err(lost);
        }
        self.change(MANIFEST, "replace", |name| self.directory.rename(MANIFEST_DRAFT, name))?;
        *ownership = Ownership::new(bytes, logs);
        drop(ownership);
        self.sync()
    }

    /// Takes back a manifest whose replacement failed, and may still have taken effect.
    pub fn remove_manifest(&self) {
        let _ = self.remove(MANIFEST);
        let _ = self.remove(MANIFEST_DRAFT);
        *self.ownership.lock() = Ownership::default();
    }

    pub fn remove(&self, name: impl Display) -> Result<()> {
        self.change(name, "delete", |name| self.directory.remove(name))
    }

    /// Leaves a file to the next sweep.
    pub fn discard(&self, name: FileName) {
        if !self.is_inherited() {
            self.garbage.lock().push(name);
        }
    }

    /// Returns once the files that nothing refers to are deleted, by this thread or another. One
    /// that resists is left for the next opening.
    pub fn sweep(&self) {
        if self.is_inherited() {
            return;
        }
        let _sweeping = self.sweeping.lock();
        let garbage = std::mem::take(&mut *self.garbage.lock());
        // A new owner may have given these names to files of its own.
        if garbage.is_empty() || self.check_ownership(&self.ownership.lock()).is_err() {
            return;
        }
        for error in garbage.into_iter().filter_map(|name| self.remove(name).err()) {
            tracing::warn!(%error, "an unused file stays on disk");
        }
    }

    pub fn has_garbage(&self) -> bool {
        !self.garbage.lock().is_empty()
    }

    fn change<T>(
        &self,
        name: impl Display,
        action: &'static str,
        operation: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        self.check_not_inherited()?;
        match &*self.lock.read() {
            Some(_) => self.on(name, action, operation),
            None => Err(self.closed()),
        }
    }

    fn on<T>(
        &self,
        name: impl Display,
        action: &'static str,
        operation: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        operation(&name.to_string()).map_err(|error| Error::io(action, &self.path_of(name), error))
    }

    fn failed(&self, action: &'static str, error: io::Error) -> Error {
        Error::io(action, &self.path, error)
    }

    fn lost(&self) -> Error {
        Error::FolderLost { folder: self.path.clone() }
    }
}

fn cannot_sync(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported)
}

fn create_folders(fs: &dyn FileSystem, path: &Path) -> io::Result<()> {
    let create = || match fs.create_folder(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    };
    match (create(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            create_folders(fs, parent)?;
            create()
        }
        (outcome, _) => outcome,
    }
}
