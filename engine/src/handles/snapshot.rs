use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use seekless_sstable::{KeyRange, Seq};

use crate::engine::Owner;
use crate::read::{Footprint, Reader};
use crate::version::{KeyspaceId, View};
use crate::{Bytes, Keyspace, Result};

/// One instant of a database, across all its keyspaces.
///
/// It is cheap to take. While it is open, compaction keeps the versions that it sees. Keys still
/// expire by the clock.
///
#[doc = example!()]
/// db.put("apple", "green")?;
/// let before = db.snapshot();
/// db.put("apple", "red")?;
/// assert_eq!(before.get(&db, "apple")?.unwrap(), "green");
#[doc = end!()]
#[derive(Clone)]
pub struct Snapshot(Arc<OpenSnapshot>);

/// An instant that is registered for as long as this lives.
pub(super) struct OpenSnapshot {
    owner: Arc<Owner>,
    pub seq: Seq,
    /// Whole views, where the sequence number cannot protect the instant: a compaction filter may
    /// already be at work, another process's compactions know nothing of it, or rows that are to
    /// stay readable may expire.
    pub pinned: BTreeMap<KeyspaceId, Arc<View>>,
}

/// Whether the keys of an [`OpenSnapshot`] go on expiring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expiry {
    GoesOn,
    Stops,
}

impl OpenSnapshot {
    pub fn new(owner: Arc<Owner>, expiry: Expiry) -> Self {
        let engine = &owner.engine;
        if engine.folder.is_inherited() {
            return Self { owner, seq: 0, pinned: BTreeMap::new() };
        }
        let is_read_only = engine.options.read_only;
        // A refresh replaces the views one by one, under this lock.
        let turn = is_read_only.then(|| engine.catalog_turn.lock());
        let seq = engine.snapshots.open(&engine.visible_seq);
        let mut pinned = BTreeMap::new();
        for (&id, entry) in &engine.catalog.load().keyspaces {
            let may_lose_rows = is_read_only
                || entry.settings.compaction_filter.is_some()
                || (expiry == Expiry::Stops && entry.space.view().has_expiring());
            if may_lose_rows {
                pinned.insert(id, entry.space.view().clone());
            }
        }
        drop(turn);
        Self { owner, seq, pinned }
    }

    #[inline]
    pub fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let engine = keyspace.engine();
        let space = &keyspace.space;
        if let Err(error) = keyspace.check_belongs_to(&self.owner) {
            return Reader::failing(engine, space, error);
        }
        let reader = Reader::at(engine, space, self.seq);
        match self.pinned_view(space.id, &reader.view) {
            Some(view) => reader.through(view),
            None => reader,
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
            None if self.owner.engine.options.read_only => {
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
        let engine = &self.owner.engine;
        if !engine.folder.is_inherited() {
            engine.snapshots.close(self.seq);
        }
    }
}

impl Snapshot {
    pub(super) fn new(owner: Arc<Owner>) -> Self {
        Self(Arc::new(OpenSnapshot::new(owner, Expiry::GoesOn)))
    }

    read_methods!();

    #[inline]
    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        self.0.reader(keyspace)
    }

    /// A snapshot commits nothing, so it has no use for what it read.
    #[inline]
    fn depends_on(&self, _: &Keyspace, _: impl FnOnce() -> Footprint) {}
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
