use std::time::SystemTime;

use seekless_sstable::Timestamp;

use crate::base::clock::{to_system_time, to_timestamp};

/// When a key expires. Times are kept in whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// It stays until it is deleted.
    Never,
    /// It is absent from this time on.
    At(SystemTime),
}

impl Expiry {
    pub(super) fn of(expires_at: Option<Timestamp>) -> Self {
        expires_at.map_or(Self::Never, |time| Self::At(to_system_time(time)))
    }

    pub(super) fn timestamp(self) -> Option<Timestamp> {
        match self {
            Self::Never => None,
            Self::At(time) => Some(to_timestamp(time)),
        }
    }
}
