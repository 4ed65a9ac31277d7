use std::time::SystemTime;

use seekless_sstable::{Bytes, Kind};

use crate::base::clock::to_system_time;
use crate::write::Op;

/// One committed change, as a [`Watcher`](crate::Watcher) or a [`Feed`](crate::Feed) sees it. Expiry
/// and compaction filters send none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A key was given a value. A merge may also arrive as this, with the whole merged value.
    Put {
        /// The key.
        key: Bytes,
        /// Its value.
        value: Bytes,
        /// When the value expires, if it does.
        expires_at: Option<SystemTime>,
    },
    /// An operand was merged into a key's value.
    Merge {
        /// The key.
        key: Bytes,
        /// The operand.
        operand: Bytes,
    },
    /// A key was deleted.
    Delete {
        /// The key.
        key: Bytes,
    },
    /// A range that overlaps the watched keys was deleted.
    DeleteRange {
        /// The first key of the range.
        start: Bytes,
        /// The first key past the range, if it has an end.
        end: Option<Bytes>,
    },
    /// The keyspace was dropped. Only a feed gives this, since a watcher ends there.
    DropKeyspace,
    /// An ingest or a bulk load may have changed watched keys. Read them again.
    Ingest,
    /// The watcher fell behind, and changes are missing here. Read the watched keys again.
    Lagged {
        /// How many changes.
        missed: u64,
    },
}

#[inline]
pub(crate) fn change_for(op: &Op<'_>) -> Change {
    match op {
        Op::Row(_, key, version) => {
            // It was made here or has passed `check_record`, so only failing memory leads here.
            let Ok(bytes) = op.value() else {
                return Change::Lagged { missed: 1 };
            };
            let key = (*key).into();
            match version.kind {
                Kind::Put => Change::Put {
                    key,
                    value: bytes,
                    expires_at: version.expires_at.map(to_system_time),
                },
                Kind::Delete => Change::Delete { key },
                Kind::Merge => Change::Merge { key, operand: bytes },
            }
        }
        Op::DeleteRange(_, range) => {
            Change::DeleteRange { start: range.start.clone(), end: range.end.key().map(Into::into) }
        }
    }
}
