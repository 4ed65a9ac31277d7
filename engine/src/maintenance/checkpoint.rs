use std::path::Path;

use super::new_database::make_database;
use crate::Result;
use crate::engine::Engine;
use crate::memtable::Buffer;
use crate::version::{Catalog, KeyspaceId};

impl Engine {
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        make_database(path, &self.options, |folder| {
            let (mut catalog, buffers) = self.one_instant()?;
            folder.skip_numbers_below(self.folder.next_number());
            let buffers = buffers.iter().map(|(id, buffer)| (*id, buffer));
            catalog.add_buffers(buffers, folder, &self.options)?;
            Ok(catalog)
        })
    }

    /// Tables and buffers that between them hold every write so far.
    fn one_instant(&self) -> Result<(Catalog, Vec<(KeyspaceId, Buffer)>)> {
        // Writers are kept out, since an ingest could enter the tables ahead of an earlier write.
        let can_flush = !self.options.read_only;
        let _writer = can_flush.then(|| self.flush_and_take_turn(|| true)).transpose()?;
        let _turn = self.catalog_turn.lock();
        self.check_open()?;
        let catalog = Catalog::clone(&self.catalog.load());
        // Only a read-only handle still has buffers: one for each keyspace that its logs mention.
        let buffers = (catalog.keyspaces.iter())
            .filter_map(|(&id, entry)| Some((id, entry.space.view().buffers.first()?.clone())))
            .collect();
        Ok((catalog, buffers))
    }
}
