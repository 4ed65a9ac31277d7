//! Opening databases and keyspaces without creating them by accident.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use seekless::{Db, Error, Keyspace, KeyspaceStats, Options, Stats};

/// The database is some program's, so its filters stay as that program chose them.
pub fn options() -> Options {
    Options::default().keep_filter_settings(true)
}

/// Opens read-only, which works beside a writer and creates nothing.
pub fn read(dir: &Path) -> seekless::Result<Db> {
    Db::open_with(dir, options().read_only(true))
}

/// Opens for writing a database that must exist.
pub fn change(dir: &Path, options: Options) -> seekless::Result<Db> {
    Db::open_with(dir, options.keep_filter_settings(true).create_if_missing(false))
}

/// Whether `dir` holds a database. A damaged one is an error.
pub fn exists(dir: &Path) -> Result<bool> {
    match read(dir) {
        Err(Error::NoDatabase { .. }) => Ok(false),
        opened => Ok(opened.map(|_| true)?),
    }
}

/// The keyspace called `name`, which must exist.
pub fn keyspace(db: &Db, name: &str) -> Result<Keyspace> {
    let missing = || format!("there is no keyspace {name:?}, only {:?}", db.keyspace_names());
    db.existing_keyspace(name)?.with_context(missing)
}

/// The statistics, listing `only` one keyspace if that is given.
pub fn stats(db: &Db, only: Option<&str>) -> Result<Stats> {
    let mut stats = db.stats();
    if let Some(name) = only {
        keyspace(db, name)?;
        stats.keyspaces.retain(|keyspace| keyspace.name == name);
    }
    Ok(stats)
}

/// The size of a keyspace's files.
pub fn disk_bytes(keyspace: &KeyspaceStats) -> u64 {
    keyspace.table_bytes + keyspace.value_file_bytes
}

/// The folders that had to be made for a path. Dropping this removes those that are empty.
pub struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    pub fn create(dir: &Path) -> Result<Self> {
        let missing = dir.ancestors().take_while(|folder| !folder.exists());
        let folders = Self(missing.map(Path::to_owned).collect());
        fs::create_dir_all(dir).with_context(|| format!("cannot create the folder {dir:?}"))?;
        Ok(folders)
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}
