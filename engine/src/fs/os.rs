//! The real file system. All that is particular to one operating system is here.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use memmap2::{Advice, Mmap, MmapMut, MmapOptions};
use rustix::process::{Resource, getrlimit};
use seekless_sstable::Source;

use super::names::NETWORK_LOCK;
use super::{Descriptors, FileSystem, FolderLock, ReadFile, Window, WriteFile};

pub(crate) use system::{advise_huge_pages, lower_thread_priority};

/// Linux reads no more than its read-ahead window for one hint, and this is the usual window.
const HINT_BYTES: u64 = 128 << 10;

pub(crate) struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let names = fs::read_dir(folder)?.map(|entry| entry.map(name));
        // The lock's file is this module's own, and a folder with nothing else counts as empty.
        names.filter(|name| !name.as_ref().is_ok_and(|name| name == NETWORK_LOCK)).collect()
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn lock(&self, folder: &Path) -> io::Result<FolderLock> {
        lock(folder, system::is_on_network(folder)?)
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn WriteFile>> {
        Ok(Arc::new(File::create_new(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadFile>> {
        Ok(Arc::new(File::open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn descriptors(&self) -> &Descriptors {
        static DESCRIPTORS: LazyLock<Descriptors> = LazyLock::new(Descriptors::default);
        &DESCRIPTORS
    }

    fn descriptor_limit(&self) -> usize {
        let limit = getrlimit(Resource::Nofile).current;
        limit.map_or(usize::MAX, |limit| limit as usize)
    }
}

/// Locks the folder itself where it can, so there is no lock file to delete by mistake. A network
/// file system tells other machines only of a lock on a file.
fn lock(folder: &Path, is_on_network: bool) -> io::Result<FolderLock> {
    let locked = match is_on_network {
        true => File::options().append(true).create(true).open(folder.join(NETWORK_LOCK))?,
        false => File::open(folder)?,
    };
    locked.try_lock()?;
    Ok(Box::new(HeldLock(locked)))
}

struct HeldLock(File);

impl Drop for HeldLock {
    /// Closing is not enough: a child between `fork` and `exec` shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl WriteFile for File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    /// On macOS this is `F_FULLFSYNC`, which also empties the drive's own cache.
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn start_writeback(&self, range: Range<u64>) {
        system::start_writeback(self, range);
    }

    fn map_reserved(&self, range: Range<u64>) -> io::Result<Option<Box<dyn Window>>> {
        if !system::reserve(self, range.clone())? {
            return Ok(None);
        }
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        // SAFETY: The range lies within a file that this process created, in a folder that it has
        // locked, and that it never shortens. The mapping is only ever copied into.
        let mapping = unsafe { options.map_mut(self) };
        // Where the address space is full, ordinary writes still work.
        Ok(mapping.ok().map(|mapping| Box::new(mapping) as _))
    }
}

impl Window for MmapMut {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl ReadFile for File {
    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn will_need(&self, range: Range<u64>) {
        hint_pieces(range).for_each(|piece| system::will_need(self, piece));
    }

    fn map(&self) -> io::Result<Box<dyn Source>> {
        // SAFETY: The engine never changes a finished file, and `docs/durability.md` asks that
        // nothing else does. Even so, readers bound every offset that they take from it.
        let mapping = unsafe { Mmap::map(self)? };
        // Without this, a cold get would read its neighbours too. It is only a hint.
        let _ = mapping.advise(Advice::Random);
        Ok(Box::new(Mapping(mapping)))
    }
}

struct Mapping(Mmap);

impl Source for Mapping {
    fn size_bytes(&self) -> u64 {
        self.0.len() as u64
    }

    fn mapped(&self) -> Option<&[u8]> {
        Some(&self.0)
    }

    fn will_need(&self, range: Range<u64>) {
        for piece in hint_pieces(range.start..range.end.min(self.size_bytes())) {
            let len = (piece.end - piece.start) as usize;
            let _ = (self.0).advise_range(Advice::WillNeed, piece.start as usize, len);
        }
    }
}

fn hint_pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    (range.step_by(HINT_BYTES as usize)).map(move |start| start..end.min(start + HINT_BYTES))
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;

    use rustix::fs::{FallocateFlags, fadvise, fallocate, fstatfs, statfs};
    use rustix::io::{Errno, retry_on_intr};

    use super::{Advice, File, MmapMut, Path, Range, io};

    /// ext4, XFS and tmpfs. A file system that copies on write may need new space to overwrite
    /// reserved space, and under a mapping a full disk would then be a `SIGBUS`.
    const OVERWRITE_IN_PLACE: [u32; 3] = [0xef53, 0x5846_5342, 0x0102_1994];

    /// NFS, SMB in its three forms, 9P and FUSE.
    const NETWORKED: [u32; 6] =
        [0x6969, 0x517b, 0xfe53_4d42, 0xff53_4d42, 0x0102_1997, 0x6573_5546];

    pub fn is_on_network(folder: &Path) -> io::Result<bool> {
        Ok(NETWORKED.contains(&(statfs(folder)?.f_type as u32)))
    }

    pub fn reserve(file: &File, range: Range<u64>) -> io::Result<bool> {
        if !OVERWRITE_IN_PLACE.contains(&(fstatfs(file)?.f_type as u32)) {
            return Ok(false);
        }
        let len = range.end - range.start;
        match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), range.start, len)) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub fn start_writeback(file: &File, range: Range<u64>) {
        let (start, len) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: The call takes no pointer. With this flag alone it waits for no write to end
        // and consumes no error, so a failed write is still reported by the sync that follows.
        unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
    }

    pub fn will_need(file: &File, range: Range<u64>) {
        let len = (range.end - range.start).try_into().ok();
        let _ = fadvise(file, range.start, len, rustix::fs::Advice::WillNeed);
    }

    pub fn advise_huge_pages(memory: &MmapMut) {
        let _ = memory.advise(Advice::HugePage);
    }

    /// Where cores are short, this thread and those that it starts get a third of the share of
    /// others, so a caller seldom waits behind them. On Linux, `nice` changes only its own thread.
    pub fn lower_thread_priority() {
        let _ = rustix::process::nice(5);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, MmapMut, Path, Range, io};

    pub fn is_on_network(folder: &Path) -> io::Result<bool> {
        const MNT_LOCAL: u64 = 0x1000;
        Ok(u64::from(rustix::fs::statfs(folder)?.f_flags) & MNT_LOCAL == 0)
    }

    pub fn reserve(_: &File, _: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }

    pub fn start_writeback(_: &File, _: Range<u64>) {}

    pub fn will_need(_: &File, _: Range<u64>) {}

    pub fn advise_huge_pages(_: &MmapMut) {}

    pub fn lower_thread_priority() {}
}

#[test]
fn either_kind_of_lock_has_one_holder_at_a_time() {
    for is_on_network in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let held = lock(folder.path(), is_on_network).unwrap();
        let refusal = lock(folder.path(), is_on_network).err().map(|error| error.kind());
        assert_eq!(refusal, Some(io::ErrorKind::WouldBlock));
        assert_eq!(folder.path().join(NETWORK_LOCK).exists(), is_on_network);
        assert!(OsFileSystem.list(folder.path()).unwrap().is_empty());
        drop(held);
        lock(folder.path(), is_on_network).unwrap();
    }
}
