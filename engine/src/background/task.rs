use std::io;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle};

/// One piece of work that goes on beside its caller, who prepares the next meanwhile.
/// Dropping it waits for it.
pub(crate) struct Task<T>(Option<Outcome<T>>);

enum Outcome<T> {
    Coming(JoinHandle<T>),
    Ready(T),
}

impl<T> Task<T> {
    pub fn none() -> Self {
        Self(None)
    }

    /// Starts `work` on a thread of its own or, in a simulation without `threads`, does it now.
    pub fn start(threads: bool, work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self>
    where
        T: Send + 'static,
    {
        Ok(Self(Some(match threads {
            true => {
                Outcome::Coming(thread::Builder::new().name("seekless-task".into()).spawn(work)?)
            }
            false => Outcome::Ready(work()),
        })))
    }

    /// The work's outcome, unless there was no work or it has been taken.
    pub fn wait(&mut self) -> Option<T> {
        Some(match self.0.take()? {
            Outcome::Coming(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Outcome::Ready(outcome) => outcome,
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(Outcome::Coming(thread)) = self.0.take() {
            drop(thread.join());
        }
    }
}
