//! Repeating a feed's commit in another database.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::commit::{Commit, Content};
use crate::catalog::{KeyspaceState, Settings, Store, StoredSettings};
use crate::db::Engine;
use crate::write::{Op, WriteBatch, check_follows};
use crate::{Error, Result};

pub(crate) fn apply(engine: &Engine, commit: &Commit) -> Result<()> {
    let store = &engine.store;
    let writer = engine.writer()?;
    store.status.check_writable()?;
    // The writer checks this again. Here it keeps a wrong commit from creating keyspaces.
    check_follows(commit.previous, engine.position())?;
    let record = match &commit.content {
        Content::Batch(record) => record,
        Content::Drop(id) => {
            let keyspace = counterpart(store, &commit.keyspaces[id])?;
            return writer.drop_keyspace(&keyspace, Some(commit.previous));
        }
    };
    let mut batch = WriteBatch::default();
    let mut counterparts = BTreeMap::new();
    for mut op in Op::all_in(record) {
        let (Op::Row(id, ..) | Op::DeleteRange(id, _)) = &mut op;
        let keyspace = match counterparts.entry(*id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(counterpart(store, &commit.keyspaces[id])?),
        };
        *id = keyspace.id;
        batch.push(keyspace, &op);
    }
    writer.repeat_batch(batch, commit.previous)
}

/// The keyspace that has the name of `theirs`. If it is new, it takes all their settings, and
/// otherwise only a merge operator that it lacks.
fn counterpart(store: &Store, theirs: &StoredSettings) -> Result<Arc<KeyspaceState>> {
    let name = &theirs.name;
    let operator_name = theirs.operator_name.as_ref();
    if let Ok(entry) = store.catalog.get().named(name)
        && (operator_name.is_none()
            || operator_name == entry.settings.stored.operator_name.as_ref())
    {
        return Ok(entry.state.clone());
    }
    store.catalog.edit(|catalog| {
        let Ok(keyspace) = catalog.named(name).map(|entry| entry.state.clone()) else {
            let entry = catalog.add_keyspace(name);
            let stored = StoredSettings { id: entry.state.id, ..theirs.clone() };
            entry.settings = Arc::new(Settings::new(stored));
            return Ok(entry.state.clone());
        };
        let settings = Arc::make_mut(&mut catalog.entry_mut(&keyspace)?.settings);
        match (&settings.stored.operator_name, operator_name) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                return Err(Error::invalid(format!(
                    "keyspace {name:?} merges with {ours:?}, and the commit's with {theirs:?}"
                )));
            }
            (Some(_), _) => {}
            (None, _) => {
                settings.stored.operator_name = operator_name.cloned();
                settings.operator = Settings::new(settings.stored.clone()).operator;
            }
        }
        Ok(keyspace)
    })
}
