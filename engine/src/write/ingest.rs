//! Adding finished tables to keyspaces, as one write that is newer than all before it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Op, Scope, Writer};
use crate::Result;
use crate::catalog::{EventKind, KeyspaceState};
use crate::compaction::NewRun;

impl Writer {
    /// Adds `runs`, of which a later one is the newer, all at once.
    pub fn ingest(&self, mut runs: Vec<(Arc<KeyspaceState>, NewRun)>) -> Result<()> {
        let store = &self.store;
        store.status.check_writable()?;
        runs.retain(|(_, run)| run.range().is_some());
        if runs.is_empty() {
            return Ok(());
        }
        runs.iter().try_for_each(|(keyspace, _)| self.scheduler.hold_back(keyspace, 0))?;
        // A memtable would hide the new tables, and so would its log when replayed.
        let has_memtables =
            || runs.iter().any(|(keyspace, _)| !keyspace.view().memtables.is_empty());
        let mut state = self.flush_and_lock(has_memtables)?;
        let covered =
            runs.iter().filter_map(|(to, run)| Some(Op::DeleteRange(to.id, run.range()?)));
        self.wait_for_holds(&mut state, Scope::of_writes(covered))?;
        // Others may have written during that wait.
        if has_memtables() {
            self.flush_locked(&mut state)?;
        }
        let ranges: Vec<_> =
            runs.iter().filter_map(|(keyspace, run)| Some((keyspace.id, run.range()?))).collect();
        let keyspaces: BTreeSet<_> = ranges.iter().map(|(id, _)| *id).collect();
        let kind = EventKind::Ingest(keyspaces.into_iter().collect());
        let seq = self.commit_unlogged(&mut state, kind, |catalog, seq| {
            for (keyspace, run) in runs {
                store.totals.ingested_bytes.add(run.size_bytes());
                run.written_at(seq).add_to(catalog.entry_mut(&keyspace)?, &store.folder);
            }
            Ok(())
        })?;
        for (keyspace, range) in &ranges {
            self.watchers.tell_of_ingest(*keyspace, range, seq);
            state.tell_validations(|reads| reads.overlaps(*keyspace, range));
        }
        self.scheduler.replan();
        Ok(())
    }
}
