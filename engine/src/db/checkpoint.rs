use std::path::Path;
use std::sync::Arc;

use super::new_database::make_database;
use super::{Engine, Role};
use crate::Result;
use crate::catalog::{Catalog, KeyspaceId, Store};
use crate::compaction::Flusher;
use crate::fs::Folder;
use crate::memtable::Memtable;

pub(crate) fn checkpoint(engine: &Engine, path: &Path) -> Result<()> {
    engine.store.status.check_open()?;
    make_database(path, &engine.store.options, |folder| capture(engine, folder))
}

/// A catalog whose tables hold every visible write, and whose `last_seq` is their position. What was
/// in no table yet is written into `folder`.
pub(super) fn capture(engine: &Engine, folder: &Arc<Folder>) -> Result<Catalog> {
    let store = &engine.store;
    let (mut catalog, memtables) = match &engine.role {
        // Writers are kept out, since an ingest could enter the tables ahead of an earlier write.
        Role::Writer(writer) => writer.while_flushed(|| one_instant(store))?,
        Role::Follower(_) => {
            let (catalog, memtables) = one_instant(store)?;
            // If a power cut took these writes from the original, others would get their positions.
            let logs: Vec<_> = catalog.logs.iter().map(|log| log.to_ref()).collect();
            store.folder.sync_for_writer(&logs)?;
            (catalog, memtables)
        }
    };
    folder.skip_numbers_below(store.folder.next_number());
    let options = store.options.with_stored(catalog.filter_settings);
    let memtables = memtables.iter().map(|(id, memtable)| (*id, memtable));
    Flusher::add_to_catalog(&mut catalog, memtables, folder, &options)?;
    Ok(catalog)
}

/// Tables and memtables that between them hold every visible write. Older memtables come first.
fn one_instant(store: &Store) -> Result<(Catalog, Vec<(KeyspaceId, Memtable)>)> {
    store.catalog.while_unchanged(|catalog| {
        store.status.check_open()?;
        let seq = store.snapshots.visible_seq();
        let mut memtables = Vec::new();
        for (&id, entry) in &catalog.keyspaces {
            let view = entry.state.view();
            memtables.extend(view.memtables.iter().rev().map(|memtable| (id, memtable.as_of(seq))));
        }
        let last_seq = if store.options.read_only { catalog.last_seq } else { seq };
        Ok((Catalog { last_seq, ..catalog.clone() }, memtables))
    })
}
