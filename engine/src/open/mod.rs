//! Opening a database: reading its files, replaying its logs, and starting new ones.

mod load;
mod logs;
mod refresh;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

pub(crate) use logs::Logs;

use crate::engine::Engine;
use crate::fs::{FileKind, FileName, FileRef, Folder, MANIFEST, MANIFEST_DRAFT, foreign_engine};
use crate::version::{Catalog, KeyspaceId, Manifest};
use crate::{Error, Options, Result};
use load::Loader;
use logs::Replayed;

/// How often a read beside a writer may find that the files changed under it.
const MAX_ATTEMPTS: usize = 1000;

impl Engine {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        options.check()?;
        if options.read_only {
            let folder = Folder::open(path, &options)?;
            let engine = Self::new(options, folder, Catalog::default(), None);
            return engine.refresh().map(|()| engine);
        }
        let open_folder =
            if options.create_if_missing { Folder::open_or_create } else { Folder::open };
        let folder = open_folder(path, &options)?;
        folder.lock()?;
        let names = folder.list()?;
        match check_for_database(&folder, &names) {
            Err(Error::NoDatabase { .. }) if options.create_if_missing => {
                remove_draft(&folder, &names)?;
                folder.sync_parents()?;
                Catalog::new().store(&folder, &Catalog::default())?;
                Self::recover(&options, folder, &[])
            }
            found => found.and_then(|()| Self::recover(&options, folder, &names)),
        }
    }

    /// Nothing is changed until all has been read, so that damage leaves the folder as it was.
    /// The new manifest is of the present format, so this is also the upgrade from an older one.
    fn recover(options: &Options, folder: Arc<Folder>, names: &[String]) -> Result<Self> {
        folder.take_ownership()?;
        let (old, Replayed { memtables, .. }) =
            read_database(&folder, options, &Catalog::default())?;
        let options = options.with_stored(old.filter_settings);
        let leftovers = leftovers(&folder, names, &old)?;
        remove_draft(&folder, names)?;

        // An old log is never appended to, since records beyond a hole in it could come back.
        let mut catalog = old.clone();
        catalog.filter_settings = options.filters;
        catalog.last_seq = memtables.last_seq;
        catalog.add_buffers(memtables.buffers(), &folder, &options)?;
        let (active_file, active) = folder.create_log()?;
        let (spare_file, spare) = folder.create_log()?;
        catalog.logs = vec![active_file, spare_file];
        if let Some(budget_bytes) = options.filters.budget_bytes {
            catalog.shed_filters(budget_bytes);
        }
        catalog.store(&folder, &old)?;
        catalog.publish(&old);
        drop(old);
        // Where locks do not hold, these may be a living writer's. The new manifest has stopped it.
        leftovers.into_iter().for_each(|name| folder.discard(name));
        folder.sweep();
        Ok(Self::new(options, folder, catalog, Some([active, spare])))
    }
}

/// Opens the tables and replays the logs, as of one instant, even beside a writer. It changes
/// nothing. Files that `known` has open are shared with it.
pub(crate) fn read_database(
    folder: &Arc<Folder>,
    options: &Options,
    known: &Catalog,
) -> Result<(Catalog, Replayed)> {
    let mut loader = Loader::new(folder, options, known);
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
        let outcome = loader.load(&manifest).and_then(|catalog| {
            let replayed = logs.replay(&catalog)?;
            Ok((Catalog { logs: logs.files, ..catalog }, replayed))
        });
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

/// Fails with `NoDatabase` only if one could be created among these `names`.
fn check_for_database(folder: &Folder, names: &[String]) -> Result<()> {
    if names.iter().any(|name| name == MANIFEST) {
        Ok(())
    } else if names.iter().any(|name| FileName::parse(name).is_some()) {
        // The manifest is the first file made, so data files without one are not a new database.
        Err(Error::corrupt(&folder.path_of(MANIFEST), 0, "the file is missing"))
    } else if let Some(engine) = foreign_engine(names) {
        Err(Error::ForeignDatabase { folder: folder.path.clone(), engine })
    } else {
        Err(Error::NoDatabase { folder: folder.path.clone() })
    }
}

/// Those of our files that a crash left behind. Their numbers are not used again.
fn leftovers(folder: &Arc<Folder>, names: &[String], catalog: &Catalog) -> Result<Vec<FileName>> {
    let listed = catalog.files();
    let ours = names.iter().filter_map(|name| FileName::parse(name));
    let unlisted: Vec<_> = ours.filter(|name| !listed.contains_key(name)).collect();
    let newest_log = catalog.logs.last().map_or(0, |log| log.name.number);
    for name in &unlisted {
        folder.skip_numbers_below(name.number + 1);
        // A log is listed before it is written to, so no crash leaves a newer one with writes.
        if name.kind == FileKind::Log && name.number > newest_log && has_writes(folder, name.number)
        {
            let reason = "the manifest is older than this log, so the folder mixes two backups";
            return Err(Error::corrupt(&folder.path_of(name), 0, reason));
        }
    }
    Ok(unlisted)
}

fn has_writes(folder: &Arc<Folder>, log: u64) -> bool {
    let mut has_writes = false;
    let _ = Logs::read(folder, &[FileRef::any(log)]).for_each_record(KeyspaceId::MAX, |record| {
        has_writes |= record.is_ok();
        Ok(())
    });
    has_writes
}

fn remove_draft(folder: &Folder, names: &[String]) -> Result<()> {
    if names.iter().any(|name| name == MANIFEST_DRAFT) {
        folder.remove(MANIFEST_DRAFT)?;
    }
    Ok(())
}
