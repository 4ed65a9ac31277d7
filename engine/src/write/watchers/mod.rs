//! Those who watch for changes, found by prefix so that a write pays only for its own watchers.

mod change;
mod subscription;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seekless_sstable::{Bytes, KeyRange, Seq};

pub use change::Change;
pub(crate) use change::change_for;
pub(crate) use subscription::Subscription;

use super::Op;
use crate::base::sync::Mutex;
use crate::catalog::KeyspaceId;

#[derive(Default)]
pub(crate) struct Watchers {
    keyspaces: Mutex<BTreeMap<KeyspaceId, Prefixes>>,
    /// It rises only under the write lock, so a writer can trust it with no other.
    has_any: AtomicBool,
}

/// The subscriptions of one keyspace.
#[derive(Default)]
struct Prefixes {
    subscriptions: BTreeMap<Bytes, Vec<Arc<Subscription>>>,
    /// How many subscriptions have a prefix of each length.
    lengths: BTreeMap<usize, usize>,
}

impl Prefixes {
    fn of_key(&self, key: &[u8]) -> impl Iterator<Item = &Arc<Subscription>> {
        let prefixes = self.lengths.range(..=key.len()).map(|(&len, _)| &key[..len]);
        prefixes.filter_map(|prefix| self.subscriptions.get(prefix)).flatten()
    }

    /// A prefix that overlaps `range` either holds its start or lies inside it.
    fn of_range(&self, range: &KeyRange) -> impl Iterator<Item = &Arc<Subscription>> {
        let later = self.subscriptions.range::<[u8], _>((Excluded(&range.start[..]), Unbounded));
        let inside = later.take_while(|(prefix, _)| range.end.is_after(prefix));
        self.of_key(&range.start).chain(inside.flat_map(|(_, subscriptions)| subscriptions))
    }
}

impl Watchers {
    #[inline]
    pub(super) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// The caller holds the write lock.
    pub(super) fn add(&self, subscription: Arc<Subscription>) {
        let mut keyspaces = self.keyspaces.lock();
        let prefixes = keyspaces.entry(subscription.keyspace).or_default();
        let prefix = subscription.range.start.clone();
        *prefixes.lengths.entry(prefix.len()).or_default() += 1;
        prefixes.subscriptions.entry(prefix).or_default().push(subscription);
        self.has_any.store(true, Relaxed);
    }

    pub fn remove(&self, subscription: &Arc<Subscription>) {
        let mut keyspaces = self.keyspaces.lock();
        let prefix = &subscription.range.start;
        let Some(prefixes) = keyspaces.get_mut(&subscription.keyspace) else {
            return;
        };
        if let Some(others) = prefixes.subscriptions.get_mut(prefix)
            && let Some(place) = others.iter().position(|other| Arc::ptr_eq(other, subscription))
        {
            others.swap_remove(place);
            if others.is_empty() {
                prefixes.subscriptions.remove(prefix);
            }
            prefixes.lengths.entry(prefix.len()).and_modify(|count| *count -= 1);
            prefixes.lengths.retain(|_, count| *count > 0);
        }
        if prefixes.subscriptions.is_empty() {
            keyspaces.remove(&subscription.keyspace);
        }
        self.has_any.store(!keyspaces.is_empty(), Relaxed);
    }

    /// Ends the subscriptions of the keyspaces that `is_gone` picks.
    pub fn end_where(&self, is_gone: impl Fn(KeyspaceId) -> bool) {
        let mut keyspaces = self.keyspaces.lock();
        let gone: Vec<_> = keyspaces.extract_if(.., |&id, _| is_gone(id)).collect();
        self.has_any.store(!keyspaces.is_empty(), Relaxed);
        drop(keyspaces);
        for (_, prefixes) in gone {
            prefixes.subscriptions.values().flatten().for_each(|subscription| subscription.end());
        }
    }

    /// Queues the writes of `record`, which are numbered from `first_seq`. Adds those who got any to
    /// `notified`.
    pub(super) fn tell_of_record(
        &self,
        record: &[u8],
        first_seq: Seq,
        notified: &mut Vec<Arc<Subscription>>,
    ) {
        let keyspaces = self.keyspaces.lock();
        for (seq, op) in (first_seq..).zip(Op::all_in(record)) {
            let tell = |subscription: &Arc<Subscription>| {
                let size_bytes = op.max_encoded_len() + op.saved_bytes();
                let before = subscription.push(seq, size_bytes, || change_for(&op));
                // One waking is enough for a whole batch.
                if before.is_none_or(|before| before < first_seq) {
                    notified.push(subscription.clone());
                }
            };
            match (keyspaces.get(&op.keyspace()), &op) {
                (Some(prefixes), Op::Row(_, key, _)) => prefixes.of_key(key).for_each(tell),
                (Some(prefixes), Op::DeleteRange(_, range)) => {
                    prefixes.of_range(range).for_each(tell)
                }
                (None, _) => {}
            }
        }
    }

    /// Tells those who watch part of `range` that rows were ingested there, and are visible.
    pub(super) fn tell_of_ingest(&self, keyspace: KeyspaceId, range: &KeyRange, seq: Seq) {
        let keyspaces = self.keyspaces.lock();
        let watching = keyspaces.get(&keyspace).into_iter().flat_map(|all| all.of_range(range));
        let watching: Vec<_> = watching.cloned().collect();
        drop(keyspaces);
        for subscription in watching {
            subscription.push(seq, 0, || Change::Ingest);
            subscription.wake();
        }
    }
}
