//! The catalog that is in force, and the one way to change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::{ArcSwap, Guard};

use super::{Catalog, View};
use crate::Result;
use crate::base::status::Status;
use crate::base::sync::Mutex;
use crate::fs::Folder;

pub(crate) struct CurrentCatalog {
    current: ArcSwap<Catalog>,
    most_runs: AtomicUsize,
    /// Held while the catalog and its views are replaced. Readers and writers never take it.
    edit_lock: Mutex<()>,
    folder: Arc<Folder>,
    status: Arc<Status>,
}

impl CurrentCatalog {
    pub(super) fn new(catalog: Catalog, folder: Arc<Folder>, status: Arc<Status>) -> Self {
        Self {
            most_runs: catalog.most_runs().into(),
            current: ArcSwap::from_pointee(catalog),
            edit_lock: Mutex::default(),
            folder,
            status,
        }
    }

    /// Holding it keeps all its files on disk.
    #[inline]
    pub fn get(&self) -> Guard<Arc<Catalog>> {
        self.current.load()
    }

    /// The runs of the keyspace that has most.
    pub fn most_runs(&self) -> usize {
        self.most_runs.load(Relaxed)
    }

    /// Runs `read` while the catalog and the views of its keyspaces agree and stay as they are.
    pub fn while_unchanged<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        let _editing = self.edit_lock.lock();
        read(&self.get())
    }

    /// Changes a copy of the catalog, checks it, stores it as the manifest, and then shows it to
    /// readers. A failure to store it stops writes, unless the disk is only full.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let _editing = self.edit_lock.lock();
        let old = self.current.load_full();
        // Closing itself still stores a flush. Only its last step takes the default keyspace away.
        if old.keyspaces.is_empty() {
            return Err(self.status.closed());
        }
        let mut new = Catalog::clone(&old);
        let outcome = change(&mut new)?;
        // Giving a keyspace a function changes nothing on disk, so even a read-only handle may.
        if new.differs_on_disk_from(&old) {
            self.status.check_not_stopped()?;
            new.check_invariants(&old)?;
            new.shed_filters();
            let stop = |error| self.status.stop_writes(error);
            let stored = new.store(&self.folder, &old, stop);
            stored.map_err(|error| if error.is_disk_full() { error } else { stop(error) })?;
        }
        new.publish(&old);
        self.set(Arc::new(new));
        Ok(outcome)
    }

    /// Stores the manifest again if it tells of a leap of the clock that has been corrected. The next
    /// opening would otherwise take another leap for the same one, and for one that has lasted.
    pub fn record_end_of_leap(&self) -> Result<()> {
        let _editing = self.edit_lock.lock();
        let catalog = self.get();
        if !catalog.has_stored_a_leap_that_ended(&*self.folder.environment.clock) {
            return Ok(());
        }
        catalog.store(&self.folder, &catalog, |error| self.status.stop_writes(error))
    }

    /// For a read-only handle: puts a catalog that was loaded in place of this one, with a view for
    /// each of its keyspaces. No view is new while another is still old, so a batch appears all at
    /// once.
    pub fn replace(&self, mut new: Catalog, views: Vec<View>) -> Result<()> {
        let _editing = self.edit_lock.lock();
        self.status.check_open()?;
        let old = self.current.load_full();
        new.take_functions_from(&old);
        let new = Arc::new(new);
        let keyspaces = || old.keyspaces.values().chain(new.keyspaces.values());
        // Holding the old views keeps the time that freeing them takes out of the readers' pause.
        let _old_views: Vec<_> = keyspaces().map(|entry| entry.state.view().clone()).collect();
        keyspaces().for_each(|entry| entry.state.withdraw_view());
        self.set(new.clone());
        for (entry, mut view) in new.keyspaces.values().zip(views) {
            view.settings = entry.settings.clone();
            entry.state.update(|_| view);
        }
        new.retire_dropped(&old);
        Ok(())
    }

    /// Lets go of every file, and fails all further use of the keyspaces.
    pub fn close(&self) {
        let _editing = self.edit_lock.lock();
        for entry in self.current.swap(Arc::default()).keyspaces.values() {
            entry.state.update(|view| view.gone(self.status.closed()));
        }
    }

    fn set(&self, catalog: Arc<Catalog>) {
        self.most_runs.store(catalog.most_runs(), Relaxed);
        self.current.store(catalog);
    }
}
