//! Which files and memtables make up the database at each moment.
//!
//! Nothing here changes in place. A flush or a compaction makes a new [`Catalog`], stores it as
//! the manifest, and gives each keyspace a new [`View`]. Readers keep whatever view they have.

mod catalog;
mod files;
mod manifest;
mod run;
mod settings;
mod snapshots;
mod tree;
mod view;

pub(crate) use catalog::{Catalog, KeyspaceEntry};
pub(crate) use files::{LiveTable, LiveValues, TableFile};
pub(crate) use manifest::{KeyspaceRecord, Manifest, TableRecord};
pub(crate) use run::Run;
pub use settings::DEFAULT_KEYSPACE;
pub(crate) use settings::{KeyspaceId, Settings, StoredSettings};
pub(crate) use snapshots::{Horizon, Snapshots};
pub(crate) use tree::{Tree, read_error};
pub(crate) use view::{Space, View};
