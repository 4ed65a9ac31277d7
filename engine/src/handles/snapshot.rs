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
pub struct Snapshot(Arc<Instant>);

/// An instant that is registered for as long as this lives.
pub(super) struct Instant {
    owner: Arc<Owner>,
    pub seq: Seq,
    /// Whole views, where the sequence number cannot protect the instant: a compaction filter may
    /// already be at work, and another process's compactions know nothing of it.
    pinned: BTreeMap<KeyspaceId, Arc<View>>,
}

impl Instant {
    pub fn new(owner: Arc<Owner>) -> Self {
        let engine = &owner.engine;
        let is_read_only = engine.options.read_only;
        // A refresh replaces the views one by one, under this lock.
        let turn = is_read_only.then(|| engine.catalog_turn.lock());
        let seq = engine.snapshots.open(&engine.visible_seq);
        let catalog = engine.catalog.load();
        let unprotected = (catalog.keyspaces.iter())
            .filter(|(_, entry)| is_read_only || entry.settings.compaction_filter.is_some());
        let pinned = unprotected.map(|(&id, entry)| (id, entry.space.view().clone())).collect();
        drop(turn);
        Self { owner, seq, pinned }
    }

    #[inline]
    pub fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        let (engine, space, seq) = (keyspace.engine(), &keyspace.space, self.seq);
        let reader = Reader { engine, space, view: space.view(), seq };
        let view = match (keyspace.check_belongs_to(&self.owner), self.pinned.get(&space.id)) {
            (Err(error), _) => Arc::new(reader.view.gone(error)),
            _ if reader.view.check().is_err() => return reader,
            (_, Some(pinned)) if Arc::ptr_eq(&pinned.settings, &reader.view.settings) => {
                pinned.clone()
            }
            (_, Some(pinned)) => {
                // The merge operator may have been given since.
                let mut view = View::clone(pinned);
                view.settings = reader.view.settings.clone();
                Arc::new(view)
            }
            // A refresh brought this keyspace in later.
            (_, None) if engine.options.read_only => {
                Arc::new(View::new(reader.view.settings.clone(), Arc::default()))
            }
            (_, None) => return reader,
        };
        reader.through(view)
    }
}

impl Drop for Instant {
    fn drop(&mut self) {
        self.owner.engine.snapshots.close(self.seq);
    }
}

impl Snapshot {
    pub(super) fn new(owner: Arc<Owner>) -> Self {
        Self(Arc::new(Instant::new(owner)))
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
