//! Opening a database: reading its files, replaying its logs, and starting new ones.

mod load;
mod logs;
mod refresh;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

pub(crate) use logs::Logs;

use crate::engine::Engine;
use crate::fs::{FileName, Folder, MANIFEST, MANIFEST_DRAFT};
use crate::version::{Catalog, Manifest};
use crate::write::Memtables;
use crate::{Error, Options, Result};
use load::Loader;

/// How often a read beside a writer may find that the files changed under it.
const MAX_ATTEMPTS: usize = 1000;

impl Engine {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        options.check()?;
        let folder = Folder::new(path, &options)?;
        if options.read_only {
            let engine = Self::new(options, folder, Catalog::default(), None);
            return engine.refresh().map(|()| engine);
        }
        folder.create_if_missing()?;
        folder.lock()?;
        let names = folder.list()?;
        if !has_manifest(&folder, &names)? {
            remove_unlisted(&folder, &names, &Catalog::default())?;
            folder.sync_parents()?;
            Catalog::new().store(&folder, &Catalog::default())?;
            return Self::recover(options, folder, &[]);
        }
        Self::recover(options, folder, &names)
    }

    /// Nothing is changed until all has been read, so that damage leaves the folder as it was.
    fn recover(options: Options, folder: Arc<Folder>, names: &[String]) -> Result<Self> {
        let (old, memtables) =
            read_database(&folder, options.filter_budget_bytes, &Catalog::default())?;
        remove_unlisted(&folder, names, &old)?;

        // An old log is never appended to, since records beyond a hole in it could come back.
        let mut catalog = old.clone();
        catalog.last_seq = memtables.last_seq;
        catalog.add_buffers(memtables.buffers(), &folder, &options)?;
        let new_log = || folder.create_log(options.environment.clock.salt());
        let [(active_file, active), (spare_file, spare)] = [new_log()?, new_log()?];
        catalog.logs = vec![active_file, spare_file];
        if let Some(budget_bytes) = options.filter_budget_bytes {
            catalog.shed_filters(budget_bytes);
        }
        catalog.store(&folder, &old)?;
        catalog.publish(&old);
        drop(old);
        folder.sweep();
        Ok(Self::new(options, folder, catalog, Some([active, spare])))
    }
}

/// Opens the tables and replays the logs, as of one instant, even beside a writer. It changes
/// nothing. Files that `known` has open are shared with it.
pub(crate) fn read_database(
    folder: &Arc<Folder>,
    filter_budget_bytes: Option<usize>,
    known: &Catalog,
) -> Result<(Catalog, Memtables)> {
    let mut loader = Loader::new(folder, filter_budget_bytes, known);
    let mut last_failure = None;
    for _ in 0..MAX_ATTEMPTS {
        // The logs come first, since a writer deletes them soonest. They belong with the tables
        // only if no flush, ingest or change of keyspaces was committed while they were read.
        let before = Manifest::read(folder)?;
        let logs = Logs::read(folder, &before.logs);
        let manifest = Manifest::read(folder)?;
        if !manifest.has_same_writes_as(&before) {
            continue;
        }
        let outcome = loader
            .load(&manifest)
            .and_then(|catalog| logs.replay(&catalog).map(|memtables| (catalog, memtables)));
        // A compaction may have deleted a table, or the writer may have filled a hole in its log
        // after we read that part. Only a failure that repeats under one manifest is damage.
        let failure = outcome.as_ref().err().map(|error| (manifest, error.to_string()));
        if failure.is_none() || failure == last_failure {
            return outcome;
        }
        last_failure = failure;
    }
    let busy = io::Error::new(ErrorKind::WouldBlock, "its writer keeps changing it, so try again");
    Err(Error::io("read", &folder.path, busy))
}

/// The manifest is the first file made, so data files without one are not a new database.
fn has_manifest(folder: &Folder, names: &[String]) -> Result<bool> {
    let has_manifest = names.iter().any(|name| name == MANIFEST);
    match !has_manifest && names.iter().any(|name| FileName::parse(name).is_some()) {
        true => Err(Error::corrupt(&folder.path_of(MANIFEST), 0, "the file is missing")),
        false => Ok(has_manifest),
    }
}

/// Deletes those of our files that a crash left behind.
fn remove_unlisted(folder: &Folder, names: &[String], catalog: &Catalog) -> Result<()> {
    let listed = catalog.files();
    let ours = names.iter().filter_map(|name| FileName::parse(name));
    let unlisted: Vec<_> = ours.filter(|name| !listed.contains_key(name)).collect();
    if !unlisted.is_empty() {
        // After a kill, the manifest that leaves these out may not be durable yet.
        folder.sync()?;
    }
    for name in unlisted {
        folder.skip_numbers_below(name.number + 1);
        folder.remove(name)?;
    }
    match names.iter().any(|name| name == MANIFEST_DRAFT) {
        true => folder.remove(MANIFEST_DRAFT),
        false => Ok(()),
    }
}
