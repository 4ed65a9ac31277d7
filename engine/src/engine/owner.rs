//! The life of an open database: starting its threads, and closing it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::sync::Mutex;

use super::Engine;
use crate::Result;
use crate::background::Threads;
use crate::compaction::SLOW_RUNS;
use crate::write::Writer;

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
        self.engine.folder.check_not_inherited()?;
        self.engine.close(&mut self.threads.lock())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.engine.folder.is_inherited() {
            // The files, the lock and the threads are the parent's.
            std::mem::forget((self.engine.clone(), std::mem::take(&mut self.threads)));
        } else if let Err(error) = self.close() {
            tracing::error!(%error, "the database did not close cleanly");
        }
    }
}

impl Engine {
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
        *writer = Writer::default();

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
