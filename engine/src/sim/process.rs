//! The engine's traits for the outside world, as one simulated process sees it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use seekless_sstable::{Source, Timestamp};

use super::disk::{Disk, Entry, SharedFile};
use super::machine::{Extent, Machine};
use crate::environment::Clock;
use crate::fs::{Descriptors, FileSystem, FolderLock, ReadFile, Window, WriteFile};

/// It lives until the next crash. After that, nothing that it does has any effect.
#[derive(Clone)]
pub(super) struct Process {
    machine: Arc<Mutex<Machine>>,
    id: u64,
    descriptors: Arc<Descriptors>,
}

impl Process {
    pub fn living_on(machine: &Arc<Mutex<Machine>>) -> Self {
        Self { machine: machine.clone(), id: machine.lock().crashes, descriptors: Arc::default() }
    }

    fn operate<T>(
        &self,
        action: impl FnOnce(&mut Machine, Extent) -> io::Result<T>,
    ) -> io::Result<T> {
        self.machine.lock().operate(self.id, true, action)
    }

    /// An operation that cannot be done in part.
    fn atomic<T>(&self, action: impl FnOnce(&mut Machine) -> io::Result<T>) -> io::Result<T> {
        self.operate(|machine, extent| match extent {
            Extent::Part => Err(ErrorKind::Other.into()),
            Extent::Whole => action(machine),
        })
    }

    fn on_disk<T>(&self, action: impl FnOnce(&mut Disk) -> io::Result<T>) -> io::Result<T> {
        self.atomic(|machine| action(&mut machine.disk))
    }

    fn handle(&self, path: &Path, file: SharedFile) -> Arc<Handle> {
        Arc::new(Handle { process: self.clone(), path: path.into(), file })
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.machine.lock().now
    }

    fn salt(&self) -> u32 {
        self.machine.lock().random.u32(..)
    }
}

impl FileSystem for Process {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.on_disk(|disk| disk.add(path, Entry::Folder))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.on_disk(|disk| Ok(disk.folder(folder)?.entries.keys().cloned().collect()))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.atomic(|machine| {
            let folder = machine.disk.folder(path)?;
            if !(machine.ignores_sync)(path) {
                folder.sync();
            }
            Ok(())
        })
    }

    fn lock(&self, folder: &Path) -> io::Result<FolderLock> {
        self.on_disk(|disk| disk.folder(folder).map(drop))?;
        let mut machine = self.machine.lock();
        match machine.crashes == self.id && machine.locked.insert(folder.into()) {
            true => Ok(Box::new(HeldLock { process: self.clone(), folder: folder.into() })),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn WriteFile>> {
        let file = SharedFile::default();
        self.on_disk(|disk| disk.add(path, Entry::File(file.clone())))?;
        Ok(self.handle(path, file))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadFile>> {
        Ok(self.handle(path, self.on_disk(|disk| disk.file(path))?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.on_disk(|disk| disk.rename(from, to))
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.atomic(|machine| {
            let file = machine.disk.file(from)?;
            match machine.has_hard_links {
                true => machine.disk.add(to, Entry::File(file)),
                false => Err(ErrorKind::Unsupported.into()),
            }
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.on_disk(|disk| disk.remove(path))
    }

    fn descriptors(&self) -> &Descriptors {
        &self.descriptors
    }

    fn descriptor_limit(&self) -> usize {
        self.machine.lock().descriptor_limit
    }
}

struct HeldLock {
    process: Process,
    folder: PathBuf,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        let mut machine = self.process.machine.lock();
        if machine.crashes == self.process.id {
            machine.locked.remove(&self.folder);
        }
    }
}

#[derive(Clone)]
struct Handle {
    process: Process,
    path: PathBuf,
    file: SharedFile,
}

impl Handle {
    fn contents(&self) -> Arc<Vec<u8>> {
        self.file.lock().cached.clone()
    }
}

impl WriteFile for Handle {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.process.operate(|machine, extent| {
            let max_len = machine.max_len(self.contents().len());
            let mut len = bytes.len().min(max_len.saturating_sub(offset as usize));
            if extent == Extent::Part {
                len = machine.random.usize(..=len);
            }
            if len > 0 {
                self.file.lock().write(offset as usize, &bytes[..len]);
            }
            if len == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.process.operate(|machine, extent| {
            match extent {
                Extent::Part => self.file.lock().drop_dirty_pages(machine.random.bool()),
                Extent::Whole if (machine.ignores_sync)(&self.path) => {}
                Extent::Whole => self.file.lock().sync(),
            }
            Ok(())
        })
    }

    fn start_writeback(&self, _: Range<u64>) {}

    fn map_reserved(&self, range: Range<u64>) -> io::Result<Option<Box<dyn Window>>> {
        self.process.atomic(|machine| {
            let range = range.start as usize..range.end as usize;
            if !machine.maps_writes {
                return Ok(None);
            } else if range.end > machine.max_len(self.contents().len()) {
                return Err(ErrorKind::StorageFull.into());
            }
            self.file.lock().write(range.end, &[]);
            Ok(Some(Box::new(MappedWindow { handle: self.clone(), range }) as _))
        })
    }
}

struct MappedWindow {
    handle: Handle,
    range: Range<usize>,
}

impl Window for MappedWindow {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.range.len(), "a write passes the end of its mapping");
        let Handle { process, file, .. } = &self.handle;
        // This fails only in a process that has crashed, and there is no way to tell it so.
        let _ = process.machine.lock().operate(process.id, false, |_, _| {
            file.lock().write(self.range.start + offset, bytes);
            Ok(())
        });
    }
}

impl ReadFile for Handle {
    fn size_bytes(&self) -> io::Result<u64> {
        self.process.atomic(|_| Ok(self.contents().len() as u64))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.process.atomic(|_| Mapping(self.contents()).read_at(offset, buffer))
    }

    fn will_need(&self, _: Range<u64>) {}

    fn map(&self) -> io::Result<Box<dyn Source>> {
        self.process.atomic(|_| Ok(Box::new(Mapping(self.contents())) as _))
    }
}

struct Mapping(Arc<Vec<u8>>);

impl Source for Mapping {
    fn size_bytes(&self) -> u64 {
        self.0.len() as u64
    }

    fn mapped(&self) -> Option<&[u8]> {
        Some(&self.0)
    }
}
