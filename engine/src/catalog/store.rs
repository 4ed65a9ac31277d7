use std::sync::Arc;

use crossbeam_utils::CachePadded;
use seekless_sstable::Timestamp;

use super::{Catalog, CurrentCatalog, Snapshots};
use crate::Options;
use crate::base::clock::Clock;
use crate::base::signal::Signal;
use crate::base::status::Status;
use crate::base::totals::Totals;
use crate::fs::Folder;

/// The stored data of an open database, which reads, writes and compactions all work on.
pub(crate) struct Store {
    pub options: Options,
    pub folder: Arc<Folder>,
    pub status: Arc<Status>,
    pub catalog: CurrentCatalog,
    pub snapshots: Snapshots,
    pub totals: CachePadded<Totals>,
    /// Raised by scans that keep passing dead rows in the memtables.
    pub flush_wanted: Signal,
    /// Raised by scans that keep passing dead rows in tables.
    pub compaction_wanted: Signal,
}

impl Store {
    pub fn new(options: Options, folder: Arc<Folder>, catalog: Catalog) -> Arc<Self> {
        let status = Arc::new(Status::new(folder.path.clone(), options.read_only));
        Arc::new(Self {
            snapshots: Snapshots::new(if options.read_only { u64::MAX } else { catalog.last_seq }),
            catalog: CurrentCatalog::new(catalog, folder.clone(), status.clone()),
            options,
            folder,
            status,
            totals: CachePadded::default(),
            flush_wanted: Signal::default(),
            compaction_wanted: Signal::default(),
        })
    }

    #[inline]
    pub fn clock(&self) -> &dyn Clock {
        &*self.options.environment.clock
    }

    /// Rows that have expired by this time may be removed for good.
    pub fn trusted_now(&self) -> Timestamp {
        self.catalog.get().trusted_now(self.clock())
    }

    /// It does nothing after a failure, which can leave it unclear which files are obsolete.
    pub fn delete_obsolete_files(&self) {
        if !self.status.is_inherited() && self.status.failure().is_none() {
            self.folder.delete_obsolete_files();
        }
    }
}
