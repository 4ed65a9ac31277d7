//! The queues between the writer and those who watch for changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::time::Instant;

use crate::sync::{Condvar, Mutex};
use seekless_sstable::{KeyRange, Kind, Seq};

use super::{Op, Writer};
use crate::Change;
use crate::clock::to_system_time;
use crate::version::KeyspaceId;

/// A queue holds this much, or one change of any size.
const MAX_QUEUED_BYTES: usize = 8 << 20;

pub(crate) struct Subscription {
    pub keyspace: KeyspaceId,
    range: KeyRange,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Changes are queued in the writer's turn, which keeps their order, and are handed out only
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

    pub fn end(&self) {
        self.queue.lock().has_ended = true;
        self.changed.notify_all();
    }

    pub fn has_ended(&self) -> bool {
        self.queue.lock().has_ended
    }

    /// The next visible change. Returns `None` at the `deadline`, or once no more will come.
    pub fn take(&self, visible_seq: &AtomicU64, deadline: Option<Instant>) -> Option<Change> {
        let mut queue = self.queue.lock();
        loop {
            let visible = visible_seq.load(Acquire);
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
    fn push(&self, seq: Seq, data_bytes: usize, make: impl FnOnce() -> Change) -> Option<Seq> {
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

impl Writer {
    /// Queues `op`, the write applied last, for those who watch its keys.
    pub(super) fn tell_watchers(
        &mut self,
        op: &Op<'_>,
        batch_start: Seq,
        notified: &mut Vec<Arc<Subscription>>,
    ) {
        let touches = |range: &KeyRange| match op {
            Op::Row(_, key, _) => range.contains(key),
            Op::DeleteRange(_, deleted) => range.overlaps(deleted),
        };
        for watcher in self.watchers_of(op.keyspace(), touches) {
            let before =
                watcher.push(self.memtables.last_seq, op.max_encoded_len(), || change_for(op));
            // One waking is enough for a whole batch.
            if before.is_none_or(|before| before < batch_start) {
                notified.push(watcher.clone());
            }
        }
    }

    /// Tells those who watch part of `range` that rows were ingested there, and are visible.
    pub(super) fn tell_watchers_of_ingest(&self, keyspace: KeyspaceId, range: &KeyRange) {
        for watcher in self.watchers_of(keyspace, |watched| watched.overlaps(range)) {
            watcher.push(self.memtables.last_seq, 0, || Change::Ingest);
            watcher.wake();
        }
    }

    /// Ends the subscriptions that `is_over` picks.
    pub fn end_watchers(&mut self, is_over: impl Fn(&Subscription) -> bool) {
        (self.watchers.extract_if(.., |watcher| is_over(watcher)))
            .for_each(|watcher| watcher.end());
    }

    fn watchers_of(
        &self,
        keyspace: KeyspaceId,
        touches: impl Fn(&KeyRange) -> bool,
    ) -> impl Iterator<Item = &Arc<Subscription>> {
        // A subscription that only this list still holds has no watcher.
        self.watchers.iter().filter(move |watcher| {
            watcher.keyspace == keyspace
                && Arc::strong_count(watcher) > 1
                && touches(&watcher.range)
        })
    }
}

fn change_for(op: &Op<'_>) -> Change {
    match op {
        Op::Row(_, key, version) => {
            let (key, bytes) = ((*key).into(), version.bytes.into());
            match version.kind {
                Kind::Put => Change::Put {
                    key,
                    value: bytes,
                    expires_at: version.expires_at.map(to_system_time),
                },
                Kind::Delete => Change::Delete { key },
                Kind::Merge => Change::Merge { key, operand: bytes },
            }
        }
        Op::DeleteRange(_, range) => {
            Change::DeleteRange { start: range.start.clone(), end: range.end.key().map(Into::into) }
        }
    }
}
