use std::path::Path;

use super::new_database::make_database;
use super::{Engine, Role};
use crate::Result;
use crate::catalog::{Catalog, KeyspaceId, Store};
use crate::compaction::Flusher;
use crate::memtable::Memtable;

pub(crate) fn checkpoint(engine: &Engine, path: &Path) -> Result<()> {
    let store = &engine.store;
    store.status.check_open()?;
    make_database(path, &store.options, |folder| {
        let (mut catalog, memtables) = match &engine.role {
            // Writers are kept out, since an ingest could enter the tables ahead of an earlier write.
            Role::Writer(writer) => writer.while_flushed(|| one_instant(store))?,
            Role::Follower(_) => one_instant(store)?,
        };
        folder.skip_numbers_below(store.folder.next_number());
        let options = store.options.with_stored(catalog.filter_settings);
        let memtables = memtables.iter().map(|(id, memtable)| (*id, memtable));
        Flusher::add_to_catalog(&mut catalog, memtables, folder, &options)?;
        Ok(catalog)
    })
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
        Ok((catalog.clone(), memtables))
    })
}
