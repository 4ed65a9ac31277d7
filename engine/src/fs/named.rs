//! Files that go by a name rather than a number, as those of a vault of backups do.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::sync::Arc;

use seekless_sstable::Source;

use super::{Folder, NewFile, ReadFile};
use crate::{Error, Result};

impl Folder {
    /// Starts a file, which must not exist. Nothing deletes it by itself.
    pub fn create_named(&self, name: &str) -> Result<NewFile> {
        let file = self.change(name, "create", |name| self.directory.create(name))?;
        Ok(NewFile::new(file, self.environment.threads))
    }

    /// Writes `bytes` as all of the new `file` called `name`, and syncs it.
    pub fn finish_named(&self, name: &str, mut file: NewFile, bytes: &[u8]) -> Result<()> {
        self.change(name, "write", |_| file.write_all(bytes).and_then(|()| file.finish()).map(drop))
    }

    /// Opens a finished file, to read it by position. One that is missing is damage.
    pub fn open_named(&self, name: &str) -> Result<Arc<dyn Source>> {
        let open = || -> io::Result<Arc<dyn Source>> {
            let file = self.directory.open(name)?;
            Ok(Arc::new(Unmapped { size_bytes: file.size_bytes()?, file }))
        };
        open().map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::corrupt(&self.path_of(name), 0, "the file is missing"),
            _ => Error::io("open", &self.path_of(name), error),
        })
    }

    /// Replaces `to` atomically.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.change(from, "rename", |from| self.directory.rename(from, to))
    }
}

struct Unmapped {
    file: Arc<dyn ReadFile>,
    size_bytes: u64,
}

impl Source for Unmapped {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn mapped(&self) -> Option<&[u8]> {
        None
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, buffer)
    }

    fn will_need(&self, range: Range<u64>) {
        self.file.will_need(range);
    }
}
