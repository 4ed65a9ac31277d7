//! A watcher under an executor that is nothing but a waker.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use seekless::{Change, Db, Options, Watcher};
use seekless_tests::{Outcome, Scratch, fill, key, small_buffer, without_hanging};

struct Task {
    thread: Thread,
    wakings: AtomicU64,
}

impl Task {
    fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), wakings: AtomicU64::new(0) })
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wakings.fetch_add(1, Relaxed);
        self.thread.unpark();
    }
}

fn poll_once<T>(future: impl Future<Output = T>, waker: impl Into<Waker>) -> Poll<T> {
    pin!(future).poll(&mut Context::from_waker(&waker.into()))
}

/// Each attempt drops its future, as a `select!` does.
fn next(watcher: &mut Watcher) -> Option<Change> {
    loop {
        match poll_once(watcher.recv(), Task::new()) {
            Poll::Ready(change) => return change,
            Poll::Pending => thread::park(),
        }
    }
}

fn ingest(db: &Db) -> seekless::Result<()> {
    let mut ingest = db.keyspace("users")?.ingest()?;
    ingest.put("ada", "1815")?;
    ingest.commit()
}

type Action = fn(&Db) -> seekless::Result<()>;

const NEWS: [Action; 4] =
    [|db| db.keyspace("users")?.delete("ada"), ingest, |db| db.drop_keyspace("users"), Db::close];

#[test]
fn only_news_wakes_the_task_that_polled_last() -> Outcome {
    let expected = [Some(Change::Delete { key: "ada".into() }), Some(Change::Ingest), None, None];
    for (act, expected) in NEWS.into_iter().zip(expected) {
        let (_scratch, db) = Scratch::with_db(small_buffer())?;
        let mut watcher = db.keyspace("users")?.watch("a")?;
        let tasks = [Task::new(), Task::new()];
        assert!(tasks.iter().all(|task| poll_once(watcher.recv(), task.clone()).is_pending()));
        let wakings = || tasks.each_ref().map(|task| task.wakings.load(Relaxed));
        db.keyspace("users")?.put("bob", "")?;
        assert_eq!(wakings(), [0, 0]);
        act(&db)?;
        assert_eq!(wakings(), [0, 1]);
        assert_eq!(next(&mut watcher), expected);
    }
    Ok(())
}

/// An executor that has shut down drops a task that is woken.
#[test]
fn a_waker_may_drop_the_watcher() -> Outcome {
    struct Owner(Mutex<Option<Watcher>>);
    impl Wake for Owner {
        fn wake(self: Arc<Self>) {
            self.0.lock().unwrap().take();
        }
    }
    without_hanging(|| {
        for act in NEWS {
            let (_scratch, db) = Scratch::with_db(small_buffer())?;
            let mut watcher = db.keyspace("users")?.watch("a")?;
            let owner = Arc::new(Owner(Mutex::default()));
            assert!(poll_once(watcher.recv(), owner.clone()).is_pending());
            *owner.0.lock().unwrap() = Some(watcher);
            act(&db)?;
            assert!(owner.0.lock().unwrap().is_none());
        }
        Ok(())
    })
}

#[test]
fn no_change_of_another_thread_is_missed() -> Outcome {
    without_hanging(|| {
        for (options, count) in [(small_buffer(), 5000), (Options::default(), 100)] {
            let (_scratch, db) = Scratch::with_db(options)?;
            let mut watcher = db.watch("")?;
            let writer = thread::spawn(move || fill(&db, 0..count).map(drop));
            for number in 0..count {
                let change = next(&mut watcher);
                assert!(
                    matches!(change, Some(Change::Put { key: put, .. }) if put[..] == key(number))
                );
            }
            assert_eq!(next(&mut watcher), None);
            writer.join().unwrap()?;
        }
        Ok(())
    })
}

#[test]
fn the_buffer_sets_how_far_it_may_lag() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer().write_buffer_bytes(64 << 20))?;
    let tight = db.watch("")?.with_buffer_bytes(0);
    let roomy = db.watch("")?.with_buffer_bytes(usize::MAX);
    for number in 0..12 {
        db.put(key(number), vec![0; 1 << 20])?;
    }
    db.close()?;
    assert_eq!(Vec::from_iter(tight.skip(1)), [Change::Lagged { missed: 11 }]);
    assert_eq!(roomy.filter(|change| matches!(change, Change::Put { .. })).count(), 12);
    Ok(())
}
