//! Keeping expiry and compaction filters in the serial order of transactions.
//!
//! A commit is *in flight* from when it checks its reads until its writes are visible, which can
//! take a sync. Later writes become visible after it. But expiry and compaction filters change rows
//! with no write, and so can overtake it. A transaction that began then would see the change and
//! not the commit, though the commit came first. In just that case, beginning one waits.
//!
//! An exclusive transaction must not conflict, however long it runs and whatever expires. It takes
//! its place in the order at its [`Beginning`], and those that begin within its limit share that.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use seekless_sstable::{Seq, Timestamp};

use super::FixedTime;
use crate::base::sync::{Condvar, Mutex};
use crate::catalog::{KeyspaceId, KeyspaceState, View};

/// What an exclusive transaction saw as it began.
pub(crate) struct Beginning {
    pub seq: Seq,
    pub now: Timestamp,
    /// The views of the keyspaces whose rows can change with no write.
    pub pinned: BTreeMap<KeyspaceId, Arc<View>>,
    /// The uptime at which its hold runs out.
    pub until_millis: u64,
    /// Whether a transaction has begun after that, at a time of its own. The lock of
    /// [`CommitsInFlight`] orders this with the commit.
    pub has_lapsed: AtomicBool,
}

impl Beginning {
    /// Whether a transaction that begins now, and sees the writes through `seq`, must share it.
    pub fn binds(&self, seq: Seq, uptime_millis: u64) -> bool {
        let is_over = uptime_millis >= self.until_millis;
        self.has_lapsed.fetch_or(is_over, Relaxed);
        seq == self.seq && !is_over
    }
}

/// What a commit relies on that can change with no write.
pub(crate) struct Premises {
    pub time: Arc<FixedTime>,
    /// Keyspaces, each with its view's tree version.
    pub tree_versions: Vec<(Arc<KeyspaceState>, u64)>,
}

impl Premises {
    fn hold_at(&self, now: Timestamp) -> bool {
        self.time.is_valid_at(now) && self.has_same_tables()
    }

    pub fn has_same_tables(&self) -> bool {
        self.tree_versions
            .iter()
            .all(|(keyspace, version)| keyspace.view().tree_version == *version)
    }
}

#[derive(Default)]
pub(crate) struct CommitsInFlight {
    state: Mutex<State>,
    landed: Condvar,
}

#[derive(Default)]
struct State {
    premises: Vec<Arc<Premises>>,
    exclusive: Weak<Beginning>,
}

impl CommitsInFlight {
    /// Runs `commit`, which checks its reads and returns once its writes are visible.
    pub fn during<T>(&self, premises: Option<Premises>, commit: impl FnOnce() -> T) -> T {
        let Some(premises) = premises else {
            return commit();
        };
        let flight = Flight { commits: self, premises: Arc::new(premises) };
        self.state.lock().premises.push(flight.premises.clone());
        commit()
    }

    /// Calls `begin`, which takes a snapshot and then the time, until nothing has overtaken a commit.
    /// It is given the beginning of any exclusive transaction that is running, to share or replace.
    pub fn between<T>(
        &self,
        mut begin: impl FnMut(&mut Weak<Beginning>) -> (T, Timestamp),
    ) -> (T, Timestamp) {
        let mut in_flight = self.state.lock();
        loop {
            let (snapshot, now) = begin(&mut in_flight.exclusive);
            if in_flight.premises.iter().all(|premises| premises.hold_at(now)) {
                return (snapshot, now);
            }
            drop(snapshot);
            self.landed.wait(&mut in_flight);
        }
    }
}

/// Ends a commit's flight when it is dropped, since a merge operator may panic in it.
struct Flight<'a> {
    commits: &'a CommitsInFlight,
    premises: Arc<Premises>,
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.commits.state.lock().premises.retain(|other| !Arc::ptr_eq(other, &self.premises));
        self.commits.landed.notify_all();
    }
}
