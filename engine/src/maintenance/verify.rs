use seekless_filter::KeyHash;
use seekless_sstable::{Bytes, Form, Malformed};

use crate::engine::Engine;
use crate::open::read_database;
use crate::version::{Catalog, LiveTable, Tree};
use crate::{Error, Result};

impl Engine {
    /// Opens every file again, so that it checks what the next opening would find.
    pub fn verify(&self) -> Result<()> {
        self.check_open()?;
        self.folder.check_path()?;
        // Holding a catalog keeps our own compactions from deleting its files. The manifest that
        // is read here is usually the catalog from just before, or the one from just after.
        let _in_use_before = self.catalog.load_full();
        let (catalog, _) = read_database(&self.folder, &self.options, &Catalog::default())?;
        let _in_use_after = self.catalog.load_full();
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
