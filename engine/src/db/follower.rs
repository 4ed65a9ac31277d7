//! A read-only handle, which follows what a writer leaves in the folder.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use seekless_sstable::Seq;

use super::load::read_database;
use super::logs::LogReplay;
use super::open::check_for_database;
use crate::Result;
use crate::base::sync::Mutex;
use crate::catalog::{Manifest, Store, View};

#[derive(Default)]
pub(crate) struct Follower {
    seen: Mutex<Seen>,
    /// That of its catalog, which this outlasts at closing.
    position: AtomicU64,
}

#[derive(Default)]
struct Seen {
    /// `None` unless readers are shown just this manifest and all of the logs that was read.
    manifest: Option<Manifest>,
    logs: LogReplay,
}

impl Follower {
    /// Brings `store` up to what is now in the folder.
    pub fn refresh(&self, store: &Store) -> Result<()> {
        let seen = &mut *self.seen.lock();
        let folder = &store.folder;
        store.status.check_open()?;
        folder.check_path()?;
        match Manifest::read(folder) {
            Ok(now) if seen.manifest.as_ref() == Some(&now) && !seen.logs.may_have_more() => {
                return Ok(());
            }
            Ok(_) => {}
            Err(_) => check_for_database(folder, &folder.list()?)?,
        }
        let shown = seen.manifest.take();
        let (mut catalog, manifest) =
            read_database(folder, &store.options, &store.catalog.get(), &mut seen.logs)?;
        // Nothing may be seen sooner here than through the writer's own handles.
        if seen.logs.awaits_sync {
            folder.sync_for_writer(&manifest.logs)?;
            seen.logs.awaits_sync = false;
        } else if !shown.is_some_and(|shown| shown.has_same_writes_as(&manifest)) {
            folder.sync_for_writer(&[])?;
        }

        let memtables = &seen.logs.memtables;
        let views = catalog.keyspaces.iter().map(|(&id, entry)| {
            let mut view = View::new(entry.settings.clone(), entry.tree.clone());
            // The next refresh may add to the same rows.
            view.memtables
                .extend(memtables.memtable(id).map(|memtable| memtable.as_of(memtables.last_seq)));
            view
        });
        let views = views.collect();
        let position = seen.logs.position(&catalog);
        catalog.last_seq = position;
        store.catalog.replace(catalog, views)?;
        store.release_unused_memory();
        self.position.store(position, Release);
        store.totals.active_memtable_bytes.set(memtables.size_bytes as u64);
        seen.manifest = Some(manifest);
        Ok(())
    }

    pub fn position(&self) -> Seq {
        self.position.load(Acquire)
    }

    pub fn close(&self) {
        *self.seen.lock() = Seen::default();
    }
}
