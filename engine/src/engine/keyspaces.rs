//! Creating, changing and dropping keyspaces.

use std::sync::Arc;

use super::Engine;
use crate::limits::check_name;
use crate::version::Space;
use crate::{DEFAULT_KEYSPACE, Error, KeyspaceOptions, Result};

impl Engine {
    /// The keyspace called `name`, created if it is missing, with `options` applied.
    pub fn keyspace(&self, name: &str, options: KeyspaceOptions) -> Result<Arc<Space>> {
        check_name(name)?;
        self.check_open()?;
        match self.catalog.load().named(name) {
            Ok(entry) if options.is_empty() => return Ok(entry.space.clone()),
            Err(missing) if self.options.read_only => return Err(missing),
            _ => {}
        }
        self.commit(|catalog| {
            let entry = match catalog.named(name).map(|entry| entry.space.clone()) {
                Ok(space) => catalog.entry_mut(&space)?,
                Err(_) => catalog.add_keyspace(name),
            };
            entry.settings = Arc::new(options.applied_to(&entry.settings)?);
            Ok(entry.space.clone())
        })
    }

    pub fn existing_keyspace(&self, name: &str) -> Result<Option<Arc<Space>>> {
        self.check_open()?;
        Ok(self.catalog.load().named(name).ok().map(|entry| entry.space.clone()))
    }

    pub fn drop_keyspace(&self, name: &str) -> Result<()> {
        if name == DEFAULT_KEYSPACE {
            let reason = "the default keyspace cannot be dropped; empty it with `delete_range`";
            return Err(Error::invalid(reason));
        }
        let mut writer = self.lock_writer()?;
        let Ok(space) = self.catalog.load().named(name).map(|entry| entry.space.clone()) else {
            return Ok(());
        };
        self.sync_in_turn(&writer)?;
        self.commit(|catalog| Ok(catalog.keyspaces.remove(&space.id)))?;
        writer.end_watchers(|watcher| watcher.keyspace == space.id);
        self.totals.note_dropped(space.counters.total());
        self.wake_workers();
        Ok(())
    }
}
