//! Writes.
//!
//! A writer takes its [`Turn`], appends one record to the log and applies it to the memtables,
//! where readers ignore it because its sequence numbers are not yet visible. It then leaves the
//! turn, waits for a sync if it asked for one, and makes its numbers visible.

mod folding;
mod ingest;
mod memtables;
mod op;
mod overlay;
mod rotation;
mod watchers;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use seekless_sstable::{Seq, Timestamp};
use seekless_wal::{Ticket, Urgency};

pub(crate) use memtables::Memtables;
pub(crate) use op::Op;
pub(crate) use overlay::Overlay;
pub(crate) use rotation::Generation;
pub(crate) use watchers::Subscription;
pub(crate) use writes::Writes;

use crate::engine::Engine;
use crate::limits::{MAX_BATCH_BYTES, check_size};
use crate::read::{FixedTime, Reader};
use crate::version::Space;
use crate::{Durability, Result};

/// A larger record buffer is freed after use.
const MAX_KEPT_RECORD_BYTES: usize = 4 << 20;

/// What only the holder of the turn may touch.
#[derive(Default)] // For a database that takes no writes.
pub(crate) struct Writer {
    pub memtables: Memtables,
    /// The last write that asked for a sync, and its last sequence number.
    awaited: Option<(Ticket, Seq)>,
    /// The size of the memtables when writers were last paced.
    paced_at_bytes: usize,
    /// The last sequence number at the last tick, and for how many ticks it has stood.
    quiet: (Seq, u32),
    watchers: Vec<Arc<Subscription>>,
    record: Vec<u8>,
}

impl Writer {
    pub fn new(log: u64, last_seq: Seq) -> Self {
        Self {
            memtables: Memtables::new(log, last_seq),
            awaited: None,
            paced_at_bytes: 0,
            quiet: (last_seq, 0),
            watchers: Vec::new(),
            record: Vec::new(),
        }
    }

    /// Counts a tick, and returns how many in a row have seen no write.
    pub fn count_quiet_tick(&mut self) -> u32 {
        let ((seq, ticks), last_seq) = (self.quiet, self.memtables.last_seq);
        self.quiet = (last_seq, if seq == last_seq { ticks.saturating_add(1) } else { 0 });
        self.quiet.1
    }

    /// The sync that must end before anything written so far may become visible. Writes become
    /// visible in order, so a relaxed write also waits for a durable one before it.
    #[inline]
    fn awaited_sync(&self, engine: &Engine) -> Option<Ticket> {
        let (ticket, seq) = self.awaited?;
        (engine.visible_seq.load(Acquire) < seq).then_some(ticket)
    }
}

/// The right to write. While it is held, nothing else is written.
pub(crate) struct Turn<'a> {
    engine: &'a Engine,
    writer: &'a mut Writer,
    durability: Durability,
    /// The one time of all its reads, once one has needed it.
    time: Option<Arc<FixedTime>>,
    /// The subscriptions that were given a change, to wake once it is visible.
    notified: Vec<Arc<Subscription>>,
}

impl Engine {
    /// Runs `body` in its turn. Returns once all that it wrote or could see is visible.
    #[inline]
    pub fn write<T>(
        &self,
        durability: Durability,
        body: impl FnOnce(&mut Turn<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut writer = self.lock_writer()?;
        self.make_room(&mut writer)?;
        let mut turn = Turn {
            engine: self,
            writer: &mut writer,
            durability,
            time: None,
            notified: Vec::new(),
        };
        let outcome = body(&mut turn);
        let notified = turn.notified;
        let last_seq = writer.memtables.last_seq;
        match writer.awaited_sync(self) {
            None => {
                self.visible_seq.store(last_seq, Release);
                drop(writer);
            }
            Some(ticket) => {
                drop(writer);
                self.publish_after_sync(ticket, last_seq)?;
            }
        }
        notified.iter().for_each(|subscription| subscription.wake());
        self.check_ownership()?;
        outcome
    }

    pub fn publish_after_sync(&self, ticket: Ticket, seq: Seq) -> Result<()> {
        (self.log()?.sync_through(ticket)).map_err(|error| self.log_failed(error))?;
        self.visible_seq.fetch_max(seq, Release);
        Ok(())
    }
}

impl<'a> Turn<'a> {
    /// Reads every write so far, including those that still wait for their sync.
    pub fn latest<'r>(&mut self, space: &'r Arc<Space>) -> Reader<'r>
    where
        'a: 'r,
    {
        let reader = Reader::at(self.engine, space, self.last_seq());
        let reader = Reader { time: self.time.take(), ..reader }.at_one_time();
        self.time.clone_from(&reader.time);
        reader
    }

    /// The time at which its writes take effect.
    pub fn now(&mut self) -> Timestamp {
        self.time.get_or_insert_with(|| FixedTime::new(self.engine.clock().now())).now()
    }

    pub fn last_seq(&self) -> Seq {
        self.writer.memtables.last_seq
    }

    pub fn add_watcher(&mut self, subscription: Arc<Subscription>) {
        self.writer.end_watchers(Subscription::has_ended);
        self.writer.watchers.push(subscription);
    }

    #[inline]
    pub fn commit_one(&mut self, space: &Arc<Space>, op: &Op<'_>) -> Result<()> {
        let mut record = std::mem::take(&mut self.writer.record);
        record.clear();
        op.encode(&mut record);
        let outcome = self.commit(std::slice::from_ref(space), &record, op.is_merge());
        if record.capacity() <= MAX_KEPT_RECORD_BYTES {
            self.writer.record = record;
        }
        outcome
    }

    /// Logs and applies `record`, which writes to `spaces`. They are sorted by id.
    #[inline]
    fn commit(&mut self, spaces: &[Arc<Space>], record: &[u8], has_merges: bool) -> Result<()> {
        spaces.iter().try_for_each(|space| space.check())?;
        let folded;
        let record = match has_merges {
            true => {
                folded = self.fold_merges(spaces, record)?;
                check_size("batch", folded.len(), MAX_BATCH_BYTES)?;
                &folded[..]
            }
            false => record,
        };
        let (engine, writer) = (self.engine, &mut *self.writer);
        // The memtable's cache miss then overlaps the append.
        Op::all_in(record).take(1).for_each(|op| writer.memtables.prefetch(&op));
        let urgency = match self.durability {
            Durability::PowerLoss => Urgency::SyncFollows,
            Durability::ProcessCrash => Urgency::Relaxed,
        };
        let ticket = (engine.log()?.append(record, urgency)).map_err(|e| engine.log_failed(e))?;

        let first_seq = writer.memtables.last_seq + 1;
        for op in Op::all_in(record) {
            writer.memtables.apply(&op, || engine.horizon().within_batch(first_seq));
            if !writer.watchers.is_empty() {
                writer.tell_watchers(&op, first_seq, &mut self.notified);
            }
        }
        spaces.iter().for_each(|space| writer.memtables.show(space));
        if urgency == Urgency::SyncFollows {
            writer.awaited = Some((ticket, writer.memtables.last_seq));
        }
        engine.totals.note_write(record.len(), writer.memtables.size_bytes);
        Ok(())
    }
}
