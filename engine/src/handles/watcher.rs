use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::engine::Engine;
use crate::write::Subscription;
use crate::{Bytes, Keyspace, Result};

/// One committed change, as a [`Watcher`] sees it. Expiry and compaction filters send none.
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
    /// An ingest or a bulk load may have changed watched keys. Read them again.
    Ingest,
    /// The watcher fell behind, and changes are missing here. Read the watched keys again.
    Lagged {
        /// How many changes.
        missed: u64,
    },
}

/// The changes to some keys, in the order in which they were committed.
///
/// As an iterator it blocks until the next change, and ends when the keyspace is dropped or the
/// database closes. It does not keep the database open. It holds up to 8 MiB of changes: one that
/// falls further behind gets [`Change::Lagged`], and writers never wait for it.
///
#[doc = example!()]
/// use seekless::Change;
///
/// let mut watcher = db.watch("config/")?;
/// db.put("other", "ignored")?;
/// db.delete("config/colour")?;
/// assert_eq!(watcher.next(), Some(Change::Delete { key: "config/colour".into() }));
#[doc = end!()]
pub struct Watcher {
    engine: Arc<Engine>,
    subscription: Arc<Subscription>,
}

impl Watcher {
    pub(super) fn new(keyspace: &Keyspace, prefix: &[u8]) -> Result<Self> {
        let engine = keyspace.owner.engine.clone();
        let subscription = Subscription::new(keyspace.id(), prefix);
        // Going through a turn makes every write either visible on return or queued.
        engine.write(engine.options.durability, |turn| {
            keyspace.space.check().map(|()| turn.add_watcher(subscription.clone()))
        })?;
        Ok(Self { engine, subscription })
    }

    /// The next change, if one comes within `timeout`. A zero timeout never blocks.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Change> {
        self.next_by(Instant::now().checked_add(timeout))
    }

    /// Whether the keyspace was dropped or the database closed, so that no more will be queued.
    pub fn has_ended(&self) -> bool {
        self.engine.folder.is_inherited() || self.subscription.has_ended()
    }

    fn next_by(&self, deadline: Option<Instant>) -> Option<Change> {
        self.engine.folder.check_not_inherited().ok()?;
        self.subscription.take(&self.engine.visible_seq, deadline)
    }
}

impl Iterator for Watcher {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        self.next_by(None)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if !self.engine.folder.is_inherited() {
            self.subscription.end();
        }
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
