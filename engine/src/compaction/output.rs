//! Writing a run: rows into tables of a bounded size, and large values into value files.

use std::sync::Arc;

use seekless_sstable::key::compare;
use seekless_sstable::{
    Bytes, Dictionary, End, Form, KeyRange, RangeDeletes, Seq, TableFilters, TableSettings,
    TableWriter, ValueFileWriter, Version,
};

use crate::catalog::{KeyspaceEntry, LiveTable, LiveValues, Run, StoredSettings, TableFile, Tree};
use crate::fs::{FileKind, Folder, NewFile, StoredFile};
use crate::{Options, Result};

/// A value of this size goes to a value file, and the table keeps a pointer.
const MIN_SEPARATED_BYTES: usize = 2 << 10;
/// Bounds the hashes that a table's writer holds for its filter.
const MAX_TABLE_KEYS: u64 = 1 << 20;
const MAX_TABLE_BYTES: u64 = 1 << 30;
/// A large keyspace gets larger tables rather than more of them.
const TABLES_PER_KEYSPACE: u64 = 128;

/// How to write a run.
#[derive(Clone)]
pub(crate) struct Target {
    pub folder: Arc<Folder>,
    pub settings: StoredSettings,
    /// Usually greater for newer data, so that a salvage without the manifest can guess the order.
    pub epoch: u64,
    pub table_bytes: u64,
    pub filter_bits: f64,
    /// The dictionary to go on with, if it still suits the values.
    pub dictionary: Dictionary,
    /// A run that the new one will be merged into. Tables that end where its tables do can be
    /// merged a few at a time.
    pub align_with: Option<Arc<Run>>,
}

impl Target {
    /// For a new run on top of `entry`'s.
    pub fn new(folder: &Arc<Folder>, options: &Options, entry: &KeyspaceEntry) -> Self {
        let newest = entry.tree.tables().find_map(|table| table.dictionary());
        Self {
            folder: folder.clone(),
            settings: entry.settings.stored.clone(),
            epoch: folder.next_number(),
            table_bytes: table_bytes(options, &entry.tree),
            filter_bits: options.filters.average_bits(),
            dictionary: newest.cloned().unwrap_or_default(),
            align_with: None,
        }
    }
}

pub(super) fn table_bytes(options: &Options, tree: &Tree) -> u64 {
    let data_bytes = tree.runs.iter().fold(0u64, |sum, run| sum.saturating_add(run.data_bytes));
    (options.flush_threshold_bytes() as u64)
        .max(data_bytes / TABLES_PER_KEYSPACE)
        .min(MAX_TABLE_BYTES)
}

/// Files that are written and synced, and that are deleted unless a manifest comes to list them.
#[derive(Default)]
pub(crate) struct NewRun {
    tables: Vec<(TableFile, TableFilters)>,
    values: Vec<Arc<LiveValues>>,
}

impl NewRun {
    pub fn range(&self) -> Option<KeyRange> {
        Some(self.tables.first()?.0.table.range().hull(self.tables.last()?.0.table.range()))
    }

    pub fn size_bytes(&self) -> u64 {
        let tables = self.tables.iter().map(|(file, _)| &file.stored);
        let files = tables.chain(self.values.iter().map(|file| &file.stored));
        files.map(|file| file.size_bytes()).sum()
    }

    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|(file, _)| file.table.properties().keys).sum()
    }

    /// This run with another, all of whose keys are greater.
    pub fn followed_by(mut self, mut other: Self) -> Self {
        self.tables.append(&mut other.tables);
        self.values.append(&mut other.values);
        self
    }

    /// Makes its rows one write with this number. Otherwise they are older than every snapshot, but
    /// for those that store a number of their own.
    pub fn written_at(mut self, seq: Seq) -> Self {
        self.tables.iter_mut().for_each(|(file, _)| file.table.set_base_seq(seq));
        self
    }

    pub fn into_files(self) -> (Vec<Arc<LiveTable>>, Vec<Arc<LiveValues>>) {
        let live = |(file, filters)| LiveTable::new(Arc::new(file), filters, None);
        (self.tables.into_iter().map(live).collect(), self.values)
    }

    /// Puts the run on top of `entry`'s others.
    pub fn add_to(self, entry: &mut KeyspaceEntry, folder: &Folder) {
        let (tables, values) = self.into_files();
        entry.add_run(folder.take_number(), tables, values);
    }
}

pub(crate) struct RunWriter {
    target: Target,
    range_deletes: RangeDeletes,
    /// Where the current table's share of the range deletes starts.
    table_start: Bytes,
    table: Option<OpenTable>,
    values: Option<(Arc<StoredFile>, ValueFileWriter<NewFile>)>,
    done: NewRun,
}

struct OpenTable {
    stored: Arc<StoredFile>,
    writer: TableWriter<NewFile>,
    keys: u64,
    /// The next boundary of the run to align with. It is looked up once the table is half full.
    boundary: Option<End>,
}

impl RunWriter {
    pub fn new(target: Target, range_deletes: RangeDeletes) -> Self {
        Self {
            target,
            range_deletes,
            table_start: Bytes::default(),
            table: None,
            values: None,
            done: NewRun::default(),
        }
    }

    /// Adds the row for `key`, which must be greater than the last.
    #[inline]
    pub fn add(&mut self, key: &[u8], versions: &[Version<'_>]) -> Result<()> {
        if versions.iter().any(is_large) {
            return self.add_separated(key, versions);
        }
        if self.table.as_mut().is_some_and(|table| table.ends_before(key, &self.target)) {
            self.end_table(End::Before(key.into()))?;
        }
        let table = match &mut self.table {
            Some(table) => table,
            None => self.table.insert(OpenTable::new(&self.target)?),
        };
        table.keys += 1;
        (table.writer.add(key, versions)).map_err(|error| table.stored.write_error(error))
    }

    /// About how many bytes it has written.
    pub fn size_bytes(&self) -> u64 {
        let table = self.table.as_ref().map_or(0, |table| table.writer.size_bytes());
        let values = self.values.as_ref().map_or(0, |(_, writer)| writer.size_bytes());
        self.done.size_bytes() + table + values
    }

    pub fn finish(mut self) -> Result<NewRun> {
        self.end_table(End::Unbounded)?;
        self.end_values()?;
        Ok(self.done)
    }

    fn add_separated(&mut self, key: &[u8], versions: &[Version<'_>]) -> Result<()> {
        let pointers: Vec<Option<Vec<u8>>> = (versions.iter())
            .map(|version| is_large(version).then(|| self.separate(version.bytes)).transpose())
            .collect::<Result<_>>()?;
        let mut versions = versions.to_vec();
        for (version, pointer) in versions.iter_mut().zip(&pointers) {
            if let Some(pointer) = pointer {
                (version.form, version.bytes) = (Form::Separated, pointer);
            }
        }
        self.add(key, &versions)
    }

    fn separate(&mut self, value: &[u8]) -> Result<Vec<u8>> {
        let is_full =
            |(_, file): &(_, ValueFileWriter<_>)| file.size_bytes() >= self.target.table_bytes;
        if self.values.as_ref().is_some_and(is_full) {
            self.end_values()?;
        }
        let (stored, writer) = match &mut self.values {
            Some(values) => values,
            None => {
                let folder = &self.target.folder;
                let (stored, file) = folder.create(FileKind::Values)?;
                let salt = folder.environment.clock.random() as u32;
                let writer = ValueFileWriter::new(
                    file,
                    stored.name.number,
                    salt,
                    self.target.settings.compression,
                );
                self.values.insert((stored, writer))
            }
        };
        let pointer = writer.add(value).map_err(|error| stored.write_error(error))?;
        Ok(pointer.encode())
    }

    fn end_table(&mut self, end: End) -> Result<()> {
        let start = std::mem::replace(&mut self.table_start, end.key().unwrap_or_default().into());
        let range_deletes = self.range_deletes.clipped(&KeyRange { start, end });
        let OpenTable { stored, writer, .. } = match self.table.take() {
            Some(table) => table,
            None if range_deletes.is_empty() => return Ok(()),
            None => OpenTable::new(&self.target)?,
        };
        let finished = writer.finish(range_deletes, self.target.filter_bits);
        let (file, filters) = finished.map_err(|error| stored.write_error(error))?;
        stored.finish(file)?;
        let file = TableFile::open(stored)?;
        self.target.dictionary = file.table.dictionary().cloned().unwrap_or_default();
        self.done.tables.push((file, filters));
        Ok(())
    }

    fn end_values(&mut self) -> Result<()> {
        if let Some((stored, writer)) = self.values.take() {
            stored.finish(writer.finish().map_err(|error| stored.write_error(error))?)?;
            self.done.values.push(LiveValues::open(stored)?);
        }
        Ok(())
    }
}

#[inline]
fn is_large(version: &Version<'_>) -> bool {
    version.bytes.len() >= MIN_SEPARATED_BYTES && matches!(version.form, Form::Plain)
}

impl OpenTable {
    fn new(target: &Target) -> Result<Self> {
        let (stored, file) = target.folder.create(FileKind::Table)?;
        let settings = TableSettings {
            id: target.folder.new_table_id(),
            label: target.settings.to_label(target.epoch),
            compression: target.settings.compression.then(|| target.dictionary.clone()),
            prefix_rule: target.settings.prefix_rule,
        };
        Ok(Self { stored, writer: TableWriter::new(file, settings), keys: 0, boundary: None })
    }

    #[inline]
    fn ends_before(&mut self, key: &[u8], target: &Target) -> bool {
        let (size_bytes, full_bytes) = (self.writer.size_bytes(), target.table_bytes);
        let Some(run) = &target.align_with else {
            return size_bytes >= full_bytes || self.keys >= MAX_TABLE_KEYS;
        };
        if size_bytes < full_bytes / 2 && self.keys < MAX_TABLE_KEYS / 2 {
            return false;
        }
        let boundary = self.boundary.get_or_insert_with(|| {
            let next = run.tables.get(run.started_by(key));
            next.map_or(End::Unbounded, |next| End::Before(next.range().start.clone()))
        });
        boundary.key().is_some_and(|boundary| compare(boundary, key).is_le())
            || size_bytes >= full_bytes + full_bytes / 2
            || self.keys >= MAX_TABLE_KEYS
    }
}
