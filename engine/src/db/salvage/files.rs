//! Copying what is readable of one table or value file.

use std::sync::Arc;

use seekless_sstable::{
    self as sstable, Bytes, FileId, Form, KeyRange, Malformed, Source, Table, ValueFileWriter,
    ValuePointer,
};

use super::Salvage;
use crate::catalog::{LiveTable, LiveValues, TableFile, TableRecord, TableSlice};
use crate::fs::{FileKind, FileName, FileRef, RANDOM_TABLE_ID, StoredFile};
use crate::{Error, Result};

pub(super) struct Rescued {
    /// What is left of the table, if anything is.
    pub table: Option<TableSlice>,
    /// The ranges in which it has lost rows.
    pub lost: Vec<KeyRange>,
}

impl Rescued {
    pub fn within(&self, bounds: &KeyRange) -> Self {
        Self {
            table: self.table.as_ref().and_then(|table| table.within(bounds)),
            lost: self.lost.iter().map(|lost| lost.intersection(bounds)).collect(),
        }
    }
}

impl Salvage<'_> {
    /// The value files must have been copied first.
    pub fn rescue_table(&mut self, entry: &TableRecord) -> Result<Rescued> {
        let name = FileKind::Table.numbered(entry.file.number);
        let mut bytes = Vec::new();
        self.read_pieces(name, |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        let source = Arc::new(bytes);
        let mut lost = Vec::new();
        let stored = match self.check_table(source.clone(), name.number) {
            Ok(id) if entry.file.id.is_some_and(|listed| listed != id) => {
                return Ok(self.lose_table());
            }
            Ok(_) => {
                self.report.tables_copied += 1;
                self.write_table(name, &source)?
            }
            Err(error @ sstable::Error::UnsupportedFormat(_)) => {
                return Err(self.damaged.existing(name.kind, entry.file).read_error(error));
            }
            Err(_) => {
                let mut repaired = Vec::new();
                let id = checksum_id(entry.file, source.clone());
                let new_id = self.copy.new_table_id();
                let is_readable = |pointer: &ValuePointer| self.is_readable(pointer);
                let recovery = sstable::recover(source, id, new_id, &mut repaired, &is_readable);
                let Some(recovery) = recovery.ok().filter(|recovery| recovery.any_left) else {
                    return Ok(self.lose_table());
                };
                self.report.tables_repaired += 1;
                lost = recovery.lost;
                self.write_table(name, &repaired)?
            }
        };
        let file = TableFile::open(stored)?;
        file.table.set_base_seq(entry.base_seq);
        Ok(Rescued {
            table: Some(LiveTable::new(Arc::new(file), Default::default(), None).into()),
            lost,
        })
    }

    fn write_table(&self, name: FileName, bytes: &[u8]) -> Result<Arc<StoredFile>> {
        let (stored, file) = self.copy.create_as(name)?;
        stored.finish_with(file, bytes)?;
        Ok(stored)
    }

    fn lose_table(&mut self) -> Rescued {
        self.report.tables_lost += 1;
        Rescued { table: None, lost: vec![KeyRange::all()] }
    }

    /// Returns the id of a table that is intact.
    fn check_table(&self, source: Arc<dyn Source>, number: u64) -> sstable::Result<FileId> {
        let table = Table::open(source, number)?;
        table.read_filters()?;
        if !table.properties().separated_bytes.keys().all(|file| self.values.contains_key(file)) {
            return Err(Malformed("a value file is lost").at(0));
        }
        table.verify(|_, mut stack| {
            stack.try_for_each(|version| {
                let version = version?;
                let is_separated = matches!(version.form, Form::Separated);
                let is_readable = || {
                    ValuePointer::decode(version.bytes)
                        .is_ok_and(|pointer| self.is_readable(&pointer))
                };
                if is_separated && !is_readable() {
                    Err(Malformed("a separated value is lost").at(0))
                } else {
                    Ok(())
                }
            })
        })?;
        Ok(table.id())
    }

    fn is_readable(&self, pointer: &ValuePointer) -> bool {
        let file = self.values.get(&pointer.file);
        file.is_some_and(|file| file.values.read(pointer, &mut Bytes::default()).is_ok())
    }

    /// Copies the bytes as they are, under a new trailer. Each value is checked by its pointer.
    pub fn copy_values(&mut self, listed: FileRef) -> Result<()> {
        let number = listed.number;
        let name = FileKind::Values.numbered(number);
        match LiveValues::open(self.damaged.existing(name.kind, FileRef::any(number))) {
            Err(error @ Error::UnsupportedFormat { .. }) => return Err(error),
            Ok(file) if listed.id.is_some_and(|id| id != file.values.id()) => return Ok(()),
            _ => {}
        }
        let salt = self.copy.environment.clock.random() as u32;
        let (stored, file) = self.copy.create_as(name)?;
        let mut writer = ValueFileWriter::new(file, number, salt, false);
        self.read_pieces(name, |piece| {
            writer.add(piece).map(drop).map_err(|error| stored.write_error(error))
        })?;
        stored.finish(writer.finish().map_err(|error| stored.write_error(error))?)?;
        self.values.insert(number, LiveValues::open(stored)?);
        Ok(())
    }

    /// Passes a file to `take` in pieces, with zeros for pages that cannot be read.
    fn read_pieces(&self, name: FileName, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const PIECE_BYTES: u64 = 1 << 20;
        const PAGE_BYTES: usize = 4096;
        if !self.names.contains(&name) {
            return Ok(());
        }
        let source = self.damaged.existing(name.kind, FileRef::any(name.number)).open()?;
        for start in (0..source.size_bytes()).step_by(PIECE_BYTES as usize) {
            let mut piece = vec![0; PIECE_BYTES.min(source.size_bytes() - start) as usize];
            if source.read_at(start, &mut piece).is_err() {
                for (offset, page) in
                    (start..).step_by(PAGE_BYTES).zip(piece.chunks_mut(PAGE_BYTES))
                {
                    source.read_at(offset, page).unwrap_or_else(|_| page.fill(0));
                }
            }
            take(&piece)?;
        }
        Ok(())
    }
}

/// The id that a damaged table's checksums should start from. The manifest has the last word, so
/// that no row of another database's table passes. In format 1 the file's number stood for its id.
fn checksum_id(listed: FileRef, table: Arc<dyn Source>) -> FileId {
    let may_be_format_1 = listed.id.is_none_or(|id| id & RANDOM_TABLE_ID == 0);
    match sstable::infer_table_id(table) {
        Some(inferred) if may_be_format_1 && inferred == listed.number => inferred,
        inferred => listed.id.or(inferred).unwrap_or(listed.number),
    }
}
