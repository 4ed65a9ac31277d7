//! Short-lived threads that help one caller.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, SendError};
use std::thread::{self, JoinHandle};

use crate::process::Origin;

const NAME: &str = "seekless-task";

/// One piece of work that goes on beside its caller, who prepares the next meanwhile.
/// Dropping it waits for it.
pub(crate) struct Task<T>(Option<Outcome<T>>);

enum Outcome<T> {
    Coming(JoinHandle<Option<T>>, Origin),
    Ready(T),
}

impl<T> Task<T> {
    pub fn none() -> Self {
        Self(None)
    }

    /// Starts `work` on a thread of its own. Without `threads`, or if the system has none to
    /// spare, it does the work now.
    pub fn start<F>(threads: bool, work: F) -> Self
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // The work is handed over only once there is a thread to take it.
        let (sender, receiver) = mpsc::channel::<F>();
        let take_work = move || receiver.recv().ok().map(|work| work());
        let thread = threads.then(|| thread::Builder::new().name(NAME.into()).spawn(take_work));
        Self(Some(match thread {
            Some(Ok(thread)) => match sender.send(work) {
                Ok(()) => Outcome::Coming(thread, Origin::this_process()),
                Err(SendError(work)) => Outcome::Ready(work()),
            },
            _ => Outcome::Ready(work()),
        }))
    }

    /// The work's outcome, unless there was no work or it has been taken.
    pub fn wait(&mut self) -> Option<T> {
        self.join().unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn join(&mut self) -> thread::Result<Option<T>> {
        match self.0.take() {
            Some(Outcome::Coming(thread, origin)) if origin.is_inherited() => {
                // The thread stayed in the parent.
                std::mem::forget(thread);
                Ok(None)
            }
            Some(Outcome::Coming(thread, _)) => thread.join(),
            Some(Outcome::Ready(outcome)) => Ok(Some(outcome)),
            None => Ok(None),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        drop(self.join());
    }
}

/// Does `work` on each of `items`, which up to `threads` threads share, the caller's among them.
pub(crate) fn in_parallel<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let share = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        places.map_while(|place| Some((place, work(items.get(place)?)))).collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        // If the system has no thread to spare, the others do its share.
        let start = |_| thread::Builder::new().name(NAME.into()).spawn_scoped(scope, share).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(start).collect();
        let mut done = share();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
