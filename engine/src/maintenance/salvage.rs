//! Copying what is readable of a damaged database.
//!
//! Files are copied one by one and keep their numbers and their places in the tree, so merge
//! operands, expiry and range deletes come across without being interpreted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use seekless_sstable::{
    self as sstable, Bytes, End, Form, KeyRange, Malformed, Source, Table, ValueFileWriter,
    ValuePointer,
};

use super::{Loss, SalvageReport, make_database};
use crate::fs::{FileKind, FileName, Folder, MANIFEST};
use crate::open::Logs;
use crate::version::{
    Catalog, Horizon, KeyspaceEntry, KeyspaceId, LiveTable, LiveValues, Manifest, Run, Settings,
    StoredSettings, TableEntry, TableFile, Tree,
};
use crate::write::{Memtables, Op};
use crate::{DEFAULT_KEYSPACE, Error, Options, Result};

pub(crate) fn salvage(from: &Path, to: &Path, options: Options) -> Result<SalvageReport> {
    // Under a mapping, a failing disk would end the process.
    let options = options.max_mapped_files(0);
    options.check()?;
    let damaged = Folder::new(from, &options)?;
    damaged.lock()?;
    let listing = damaged.list()?;
    let mut names: Vec<_> = listing.iter().filter_map(|name| FileName::parse(name)).collect();
    names.sort();
    if names.is_empty() && !listing.iter().any(|name| name == MANIFEST) {
        return Err(Error::NoDatabase { folder: damaged.path.clone() });
    }
    let mut report = SalvageReport::default();
    make_database(to, &options, |copy| {
        let (values, report) = (BTreeMap::new(), &mut report);
        Salvage { damaged: &damaged, names: &names, copy, values, report }.run(&options)
    })?;
    Ok(report)
}

struct Salvage<'a> {
    damaged: &'a Arc<Folder>,
    names: &'a [FileName],
    copy: &'a Arc<Folder>,
    values: BTreeMap<u64, Arc<LiveValues>>,
    report: &'a mut SalvageReport,
}

/// What is left of one table, and the ranges in which it has lost rows.
type Rescued = (Option<Arc<LiveTable>>, Vec<KeyRange>);

impl Salvage<'_> {
    fn run(mut self, options: &Options) -> Result<Catalog> {
        let manifest = match Manifest::read(self.damaged) {
            Err(error @ Error::UnsupportedFormat { .. }) => return Err(error),
            manifest => manifest.ok(),
        };
        self.copy.skip_numbers_below(self.names.last().map_or(0, |name| name.number + 1));
        for number in self.numbers(FileKind::Values) {
            self.copy_values(number)?;
        }
        let (mut catalog, logs) = match &manifest {
            Some(manifest) => (self.follow(manifest)?, manifest.logs.clone()),
            None => (self.guess()?, self.numbers(FileKind::Log)),
        };

        let mut memtables = Memtables::new(0, 0);
        let mut causes = Vec::new();
        Logs::read(self.damaged, &logs).for_each_record(1 << 55, |record| {
            match record {
                Ok(record) => {
                    self.report.log_records += 1;
                    Op::all_in(record).for_each(|op| memtables.apply(&op, Horizon::no_readers));
                }
                Err(error @ Error::UnsupportedFormat { .. }) => return Err(error),
                Err(_) => causes = vec!["a log is damaged or missing"],
            }
            Ok(())
        })?;
        if manifest.is_none() {
            causes.push("the manifest is lost, so missing tables cannot be noticed");
            memtables
                .buffers()
                .for_each(|(id, _)| add_keyspace(&mut catalog, unnamed(id), Arc::default()));
        }
        causes.into_iter().for_each(|cause| self.lose(None, &KeyRange::all(), true, cause.into()));
        catalog.add_buffers(memtables.buffers(), self.copy, options)?;
        Ok(catalog)
    }

    fn numbers(&self, kind: FileKind) -> Vec<u64> {
        self.names.iter().filter(|name| name.kind == kind).map(|name| name.number).collect()
    }

    /// Rescues each table into its place in the manifest.
    fn follow(&mut self, manifest: &Manifest) -> Result<Catalog> {
        self.copy.skip_numbers_below(manifest.next_file_number);
        let mut catalog =
            Catalog { next_keyspace_id: manifest.next_keyspace_id, ..Catalog::default() };
        for (settings, entries) in &manifest.keyspaces {
            let mut runs: Vec<Arc<Run>> = Vec::new();
            for run in entries.iter().rev() {
                let rescued =
                    run.iter().map(|entry| self.rescue(entry)).collect::<Result<Vec<_>>>()?;
                for (index, (_, lost)) in rescued.iter().enumerate() {
                    let cause = format!(
                        "{}, or a value file that it uses, is damaged or missing",
                        FileKind::Table.numbered(run[index].number)
                    );
                    let room = room_between(&rescued[..index], &rescued[index + 1..]);
                    for range in lost
                        .iter()
                        .map(|lost| lost.intersection(&room))
                        .filter(|range| !range.is_empty())
                    {
                        let is_stale =
                            runs.iter().any(|older| !older.overlapping(&range).is_empty());
                        self.lose(Some(&settings.name), &range, is_stale, cause.clone());
                    }
                }
                let tables = rescued.into_iter().filter_map(|(table, _)| table).collect();
                runs.splice(0..0, into_runs(tables));
            }
            add_keyspace(
                &mut catalog,
                settings.clone(),
                Tree::new(runs, self.values.values().cloned()),
            );
        }
        Ok(catalog)
    }

    /// Rescues every table, and orders them by their own labels.
    fn guess(&mut self) -> Result<Catalog> {
        let mut found = BTreeMap::<KeyspaceId, (StoredSettings, Vec<Arc<LiveTable>>)>::new();
        for number in self.numbers(FileKind::Table).into_iter().rev() {
            let entry = TableEntry { number, base_seq: 0, filters_file: None };
            if let (Some(table), _) = self.rescue(&entry)? {
                let label = StoredSettings::from_label(&table.properties().label);
                let settings = label
                    .map_or(StoredSettings::new(1 << 55, "unlabelled"), |(_, settings)| settings);
                found.entry(settings.id).or_insert((settings, Vec::new())).1.push(table);
            }
        }
        let mut catalog = Catalog::default();
        // Of two keyspaces with one name, the later replaced the earlier.
        for (settings, mut tables) in found.into_values().rev() {
            tables.sort_by_key(|table| std::cmp::Reverse((table.epoch(), table.number())));
            add_keyspace(
                &mut catalog,
                settings,
                Tree::new(into_runs(tables), self.values.values().cloned()),
            );
        }
        if catalog.named(DEFAULT_KEYSPACE).is_err() {
            let id = if catalog.keyspaces.contains_key(&0) { catalog.next_keyspace_id } else { 0 };
            add_keyspace(&mut catalog, StoredSettings::new(id, DEFAULT_KEYSPACE), Arc::default());
        }
        Ok(catalog)
    }

    fn rescue(&mut self, entry: &TableEntry) -> Result<Rescued> {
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
                    return Ok((None, vec![KeyRange::all()]));
                };
                self.report.tables_repaired += 1;
                lost = recovery.lost;
                self.copy.write(name, &repaired)?
            }
        };
        let mut file = TableFile::open(stored)?;
        file.table = file.table.with_base_seq(entry.base_seq);
        Ok((Some(LiveTable::new(Arc::new(file), Default::default(), None)), lost))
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
    fn copy_values(&mut self, number: u64) -> Result<()> {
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

    fn lose(
        &mut self,
        keyspace: Option<&str>,
        range: &KeyRange,
        may_be_stale: bool,
        cause: String,
    ) {
        self.report.losses.push(Loss {
            keyspace: keyspace.map(String::from),
            start: range.start.to_vec(),
            end: range.end.key().map(<[u8]>::to_vec),
            may_be_stale,
            cause,
        });
    }
}

/// The keys between a damaged table's nearest neighbours in its run.
fn room_between(before: &[Rescued], after: &[Rescued]) -> KeyRange {
    let last = before.iter().rev().find_map(|(table, _)| table.as_ref());
    let next = after.iter().find_map(|(table, _)| table.as_ref());
    KeyRange {
        start: last.and_then(|table| table.range().end.key()).unwrap_or_default().into(),
        end: next.map_or(End::Unbounded, |table| End::Before(table.range().start.clone())),
    }
}

/// Packs `tables`, given newest first, into runs: each goes under every newer one that it overlaps.
fn into_runs(tables: Vec<Arc<LiveTable>>) -> Vec<Arc<Run>> {
    let mut runs: Vec<Vec<Arc<LiveTable>>> = Vec::new();
    for table in tables {
        let overlaps = |run: &Vec<Arc<LiveTable>>| {
            run.iter().any(|other| other.range().overlaps(table.range()))
        };
        let depth = runs.iter().rposition(overlaps).map_or(0, |depth| depth + 1);
        runs.resize(runs.len().max(depth + 1), Vec::new());
        runs[depth].push(table);
    }
    runs.into_iter().map(|tables| Run::new(0, tables)).collect()
}

/// Adds a keyspace unless its id is known. If its name is taken, its id is added to that.
fn add_keyspace(catalog: &mut Catalog, mut settings: StoredSettings, tree: Arc<Tree>) {
    while catalog.named(&settings.name).is_ok() {
        settings.name = format!("{}-{}", settings.name, settings.id);
    }
    catalog.next_keyspace_id = catalog.next_keyspace_id.max(settings.id + 1);
    (catalog.keyspaces.entry(settings.id))
        .or_insert(KeyspaceEntry::new(Settings::new(settings), tree));
}

fn unnamed(id: KeyspaceId) -> StoredSettings {
    StoredSettings::new(id, &format!("keyspace-{id}"))
}
