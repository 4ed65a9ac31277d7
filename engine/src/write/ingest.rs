//! Adding finished tables to keyspaces, as one write that is newer than all before it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use crate::Result;
use crate::compaction::{NewRun, STOP_RUNS};
use crate::engine::Engine;
use crate::version::Space;

impl Engine {
    /// Adds `runs`, of which a later one is the newer, all at once.
    pub fn ingest(&self, mut runs: Vec<(Arc<Space>, NewRun)>) -> Result<()> {
        self.check_writable()?;
        runs.retain(|(_, run)| run.range().is_some());
        if runs.is_empty() {
            return Ok(());
        }
        self.wait_for_fewer_runs_than(STOP_RUNS)?;
        // A buffer would hide the new tables, and so would its log when replayed.
        let has_buffers = || runs.iter().any(|(space, _)| !space.view().buffers.is_empty());
        let mut writer = self.flush_and_take_turn(has_buffers)?;
        self.sync_in_turn(&writer)?;

        let seq = writer.memtables.last_seq + 1;
        let ranges: Vec<_> =
            (runs.iter()).filter_map(|(space, run)| Some((space.id, run.range()?))).collect();
        self.commit(|catalog| {
            catalog.last_seq = seq;
            for (space, run) in runs {
                self.totals.note_ingest(run.size_bytes());
                run.written_at(seq).add_to(catalog.entry_mut(&space)?, &self.folder);
            }
            Ok(())
        })?;
        writer.memtables.last_seq = seq;
        self.visible_seq.fetch_max(seq, Release);
        for (keyspace, range) in &ranges {
            writer.tell_watchers_of_ingest(*keyspace, range);
        }
        self.wake_workers();
        Ok(())
    }
}
