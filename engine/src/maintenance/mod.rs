//! Work on a database's files as a whole: checking them, copying them and rescuing them.

mod checkpoint;
mod salvage;
mod salvage_report;
mod verify;

use std::path::Path;
use std::sync::Arc;

pub(crate) use salvage::salvage;
pub use salvage_report::{Loss, SalvageReport};

use crate::fs::{Folder, MANIFEST, MANIFEST_DRAFT};
use crate::version::Catalog;
use crate::{Error, Options, Result};

/// Makes a database in the new or empty folder at `path`. `fill` puts the tables and value files
/// there, and returns their catalog. A failure leaves the folder empty.
fn make_database(
    path: &Path,
    options: &Options,
    fill: impl FnOnce(&Arc<Folder>) -> Result<Catalog>,
) -> Result<()> {
    let folder = Folder::new(path, options)?;
    folder.create_if_missing()?;
    let not_empty =
        || Error::invalid(format!("{:?} is not empty; choose a new or empty folder", folder.path));
    folder
        .lock()
        .map_err(|error| if matches!(error, Error::Locked { .. }) { not_empty() } else { error })?;
    if !folder.list()?.is_empty() {
        return Err(not_empty());
    }
    // The files are never marked as kept. They stay because only a failure sweeps the folder.
    let outcome = fill(&folder).and_then(|catalog| {
        let mut manifest = catalog.manifest(folder.next_number());
        manifest.last_seq = catalog.tables().map(|table| table.max_seq()).fold(0, u64::max);
        manifest.logs.clear();
        // Each table has filters of its own, which are rebuilt if they do not fit.
        let tables = manifest.keyspaces.iter_mut().flat_map(|(_, runs)| runs).flatten();
        tables.for_each(|table| table.filters_file = None);
        folder.sync_parents()?;
        folder.sync()?;
        manifest.write(&folder)
    });
    if outcome.is_err() {
        [MANIFEST, MANIFEST_DRAFT].into_iter().for_each(|name| drop(folder.remove(name)));
        folder.sweep();
    }
    folder.unlock();
    outcome
}
