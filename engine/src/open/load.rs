//! From a manifest to a catalog of open files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::fs::{FileKind, Folder, MANIFEST};
use crate::version::{
    Catalog, KeyspaceEntry, LiveTable, LiveValues, Manifest, Run, Settings, TableEntry, TableFile,
    Tree,
};
use crate::{Error, Options, Result};

/// Opens the files that `manifest` lists. Those that `old` has open are shared with it.
pub(crate) fn load(
    folder: &Arc<Folder>,
    options: &Options,
    manifest: &Manifest,
    old: &Catalog,
) -> Result<Catalog> {
    folder.skip_numbers_below(manifest.next_file_number);
    let mut loader = Loader {
        folder,
        filter_room_bytes: options.filter_budget_bytes.unwrap_or(usize::MAX),
        tables: old.tables().map(|table| (table.number(), table)).collect(),
        values: old.values().map(|file| (file.stored.name.number, file)).collect(),
    };
    let log = |&number: &u64| folder.existing(FileKind::Log.numbered(number));
    let mut catalog = Catalog {
        next_keyspace_id: manifest.next_keyspace_id,
        last_seq: manifest.last_seq,
        logs: manifest.logs.iter().map(log).collect(),
        keyspaces: BTreeMap::new(),
    };
    for (stored, runs) in &manifest.keyspaces {
        let mut entry = KeyspaceEntry::new(Settings::new(stored.clone()), loader.tree(runs)?);
        if let Some(known) = old.keyspaces.get(&stored.id) {
            entry.space = known.space.clone();
            if known.settings.stored.operator_name == stored.operator_name {
                Arc::make_mut(&mut entry.settings).operator = known.settings.operator.clone();
            }
        }
        catalog.keyspaces.insert(stored.id, entry);
    }
    let fits = catalog.tables().all(|table| table.max_seq() <= manifest.last_seq);
    fits.then_some(catalog).ok_or_else(|| contradicted(folder))
}

fn contradicted(folder: &Folder) -> Error {
    Error::corrupt(&folder.path_of(MANIFEST), 0, "the manifest does not fit its tables")
}

struct Loader<'a> {
    folder: &'a Arc<Folder>,
    filter_room_bytes: usize,
    tables: BTreeMap<u64, &'a Arc<LiveTable>>,
    values: BTreeMap<u64, &'a Arc<LiveValues>>,
}

impl Loader<'_> {
    fn tree(&mut self, runs: &[Vec<TableEntry>]) -> Result<Arc<Tree>> {
        let runs = runs.iter().map(|run| self.run(run)).collect::<Result<Vec<_>>>()?;
        let tables = runs.iter().flat_map(|run| &run.tables);
        let numbers = tables.flat_map(|table| table.properties().separated_bytes.keys().copied());
        let values =
            BTreeSet::from_iter(numbers).into_iter().map(|number| match self.values.get(&number) {
                Some(&open) => Ok(open.clone()),
                None => LiveValues::open(self.folder.existing(FileKind::Values.numbered(number))),
            });
        Ok(Tree::new(runs, values.collect::<Result<Vec<_>>>()?))
    }

    fn run(&mut self, entries: &[TableEntry]) -> Result<Arc<Run>> {
        let tables = entries.iter().map(|entry| self.table(entry)).collect::<Result<_>>()?;
        let run = Run::new(self.folder.take_number(), tables);
        run.is_disjoint().then_some(run).ok_or_else(|| contradicted(self.folder))
    }

    fn table(&mut self, entry: &TableEntry) -> Result<Arc<LiveTable>> {
        let table = match self.tables.get(&entry.number) {
            Some(&open) if open.entry() == *entry => open.clone(),
            _ => {
                let mut file =
                    TableFile::open(self.folder.existing(FileKind::Table.numbered(entry.number)))?;
                file.table = file.table.with_base_seq(entry.base_seq);
                let filters_file = (entry.filters_file)
                    .map(|number| self.folder.existing(FileKind::Filters.numbered(number)));
                let filters = file.read_filters(filters_file.as_deref())?;
                LiveTable::new(Arc::new(file), filters, filters_file)
            }
        };
        let Some(room_bytes) = self.filter_room_bytes.checked_sub(table.filters.size_bytes())
        else {
            return Ok(table.without_filters());
        };
        self.filter_room_bytes = room_bytes;
        Ok(table)
    }
}
