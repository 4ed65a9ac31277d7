//! Copying what is readable of one table or value file.

use std::sync::Arc;

use seekless_sstable::{
    self as sstable, Bytes, Form, KeyRange, Malformed, Source, Table, ValueFileWriter, ValuePointer,
};

use super::Salvage;
use crate::fs::{FileKind, FileName};
use crate::version::{LiveTable, LiveValues, TableEntry, TableFile};
use crate::{Error, Result};

pub(super) struct Rescued {
    /// What is left of the table, if anything is.
    pub table: Option<Arc<LiveTable>>,
    /// The ranges in which it has lost rows.
    pub lost: Vec<KeyRange>,
}

impl Salvage<'_> {
    /// The value files must have been copied first.
    pub fn rescue_table(&mut self, entry: &TableEntry) -> Result<Rescued> {
        let name = FileKind::Table.numbered(entry.number);
        let mut bytes = Vec::new();
        self.read_pieces(name, |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        let (source, mut lost) = (Arc::new(bytes), Vec::new());
        let stored = match self.check_table(source.clone(), entry.number) {
            Ok(()) => {
                self.report.tables_copied += 1;
                self.copy.write(name, &source)?
            }
            Err(error @ sstable::Error::UnsupportedFormat(_)) => {
                return Err(self.damaged.existing(name).read_error(error));
            }
            Err(_) => {
                let mut repaired = Vec::new();
                let recovery = sstable::recover(source, entry.number, &mut repaired, &|pointer| {
                    self.is_readable(pointer)
                });
                let Some(recovery) = recovery.ok().filter(|recovery| recovery.any_left) else {
                    self.report.tables_lost += 1;
                    return Ok(Rescued { table: None, lost: vec![KeyRange::all()] });
                };
                self.report.tables_repaired += 1;
                lost = recovery.lost;
                self.copy.write(name, &repaired)?
            }
        };
        let mut file = TableFile::open(stored)?;
        file.table.set_base_seq(entry.base_seq);
        Ok(Rescued { table: Some(LiveTable::new(Arc::new(file), Default::default(), None)), lost })
    }

    fn check_table(&self, source: Arc<dyn Source>, number: u64) -> sstable::Result<()> {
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
                match is_separated && !is_readable() {
                    true => Err(Malformed("a separated value is lost").at(0)),
                    false => Ok(()),
                }
            })
        })
    }

    fn is_readable(&self, pointer: &ValuePointer) -> bool {
        let file = self.values.get(&pointer.file);
        file.is_some_and(|file| file.values.read(pointer, &mut Bytes::default()).is_ok())
    }

    /// Copies the bytes as they are, under a new trailer. Each value is checked by its pointer.
    pub fn copy_values(&mut self, number: u64) -> Result<()> {
        let name = FileKind::Values.numbered(number);
        if let Err(error @ Error::UnsupportedFormat { .. }) =
            LiveValues::open(self.damaged.existing(name))
        {
            return Err(error);
        }
        let (stored, file) = self.copy.create(name)?;
        let mut writer = ValueFileWriter::new(file, number, false);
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
        let source = self.damaged.existing(name).open()?;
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
