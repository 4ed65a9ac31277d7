//! The write-ahead log of seekless: checked records, group commit and replay.
//!
//! A log is a series of *segments*, one file each. [`Log`] appends to the newest and lets
//! concurrent writers share a sync. [`replay`] reads segments back and tells a torn tail, which a
//! crash may leave, from damage to bytes that were already synced. [`probe`] reads one record at a
//! time, to follow a log that is being written.
//!
//! This crate opens no file: it writes through [`SegmentFile`] and reads from byte slices.

mod format;
mod log;
mod probe;
mod replay;

pub use format::{MAX_PAYLOAD_BYTES, RECORD_HEADER_BYTES, SEGMENT_HEADER_BYTES, SegmentId};
pub use log::{Log, Segment, SegmentFile, SyncFile, Ticket, Urgency, WriteError, is_disk_full};
pub use probe::{Extent, Probe, probe};
pub use replay::{Fault, Position, Record, Replay, ReplayError, replay};
