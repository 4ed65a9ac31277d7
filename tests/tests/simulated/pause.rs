//! Stopping a compaction halfway, so that other steps can come between its start and its commit.
//!
//! It runs on a thread of its own, but never at the same time as the trial, so a seed still replays.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

thread_local! {
    /// The trial goes on when the sender is dropped, and this thread when the receiver's is.
    static HANDOVER: Cell<Option<(Sender<()>, Receiver<()>)>> = const { Cell::new(None) };
}

/// Work that waits at a [`pause_point`], or that reached none. Dropping this finishes it.
pub struct Paused {
    hold: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Paused {
    pub fn start(work: impl FnOnce() + Send + 'static) -> Self {
        let ((running, stopped), (hold, released)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            HANDOVER.set(Some((running, released)));
            work();
            HANDOVER.take();
        });
        stopped.recv().unwrap_err();
        Self { hold: Some(hold), thread: Some(thread) }
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.hold = None;
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || thread::panicking(), "the paused work panicked");
    }
}

/// Waits, the first time that [`Paused`] work gets here.
pub fn pause_point() {
    if let Some((running, released)) = HANDOVER.take() {
        drop(running);
        released.recv().unwrap_err();
    }
}
