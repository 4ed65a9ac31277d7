//! What the manifest says of a database's past: how its commits are numbered, and which of them a
//! feed can still read.
//!
//! A commit's *position* is its last sequence number. Logs store no numbers, so they are counted from
//! the position at which a log starts. An ingest or the drop of a keyspace takes a number and is in no
//! log, so it is listed here as an [`Event`].

use seekless_sstable::encoding::{Parser, put_list, put_varint};
use seekless_sstable::{Malformed, Seq};

use super::{KeyspaceId, StoredSettings};
use crate::base::clock::Clock;
use crate::fs::{FileKind, FileName, FileRef};

/// Each change rewrites the manifest, so no more logs and events than this are kept for a feed.
const MAX_RETAINED_ENTRIES: usize = 16_384;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct History {
    /// Positions compare only under one id. It is zero until a writer of format 2 has opened it.
    pub database_id: u64,
    pub retention_bytes: u64,
    /// Every commit after this position is in the logs or the events.
    pub oldest_seq: Seq,
    /// The position before the first write of the logs that an opening replays.
    pub log_start_seq: Seq,
    /// Flushed logs, oldest first. They are synced, and no opening needs them.
    pub retained_logs: Vec<RetainedLog>,
    /// Oldest first.
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RetainedLog {
    pub file: FileRef,
    /// No record counts from here on.
    pub size_bytes: u64,
    /// The position before its first write. Logs that were flushed together share that of the first.
    pub start_seq: Seq,
}

/// A commit that went to the manifest rather than the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub seq: Seq,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Ingest(Vec<KeyspaceId>),
    /// The settings let a feed name the keyspace in its earlier writes.
    Drop(StoredSettings),
}

impl History {
    /// That of a database that has nothing to tell before `seq`.
    pub fn starting_at(seq: Seq) -> Self {
        Self { oldest_seq: seq, log_start_seq: seq, ..Self::default() }
    }

    /// That of a copy at `seq`, which goes its own way from there.
    pub fn branch(&self, seq: Seq, clock: &dyn Clock) -> Self {
        let mut branch = Self { retention_bytes: self.retention_bytes, ..Self::starting_at(seq) };
        branch.ensure_id(clock);
        branch
    }

    pub fn ensure_id(&mut self, clock: &dyn Clock) {
        if self.database_id == 0 {
            self.database_id = clock.random().max(1);
        }
    }

    pub fn set_retention(&mut self, retention_bytes: u64) {
        self.retention_bytes = retention_bytes;
        self.trim();
    }

    /// The position at the end of the logs that an opening replays, if they hold this many `writes`.
    pub fn position_after(&self, writes: u64) -> Seq {
        let events = self.events.iter().filter(|event| event.seq > self.log_start_seq).count();
        self.log_start_seq + writes + events as u64
    }

    pub fn event_at(&self, seq: Seq) -> Option<&Event> {
        let place = self.events.binary_search_by_key(&seq, |event| event.seq).ok()?;
        Some(&self.events[place])
    }

    /// The position after the events that follow `seq` with no write between them.
    pub fn skip_events(&self, mut seq: Seq) -> Seq {
        while self.event_at(seq + 1).is_some() {
            seq += 1;
        }
        seq
    }

    pub fn retained_bytes(&self) -> u64 {
        self.retained_logs.iter().fold(0, |sum, log| sum.saturating_add(log.size_bytes))
    }

    pub fn retained_names(&self) -> impl Iterator<Item = FileName> {
        self.retained_logs.iter().map(|log| FileKind::Log.numbered(log.file.number))
    }

    pub fn retains(&self, name: FileName) -> bool {
        let place = self.retained_logs.binary_search_by_key(&name.number, |log| log.file.number);
        name.kind == FileKind::Log && place.is_ok()
    }

    pub fn add_event(&mut self, event: Event, are_logs_empty: bool) {
        if are_logs_empty {
            self.log_start_seq = event.seq;
        }
        self.events.push(event);
        self.trim();
    }

    /// Notes that the oldest `logs`, each given with its size, are in tables through `seq`. With a
    /// retention, they must have been synced.
    pub fn add_flushed(&mut self, logs: impl Iterator<Item = (FileRef, u64)>, seq: Seq) {
        let start_seq = self.log_start_seq;
        let logs = logs.map(|(file, size_bytes)| RetainedLog { file, size_bytes, start_seq });
        self.retained_logs.extend(logs);
        self.log_start_seq = start_seq.max(seq);
        self.trim();
    }

    /// Forgets the logs of the oldest flush.
    pub fn release_oldest_logs(&mut self) {
        let after_oldest = self.retained_logs.get(self.oldest_flush().len());
        self.forget_through(after_oldest.map_or(self.log_start_seq, |log| log.start_seq));
    }

    fn trim(&mut self) {
        while !self.retained_logs.is_empty() {
            let sizes = self.retained_logs[self.oldest_flush().len()..].iter();
            let newer_bytes = sizes.fold(0, |sum: u64, log| sum.saturating_add(log.size_bytes));
            if newer_bytes < self.retention_bytes && !self.has_too_many_entries() {
                return;
            }
            self.release_oldest_logs();
        }
        if self.retention_bytes == 0 {
            self.forget_through(self.log_start_seq);
        } else if self.has_too_many_entries() {
            let excess = self.events.len() - MAX_RETAINED_ENTRIES;
            self.forget_through(self.events[excess - 1].seq.min(self.log_start_seq));
        }
    }

    fn oldest_flush(&self) -> &[RetainedLog] {
        self.retained_logs.chunk_by(|a, b| a.start_seq == b.start_seq).next().unwrap_or_default()
    }

    fn has_too_many_entries(&self) -> bool {
        self.retained_logs.len() + self.events.len() > MAX_RETAINED_ENTRIES
    }

    fn forget_through(&mut self, seq: Seq) {
        self.oldest_seq = seq;
        self.retained_logs.retain(|log| seq <= log.start_seq && seq < self.log_start_seq);
        self.events.retain(|event| seq < event.seq);
    }

    pub(super) fn is_consistent(&self, last_seq: Seq) -> bool {
        let starts = self.retained_logs.iter().map(|log| log.start_seq);
        [self.oldest_seq]
            .into_iter()
            .chain(starts)
            .chain([self.log_start_seq, last_seq])
            .is_sorted()
            && self.events.is_sorted_by(|a, b| a.seq < b.seq)
            && self.events.iter().all(|event| self.oldest_seq < event.seq && event.seq <= last_seq)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.database_id.to_le_bytes());
        put_varint(out, self.retention_bytes);
        put_varint(out, self.oldest_seq);
        put_varint(out, self.log_start_seq);
        put_list(out, &self.retained_logs, |out, log| {
            log.file.encode(out);
            put_varint(out, log.size_bytes);
            put_varint(out, log.start_seq);
        });
        put_list(out, &self.events, Event::encode);
    }

    pub(super) fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            database_id: u64::from_le_bytes(parser.array()?),
            retention_bytes: parser.varint()?,
            oldest_seq: parser.count()?,
            log_start_seq: parser.count()?,
            retained_logs: parser.list(|parser| {
                Ok(RetainedLog {
                    file: FileRef::decode(parser)?,
                    size_bytes: parser.count()?,
                    start_seq: parser.count()?,
                })
            })?,
            events: parser.list(Event::decode)?,
        })
    }
}

impl Event {
    const INGEST: u8 = 0;
    const DROP: u8 = 1;

    fn encode(out: &mut Vec<u8>, event: &Self) {
        put_varint(out, event.seq);
        match &event.kind {
            EventKind::Ingest(keyspaces) => {
                out.push(Self::INGEST);
                put_list(out, keyspaces.iter().copied(), put_varint);
            }
            EventKind::Drop(settings) => {
                out.push(Self::DROP);
                settings.encode(out);
            }
        }
    }

    fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        let seq = parser.count()?;
        let kind = match parser.byte()? {
            Self::INGEST => EventKind::Ingest(parser.list(Parser::count)?),
            Self::DROP => EventKind::Drop(StoredSettings::decode(parser)?),
            _ => return Err(Malformed("an event is of an unknown kind")),
        };
        Ok(Self { seq, kind })
    }
}
