//! The state that all handles of one database share.
//!
//! Locks are taken in this order: `writer`, `catalog_turn`, `board`, and then any that a single
//! value has for itself. A get takes none of them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};
use seekless_wal::{Log, Segment, WriteError};

use crate::background::{Board, Threads};
use crate::compaction::SLOW_RUNS;
use crate::environment::Clock;
use crate::fs::{FileKind, Folder};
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
    /// `logs` are the active log and the spare one.
    pub fn new(
        options: Options,
        folder: Arc<Folder>,
        catalog: Catalog,
        logs: Option<[Segment; 2]>,
    ) -> Self {
        let (active, spare_log) = logs.map(|[active, spare]| (active, spare)).unzip();
        let active_number = active.as_ref().map_or(0, |active| active.id.number);
        let mut board = Board::default();
        board.spare_log = spare_log;
        Self {
            // A read-only handle has no writes of its own to hold back.
            visible_seq: AtomicU64::new(if options.read_only {
                u64::MAX
            } else {
                catalog.last_seq
            })
            .into(),
            options,
            folder,
            snapshots: CachePadded::default(),
            writer: Mutex::new(Writer::new(active_number, catalog.last_seq)).into(),
            catalog: ArcSwap::from_pointee(catalog),
            catalog_turn: Mutex::new(()),
            log: active.map(Log::new).into(),
            board: Mutex::new(board).into(),
            board_changed: Condvar::new(),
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
        match self.is_closing() {
            true => Err(self.folder.closed()),
            false => Ok(()),
        }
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
        if old.keyspaces.is_empty() {
            return Err(self.folder.closed());
        }
        let mut new = Catalog::clone(&old);
        let outcome = change(&mut new)?;
        self.options.filter_budget_bytes.inspect(|&budget| new.shed_filters(budget));
        // Giving a keyspace a function changes nothing on disk, so even a read-only handle may.
        if new.manifest(0) != old.manifest(0) {
            self.log()?;
            self.check_not_stopped()?;
            (new.store(&self.folder, &old)).map_err(|error| self.stop_writes(error))?;
        }
        new.publish(&old);
        self.catalog.store(Arc::new(new));
        Ok(outcome)
    }

    pub fn drop_keyspace(&self, name: &str) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_writable()?;
        let Ok(space) = self.catalog.load().named(name).map(|entry| entry.space.clone()) else {
            return Ok(());
        };
        self.sync_in_turn(&writer)?;
        self.commit(|catalog| Ok(catalog.keyspaces.remove(&space.id)))?;
        writer.end_watchers(|watcher| watcher.keyspace == space.id);
        self.totals.note_dropped(space.counters.total());
        self.wake_workers();
        Ok(())
    }

    /// Flushes, so that the logs hold nothing, and lets go of the folder.
    fn close(&self, threads: &mut Threads) -> Result<()> {
        if self.is_closing() {
            return Ok(());
        }
        // Closing abandons long merges, so a program that only runs briefly would pile up runs. A
        // failure is reported below.
        let _ = self.wait_for_fewer_runs_than(SLOW_RUNS);
        self.closing.store(true, Relaxed);
        self.wake_workers();
        let mut writer = self.writer.lock();
        let flushed = match self.options.read_only {
            true => Ok(()),
            false => self.check_not_stopped().and_then(|()| self.flush_in_turn(&mut writer)),
        };
        // This does nothing after a flush. After a failed one, the log still saves the writes.
        let synced = self.sync();
        threads.stop(self);
        writer.end_watchers(|_| true);
        *writer = Writer::new(0, writer.memtables.last_seq);

        let turn = self.catalog_turn.lock();
        let catalog = self.catalog.swap(Arc::default());
        for entry in catalog.keyspaces.values() {
            entry.space.update(|view| view.gone(self.folder.closed()));
        }
        drop((catalog, turn));
        self.sweep();
        self.folder.unlock();
        flushed.and(synced)
    }
}

/// What handles hold. Dropping the last closes the database, which background threads therefore
/// must not keep alive.
pub(crate) struct Owner {
    pub engine: Arc<Engine>,
    threads: Mutex<Threads>,
}

impl Owner {
    pub fn start(engine: Engine) -> Result<Arc<Self>> {
        let owner = Self { engine: Arc::new(engine), threads: Mutex::default() };
        let options = &owner.engine.options;
        if options.environment.threads && !options.read_only {
            let started = owner.threads.lock().start(&owner.engine);
            started.map_err(|error| owner.engine.stop_writes(error))?;
        }
        Ok(Arc::new(owner))
    }

    pub fn close(&self) -> Result<()> {
        self.engine.close(&mut self.threads.lock())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the database did not close cleanly");
        }
    }
}
