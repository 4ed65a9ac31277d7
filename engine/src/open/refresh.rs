use std::sync::Arc;

use super::{check_for_database, read_database};
use crate::Result;
use crate::engine::Engine;
use crate::version::{Manifest, View};

impl Engine {
    /// Brings a read-only handle up to what is now in the folder.
    pub fn refresh(&self) -> Result<()> {
        self.folder.check_not_inherited()?;
        let _turn = self.catalog_turn.lock();
        self.check_open()?;
        if !self.options.read_only {
            return Ok(());
        }
        let folder = &self.folder;
        folder.check_path()?;
        if Manifest::read(folder).is_err() {
            check_for_database(folder, &folder.list()?)?;
        }
        let old = self.catalog.load_full();
        let (catalog, replayed) = read_database(folder, &self.options, &old)?;
        // Nothing may be seen sooner here than through the writer's own handles.
        let manifest = catalog.manifest(0);
        if replayed.awaits_sync {
            folder.sync_for_writer(&manifest.logs)?;
        } else if !manifest.has_same_writes_as(&old.manifest(0)) {
            folder.sync_for_writer(&[])?;
        }

        let mut views = Vec::new();
        for (id, entry) in &catalog.keyspaces {
            let mut view = View::new(entry.settings.clone(), entry.tree.clone());
            view.buffers.extend(replayed.memtables.buffer(*id).cloned());
            views.push((entry.space.clone(), view));
        }
        // No view is new while another is still old, so a batch appears all at once. Holding the
        // old ones keeps the time that freeing them takes out of that pause.
        let old_spaces = old.keyspaces.values().map(|entry| &entry.space);
        let _old_views: Vec<_> = old_spaces.clone().map(|space| space.view().clone()).collect();
        old_spaces
            .chain(views.iter().map(|(space, _)| space))
            .for_each(|space| space.withdraw_view());
        let catalog = Arc::new(catalog);
        self.catalog.store(catalog.clone());
        for (space, view) in views {
            space.update(|_| view);
        }
        catalog.retire_dropped(&old);
        self.totals.note_write(0, replayed.memtables.size_bytes);
        Ok(())
    }
}
