use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use seekless_sstable as sstable;

use seekless_wal::is_disk_full;

/// The result of anything that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Everything that can go wrong. Each message says what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("cannot {action} {file:?}: {source}; {}", advice_on(r#source))]
    Io {
        /// What was being done, such as `"sync"`.
        action: &'static str,
        /// The file or folder.
        file: PathBuf,
        /// What the system reported. The message includes it, so `Error::source` does not.
        r#source: Arc<io::Error>,
    },

    /// Bytes on disk are not what was written.
    #[error("{file:?} is damaged at offset {offset}: {reason}; restore a backup, or salvage it")]
    Corrupt {
        /// The damaged file.
        file: PathBuf,
        /// Where the damaged part starts.
        offset: u64,
        /// What is wrong with it.
        reason: &'static str,
    },

    /// A newer release wrote the file.
    #[error("{file:?} has format version {version}; open it with a newer release of seekless")]
    UnsupportedFormat {
        /// The file.
        file: PathBuf,
        /// Its format version.
        version: u32,
    },

    /// The folder holds no database, and the options do not allow creating one.
    #[error("there is no database in {folder:?}; check the path")]
    NoDatabase {
        /// The folder.
        folder: PathBuf,
    },

    /// The folder holds another engine's database. Nothing in it was changed.
    #[error("{folder:?} holds a {engine} database; docs/migrating.md shows how to convert it")]
    ForeignDatabase {
        /// The folder.
        folder: PathBuf,
        /// The engine that its files seem to be from.
        engine: &'static str,
    },

    /// The path no longer leads to the open database, or another writer has taken it over.
    #[error("{folder:?} was moved, replaced or taken by another writer while open; open it again")]
    FolderLost {
        /// The path that the database was opened by.
        folder: PathBuf,
    },

    /// The handle was opened in another process, which this one was forked from.
    #[error("{folder:?} was opened before a fork; open a database of this process's own")]
    Forked {
        /// The database's folder.
        folder: PathBuf,
    },

    /// Background work found that its own result breaks a rule of the engine, and did not commit it.
    #[error("{rule}, so the work was not committed; run `verify`, and report this if it passes")]
    Invariant {
        /// What would have been wrong.
        rule: &'static str,
    },

    /// The database is already open for writing, in this process or another.
    #[error("{folder:?} is already open for writing; close it there, or open it read-only")]
    Locked {
        /// The database's folder.
        folder: PathBuf,
    },

    /// A write was asked of a read-only handle.
    #[error("{folder:?} is open read-only; open it without `read_only` to change it")]
    ReadOnly {
        /// The database's folder.
        folder: PathBuf,
    },

    /// The database was closed through another handle.
    #[error("{folder:?} is closed; open it again")]
    Closed {
        /// The database's folder.
        folder: PathBuf,
    },

    /// An earlier failure stopped all writes, so that nothing more is put at risk. Reads go on.
    #[error("writes are stopped until the database is reopened, because: {cause}")]
    Stopped {
        /// The first failure.
        cause: Box<Error>,
    },

    /// Background work panicked, most likely in a merge operator or a compaction filter.
    #[error("background work panicked: {message}; fix the function that panicked")]
    Panicked {
        /// The panic's message.
        message: String,
    },

    /// A key, value, batch or name is past its limit. Nothing was written.
    #[error("the {what} has {bytes} bytes, and the limit is {limit_bytes}; make it smaller")]
    TooLarge {
        /// What was too large, such as `"key"`.
        what: &'static str,
        /// Its size.
        bytes: usize,
        /// The largest size allowed.
        limit_bytes: usize,
    },

    /// An option or an argument cannot be used. Nothing was written.
    #[error("{reason}")]
    InvalidArgument {
        /// What is wrong, and what would be right.
        reason: String,
    },

    /// Something that the transaction read has changed since it began. Nothing was written.
    #[error("the transaction conflicts with a later write; run it again")]
    Conflict,

    /// A feed needs commits that are no longer kept.
    #[error(
        "the commits after position {position} are no longer kept, only those after {oldest}; \
         start again from a checkpoint, and raise `feed_retention_bytes`"
    )]
    PositionLost {
        /// Where the feed is.
        position: u64,
        /// The oldest position that a feed can start from.
        oldest: u64,
    },

    /// A feed has come to an ingest or a bulk load, whose rows are in no log.
    #[error(
        "position {position} is an ingest into {keyspaces:?}, which a feed cannot replay; \
         read those keyspaces again, or start again from a checkpoint"
    )]
    Ingested {
        /// The ingest's own position. A feed can go on from there.
        position: u64,
        /// The names of the keyspaces that it changed.
        keyspaces: Vec<String>,
    },

    /// The keyspace was dropped, or was never made.
    #[error("there is no keyspace {name:?}; create it with `Db::keyspace`")]
    NoKeyspace {
        /// The keyspace's name.
        name: String,
    },

    /// The keyspace's custom merge operator has not been given since the database was opened.
    #[error("keyspace {keyspace:?} needs merge operator {operator:?}; pass it to `keyspace_with`")]
    MissingMergeOperator {
        /// The keyspace's name.
        keyspace: String,
        /// The operator's name.
        operator: String,
    },

    /// A row of a typed keyspace is not of its types.
    #[error(
        "cannot decode key \"{}\" of keyspace {keyspace:?}: {reason}; use the types that wrote it",
        key.escape_ascii()
    )]
    Undecodable {
        /// The keyspace's name.
        keyspace: String,
        /// The row's key, as it is stored.
        key: Vec<u8>,
        /// What is wrong with the key or its value.
        reason: String,
    },

    /// A merge operator refused a value or an operand.
    #[error("merge operator {operator:?} failed: {reason}; put or delete the key to reset it")]
    MergeFailed {
        /// The operator's name.
        operator: String,
        /// What it reported.
        reason: String,
    },
}

/// The [`io::Error`] has the nearest kind and the same message, and can be downcast to the original.
///
/// ```
/// fn is_new(db: &seekless::Db) -> std::io::Result<bool> {
///     Ok(db.is_empty()?)
/// }
/// ```
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match &error {
            Error::Io { source, .. } => source.kind(),
            Error::Corrupt { .. } | Error::Undecodable { .. } | Error::ForeignDatabase { .. } => {
                Kind::InvalidData
            }
            Error::UnsupportedFormat { .. } => Kind::Unsupported,
            Error::NoDatabase { .. } | Error::NoKeyspace { .. } => Kind::NotFound,
            Error::Locked { .. } => Kind::ResourceBusy,
            Error::ReadOnly { .. } => Kind::PermissionDenied,
            Error::TooLarge { .. } | Error::InvalidArgument { .. } => Kind::InvalidInput,
            _ => Kind::Other,
        };
        Self::new(kind, error)
    }
}

fn advice_on(error: &io::Error) -> &'static str {
    if is_disk_full(error) {
        "delete data or free some space, and writes resume by themselves"
    } else {
        "check the path, its permissions and the disk"
    }
}

impl Error {
    /// Whether the disk had no room. Nothing was lost, deletes still work, and other writes do
    /// again once there is room. Only if it was a sync that found no room, as can happen on a network
    /// or a thin volume, have writes [stopped](Self::Stopped).
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_disk_full(source))
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::InvalidArgument { reason }
    }

    #[cold]
    pub(crate) fn io(action: &'static str, file: &Path, source: impl Into<Arc<io::Error>>) -> Self {
        Self::Io { action, file: file.to_owned(), source: source.into() }
    }

    #[cold]
    pub(crate) fn corrupt(file: &Path, offset: u64, reason: &'static str) -> Self {
        Self::Corrupt { file: file.to_owned(), offset, reason }
    }

    /// Names the file in an error from a crate that saw only its bytes.
    #[cold]
    pub(crate) fn in_file(action: &'static str, file: &Path, error: sstable::Error) -> Self {
        match error {
            sstable::Error::Io(source) => Self::io(action, file, source),
            sstable::Error::Corrupt { offset, reason } => Self::corrupt(file, offset, reason),
            sstable::Error::UnsupportedFormat(version) => {
                Self::UnsupportedFormat { file: file.to_owned(), version }
            }
        }
    }

    /// Fails with `Invariant` unless `holds`.
    pub(crate) fn check_invariant(holds: bool, rule: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::Invariant { rule }) }
    }

    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == kind)
    }
}
