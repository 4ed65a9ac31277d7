//! Reading the batches of the logs in order, and counting their positions.

use std::sync::Arc;

use seekless_sstable::{Malformed, Seq};
use seekless_wal::Position;

use super::commit::{Commit, Content};
use super::cursor::LogCursor;
use super::outline::{ListedLog, Outline};
use crate::Result;
use crate::fs::Folder;
use crate::write::Op;

/// Where a reader stops.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// At the first record that the manifest does not show to be durable, from this place on.
    SyncedTo(Position),
    EndOfLog,
}

pub(super) struct BatchReader {
    log: ListedLog,
    cursor: LogCursor,
    /// The position before the cursor.
    pub seq: Seq,
}

impl BatchReader {
    /// A reader that will come to the first write after `seq`. It is `None` while there is no log.
    pub fn start(folder: &Arc<Folder>, outline: &Outline, seq: Seq) -> Result<Option<Self>> {
        let Some(log) = outline.log_to_start_in(seq) else {
            return Ok(None);
        };
        Ok(Some(Self { log, cursor: LogCursor::open(folder, log.file)?, seq: log.start_seq }))
    }

    /// The same reader under a newer manifest, unless that has forgotten where it is.
    pub fn carried_over(self, outline: &Outline) -> Option<Self> {
        let log = outline.log(self.log.file)?;
        (self.seq >= outline.history.oldest_seq).then_some(Self { log, ..self })
    }

    /// The next batch whose position is past `after`.
    #[inline]
    pub fn next(
        &mut self,
        folder: &Arc<Folder>,
        outline: &Outline,
        after: Seq,
        limit: Limit,
    ) -> Result<Option<Commit>> {
        loop {
            self.seq = outline.history.skip_events(self.seq.max(self.log.start_seq));
            let place = self.cursor.place();
            if self.log.size_bytes.is_none_or(|size_bytes| place.offset < size_bytes)
                && self.log.end_seq.is_none_or(|end_seq| self.seq < end_seq)
            {
                let is_durable = self.log.size_bytes.is_some()
                    || self.seq < outline.last_seq
                    || matches!(limit, Limit::SyncedTo(synced_to) if place < synced_to);
                if !is_durable && matches!(limit, Limit::SyncedTo(_)) {
                    return Ok(None);
                }
                let record = match self.cursor.peek()? {
                    Some(record) => record,
                    None if is_durable => {
                        return Err(self.cursor.damage("a synced log record is damaged"));
                    }
                    None => return Ok(None),
                };
                if !record.is_end {
                    let commit = self.count(self.cursor.payload(record), outline, after)?;
                    self.cursor.pass(record);
                    self.seq += commit.writes;
                    match commit.if_wanted {
                        Some(commit) => return Ok(Some(commit)),
                        None => continue,
                    }
                }
            }
            let Some(log) = outline.log_from(place.segment + 1) else {
                return Ok(None);
            };
            self.cursor = LogCursor::open(folder, log.file)?;
            self.log = log;
        }
    }

    #[inline]
    fn count(&self, payload: &[u8], outline: &Outline, after: Seq) -> Result<Counted> {
        Op::check_record(payload, outline.next_keyspace_id)
            .map_err(|Malformed(reason)| self.cursor.damage(reason))?;
        let mut writes = 0;
        for op in Op::all_in(payload) {
            if !outline.keyspaces.contains_key(&op.keyspace()) {
                return Err(self.cursor.damage("a write names an unknown keyspace"));
            }
            writes += 1;
        }
        if writes == 0 || self.seq + writes <= after {
            return Ok(Counted { writes, if_wanted: None });
        }
        if self.seq > after {
            return Err(self.cursor.damage("the logs lack commits that the manifest counts"));
        }
        let commit = Commit {
            previous: self.seq,
            position: self.seq + writes,
            content: Content::Batch(payload.to_vec()),
            keyspaces: outline.keyspaces.clone(),
        };
        Ok(Counted { writes, if_wanted: Some(commit) })
    }
}

/// One record. A mark has no writes.
struct Counted {
    writes: u64,
    if_wanted: Option<Commit>,
}
