//! What the holder of the write lock can do.

use std::sync::Arc;

use seekless_sstable::Timestamp;
use seekless_wal::Urgency;

use super::{Effect, MergeReads, Op, Subscription, WriteBatch, Writer, WriterState};
use crate::base::limits::{MAX_BATCH_BYTES, check_size};
use crate::catalog::{KeyspaceState, View};
use crate::read::{Beginning, FixedTime, Reader};
use crate::{Durability, Result};

/// A larger record buffer is freed after use.
const MAX_KEPT_RECORD_BYTES: usize = 4 << 20;

/// The right to write. While it is held, nothing else is written.
pub(super) struct LockedWriter<'a> {
    writer: &'a Writer,
    pub state: &'a mut WriterState,
    durability: Durability,
    effect: Effect,
    /// The one time of all its reads, once one has needed it.
    time: Option<Arc<FixedTime>>,
    /// Set if its writes take effect at an earlier moment, since which nothing has been written.
    beginning: Option<Arc<Beginning>>,
    /// The subscriptions that were given a change, to wake once it is visible.
    notified: Vec<Arc<Subscription>>,
}

impl<'a> LockedWriter<'a> {
    #[inline]
    pub fn new(
        writer: &'a Writer,
        state: &'a mut WriterState,
        durability: Durability,
        effect: Effect,
    ) -> Self {
        Self {
            writer,
            state,
            durability,
            effect,
            time: None,
            beginning: None,
            notified: Vec::new(),
        }
    }

    #[inline]
    pub fn into_notified(self) -> Vec<Arc<Subscription>> {
        self.notified
    }

    /// Reads every write so far, including those that still wait for their sync.
    pub fn latest<'r>(&mut self, keyspace: &'r Arc<KeyspaceState>) -> Reader<'r>
    where
        'a: 'r,
    {
        let reader = Reader::at(&self.writer.store, keyspace, self.state.memtables.last_seq);
        let reader = Reader { time: self.time.take(), ..reader }.at_one_time();
        self.time.clone_from(&reader.time);
        match self.beginning.as_ref().and_then(|beginning| beginning.pinned.get(&keyspace.id)) {
            Some(pinned) => {
                let mut view = View::clone(pinned);
                view.settings = reader.view.settings.clone();
                reader.through(Arc::new(view))
            }
            None => reader,
        }
    }

    /// Makes its merges take effect at `beginning`, on values that may have expired since.
    pub fn stand_at(&mut self, beginning: &Arc<Beginning>) {
        self.time = Some(FixedTime::new(beginning.now));
        self.beginning = Some(beginning.clone());
    }

    /// The time at which its writes take effect.
    pub fn now(&mut self) -> Timestamp {
        self.time.get_or_insert_with(|| FixedTime::new(self.writer.store.clock().now())).now()
    }

    #[inline]
    pub fn append_one(
        &mut self,
        keyspace: &Arc<KeyspaceState>,
        op: &Op<'_>,
        reads: &MergeReads,
    ) -> Result<()> {
        // The memtable's cache miss then overlaps the append to the log.
        self.state.memtables.prefetch(op);
        let mut record = std::mem::take(&mut self.state.record);
        record.clear();
        op.encode(&mut record);
        let outcome =
            self.append(std::slice::from_ref(keyspace), &record, op.is_merge().then_some(reads));
        if record.capacity() <= MAX_KEPT_RECORD_BYTES {
            self.state.record = record;
        }
        outcome
    }

    pub fn append_batch(&mut self, batch: &WriteBatch, reads: &MergeReads) -> Result<()> {
        let Some(first) = Op::all_in(&batch.record).next() else {
            return Ok(());
        };
        self.state.memtables.prefetch(&first);
        self.append(&batch.keyspaces, &batch.record, batch.has_merges.then_some(reads))
    }

    /// Logs `record`, and applies it to the memtables of `keyspaces`, which are sorted by id. The
    /// `merge_reads` are given if it has merges.
    #[inline]
    fn append(
        &mut self,
        keyspaces: &[Arc<KeyspaceState>],
        record: &[u8],
        merge_reads: Option<&MergeReads>,
    ) -> Result<()> {
        keyspaces.iter().try_for_each(|keyspace| keyspace.check())?;
        let folded =
            merge_reads.map(|reads| self.fold_merges(keyspaces, record, reads)).transpose()?;
        let record = folded.as_deref().unwrap_or(record);
        check_size("batch", record.len(), MAX_BATCH_BYTES)?;

        let Writer { store, wal, watchers, credit, .. } = self.writer;
        let memtables = &mut self.state.memtables;
        let urgency = match self.durability {
            Durability::PowerLoss => Urgency::SyncFollows,
            Durability::ProcessCrash => Urgency::Relaxed,
        };
        let ticket = wal.append(record, urgency).or_else(|error| {
            credit.cancel();
            let may_use_reserve = error.is_disk_full() && self.effect != Effect::Adds;
            if may_use_reserve && store.folder.release_reserve() {
                wal.append(record, urgency)
            } else {
                Err(error)
            }
        })?;

        let first_seq = memtables.last_seq + 1;
        for op in Op::all_in(record) {
            memtables.apply(&op, || store.snapshots.horizon().within_batch(first_seq));
        }
        keyspaces.iter().for_each(|keyspace| memtables.add_to_view(keyspace));
        // Only the lock's holder changes these, so they need no atomic addition.
        store.totals.logged_bytes.set(store.totals.logged_bytes.get() + record.len() as u64);
        store.totals.active_memtable_bytes.set(memtables.size_bytes as u64);
        if urgency == Urgency::SyncFollows {
            self.state.last_sync_request = Some((ticket, memtables.last_seq));
        }
        if watchers.has_any() {
            watchers.tell_of_record(record, first_seq, &mut self.notified);
        }
        if !self.state.validations.is_empty() {
            self.state.tell_validations(|reads| Op::all_in(record).any(|op| op.writes_to(reads)));
        }
        Ok(())
    }
}
