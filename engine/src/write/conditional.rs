//! Writes that are made only if some reads still hold: transactions, and compare-and-swap.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seekless_sstable::Bytes;

use super::{Hold, LockedWriter, MergeReads, Op, Scope, WriteBatch, Writer, WriterState};
use crate::catalog::KeyspaceState;
use crate::read::{Beginning, EarlyRead, Premises, ReadSet, Reader};
use crate::{Durability, Error, Result};

/// A transaction that checks its reads outside the write lock. That covers the writes so far, and
/// each later writer checks its own write against them.
pub(super) struct Validation {
    reads: Arc<ReadSet>,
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
    /// Writes `batch`, or fails with `Conflict` if any of the sorted `reads` would now give something
    /// else. A transaction that has a `hold` gives it up once its writes are in the log.
    ///
    /// An `exclusive` one takes its place in the order at its beginning, if nothing has been
    /// written since. What has expired meanwhile is then no conflict.
    pub fn commit_transaction(
        &self,
        reads: &Arc<ReadSet>,
        batch: &WriteBatch,
        durability: Durability,
        hold: Option<&Hold<'_>>,
        exclusive: Option<&Arc<Beginning>>,
    ) -> Result<()> {
        self.admit(&batch.keyspaces, batch.record.len(), batch.effect)?;
        let merge_reads = MergeReads::of_batch(&self.store, batch);
        let can_change_unwritten = reads.premises().is_some();
        // Under the lock, only what has happened since these were taken is left to check.
        let checked = if exclusive.is_some() || reads.is_quick_to_check() {
            None
        } else {
            Some(self.validate_early(reads)?)
        };

        let still_holds = |lock: &mut LockedWriter<'_>| {
            reads.check_keyspaces_exist()?;
            let has_writes = lock.state.memtables.last_seq > reads.seq;
            let stands = |beginning: &&Arc<Beginning>| !beginning.has_lapsed.load(Relaxed);
            if let Some(beginning) = exclusive.filter(|_| !has_writes).filter(stands) {
                lock.stand_at(beginning);
                return Ok(true);
            }
            let is_overwritten = match &checked {
                Some((validation, _)) => {
                    lock.state.validations.retain(|other| !Arc::ptr_eq(other, validation));
                    validation.is_overwritten.load(Relaxed)
                }
                None => has_writes && reads.is_overwritten()?,
            };
            let has_same_tables =
                checked.iter().flat_map(|(_, premises)| premises).any(Premises::has_same_tables);
            let has_changed_unwritten = can_change_unwritten
                && (!reads.time.is_valid_at(lock.now())
                    || (!has_same_tables && reads.is_changed_by_filter(&self.store)));
            Ok(!is_overwritten && !has_changed_unwritten)
        };
        // The flight starts after the wait, or the hold's transaction could wait for it in turn.
        let state = self.lock_unless_held(|| Scope::of_writes(Op::all_in(&batch.record)))?;
        self.commits_in_flight.during(reads.premises(), || {
            self.write_locked(state, durability, batch.effect, |lock| {
                hold.inspect(|hold| hold.release(lock.state));
                if !still_holds(lock)? {
                    self.store.totals.conflicts.add(1);
                    return Err(Error::Conflict);
                }
                lock.append_batch(batch, &merge_reads)
            })
        })
    }

    /// Checks the reads against all that has happened so far. Also returns the tables that it went by.
    fn validate_early(&self, reads: &Arc<ReadSet>) -> Result<(Arc<Validation>, Option<Premises>)> {
        let validation =
            Arc::new(Validation { reads: reads.clone(), is_overwritten: AtomicBool::new(false) });
        let mut state = self.lock()?;
        state.validations.push(validation.clone());
        let has_writes = state.memtables.last_seq > reads.seq;
        drop(state);
        let premises = reads.premises();
        if (has_writes && reads.is_overwritten()?) || reads.is_changed_by_filter(&self.store) {
            validation.is_overwritten.store(true, Relaxed);
        }
        Ok((validation, premises))
    }

    /// Makes the write `op` to `key` if its value is `expected`, or else gives the value.
    pub fn compare_and_swap(
        &self,
        keyspace: &Arc<KeyspaceState>,
        key: &[u8],
        expected: Option<&[u8]>,
        op: &Op<'_>,
        durability: Durability,
    ) -> Result<std::result::Result<(), Option<Bytes>>> {
        self.store.status.check_writable()?;
        self.admit(std::slice::from_ref(keyspace), op.max_encoded_len(), op.effect())?;
        let reader = Reader::now(&self.store, keyspace).at_one_time();
        let early = EarlyRead::new(&reader, key, true)?;
        let premises = reader.time.clone().map(|time| Premises { time, tree_versions: Vec::new() });
        drop(reader);
        let state = self.lock_unless_held(|| Scope::of_writes([op.clone()]))?;
        self.commits_in_flight.during(premises, || {
            self.write_locked(state, durability, op.effect(), |lock| {
                let latest = lock.latest(keyspace);
                // If the key has just been written or flushed, it is still in memory.
                let found = if early.is_current(key, &latest) {
                    early.value.filter(|_| early.resolution.exists)
                } else {
                    latest.get(key)?
                };
                if found.as_deref() != expected {
                    return Ok(Err(found));
                }
                lock.append_one(keyspace, op, &MergeReads::default()).map(Ok)
            })
        })
    }
}
