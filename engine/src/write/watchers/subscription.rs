//! The queue between the writer and one watcher.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use seekless_sstable::{KeyRange, Seq};

use super::Change;
use crate::base::sync::{Condvar, Mutex};
use crate::catalog::{KeyspaceId, Snapshots};

const DEFAULT_BUFFER_BYTES: usize = 8 << 20;

pub(crate) struct Subscription {
    pub keyspace: KeyspaceId,
    /// All keys with one prefix, which is its start.
    pub(super) range: KeyRange,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Changes are queued under the write lock, which keeps their order, and are handed out only
    /// once their sequence number is visible.
    changes: VecDeque<Queued>,
    size_bytes: usize,
    /// It holds this much, or one change of any size.
    buffer_bytes: usize,
    has_ended: bool,
    /// The task that awaits the next change.
    waker: Option<Waker>,
}

impl Queue {
    fn pop_visible(&mut self, snapshots: &Snapshots) -> Option<Change> {
        let visible = snapshots.visible_seq();
        let queued = self.changes.pop_front_if(|queued| queued.seq <= visible)?;
        self.size_bytes -= queued.size_bytes;
        Some(queued.change)
    }
}

struct Queued {
    seq: Seq,
    size_bytes: usize,
    change: Change,
}

impl Subscription {
    pub fn new(keyspace: KeyspaceId, prefix: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            keyspace,
            range: KeyRange::prefix(prefix),
            queue: Mutex::new(Queue { buffer_bytes: DEFAULT_BUFFER_BYTES, ..Queue::default() }),
            changed: Condvar::default(),
        })
    }

    pub fn set_buffer_bytes(&self, bytes: usize) {
        self.queue.lock().buffer_bytes = bytes;
    }

    /// A waker is an executor's own code, and may poll the task or drop it at once. So no lock of the
    /// list of watchers may be held.
    pub fn wake(&self) {
        // Taking the lock keeps this from falling between a watcher's check and its wait.
        let waker = self.queue.lock().waker.take();
        self.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn end(&self) {
        self.queue.lock().has_ended = true;
        self.wake();
    }

    pub fn has_ended(&self) -> bool {
        self.queue.lock().has_ended
    }

    /// The next visible change. Returns `None` at the `deadline`, or once no more will come.
    pub fn take(&self, snapshots: &Snapshots, deadline: Option<Instant>) -> Option<Change> {
        let mut queue = self.queue.lock();
        loop {
            if let Some(change) = queue.pop_visible(snapshots) {
                return Some(change);
            }
            match deadline {
                _ if queue.has_ended => return None,
                Some(deadline) if deadline <= Instant::now() => return None,
                Some(deadline) => self.changed.wait_for(&mut queue, deadline - Instant::now()),
                None => self.changed.wait(&mut queue),
            }
        }
    }

    /// As [`take`](Self::take), but leaves `waker` in place of waiting.
    pub fn poll(&self, snapshots: &Snapshots, waker: &Waker) -> Poll<Option<Change>> {
        let mut queue = self.queue.lock();
        let change = queue.pop_visible(snapshots);
        if change.is_some() || queue.has_ended {
            return Poll::Ready(change);
        }
        let _replaced = queue.waker.replace(waker.clone());
        drop(queue);
        Poll::Pending
    }

    /// Queues the change that `make` returns, or counts it as missed if there is no room. Returns
    /// the sequence number that was last in the queue before.
    pub(super) fn push(
        &self,
        seq: Seq,
        data_bytes: usize,
        make: impl FnOnce() -> Change,
    ) -> Option<Seq> {
        let queue = &mut *self.queue.lock();
        let size_bytes = data_bytes + size_of::<Queued>();
        let has_room = queue.size_bytes == 0 || queue.size_bytes + size_bytes <= queue.buffer_bytes;
        let before = queue.changes.back().map(|last| last.seq);
        if has_room {
            queue.size_bytes += size_bytes;
            queue.changes.push_back(Queued { seq, size_bytes, change: make() });
        } else if let Some(Queued { seq: last_seq, change: Change::Lagged { missed }, .. }) =
            queue.changes.back_mut()
        {
            (*last_seq, *missed) = (seq, *missed + 1);
        } else {
            let change = Change::Lagged { missed: 1 };
            queue.changes.push_back(Queued { seq, size_bytes: 0, change });
        }
        before
    }
}
