use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crossbeam_utils::CachePadded;
use seekless_sstable::Timestamp;

use super::{Catalog, CurrentCatalog, KeyspaceEntry, PinnedMemtables, Snapshots};
use crate::Options;
use crate::base::clock::Clock;
use crate::base::signal::Signal;
use crate::base::status::Status;
use crate::base::totals::Totals;
use crate::fs::Folder;
use crate::resources::RowCache;

/// The stored data of an open database, which reads, writes and compactions all work on.
pub(crate) struct Store {
    pub options: Options,
    pub folder: Arc<Folder>,
    pub status: Arc<Status>,
    pub catalog: CurrentCatalog,
    pub snapshots: Snapshots,
    pub pinned_memtables: PinnedMemtables,
    pub row_cache: Arc<RowCache>,
    /// The log is known to be synced through this write.
    pub durable_seq: AtomicU64,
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
            pinned_memtables: PinnedMemtables::default(),
            row_cache: options.row_cache(),
            options,
            folder,
            status,
            durable_seq: AtomicU64::new(0),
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

    /// Takes flushed memtables from the scans that hold them, and dead rows from the row cache.
    pub fn release_unused_memory(&self) {
        let released = self.snapshots.scans().move_to_tables(&self.catalog.get());
        drop(released);
        self.row_cache.remove_dead_rows();
    }

    /// It does nothing after a failure, which can leave it unclear which files are obsolete.
    pub fn delete_obsolete_files(&self) {
        if !self.status.is_inherited() && self.status.failure().is_none() {
            self.folder.delete_obsolete_files();
            if self.status.check_writable().is_ok() {
                self.folder.keep_reserve(self.data_bytes());
            }
        }
    }

    fn data_bytes(&self) -> u64 {
        let catalog = self.catalog.get();
        let trees = catalog.keyspaces.values().map(|entry| entry.tree.data_bytes());
        trees.fold(catalog.history.retained_bytes(), u64::saturating_add)
    }

    /// `None` if the disk does not say how much room it has.
    pub fn disk_room(&self) -> Option<DiskRoom> {
        let free_bytes = self.folder.free_bytes()?;
        // A merge has part of one table of each run on disk twice, and writes about two more.
        let merge_bytes = |entry: &KeyspaceEntry| {
            let tables = || entry.tree.runs.iter().map(|run| run.largest_table_bytes);
            let value_files = entry.tree.values.values().map(|used| used.file.stored.size_bytes());
            tables().sum::<u64>() + 2 * tables().chain(value_files).max().unwrap_or(0)
        };
        Some(DiskRoom {
            free_bytes,
            merge_bytes: self.catalog.get().keyspaces.values().map(merge_bytes).max().unwrap_or(0),
            delete_bytes: (free_bytes.saturating_add(self.data_bytes()) / 32)
                .clamp(8 << 10, 32 << 20),
        })
    }
}

/// The disk's free space, and how much of it to keep for getting space back.
#[derive(Clone, Copy)]
pub(crate) struct DiskRoom {
    pub free_bytes: u64,
    /// What a compaction needs before it frees anything.
    pub merge_bytes: u64,
    /// What only deletes may use.
    pub delete_bytes: u64,
}

impl DiskRoom {
    /// Whether writes are refused, or soon will be.
    pub fn is_short(self) -> bool {
        self.free_bytes < self.merge_bytes + 3 * self.delete_bytes
    }
}
