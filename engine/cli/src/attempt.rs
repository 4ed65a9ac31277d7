//! A write that may have to create its database and keyspaces, and removes them if it fails.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use seekless::{Db, Keyspace};

use crate::database::{self, NewFolders};
use crate::output::note;

/// Every file of a database has a name that starts with this.
const FILE_PREFIX: &str = "seekless";

pub struct Attempt {
    pub db: Db,
    new_keyspaces: Vec<String>,
    /// If the database is new, what was in its folder before.
    other_files: Option<BTreeSet<OsString>>,
    _folders: NewFolders,
}

impl Attempt {
    pub fn begin(dir: &Path) -> Result<Self> {
        let _folders = NewFolders::create(dir)?;
        let files = list(dir).with_context(|| format!("cannot list {dir:?}"))?;
        let was_missing = !database::exists(dir)?;
        let db = Db::open_with(dir, database::options())?;
        // Another process may have made it, before this one held the lock.
        let is_new = was_missing && db.stats().tables == 0 && db.keyspace_names().len() == 1;
        Ok(Self { db, new_keyspaces: Vec::new(), other_files: is_new.then_some(files), _folders })
    }

    /// The keyspace called `name`, created if it is missing.
    pub fn keyspace(&mut self, name: &str) -> Result<Keyspace> {
        let is_new = !self.db.keyspace_names().iter().any(|known| known == name);
        let keyspace = self.db.keyspace(name).context("cannot make the keyspace")?;
        self.new_keyspaces.extend(is_new.then(|| name.into()));
        Ok(keyspace)
    }

    /// Whether a failure would remove the keyspace called `name`.
    pub fn created(&self, name: &str) -> bool {
        self.other_files.is_some() || self.new_keyspaces.iter().any(|new| new == name)
    }

    /// Ends the attempt in success.
    pub fn keep(mut self) -> Db {
        (self.new_keyspaces, self.other_files) = Default::default();
        self.db.clone()
    }

    fn undo(&self) -> Result<()> {
        let Some(other_files) = &self.other_files else {
            return Ok(self
                .new_keyspaces
                .iter()
                .try_for_each(|name| self.db.drop_keyspace(name))?);
        };
        // Whatever closing fails to save is about to be deleted.
        let _ = self.db.close();
        for name in list(self.db.path())?.difference(other_files) {
            if name.as_encoded_bytes().starts_with(FILE_PREFIX.as_bytes()) {
                fs::remove_file(self.db.path().join(name))?;
            }
        }
        Ok(())
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Err(error) = self.undo() {
            note(format_args!("warning: an empty keyspace or database is left behind: {error}"));
        }
    }
}

fn list(dir: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect()
}
