use std::io::ErrorKind;
use std::sync::Arc;

use super::{has_manifest, read_database};
use crate::engine::Engine;
use crate::version::{Manifest, View};
use crate::{Error, Result};

impl Engine {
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
        let (catalog, memtables) = read_database(folder, self.options.filter_budget_bytes, &old)?;
        for (id, entry) in &catalog.keyspaces {
            let mut view = View::new(entry.settings.clone(), entry.tree.clone());
            view.buffers.extend(memtables.buffer(*id).cloned());
            entry.space.update(|_| view);
        }
        self.totals.note_write(0, memtables.size_bytes);
        catalog.retire_dropped(&old);
        self.catalog.store(Arc::new(catalog));
        Ok(())
    }
}
