//! Whether a database takes writes at full speed, and if not, why.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Engine, Role};
use crate::Error;
use crate::base::waits::Delay;
use crate::catalog::{KeyspaceState, Store};

/// A writer that only passes a place where it could wait is gone again sooner than this.
const PATIENCE: Duration = Duration::from_millis(10);

/// The state of a database's writes, from [`Db::health`](crate::Db::health). Of several that hold, it
/// is the gravest. `Display` says it in a sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Health {
    /// Nothing holds writes back.
    Healthy,
    /// The handle is read-only, and knows nothing of the writer's health.
    ReadOnly,
    /// Writers are being held back, or were within the last second. This passes by itself.
    Slowed(Slowdown),
    /// Writes that add data are refused or soon will be, or a flush or a compaction has no room.
    /// Deletes work, and writes resume by themselves once there is room.
    WaitingForDiskSpace {
        /// What the disk has left, if it says.
        free_bytes: Option<u64>,
    },
    /// Writes fail until the database is opened again.
    Stopped {
        /// The first failure, or [`Error::Closed`].
        cause: Error,
    },
}

/// What holds writers back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slowdown {
    /// A sync of the log has taken over a second.
    SlowSync,
    /// Memtables fill faster than they are flushed.
    Flush,
    /// A keyspace gains runs faster than they are merged. Only its own writers wait.
    TooManyRuns {
        /// Its name.
        keyspace: String,
    },
    /// A keyspace gains garbage faster than it is removed. Only its own writers wait.
    TooMuchGarbage {
        /// Its name.
        keyspace: String,
    },
    /// The write buffer that it [shares](crate::Resources) with other databases is full.
    SharedWriteBuffer,
}

impl Health {
    /// Whether a put can be expected to succeed, if perhaps slowly.
    pub fn accepts_writes(&self) -> bool {
        matches!(self, Self::Healthy | Self::Slowed(_))
    }
}

pub(crate) fn health(engine: &Engine) -> Health {
    let store = &engine.store;
    let writer = match store.status.check_open().and_then(|()| engine.role()) {
        Ok(Role::Writer(writer)) => writer,
        Ok(Role::Follower(_)) => return Health::ReadOnly,
        Err(cause) => return Health::Stopped { cause },
    };
    // An idle writer would find out only at its next write.
    if let Err(lost) = store.folder.check_ownership_if_due() {
        store.status.stop_writes(lost);
    }
    if let Some(cause) = store.status.failure() {
        return Health::Stopped { cause: cause.clone() };
    }
    let room = store.disk_room();
    if writer.scheduler.waits_for_disk_room() || room.is_some_and(|room| room.is_short()) {
        return Health::WaitingForDiskSpace { free_bytes: room.map(|room| room.free_bytes) };
    }
    slowdown(store).map_or(Health::Healthy, Health::Slowed)
}

fn slowdown(store: &Store) -> Option<Slowdown> {
    let is_current = |delay: &Delay| delay.is_current(store.clock(), PATIENCE);
    if store.folder.log_syncs.are_slow(store.clock()) {
        Some(Slowdown::SlowSync)
    } else if is_current(&store.totals.compaction_delay) {
        let has_garbage =
            |keyspace: &KeyspaceState| keyspace.backlog.has_too_much_garbage.load(Relaxed);
        let catalog = store.catalog.get();
        let keyspaces = catalog.keyspaces.values().map(|entry| &entry.state);
        let worst =
            keyspaces.max_by_key(|one| (has_garbage(one), one.backlog.runs.load(Relaxed)))?;
        let keyspace = worst.name.clone();
        Some(if has_garbage(worst) {
            Slowdown::TooMuchGarbage { keyspace }
        } else {
            Slowdown::TooManyRuns { keyspace }
        })
    } else if is_current(&store.totals.budget_delay) {
        Some(Slowdown::SharedWriteBuffer)
    } else {
        is_current(&store.totals.flush_delay).then_some(Slowdown::Flush)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Healthy => f.write_str("healthy"),
            Self::ReadOnly => f.write_str("read-only"),
            Self::Slowed(cause) => write!(f, "writes are slowed, because {cause}"),
            Self::WaitingForDiskSpace { free_bytes: Some(bytes) } => {
                write!(f, "writes wait for disk space, with {bytes} bytes free")
            }
            Self::WaitingForDiskSpace { free_bytes: None } => {
                f.write_str("writes wait for disk space")
            }
            Self::Stopped { cause } => write!(f, "writes are stopped, because {cause}"),
        }
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SlowSync => f.write_str("a sync of the log has taken over a second"),
            Self::Flush => f.write_str("memtables fill faster than they are flushed"),
            Self::TooManyRuns { keyspace } => write!(f, "keyspace {keyspace:?} has too many runs"),
            Self::TooMuchGarbage { keyspace } => {
                write!(f, "keyspace {keyspace:?} has too much garbage")
            }
            Self::SharedWriteBuffer => f.write_str("the shared write buffer is full"),
        }
    }
}
