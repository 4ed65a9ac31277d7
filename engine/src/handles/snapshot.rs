use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use seekless_sstable::Seq;

use super::read_view::{ReadView, Source};
use crate::Keyspace;
use crate::catalog::{Catalog, KeyspaceEntry, KeyspaceId, SnapshotKind, View};
use crate::db::Engine;
use crate::read::{Instant, Reader};

/// One instant of a database, across all its keyspaces.
///
/// It is cheap to take. While it is open, compaction keeps the versions that it sees. Keys still
/// expire by the clock. Its reads are those of every [`ReadView`].
///
#[doc = example!()]
/// db.put("apple", "green")?;
/// let before = db.snapshot();
/// db.put("apple", "red")?;
/// assert_eq!(before.get(&db, "apple")?.unwrap(), "green");
#[doc = end!()]
pub type Snapshot = ReadView<SnapshotSource>;

#[derive(Clone)]
pub struct SnapshotSource(Arc<OpenSnapshot>);

/// An instant that is registered for as long as this lives.
pub(super) struct OpenSnapshot {
    engine: Arc<Engine>,
    pub seq: Seq,
    position: u64,
    kind: SnapshotKind,
    /// Whole views, where the sequence number cannot protect the instant: a compaction filter may
    /// already be at work, another process's compactions know nothing of it, or rows that are to
    /// stay readable may expire.
    pub pinned: BTreeMap<KeyspaceId, Arc<View>>,
}

impl OpenSnapshot {
    pub fn new(engine: Arc<Engine>, kind: SnapshotKind) -> Self {
        let store = &engine.store;
        let pin_views = |catalog: &Catalog| {
            let may_lose_rows = |entry: &&KeyspaceEntry| {
                store.options.read_only
                    || entry.settings.compaction_filter.is_some()
                    || (kind == SnapshotKind::Transaction && entry.state.view().has_expiring())
            };
            let entries = catalog.keyspaces.values().filter(may_lose_rows);
            entries.map(|entry| (entry.state.id, entry.state.view().clone())).collect()
        };
        if store.status.is_inherited() {
            return Self { engine, seq: 0, position: 0, kind, pinned: BTreeMap::new() };
        }
        let seq = store.snapshots.open(kind);
        // A refresh replaces the views one by one.
        let (position, pinned) = if store.options.read_only {
            store.catalog.while_unchanged(|catalog| (catalog.last_seq, pin_views(catalog)))
        } else {
            (seq, pin_views(&store.catalog.get()))
        };
        Self { engine, seq, position, kind, pinned }
    }

    #[inline]
    pub fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let store = &keyspace.engine.store;
        if let Err(error) = keyspace.check_belongs_to(&self.engine) {
            return Reader::failing(store, &keyspace.state, error);
        }
        let reader = Reader::at(store, &keyspace.state, self.seq);
        match self.pinned_view(keyspace.id(), &reader.view) {
            Some(view) => reader.through(view),
            None => Reader { instant: Instant::Snapshot, ..reader },
        }
    }

    /// The view to read in place of the keyspace's `current` one, if that will not do.
    #[inline]
    fn pinned_view(&self, id: KeyspaceId, current: &View) -> Option<Arc<View>> {
        // A dropped keyspace fails in snapshots too.
        current.check().ok()?;
        let mut view = match self.pinned.get(&id) {
            Some(pinned) => pinned.clone(),
            // A refresh brought this keyspace in later.
            None if self.engine.store.options.read_only => {
                Arc::new(View::new(current.settings.clone(), Arc::default()))
            }
            None => return None,
        };
        // The merge operator may have been given since.
        if !Arc::ptr_eq(&view.settings, &current.settings) {
            Arc::make_mut(&mut view).settings = current.settings.clone();
        }
        Some(view)
    }
}

impl Drop for OpenSnapshot {
    fn drop(&mut self) {
        let engine = &self.engine;
        if !engine.store.status.is_inherited() {
            engine.store.snapshots.close(self.seq, self.kind);
        }
    }
}

impl Snapshot {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self(SnapshotSource(Arc::new(OpenSnapshot::new(engine, SnapshotKind::Plain))))
    }

    /// The [position](crate::Db::position) of the last commit that it sees. A feed from there has
    /// exactly what it lacks.
    pub fn position(&self) -> u64 {
        self.0.0.position
    }
}

#[expect(private_interfaces, reason = "only the name of the trait is public")]
impl Source for SnapshotSource {
    #[inline]
    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        self.0.reader(keyspace)
    }
}

impl fmt::Debug for SnapshotSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
