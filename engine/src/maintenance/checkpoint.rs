use std::io::Write;
use std::path::Path;

use seekless_sstable::Source;

use super::make_database;
use crate::Result;
use crate::engine::Engine;
use crate::fs::{NewFile, StoredFile};
use crate::version::Catalog;

impl Engine {
    /// A flush covers all keyspaces at once, so the tables alone are one instant.
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        make_database(path, &self.options, |folder| {
            // Most of the flushing can be done before writers have to wait. They must wait for the
            // rest, since an ingest could otherwise enter the tables ahead of an earlier write.
            let mut writer = None;
            if !self.options.read_only {
                self.flush()?;
                let writer = writer.insert(self.writer.lock());
                self.check_writable()?;
                self.flush_in_turn(writer)?;
            }
            let turn = self.catalog_turn.lock();
            self.check_open()?;
            let mut catalog = Catalog::clone(&self.catalog.load());
            // A read-only handle cannot flush, so what it replayed is written into the copy.
            let entries = catalog.keyspaces.iter().filter(|_| self.options.read_only);
            let buffers: Vec<_> = entries
                .filter_map(|(&id, entry)| Some((id, entry.space.view().buffers.first()?.clone())))
                .collect();
            drop((turn, writer));

            let tables = catalog.tables().map(|table| (&table.file.stored, &table.file.source));
            for (file, source) in
                tables.chain(catalog.values().map(|file| (&file.stored, &file.source)))
            {
                folder.link_or_copy(file, |copy, out| copy_file(file, &**source, copy, out))?;
            }
            folder.skip_numbers_below(self.folder.next_number());
            catalog.add_buffers(
                buffers.iter().map(|(id, buffer)| (*id, buffer)),
                folder,
                &self.options,
            )?;
            Ok(catalog)
        })
    }
}

fn copy_file(
    file: &StoredFile,
    source: &(dyn Source + 'static),
    copy: &StoredFile,
    out: &mut NewFile,
) -> Result<()> {
    const PIECE_BYTES: u64 = 4 << 20;
    let mut scratch = Vec::new();
    for start in (0..source.size_bytes()).step_by(PIECE_BYTES as usize) {
        let end = source.size_bytes().min(start + PIECE_BYTES);
        source.will_need(start..end);
        let piece =
            source.read(start..end, &mut scratch).map_err(|error| file.read_error(error.into()))?;
        out.write_all(piece).map_err(|error| copy.write_error(error.into()))?;
    }
    Ok(())
}
