//! Making a database out of finished files, which a checkpoint and a salvage both do.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use seekless_sstable::Source;

use crate::catalog::{Catalog, Manifest};
use crate::fs::{Folder, StoredFile};
use crate::{Error, Options, Result};

const COPIED_PIECE_BYTES: u64 = 4 << 20;

/// Makes a database in the new or empty folder at `path`, of the catalog that `gather` returns.
/// `gather` may write files there, and those that lie elsewhere are linked or copied. A failure
/// leaves the folder empty.
pub(super) fn make_database(
    path: &Path,
    options: &Options,
    gather: impl FnOnce(&Arc<Folder>) -> Result<Catalog>,
) -> Result<()> {
    let folder = Folder::open_or_create(path, &options.environment)?;
    lock_if(&folder, <[_]>::is_empty)?;
    let outcome = gather(&folder).and_then(|catalog| store(&catalog, &folder));
    if outcome.is_err() {
        folder.remove_manifest();
    }
    folder.delete_obsolete_files();
    folder.unlock();
    outcome
}

/// Locks a folder whose names say that it `is_vacant`.
pub(super) fn lock_if(folder: &Folder, is_vacant: impl Fn(&[String]) -> bool) -> Result<()> {
    match folder.lock().and_then(|()| folder.list()) {
        Ok(names) if is_vacant(&names) => Ok(()),
        Ok(_) | Err(Error::Locked { .. }) => Err(Error::invalid(format!(
            "{:?} is not empty; choose a new or empty folder",
            folder.path
        ))),
        Err(error) => Err(error),
    }
}

fn store(catalog: &Catalog, folder: &Arc<Folder>) -> Result<()> {
    let tables = catalog.tables().map(|table| (&table.file.stored, &table.file.source));
    let values = catalog.values().map(|file| (&file.stored, &file.source));
    let files = tables.chain(values).map(|(file, source)| bring_into(folder, file, source));
    let files = files.collect::<Result<Vec<_>>>()?;
    // The log's id ties the manifest to this folder. Put over the files of the original, a manifest
    // without one would open as an earlier state and have the newer files deleted.
    let (log, _) = folder.create_log()?;
    folder.sync_parents()?;
    folder.sync()?;
    let manifest = Manifest { logs: vec![log.to_ref()], ..manifest_of(catalog, folder) };
    folder.replace_manifest(&manifest.draft(folder)?)?;
    files.iter().chain([&log]).for_each(|file| file.keep());
    Ok(())
}

fn bring_into(
    folder: &Arc<Folder>,
    file: &Arc<StoredFile>,
    source: &Arc<dyn Source>,
) -> Result<Arc<StoredFile>> {
    if file.is_in(folder) {
        return Ok(file.clone());
    }
    folder.link_or_copy(file, |copy, out| {
        for start in (0..source.size_bytes()).step_by(COPIED_PIECE_BYTES as usize) {
            let end = source.size_bytes().min(start + COPIED_PIECE_BYTES);
            source.will_need(start..end);
            let piece = source.copy(start..end);
            let piece = piece.map_err(|error| file.read_error(error.into()))?;
            out.write_all(&piece).map_err(|error| copy.write_error(error.into()))?;
        }
        Ok(())
    })
}

/// The manifest of a copy of `catalog`, with a history of its own and no logs yet. It lists no
/// rebuilt filters: each table has its own, to be rebuilt if need be.
pub(super) fn manifest_of(catalog: &Catalog, folder: &Folder) -> Manifest {
    let mut manifest = catalog.manifest(folder.next_number());
    manifest.last_seq =
        catalog.tables().map(|table| table.max_seq()).fold(catalog.last_seq, u64::max);
    manifest.history = catalog.history.branch(manifest.last_seq, &*folder.environment.clock).into();
    manifest.logs.clear();
    manifest.sealed_logs.clear();
    let tables = manifest
        .keyspaces
        .iter_mut()
        .flat_map(|keyspace| &mut keyspace.runs)
        .flat_map(|run| &mut run.tables);
    tables.for_each(|table| table.filters_file = None);
    manifest
}
