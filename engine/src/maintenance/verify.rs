use seekless_filter::KeyHash;
use seekless_sstable::{Bytes, Form, Malformed};

use crate::engine::Engine;
use crate::fs::FileKind;
use crate::open::{beside_writer, load, read_logs};
use crate::version::{Catalog, LiveTable, Tree};
use crate::{Error, Result};

impl Engine {
    /// Opens every file again, so that it checks what the next opening would find.
    pub fn verify(&self) -> Result<()> {
        let folder = &self.folder;
        let mut options = self.options.clone();
        options.filter_budget_bytes = None;
        let turn = self.catalog_turn.lock();
        self.check_open()?;
        // Holding this keeps our own compactions from deleting the files.
        let _in_use = self.catalog.load_full();
        let catalog = beside_writer(folder, |manifest| {
            load(folder, &options, manifest, &Catalog::default())
        })?;
        drop(turn);

        beside_writer(folder, |manifest| {
            let log = |&number: &u64| folder.existing(FileKind::Log.numbered(number));
            let logs: Vec<_> = manifest.logs.iter().map(log).collect();
            // A keyspace may be made and written to after the manifest was read.
            read_logs(folder, &logs, u64::MAX, |record| record.map(drop))
        })?;
        for file in catalog.values() {
            file.values.verify().map_err(|error| file.stored.read_error(error))?;
        }
        for entry in catalog.keyspaces.values() {
            entry.tree.tables().try_for_each(|table| verify_table(table, &entry.tree))?;
        }
        Ok(())
    }
}

fn verify_table(table: &LiveTable, tree: &Tree) -> Result<()> {
    let (mut value, mut failure) = (Bytes::default(), None::<Error>);
    let outcome = table.verify(|key, stack| {
        if !table.filters.may_contain(KeyHash::of(key)) || !table.filters.may_contain_prefix(key) {
            return Err(Malformed("a filter rules out a key that is there").at(0));
        }
        for version in stack {
            let version = version?;
            if failure.is_none() && !matches!(version.form, Form::Plain) {
                failure = tree.load(&version, Some(table), &mut value).err();
            }
        }
        Ok(())
    });
    outcome.map_err(|error| table.error(error))?;
    failure.map_or(Ok(()), Err)
}
