//! The names of a vault's files. Anything else in its folder is someone else's.

use std::fmt;

use seekless_sstable::FileId;
use seekless_sstable::encoding::COUNT_LIMIT;

use crate::fs::{FileKind, FileName};

/// Every file is written under this name, and renamed once it is whole and synced.
pub(super) const DRAFT: &str = "seekless.draft";

/// A table or a value file in a vault. Its name says what it holds, so no name is ever used for
/// other bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DataName {
    /// What it is called in a database.
    pub original: FileName,
    pub id: FileId,
    pub digest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum VaultName {
    Data(DataName),
    /// The record of the backup with this id.
    Record(u64),
    /// What is left of the newest backup once it is deleted, so that its id is not used again.
    Deleted(u64),
}

impl VaultName {
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let mut fields = stem.split('-');
        let number = fields.next()?.parse().ok().filter(|number| *number < COUNT_LIMIT)?;
        let mut data = |kind: FileKind| {
            let mut hex = || u64::from_str_radix(fields.next()?, 16).ok();
            Some(Self::Data(DataName {
                original: kind.numbered(number),
                id: hex()?,
                digest: hex()?,
            }))
        };
        let parsed = match extension {
            "backup" => Self::Record(number),
            "deleted" => Self::Deleted(number),
            "table" => data(FileKind::Table)?,
            "values" => data(FileKind::Values)?,
            _ => return None,
        };
        (parsed.to_string() == name).then_some(parsed)
    }

    /// The id that this file has taken.
    pub fn backup_id(self) -> Option<u64> {
        match self {
            Self::Record(id) | Self::Deleted(id) => Some(id),
            Self::Data(_) => None,
        }
    }
}

impl fmt::Display for DataName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { original: FileName { number, kind }, id, digest } = self;
        write!(f, "{number:06}-{id:016x}-{digest:016x}.{}", kind.extension())
    }
}

impl fmt::Display for VaultName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(name) => name.fmt(f),
            Self::Record(id) => write!(f, "{id:06}.backup"),
            Self::Deleted(id) => write!(f, "{id:06}.deleted"),
        }
    }
}
