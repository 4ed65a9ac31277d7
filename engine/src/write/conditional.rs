//! Writes that are made only if some reads still hold: transactions, and compare-and-swap.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{LockedWriter, MergeReads, Op, WriteBatch, Writer, WriterState};
use crate::catalog::KeyspaceState;
use crate::read::{EarlyRead, Premises, ReadSet, Reader};
use crate::{Durability, Error, Result};

/// A transaction that checks its reads outside the write lock. That covers the writes so far, and
/// each later writer checks its own write against them.
pub(super) struct Validation {
    reads: ReadSet,
    is_overwritten: AtomicBool,
}

impl WriterState {
    /// Marks the validations for whose reads `is_written` is true, and forgets those that are over.
    pub(super) fn tell_validations(&mut self, is_written: impl Fn(&ReadSet) -> bool) {
        self.validations.retain(|validation| Arc::strong_count(validation) > 1);
        for validation in self.validations.iter().filter(|one| is_written(&one.reads)) {
            validation.is_overwritten.store(true, Relaxed);
        }
    }
}

impl Writer {
    /// Writes `batch`, or fails with `Conflict` if any of `reads` would now give something else.
    pub fn commit_transaction(
        &self,
        mut reads: ReadSet,
        batch: &WriteBatch,
        durability: Durability,
    ) -> Result<()> {
        self.admit(&batch.keyspaces, batch.record.len(), batch.effect)?;
        reads.sort();
        let merge_reads = MergeReads::of_batch(&self.store, batch);
        let validation = Arc::new(Validation { reads, is_overwritten: AtomicBool::new(false) });
        let reads = &validation.reads;
        let can_change_unwritten = reads.premises().is_some();
        // Under the lock, only what has happened since these were taken is left to check.
        let checked =
            if reads.is_quick_to_check() { None } else { Some(self.validate_early(&validation)?) };

        let still_holds = |lock: &mut LockedWriter<'_>| {
            lock.state.validations.retain(|other| !Arc::ptr_eq(other, &validation));
            reads.check_keyspaces_exist()?;
            let is_overwritten = match &checked {
                Some(_) => validation.is_overwritten.load(Relaxed),
                None => lock.state.memtables.last_seq > reads.seq && reads.is_overwritten()?,
            };
            let has_same_tables = checked.iter().flatten().any(Premises::has_same_tables);
            let has_changed_unwritten = can_change_unwritten
                && (!reads.time.is_valid_at(lock.now())
                    || (!has_same_tables && reads.is_changed_by_filter(&self.store)));
            Ok(!is_overwritten && !has_changed_unwritten)
        };
        self.commits_in_flight.during(reads.premises(), || {
            self.write(durability, batch.effect, |lock| {
                if !still_holds(lock)? {
                    return Err(Error::Conflict);
                }
                lock.append_batch(batch, &merge_reads)
            })
        })
    }

    /// Checks the reads against all that has happened so far. Returns the tables that it went by.
    fn validate_early(&self, validation: &Arc<Validation>) -> Result<Option<Premises>> {
        let reads = &validation.reads;
        let mut state = self.lock()?;
        state.validations.push(validation.clone());
        let has_writes = state.memtables.last_seq > reads.seq;
        drop(state);
        let premises = reads.premises();
        if (has_writes && reads.is_overwritten()?) || reads.is_changed_by_filter(&self.store) {
            validation.is_overwritten.store(true, Relaxed);
        }
        Ok(premises)
    }

    /// Makes the write `op` to `key` if its value is `expected`, and returns whether it did.
    pub fn compare_and_swap(
        &self,
        keyspace: &Arc<KeyspaceState>,
        key: &[u8],
        expected: Option<&[u8]>,
        op: &Op<'_>,
    ) -> Result<bool> {
        self.store.status.check_writable()?;
        self.admit(std::slice::from_ref(keyspace), op.max_encoded_len(), op.effect())?;
        let reader = Reader::now(&self.store, keyspace).at_one_time();
        let early = EarlyRead::new(&reader, key, true)?;
        let premises = reader.time.clone().map(|time| Premises { time, tree_versions: Vec::new() });
        drop(reader);
        self.commits_in_flight.during(premises, || {
            self.write(self.store.options.durability, op.effect(), |lock| {
                let latest = lock.latest(keyspace);
                // If the key has just been written or flushed, it is still in memory.
                let is_expected = if early.is_current(key, &latest) {
                    early.found() == expected
                } else {
                    latest.get(key)?.as_deref() == expected
                };
                if is_expected {
                    lock.append_one(keyspace, op, &MergeReads::default())?;
                }
                Ok(is_expected)
            })
        })
    }
}
