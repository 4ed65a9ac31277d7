use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Far longer than anything here takes on a busy machine: it catches hangs, and times nothing.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for background work to make `condition` true.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `work`, and panics if it does not return.
#[track_caller]
pub fn without_hanging<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).is_ok());
    match receiver.recv_timeout(PATIENCE) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Timeout) => panic!("the work hangs"),
        Err(RecvTimeoutError::Disconnected) => panic!("the work panicked"),
    }
}
