//! Keeping expiry and compaction filters in the serial order of transactions.
//!
//! A commit is *in flight* from when it checks its reads until its writes are visible, which can
//! take a sync. Later writes become visible after it. But expiry and compaction filters change rows
//! with no write, and so can overtake it. A transaction that began then would see the change and
//! not the commit, though the commit came first. In just that case, beginning one waits.

use std::sync::Arc;

use seekless_sstable::Timestamp;

use super::FixedTime;
use crate::base::sync::{Condvar, Mutex};
use crate::catalog::KeyspaceState;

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
    premises: Mutex<Vec<Arc<Premises>>>,
    landed: Condvar,
}

impl CommitsInFlight {
    /// Runs `commit`, which checks its reads and returns once its writes are visible.
    pub fn during<T>(&self, premises: Option<Premises>, commit: impl FnOnce() -> T) -> T {
        let Some(premises) = premises else {
            return commit();
        };
        let flight = Flight { commits: self, premises: Arc::new(premises) };
        self.premises.lock().push(flight.premises.clone());
        commit()
    }

    /// Calls `begin`, which takes a snapshot and then the time, until nothing has overtaken a commit.
    pub fn between<T>(&self, mut begin: impl FnMut() -> (T, Timestamp)) -> (T, Timestamp) {
        let mut in_flight = self.premises.lock();
        loop {
            let (snapshot, now) = begin();
            if in_flight.iter().all(|premises| premises.hold_at(now)) {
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
        self.commits.premises.lock().retain(|other| !Arc::ptr_eq(other, &self.premises));
        self.commits.landed.notify_all();
    }
}
