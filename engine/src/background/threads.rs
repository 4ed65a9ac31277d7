//! The threads that run background jobs and keep time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{MAX_COMPACTIONS, TICKS_UNTIL_IDLE};
use crate::engine::Engine;
use crate::memtable::{SpareMemoryKeeper, release_spare_memory};
use crate::{Error, Result};

/// Half of the second within which a relaxed write is synced, to leave time for the sync itself.
const TICK: Duration = Duration::from_millis(500);
/// Memtables that have had no write for this long are flushed, so that what they delete or let
/// expire gives its space back.
const TICKS_UNTIL_FLUSH: u32 = 60;

#[derive(Default)]
pub(crate) struct Threads {
    handles: Vec<JoinHandle<()>>,
    /// Dropping this stops the timer.
    timer: Option<Sender<()>>,
}

impl Threads {
    pub fn start(&mut self, engine: &Arc<Engine>) -> Result<()> {
        for _ in 0..=MAX_COMPACTIONS {
            self.spawn("seekless-worker", engine, |engine| {
                crate::fs::lower_thread_priority();
                let mut board = engine.board.lock();
                while !board.is_stopping {
                    if !engine.run_next_job(&mut board) {
                        engine.board_changed.wait(&mut board);
                    }
                }
            })?;
        }
        let (timer, stopped) = mpsc::channel();
        self.timer = Some(timer);
        self.spawn("seekless-timer", engine, move |engine| {
            let _keeper = SpareMemoryKeeper::new();
            let mut pause = TICK;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let started = Instant::now();
                engine.tick();
                pause = TICK.saturating_sub(started.elapsed());
            }
        })
    }

    /// Returns once no job is running, whoever started it.
    pub fn stop(&mut self, engine: &Engine) {
        self.timer = None;
        let mut board = engine.board.lock();
        board.is_stopping = true;
        engine.board_changed.notify_all();
        while board.running > 0 {
            engine.board_changed.wait(&mut board);
        }
        (board.frozen, board.spare_log) = (None, None);
        drop(board);
        // Jobs catch their own panics, so there is nothing to learn from a join.
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }

    fn spawn(
        &mut self,
        name: &str,
        engine: &Arc<Engine>,
        work: impl FnOnce(&Engine) + Send + 'static,
    ) -> Result<()> {
        let shared = engine.clone();
        let handle = thread::Builder::new().name(name.into()).spawn(move || work(&shared));
        let failed = |error| Error::NoThread { cause: Arc::new(error) };
        self.handles.push(handle.map_err(failed)?);
        Ok(())
    }
}

impl Engine {
    /// What is done twice a second. A failure here is recorded, and reaches the next writer.
    pub fn tick(&self) {
        let _ = self.sync();
        if let Some(mut writer) = self.writer.try_lock()
            && self.check_writable().is_ok()
        {
            writer.end_watchers(|watcher| watcher.has_ended());
            let is_full = writer.memtables.size_bytes >= self.options.generation_bytes();
            let is_stale = writer.count_quiet_tick() >= TICKS_UNTIL_FLUSH;
            if is_full || is_stale || self.flush_wanted.load(Relaxed) {
                let _ = self.rotate_if_free(&mut writer);
            }
        }
        let mut board = self.board.lock();
        board.ticks_since_rotation = board.ticks_since_rotation.saturating_add(1);
        let has_paused = board.ticks_since_rotation >= TICKS_UNTIL_IDLE;
        self.board_changed.notify_all();
        drop(board);
        if has_paused {
            release_spare_memory();
        }
    }
}
