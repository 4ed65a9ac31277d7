//! Adding a backup: its missing files first, and then the record that makes them count.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use seekless_sstable::{self as sstable, FileId, Malformed, Source, Table, ValueFile};

use super::names::{DRAFT, DataName, VaultName};
use super::record::{Backup, DataFile, Record};
use super::transfer::{Observer, Transfer};
use crate::db::Engine;
use crate::db::checkpoint::capture;
use crate::db::new_database::manifest_of;
use crate::fs::{FileKind, Folder, RANDOM_TABLE_ID, StoredFile};
use crate::{Error, Result};

/// A file of the database.
struct Original<'a> {
    stored: &'a StoredFile,
    source: &'a dyn Source,
    id: FileId,
}

/// The `vault` is locked, and has these `names`.
pub(super) fn create(
    vault: &Arc<Folder>,
    names: &[VaultName],
    engine: &Engine,
    observer: Observer<'_>,
) -> Result<Backup> {
    // Holding the catalog keeps compactions from deleting its files.
    let catalog = capture(engine, vault)?;
    let time = engine.store.clock().now();
    let tables = catalog.tables().map(|table| Original {
        stored: &table.file.stored,
        source: &*table.file.source,
        id: table.id(),
    });
    let values = catalog.values().map(|file| Original {
        stored: &file.stored,
        source: &*file.source,
        id: file.values.id(),
    });
    let present = names.iter().filter_map(|name| match name {
        VaultName::Data(name) => Some(*name),
        _ => None,
    });
    let present = present.collect();

    let mut files = Vec::new();
    let mut missing = Vec::new();
    for original in tables.chain(values) {
        match original.find(vault, &present)? {
            Some(file) => files.push(file),
            None => missing.push(original),
        }
    }
    let copied_bytes = missing.iter().map(|original| original.source.size_bytes()).sum();
    let mut transfer = Transfer::new(copied_bytes, observer);
    for original in missing {
        files.push(original.copy(vault, &mut transfer)?);
    }
    files.sort();

    let record = Record {
        id: names.iter().filter_map(|name| name.backup_id()).max().unwrap_or(0) + 1,
        time,
        database_id: catalog.history.database_id,
        copied_bytes,
        files,
        manifest: manifest_of(&catalog, vault),
    };
    commit(vault, &record)?;
    Ok(record.summary())
}

fn commit(vault: &Folder, record: &Record) -> Result<()> {
    let name = VaultName::Record(record.id).to_string();
    let bytes = record.encode();
    Record::decode(&bytes)
        .map_err(|error| Error::in_file("write", &vault.path_of(&name), error))?;
    vault.sync_parents()?;
    // This also covers files that a backup left when it was killed, and that this one uses.
    vault.sync()?;
    vault.finish_named(DRAFT, vault.create_named(DRAFT)?, &bytes)?;
    vault.rename(DRAFT, &name)?;
    vault.sync()
}

impl Original<'_> {
    fn with_digest(&self, digest: u64) -> DataFile {
        DataFile {
            name: DataName { original: self.stored.name, id: self.id, digest },
            size_bytes: self.source.size_bytes(),
        }
    }

    /// Its copy among the files that are `present`, if there is one of the right length.
    fn find(&self, vault: &Folder, present: &BTreeSet<DataName>) -> Result<Option<DataFile>> {
        let namesakes = self.with_digest(0).name..=self.with_digest(u64::MAX).name;
        let Some(first) = present.range(namesakes).next() else {
            return Ok(None);
        };
        // A table of format 1 has no random id, so only its bytes tell it from another's.
        let is_format_1 =
            self.stored.name.kind == FileKind::Table && self.id & RANDOM_TABLE_ID == 0;
        let file = self.with_digest(if is_format_1 {
            Transfer::new(0, &|_| {}).read(self.source, &self.stored.path, |_| Ok(()))?
        } else {
            first.digest
        });
        let is_there = present.contains(&file.name)
            && vault.open_named(&file.name.to_string())?.size_bytes() == file.size_bytes;
        Ok(is_there.then_some(file))
    }

    fn copy(&self, vault: &Folder, transfer: &mut Transfer<'_>) -> Result<DataFile> {
        let draft_path = vault.path_of(DRAFT);
        let write_error = |error| Error::io("write", &draft_path, error);
        let mut draft = vault.create_named(DRAFT)?;
        let digest = transfer.read(self.source, &self.stored.path, |piece| {
            draft.write_all(piece).map_err(write_error)
        })?;
        draft.finish().map_err(write_error)?;
        // The original could change between a check and the copy, so it is the copy that is checked.
        self.check(vault.open_named(DRAFT)?).map_err(|error| match error {
            sstable::Error::Io(error) => Error::io("read", &draft_path, error),
            damage => self.stored.read_error(damage),
        })?;
        let file = self.with_digest(digest);
        vault.rename(DRAFT, &file.name.to_string())?;
        Ok(file)
    }

    fn check(&self, copy: Arc<dyn Source>) -> sstable::Result<()> {
        let id = if self.stored.name.kind == FileKind::Table {
            let table = Table::open(copy, self.stored.name.number)?;
            table.verify_checksums()?;
            table.id()
        } else {
            let values = ValueFile::open(copy)?;
            values.verify()?;
            values.id()
        };
        if id != self.id {
            return Err(Malformed("the file is not the one that the manifest lists").at(0));
        }
        Ok(())
    }
}
