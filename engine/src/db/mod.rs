//! An open database as a whole: opening and closing it, and work on all its files.
//!
//! Locks are taken in this order: the write lock, the catalog's, the scheduler's, and then any that
//! a single value has for itself. A get takes none of them.

mod checkpoint;
mod close;
mod follower;
mod keyspaces;
mod load;
mod logs;
mod new_database;
mod open;
mod salvage;
mod stats;
mod verify;

use std::sync::Arc;

pub(crate) use checkpoint::checkpoint;
pub(crate) use close::close;
pub(crate) use keyspaces::{drop_keyspace, keyspace};
pub(crate) use open::open;
pub(crate) use salvage::salvage;
pub use salvage::{Loss, SalvageReport};
pub(crate) use stats::stats;
pub use stats::{FilterStats, KeyspaceStats, RunStats, Stats, TableStats};
pub(crate) use verify::verify;

use crate::Result;
use crate::base::sync::Mutex;
use crate::catalog::Store;
use crate::write::Writer;
use follower::Follower;

/// The parts of an open database. Only handles hold it, and dropping the last closes it.
pub(crate) struct Engine {
    pub store: Arc<Store>,
    role: Role,
    /// Held while it closes, so that a second caller returns only once the folder is free.
    closing: Mutex<()>,
}

/// Where new data comes from.
pub(crate) enum Role {
    Writer(Arc<Writer>),
    /// A read-only handle.
    Follower(Box<Follower>),
}

impl Engine {
    /// Fails in a forked child, which may take none of the parts' locks.
    #[inline]
    pub fn role(&self) -> Result<&Role> {
        self.store.status.check_not_inherited()?;
        Ok(&self.role)
    }

    #[inline]
    pub fn writer(&self) -> Result<&Writer> {
        match self.role()? {
            Role::Writer(writer) => Ok(writer),
            Role::Follower(_) => {
                self.store.status.check_open().and(Err(self.store.status.read_only()))
            }
        }
    }
}
