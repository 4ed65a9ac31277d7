//! Creating, changing and dropping keyspaces.

use std::sync::Arc;

use super::{Engine, Role};
use crate::base::limits::check_name;
use crate::catalog::{Catalog, KeyspaceState, Store};
use crate::{DEFAULT_KEYSPACE, Error, KeyspaceOptions, Result};

/// The keyspace called `name`, created if it is missing, with `options` applied.
pub(crate) fn keyspace(
    engine: &Engine,
    name: &str,
    options: KeyspaceOptions,
) -> Result<Arc<KeyspaceState>> {
    let store = &engine.store;
    check_name(name)?;
    store.status.check_open()?;
    match store.catalog.get().named(name) {
        Ok(entry) if options.is_empty() => return Ok(entry.state.clone()),
        Err(missing) if store.options.read_only => return Err(missing),
        _ => {}
    }
    let keyspace = store.catalog.edit(|catalog| configure(catalog, name, options))?;
    if let Role::Writer(writer) = &engine.role {
        // A new prefix rule calls for new filters.
        writer.scheduler.replan();
    }
    Ok(keyspace)
}

/// Applies the keyspace options that were given for the opening, in one change of the manifest.
pub(super) fn configure_at_opening(store: &Store) -> Result<()> {
    if store.options.keyspaces.is_empty() {
        return Ok(());
    }
    store.catalog.edit(|catalog| {
        for (name, options) in &store.options.keyspaces {
            if store.options.read_only {
                catalog.named(name)?;
            }
            configure(catalog, name, options.clone())?;
        }
        Ok(())
    })
}

fn configure(
    catalog: &mut Catalog,
    name: &str,
    options: KeyspaceOptions,
) -> Result<Arc<KeyspaceState>> {
    let entry = match catalog.named(name).map(|entry| entry.state.clone()) {
        Ok(keyspace) => catalog.entry_mut(&keyspace)?,
        Err(_) => catalog.add_keyspace(name),
    };
    entry.settings = Arc::new(entry.settings.with(options)?);
    Ok(entry.state.clone())
}

pub(crate) fn drop_keyspace(engine: &Engine, name: &str) -> Result<()> {
    if name == DEFAULT_KEYSPACE {
        let reason = "the default keyspace cannot be dropped; empty it with `delete_range`";
        return Err(Error::invalid(reason));
    }
    let store = &engine.store;
    let writer = engine.writer()?;
    store.status.check_writable()?;
    let Ok(keyspace) = store.catalog.get().named(name).map(|entry| entry.state.clone()) else {
        return Ok(());
    };
    writer.drop_keyspace(&keyspace, None)
}
