//! Which files and memtables make up the database at each moment.
//!
//! Nothing here changes in place. A flush or a compaction makes a new [`Catalog`], stores it as
//! the manifest, and gives each keyspace a new [`View`]. Readers keep whatever view they have.

mod backlog;
mod contents;
mod current;
mod dead_rows;
mod files;
mod filter_quality;
mod history;
mod levels;
mod manifest;
mod open_scans;
mod pinned;
mod run;
mod settings;
mod slice;
mod snapshots;
mod store;
mod tree;
mod view;

pub(crate) use contents::{Catalog, KeyspaceEntry};
pub(crate) use current::CurrentCatalog;
pub(crate) use dead_rows::{DEAD_ROWS_PER_JOB, DeadRows};
pub(crate) use files::{LiveTable, LiveValues, TableFile};
pub use filter_quality::FilterKind;
pub(crate) use filter_quality::{FilterQuality, over_bound};
pub(crate) use history::{Event, EventKind, History};
pub(crate) use levels::{Cover, Levels};
pub(crate) use manifest::{KeyspaceRecord, Manifest, RunRecord, TableRecord};
pub(crate) use open_scans::{MovableScan, OpenScans};
pub(crate) use pinned::PinnedMemtables;
pub(crate) use run::Run;
pub use settings::DEFAULT_KEYSPACE;
pub(crate) use settings::{KeyspaceId, Settings, StoredSettings};
pub(crate) use slice::TableSlice;
pub(crate) use snapshots::{Horizon, SnapshotKind, Snapshots};
pub(crate) use store::{DiskRoom, Store};
pub(crate) use tree::{Tree, UsedValues, read_error};
pub(crate) use view::{KeyspaceState, View};
