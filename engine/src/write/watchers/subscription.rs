//! The queue between the writer and one watcher.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use seekless_sstable::{KeyRange, Seq};

use super::Change;
use crate::base::sync::{Condvar, Mutex};
use crate::catalog::{KeyspaceId, Snapshots};

/// A queue holds this much, or one change of any size.
const MAX_QUEUED_BYTES: usize = 8 << 20;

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
    has_ended: bool,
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
            queue: Mutex::default(),
            changed: Condvar::default(),
        })
    }

    pub fn wake(&self) {
        // Taking the lock keeps this from falling between a watcher's check and its wait.
        drop(self.queue.lock());
        self.changed.notify_all();
    }

    pub(super) fn end(&self) {
        self.queue.lock().has_ended = true;
        self.changed.notify_all();
    }

    pub fn has_ended(&self) -> bool {
        self.queue.lock().has_ended
    }

    /// The next visible change. Returns `None` at the `deadline`, or once no more will come.
    pub fn take(&self, snapshots: &Snapshots, deadline: Option<Instant>) -> Option<Change> {
        let mut queue = self.queue.lock();
        loop {
            let visible = snapshots.visible_seq();
            if let Some(queued) = queue.changes.pop_front_if(|queued| queued.seq <= visible) {
                queue.size_bytes -= queued.size_bytes;
                return Some(queued.change);
            }
            match deadline {
                _ if queue.has_ended => return None,
                Some(deadline) if deadline <= Instant::now() => return None,
                Some(deadline) => self.changed.wait_for(&mut queue, deadline - Instant::now()),
                None => self.changed.wait(&mut queue),
            }
        }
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
        let has_room = queue.size_bytes == 0 || queue.size_bytes + size_bytes <= MAX_QUEUED_BYTES;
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
