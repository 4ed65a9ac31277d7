//! An embeddable LSM-tree key-value engine whose Bloom filters spare the disk.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("data");
//! let db = seekless::Db::open(path)?; // creates the folder if it is missing
//! db.put("apple", "red")?; // on disk when this returns
//! assert_eq!(db.get("apple")?.unwrap(), "red");
//! assert_eq!(db.get("pear")?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Writes go to a log and a memtable, which is flushed to immutable sorted tables. Each table has
//! a Bloom filter in memory, so a get of an absent key almost never touches the disk.
//!
//! | To | Use |
//! |---|---|
//! | open, flush, compact or check a database | [`Db`], [`Options`] |
//! | back up and restore | [`Vault`] |
//! | share threads and memory among databases | [`Resources`] |
//! | read and write keys | [`Keyspace`], which a `Db` derefs to |
//! | scan | [`Iter`], [`Keys`] to read no value, or [`Cursor`] to allocate nothing for each row |
//! | scan, page through or delete a prefix or a range | [`Bounds`] |
//! | write several keys at once | [`Batch`] |
//! | read at one instant | [`Snapshot`] |
//! | read and then write, serializably | [`Transaction`] |
//! | read through either of those, or the live data | [`ReadView`] |
//! | load much data | [`Ingest`] if it is sorted, or else [`BulkLoad`] |
//! | hear of changes | [`Watcher`], or [`Feed`] to resume and miss none |
//! | see whether writes are held back | [`Health`] |
//! | see what the filters do | [`Stats`], [`Explanation`] |
//!
//! Keys and values are bytes, and keys sort bytewise. Every handle is owned, and can be sent to
//! another thread. No input and no bytes on disk cause a panic: they cause an [`Error`].
//!
//! The `typed` feature adds the `typed` module, whose keyspaces encode keys and values for you.
//! The `serde` feature makes the statistics and reports `Serialize`. The `simulation` feature adds
//! the `sim` module, a simulated disk and clock to crash-test a program on. The `metrics` feature
//! adds `Db::report_metrics`.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("seekless needs a 64-bit target, since it maps whole tables into memory");

// The layers, lowest first. Each imports only from those before it.
mod base;

mod fs;

mod memtable;

mod resources;

mod config;

mod catalog;

mod read;

mod compaction;

mod scheduler;

mod write;

mod db;

mod handles;

#[cfg(feature = "typed")]
pub mod typed;

#[cfg(feature = "simulation")]
pub mod sim;

pub use seekless_filter::{LineProbe, Parities};
pub use seekless_sstable::{Bytes, PrefixRule};

pub use base::limits::{MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_VALUE_BYTES};
pub use base::waits::Latency;
pub use base::{Error, Result};
pub use catalog::{DEFAULT_KEYSPACE, FilterKind};
pub use config::{Durability, KeyspaceOptions, MergeOperator, Options, Verdict};
pub use db::{Backup, Commit, Feed, Health, KeyspaceChange, Progress, Slowdown};
pub use db::{FilterStats, KeyspaceStats, Loss, RunStats, SalvageReport, Stats, TableStats};
pub use handles::{
    Batch, Bounds, BulkLoad, Cursor, Db, Expiry, Ingest, Iter, Keys, Keyspace, Live, MaybeValue,
    ReadView, Row, Savepoint, Snapshot, Transaction, Vault, Watcher,
};
pub use read::{Explanation, Outcome, Place, Step};
pub use resources::Resources;
pub use write::Change;
