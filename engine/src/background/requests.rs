//! Background work that a caller asks for.

use std::sync::atomic::Ordering::Relaxed;

use crate::sync::MutexGuard;
use seekless_sstable::KeyRange;

use super::Job;
use crate::Result;
use crate::compaction::{Compaction, Planner};
use crate::engine::Engine;
use crate::memtable::release_spare_memory;
use crate::read::{SKIPPED_ROWS_PER_JOB, SkippedRows};
use crate::version::{KeyspaceEntry, KeyspaceId, Space};
use crate::write::Writer;

impl Engine {
    /// Returns once every earlier write is in a table.
    pub fn flush(&self) -> Result<()> {
        let mut writer = self.lock_writer()?;
        self.rotate(&mut writer)?;
        let active_log = writer.memtables.log;
        drop(writer);
        self.wait_for_flushes_before(active_log)
    }

    /// Keeps other writers out, from a moment at which all that `needs_flush` minds is in tables.
    pub fn flush_and_take_turn(
        &self,
        needs_flush: impl Fn() -> bool,
    ) -> Result<MutexGuard<'_, Writer>> {
        // Most of the flushing can be done before other writers have to wait.
        if needs_flush() {
            self.flush()?;
        }
        let mut writer = self.lock_writer()?;
        if needs_flush() {
            self.flush_in_turn(&mut writer)?;
        }
        Ok(writer)
    }

    /// A flush for a caller who must keep other writers out.
    pub fn flush_in_turn(&self, writer: &mut Writer) -> Result<()> {
        self.rotate(writer)?;
        self.wait_for_flushes_before(writer.memtables.log)
    }

    fn wait_for_flushes_before(&self, log: u64) -> Result<()> {
        self.wait_until(&mut self.board.lock(), |board| {
            board.frozen.as_ref().is_none_or(|frozen| frozen.log >= log)
        })
    }

    pub fn wait_idle(&self) -> Result<()> {
        if self.options.read_only {
            return self.folder.check_not_inherited();
        }
        // Even an empty write freezes memtables that are full, which makes their flush due.
        self.write(self.options.durability, |_| Ok(()))?;
        // Writes have paused, so the merges to come can have this memory.
        release_spare_memory();
        let mut board = self.board.lock();
        board.idle_waiters += 1;
        self.board_changed.notify_all();
        let outcome = self.wait_until(&mut board, |board| {
            let is_quiet = board.running == 0 && board.reserved.is_empty();
            let is_due = is_quiet && self.next_job(board).is_some();
            if is_due {
                // Time alone can make a job due, and then nothing else tells the workers.
                self.board_changed.notify_all();
            }
            is_quiet && !is_due
        });
        board.idle_waiters -= 1;
        drop(board);
        release_spare_memory();
        outcome
    }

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
        let tables =
            self.catalog.load().keyspaces.get(&id).map_or(0, |entry| entry.tree.tables().count());
        for _ in 0..tables {
            if !self.compact_once(id, |planner, entry, _| planner.in_place(entry))? {
                break;
            }
        }
        Ok(())
    }

    /// Waits until no job uses the keyspace's present runs, and runs what `choose` picks on this
    /// thread. `choose` also gets the index of the newest of those runs. Returns whether it picked
    /// anything. A failure loses nothing, so it does not stop writes.
    fn compact_once(
        &self,
        id: KeyspaceId,
        choose: impl FnOnce(&Planner<'_>, &KeyspaceEntry, usize) -> Option<Compaction>,
    ) -> Result<bool> {
        self.check_writable()?;
        let entry = || self.catalog.load().keyspaces.get(&id).cloned();
        let mut board = self.board.lock();
        let wanted: Vec<u64> =
            entry().iter().flat_map(|entry| &entry.tree.runs).map(|run| run.id).collect();
        board.reserved.extend(&wanted);
        let waited = self
            .wait_until(&mut board, |board| !wanted.iter().any(|run| board.claimed.contains(run)));
        for run in &wanted {
            // Another caller may have reserved the same run, so only one entry goes.
            if let Some(place) = board.reserved.iter().position(|reserved| reserved == run) {
                board.reserved.swap_remove(place);
            }
        }
        self.board_changed.notify_all();
        waited?;
        self.check_open()?;
        let job = entry().and_then(|entry| {
            let first = entry.tree.runs.iter().position(|run| wanted.contains(&run.id))?;
            choose(&self.planner(&board.claimed, true), &entry, first)
        });
        let Some(job) = job else {
            return Ok(false);
        };
        let job = Compaction { threads: self.options.environment.threads_for_one_job(), ..job };
        let outcome = self.run_job(&mut board, Job::Compact(job), |error| error);
        self.run_job(&mut board, Job::Sweep, |error| error)?;
        outcome.map(|()| true)
    }

    /// Hears from a scan that passed many dead rows.
    #[cold]
    pub fn note_skipped_rows(&self, space: &Space, more: SkippedRows) {
        if self.folder.is_inherited() {
            return;
        }
        let buffered_keys: u64 =
            space.view().buffers.iter().map(|buffer| buffer.memtable.keys()).sum();
        let mut skipped = space.skipped_rows.lock();
        let jobs_before = skipped.in_tables / SKIPPED_ROWS_PER_JOB;
        skipped.add(more);
        if skipped.in_memory >= SKIPPED_ROWS_PER_JOB.max(buffered_keys * 8) {
            skipped.in_memory = 0;
            self.flush_wanted.store(true, Relaxed);
        }
        if skipped.in_tables / SKIPPED_ROWS_PER_JOB > jobs_before {
            // A missed signal only leaves the job to the next tick.
            self.board_changed.notify_all();
        }
    }
}
