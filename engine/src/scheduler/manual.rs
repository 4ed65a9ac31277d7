//! Compactions that a caller asks for. They run on the caller's thread.

use seekless_sstable::KeyRange;

use super::Scheduler;
use super::jobs::{Client, Job};
use crate::Result;
use crate::catalog::{KeyspaceEntry, KeyspaceId};
use crate::compaction::{Compaction, Planner};
use crate::memtable::release_spare_memory;

impl Scheduler {
    /// Merges all of a keyspace's tables that overlap `range` into its oldest run.
    pub fn compact_range(&self, id: KeyspaceId, range: &KeyRange) -> Result<()> {
        release_spare_memory();
        while self.compact_once(id, |planner, entry, _| planner.drop_covered(entry))? {}
        self.compact_once(id, |_, entry, first| {
            let job = Compaction::to_bottom(entry, first, range.clone());
            Some(job).filter(|job| job.inputs().next().is_some())
        })?;
        // Only now is it known which separated values are unused. One round for each table is
        // enough for a quiet keyspace, and bounds the work on a busy one.
        let tables = self
            .store
            .catalog
            .get()
            .keyspaces
            .get(&id)
            .map_or(0, |entry| entry.tree.tables().count());
        for _ in 0..tables {
            if !self.compact_once(id, |planner, entry, _| planner.in_place(entry))? {
                break;
            }
        }
        Ok(())
    }

    /// Waits until no job uses the keyspace's present runs, and runs what `choose` picks. `choose`
    /// also gets the index of the newest of those runs. Returns whether it picked anything.
    fn compact_once(
        &self,
        id: KeyspaceId,
        choose: impl FnOnce(&Planner<'_>, &KeyspaceEntry, usize) -> Option<Compaction>,
    ) -> Result<bool> {
        let store = &self.store;
        store.status.check_writable()?;
        let mut state = self.state.lock();
        let tree = store.catalog.get().keyspaces.get(&id).map(|entry| entry.tree.clone());
        let wanted: Vec<u64> =
            tree.into_iter().flat_map(|tree| tree.runs.clone()).map(|run| run.id).collect();
        state.reserved.extend(&wanted);
        let waited = self.wait_until(&mut state, &[], |state| {
            !state.is_planning && !wanted.iter().any(|run| state.claimed.contains(run))
        });
        let job = waited.and_then(|()| store.status.check_open()).map(|()| {
            let claimed = state.claimed.clone();
            self.plan(&mut state, &claimed, true, |planner, catalog| {
                let entry = catalog.keyspaces.get(&id)?;
                let first = entry.tree.runs.iter().position(|run| wanted.contains(&run.id))?;
                choose(planner, entry, first)
            })
        });
        for run in &wanted {
            // Another caller may have reserved the same run, so only one entry goes.
            if let Some(place) = state.reserved.iter().position(|reserved| reserved == run) {
                state.reserved.swap_remove(place);
            }
        }
        state.needs_planning = true;
        self.dispatch(&mut state);
        let Some(job) = job?.flatten() else {
            return Ok(false);
        };
        let outcome = self.run_job(&mut state, Job::Compaction(job), Client::Caller);
        // A planner holds the catalog that it started with, and so the files that were replaced.
        while state.is_planning {
            self.changed.wait(&mut state);
        }
        self.run_job(&mut state, Job::DeleteObsoleteFiles, Client::Caller)?;
        outcome.map(|()| true)
    }
}
