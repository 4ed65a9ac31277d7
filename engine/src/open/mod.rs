//! Opening a database: reading its files, replaying its logs, and starting new ones.

mod load;
mod logs;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

pub(crate) use load::load;
pub(crate) use logs::read_logs;

use crate::engine::Engine;
use crate::fs::{FileName, Folder, MANIFEST, MANIFEST_DRAFT};
use crate::version::{Catalog, Manifest, View};
use crate::{Error, Options, Result};
use logs::replay_logs;

/// How often a read beside a writer may find that the files changed under it.
const MAX_ATTEMPTS: usize = 100;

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
        let old = load(&folder, &options, &Manifest::read(&folder)?, &Catalog::default())?;
        let memtables = replay_logs(&folder, &old)?;
        remove_unlisted(&folder, names, &old)?;

        // An old log is never appended to, since records beyond a hole in it could come back.
        let mut catalog = old.clone();
        catalog.last_seq = memtables.last_seq;
        catalog.add_buffers(memtables.buffers(), &folder, &options)?;
        let new_log = || folder.create_log(options.environment.clock.salt());
        let [(active_file, active), (spare_file, spare)] = [new_log()?, new_log()?];
        catalog.logs = vec![active_file, spare_file];
        options.filter_budget_bytes.inspect(|&budget| catalog.shed_filters(budget));
        catalog.store(&folder, &old)?;
        catalog.publish(&old);
        drop(old);
        folder.sweep();
        Ok(Self::new(options, folder, catalog, Some([active, spare])))
    }

    /// Brings a read-only handle up to what is now in the folder.
    pub fn refresh(&self) -> Result<()> {
        let _turn = self.catalog_turn.lock();
        self.check_open()?;
        if !self.options.read_only {
            return Ok(());
        }
        let (folder, old) = (&self.folder, self.catalog.load_full());
        let names = folder.list().or_else(|error| match error.is_io(ErrorKind::NotFound) {
            true => Ok(Vec::new()),
            false => Err(error),
        })?;
        // A listing can miss a name that is being replaced, so it counts only if a read agrees.
        if Manifest::read(folder).is_err() && !has_manifest(folder, &names)? {
            let folder = folder.path.clone();
            return Err(Error::NoDatabase { folder });
        }
        let (catalog, memtables) = beside_writer(folder, |manifest| {
            let catalog = load(folder, &self.options, manifest, &old)?;
            replay_logs(folder, &catalog).map(|memtables| (catalog, memtables))
        })?;
        for (id, entry) in &catalog.keyspaces {
            let mut view = View::new(entry.settings.clone(), entry.tree.clone());
            view.buffers.extend(memtables.buffer(*id).cloned());
            entry.space.update(|_| view);
        }
        catalog.retire_dropped(&old);
        self.catalog.store(Arc::new(catalog));
        Ok(())
    }
}

/// Runs `read` until it succeeds, or fails twice alike under one manifest.
///
/// A writer deletes files that an older manifest lists. It can also fill a hole in its log after
/// we have read that part, which makes the hole look like damage once.
pub(crate) fn beside_writer<T>(
    folder: &Folder,
    read: impl Fn(&Manifest) -> Result<T>,
) -> Result<T> {
    let (mut attempts, mut last_failure) = (1, None);
    loop {
        let manifest = Manifest::read(folder)?;
        let error = match read(&manifest) {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        let failure = Some((manifest, error.to_string()));
        if failure == last_failure || attempts == MAX_ATTEMPTS {
            return Err(error);
        }
        (attempts, last_failure) = (attempts + 1, failure);
    }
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
