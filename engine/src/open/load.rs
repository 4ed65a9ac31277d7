//! From a manifest to a catalog of open files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seekless_sstable::Source;

use crate::background::in_parallel;
use crate::fs::{FileKind, Folder, MANIFEST, StoredFile};
use crate::version::{
    Catalog, KeyspaceEntry, LiveTable, LiveValues, Manifest, Run, Settings, TableEntry, TableFile,
    Tree,
};
use crate::{Error, Result};

/// The disk reads the ends of this many tables at once.
const TABLES_READ_TOGETHER: usize = 16;

enum Started {
    Known(Arc<LiveTable>),
    Reading(TableEntry, Arc<dyn Source>, Arc<StoredFile>),
}

/// Opens each file once, however many manifests it is asked to load.
pub(super) struct Loader<'a> {
    folder: &'a Arc<Folder>,
    known: &'a Catalog,
    filter_budget_bytes: usize,
    filter_room_bytes: AtomicUsize,
    tables: BTreeMap<u64, Arc<LiveTable>>,
    values: BTreeMap<u64, Arc<LiveValues>>,
}

impl<'a> Loader<'a> {
    pub fn new(
        folder: &'a Arc<Folder>,
        filter_budget_bytes: Option<usize>,
        known: &'a Catalog,
    ) -> Self {
        Self {
            folder,
            known,
            filter_budget_bytes: filter_budget_bytes.unwrap_or(usize::MAX),
            filter_room_bytes: AtomicUsize::new(0),
            tables: known.tables().map(|table| (table.number(), table.clone())).collect(),
            values: known.values().map(|file| (file.stored.name.number, file.clone())).collect(),
        }
    }

    pub fn load(&mut self, manifest: &Manifest) -> Result<Catalog> {
        self.folder.skip_numbers_below(manifest.next_file_number);
        self.filter_room_bytes = self.filter_budget_bytes.into();
        let mut catalog = Catalog {
            next_keyspace_id: manifest.next_keyspace_id,
            last_seq: manifest.last_seq,
            logs: manifest.logs.iter().map(|&log| self.existing(FileKind::Log, log)).collect(),
            keyspaces: BTreeMap::new(),
        };
        for (stored, runs) in &manifest.keyspaces {
            let mut entry = KeyspaceEntry::new(Settings::new(stored.clone()), self.tree(runs)?);
            if let Some(known) = self.known.keyspaces.get(&stored.id) {
                entry.space = known.space.clone();
                if known.settings.stored.operator_name == stored.operator_name {
                    Arc::make_mut(&mut entry.settings).operator = known.settings.operator.clone();
                }
            }
            catalog.keyspaces.insert(stored.id, entry);
        }
        let fits = catalog.tables().all(|table| table.max_seq() <= manifest.last_seq);
        fits.then_some(catalog).ok_or_else(|| self.contradicted())
    }

    fn tree(&mut self, runs: &[Vec<TableEntry>]) -> Result<Arc<Tree>> {
        let runs = runs.iter().map(|run| self.run(run)).collect::<Result<Vec<_>>>()?;
        let tables = runs.iter().flat_map(|run| &run.tables);
        let numbers = tables.flat_map(|table| table.properties().separated_bytes.keys().copied());
        let numbers = BTreeSet::from_iter(numbers);
        for &number in &numbers {
            if !self.values.contains_key(&number) {
                let file = LiveValues::open(self.existing(FileKind::Values, number))?;
                self.values.insert(number, file);
            }
        }
        Ok(Tree::new(runs, numbers.iter().map(|number| self.values[number].clone())))
    }

    fn run(&mut self, entries: &[TableEntry]) -> Result<Arc<Run>> {
        let mut tables = Vec::new();
        for group in entries.chunks(TABLES_READ_TOGETHER) {
            let new = group.iter().filter(|entry| !self.tables.contains_key(&entry.number));
            let threads = self.folder.environment.threads_for_one_job().min(new.count());
            let started = in_parallel(threads, group, |entry| self.start(entry));
            let started: Vec<_> = started.into_iter().collect::<Result<_>>()?;
            for table in in_parallel(threads, &started, |table| self.finish(table)) {
                let table = tables.push_mut(table?);
                self.tables.insert(table.number(), table.clone());
            }
        }
        let run = Run::new(self.folder.take_number(), tables);
        run.is_disjoint().then_some(run).ok_or_else(|| self.contradicted())
    }

    /// Opens a table's file, and asks the disk for the part that its index and filters usually take.
    fn start(&self, entry: &TableEntry) -> Result<Started> {
        if let Some(open) = self.tables.get(&entry.number).filter(|open| open.entry() == *entry) {
            return Ok(Started::Known(open.clone()));
        }
        let stored = self.existing(FileKind::Table, entry.number);
        let source = stored.open()?;
        source.will_need(source.size_bytes() - source.size_bytes() / 64..source.size_bytes());
        Ok(Started::Reading(*entry, source, stored))
    }

    fn finish(&self, started: &Started) -> Result<Arc<LiveTable>> {
        let table = match started {
            Started::Known(open) => open.clone(),
            Started::Reading(entry, source, stored) => {
                let mut file = TableFile::with_source(source.clone(), stored.clone())?;
                file.table.set_base_seq(entry.base_seq);
                let filters_file =
                    entry.filters_file.map(|number| self.existing(FileKind::Filters, number));
                let filters = file.read_filters(filters_file.as_deref())?;
                LiveTable::new(Arc::new(file), filters, filters_file)
            }
        };
        let take = |room_bytes: usize| room_bytes.checked_sub(table.filters.size_bytes());
        let fits = self.filter_room_bytes.try_update(Relaxed, Relaxed, take).is_ok();
        Ok(if fits { table } else { table.without_filters() })
    }

    fn existing(&self, kind: FileKind, number: u64) -> Arc<StoredFile> {
        self.folder.existing(kind.numbered(number))
    }

    fn contradicted(&self) -> Error {
        Error::corrupt(&self.folder.path_of(MANIFEST), 0, "the manifest does not fit its tables")
    }
}
