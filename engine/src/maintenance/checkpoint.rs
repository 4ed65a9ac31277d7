use std::path::Path;

use super::new_database::make_database;
use crate::Result;
use crate::engine::Engine;
use crate::memtable::Buffer;
use crate::version::{Catalog, KeyspaceId};

impl Engine {
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        self.check_open()?;
        make_database(path, &self.options, |folder| {
            let (mut catalog, buffers) = self.one_instant()?;
            folder.skip_numbers_below(self.folder.next_number());
            let buffers = buffers.iter().map(|(id, buffer)| (*id, buffer));
            let options = self.options.with_stored(catalog.filter_settings);
            catalog.add_buffers(buffers, folder, &options)?;
            Ok(catalog)
        })
    }

    /// Tables and buffers that between them hold every write so far.
    fn one_instant(&self) -> Result<(Catalog, Vec<(KeyspaceId, Buffer)>)> {
        // Writers are kept out, since an ingest could enter the tables ahead of an earlier write.
        let _writer = if self.check_writable().is_ok() {
            self.flush_and_take_turn(|| true)?
        } else {
            self.writer.lock()
        };
        let _turn = self.catalog_turn.lock();
        self.check_open()?;
        let catalog = Catalog::clone(&self.catalog.load());
        // Buffers are left only where no flush is possible. The oldest goes in first.
        let mut buffers = Vec::new();
        for (&id, entry) in &catalog.keyspaces {
            buffers
                .extend(entry.space.view().buffers.iter().rev().map(|buffer| (id, buffer.clone())));
        }
        Ok((catalog, buffers))
    }
}
