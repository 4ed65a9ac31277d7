//! The state that all handles of one database share.
//!
//! Locks are taken in this order: `writer`, `catalog_turn`, `board`, and then any that a single
//! value has for itself. A get takes none of them.

mod keyspaces;
mod owner;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, OnceLock};

use crate::sync::{Condvar, Mutex, MutexGuard};
use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use seekless_sstable::{Seq, Timestamp};
use seekless_wal::{Log, Segment, WriteError};

pub(crate) use owner::Owner;

use crate::background::Board;
use crate::clock::Clock;
use crate::fs::{FileKind, Folder};
use crate::read::CommitsInFlight;
use crate::stats::Totals;
use crate::version::{Catalog, Horizon, Snapshots};
use crate::write::Writer;
use crate::{Error, Options, Result};

pub(crate) struct Engine {
    pub options: Options,
    pub folder: Arc<Folder>,
    /// Readers see the writes through this sequence number.
    pub visible_seq: CachePadded<AtomicU64>,
    pub snapshots: CachePadded<Snapshots>,
    pub commits_in_flight: CommitsInFlight,
    pub catalog: ArcSwap<Catalog>,
    /// Held while the catalog is replaced.
    pub catalog_turn: Mutex<()>,
    pub writer: CachePadded<Mutex<Writer>>,
    /// A read-only database has none.
    log: CachePadded<Option<Log>>,
    pub board: CachePadded<Mutex<Board>>,
    pub board_changed: Condvar,
    /// Set by scans that keep passing dead rows in the memtables.
    pub flush_wanted: AtomicBool,
    pub closing: AtomicBool,
    /// The failure that stopped writes and background work.
    pub failure: OnceLock<Error>,
    pub totals: CachePadded<Totals>,
}

impl Engine {
    /// `logs` are the active log and the spare one. A read-only handle has neither.
    pub fn new(
        options: Options,
        folder: Arc<Folder>,
        catalog: Catalog,
        logs: Option<[Segment; 2]>,
    ) -> Self {
        let mut board = Board::default();
        let (writer, log, visible_seq) = match logs {
            Some([active, spare]) => {
                board.spare_log = Some(spare);
                let writer = Writer::new(active.id.number, catalog.last_seq);
                (writer, Some(Log::new(active)), catalog.last_seq)
            }
            // All that it loads was committed, so it has no writes to hold back.
            None => (Writer::default(), None, Seq::MAX),
        };
        Self {
            options,
            folder,
            visible_seq: AtomicU64::new(visible_seq).into(),
            snapshots: CachePadded::default(),
            commits_in_flight: CommitsInFlight::default(),
            writer: Mutex::new(writer).into(),
            catalog: ArcSwap::from_pointee(catalog),
            catalog_turn: Mutex::new(()),
            log: log.into(),
            board: Mutex::new(board).into(),
            board_changed: Condvar::default(),
            flush_wanted: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            failure: OnceLock::new(),
            totals: CachePadded::default(),
        }
    }

    #[inline]
    pub fn clock(&self) -> &dyn Clock {
        &*self.options.environment.clock
    }

    pub fn trusted_now(&self) -> Timestamp {
        self.catalog.load().trusted_now(self.clock())
    }

    pub fn horizon(&self) -> Horizon {
        self.snapshots.horizon(&self.visible_seq)
    }

    #[inline]
    pub fn log(&self) -> Result<&Log> {
        self.log.as_ref().ok_or_else(|| Error::ReadOnly { folder: self.folder.path.clone() })
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.folder.check_not_inherited()?;
        if self.is_closing() {
            return Err(self.folder.closed());
        }
        Ok(())
    }

    /// Takes the write lock, if the database takes writes.
    #[inline]
    pub fn lock_writer(&self) -> Result<MutexGuard<'_, Writer>> {
        self.folder.check_not_inherited()?;
        let writer = self.writer.lock();
        self.check_writable()?;
        Ok(writer)
    }

    /// Call this last before acknowledging a write.
    #[inline]
    pub fn check_ownership(&self) -> Result<()> {
        self.folder.check_ownership_if_due().map_err(|error| self.stop_writes(error))
    }

    #[inline]
    pub fn check_not_stopped(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| {
            let cause = Box::new(cause.clone());
            Err(Error::Stopped { cause })
        })
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        self.log()?;
        self.check_not_stopped()
    }

    /// Refuses all further writes, because of `error`. The board must not be locked.
    #[cold]
    pub fn stop_writes(&self, error: Error) -> Error {
        let is_abandoned = matches!(error, Error::Closed { .. });
        if !is_abandoned && self.failure.set(error.clone()).is_ok() {
            tracing::error!(folder = ?self.folder.path, %error, "writes are stopped until reopening");
            self.wake_workers();
        }
        error
    }

    #[cold]
    pub fn log_failed(&self, error: WriteError) -> Error {
        let file = self.folder.path_of(FileKind::Log.numbered(error.segment));
        self.stop_writes(Error::io("write", &file, error.source))
    }

    /// Makes every earlier write survive power loss.
    pub fn sync(&self) -> Result<()> {
        let synced = self.log.as_ref().map_or(Ok(()), Log::sync);
        synced.map_err(|error| self.log_failed(error))
    }

    /// Makes every earlier write durable and visible. A write that goes to the manifest rather than
    /// the log does this first, so that no crash keeps it and loses an earlier one.
    pub fn sync_in_turn(&self, writer: &Writer) -> Result<()> {
        self.sync()?;
        self.visible_seq.fetch_max(writer.memtables.last_seq, Release);
        Ok(())
    }

    /// Deletes unused files, unless a failure has left it unclear which those are.
    pub fn sweep(&self) {
        if self.failure.get().is_none() {
            self.folder.sweep();
        }
    }

    /// Changes the catalog, durably, and then shows readers the change.
    pub fn commit<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let _turn = self.catalog_turn.lock();
        let old = self.catalog.load_full();
        // Closing itself still commits a flush. Only its last step takes the default keyspace away.
        if old.keyspaces.is_empty() {
            return Err(self.folder.closed());
        }
        let mut new = Catalog::clone(&old);
        let outcome = change(&mut new)?;
        if let Some(budget_bytes) = self.options.filters.budget_bytes {
            new.shed_filters(budget_bytes);
        }
        // Giving a keyspace a function changes nothing on disk, so even a read-only handle may.
        if !new.manifest(0).has_same_contents_as(&old.manifest(0)) {
            self.log()?;
            self.check_not_stopped()?;
            new.store(&self.folder, &old).map_err(|error| self.stop_writes(error))?;
        }
        new.publish(&old);
        self.catalog.store(Arc::new(new));
        Ok(outcome)
    }
}
