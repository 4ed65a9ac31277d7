//! What clients ask of the state machine, and what it answers.

use std::fmt;

use openraft::membership::RaftMembership;
use openraft::vote::RaftCommittedLeaderId;
use openraft::{Entry, EntryPayload};
use seekless::{Keyspace, MAX_KEY_BYTES, Transaction};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// What each condition or change counts for, beside its keys and values.
const OVERHEAD_BYTES: usize = 32;

/// Changes that take effect in order and all at once, if all of the command's conditions hold.
///
/// ```
/// use seekless_raft::Command;
///
/// let claim = Command::new().only_if("name/ada", None).put("name/ada", "user 1");
/// let finish = Command::new().delete("todo/wash up").put("done/wash up", "today");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use = "a command does nothing until it is given to `Raft::client_write`"]
pub struct Command {
    conditions: Vec<(ByteBuf, Option<ByteBuf>)>,
    changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Change {
    Put(ByteBuf, ByteBuf),
    Delete(ByteBuf),
    DeleteRange(ByteBuf, ByteBuf),
}

/// What became of a [`Command`]. It is the same on every node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Outcome {
    /// All of its changes were made.
    Applied,
    /// A condition did not hold. Nothing was changed.
    Unmet,
    /// It is not [within the limits](Command::is_within_limits). Nothing was changed.
    TooLarge,
}

fn owned(bytes: impl AsRef<[u8]>) -> ByteBuf {
    ByteBuf::from(bytes.as_ref())
}

impl Command {
    /// The largest command: 64 MiB, counting 32 bytes for each condition and change.
    pub const MAX_BYTES: usize = 64 << 20;

    /// A command with no conditions and no changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the condition that `key` has `value` before the command. `None` means absent.
    pub fn only_if(mut self, key: impl AsRef<[u8]>, value: Option<&[u8]>) -> Self {
        self.conditions.push((owned(key), value.map(owned)));
        self
    }

    /// Sets the value of `key`.
    pub fn put(mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.changes.push(Change::Put(owned(key), owned(value)));
        self
    }

    /// Removes `key`, if it is there.
    pub fn delete(mut self, key: impl AsRef<[u8]>) -> Self {
        self.changes.push(Change::Delete(owned(key)));
        self
    }

    /// Removes the keys from `start` up to, but not including, `end`.
    pub fn delete_range(mut self, start: impl AsRef<[u8]>, end: impl AsRef<[u8]>) -> Self {
        self.changes.push(Change::DeleteRange(owned(start), owned(end)));
        self
    }

    /// Whether it is within [`MAX_BYTES`](Self::MAX_BYTES), and each key within
    /// [`MAX_KEY_BYTES`]. Ask before proposing it, to keep a useless command out of the log.
    pub fn is_within_limits(&self) -> bool {
        self.size_bytes() <= Self::MAX_BYTES
            && self.sizes().all(|(longest_key, _)| longest_key <= MAX_KEY_BYTES)
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.sizes().map(|(_, bytes)| bytes + OVERHEAD_BYTES).sum()
    }

    /// The longest key and all the bytes of each condition and change.
    fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        let conditions = self.conditions.iter().map(|(key, value)| {
            (key.len(), key.len() + value.as_ref().map_or(0, |value| value.len()))
        });
        conditions.chain(self.changes.iter().map(|change| match change {
            Change::Put(key, value) => (key.len(), key.len() + value.len()),
            Change::Delete(key) => (key.len(), key.len()),
            Change::DeleteRange(start, end) => {
                (start.len().max(end.len()), start.len() + end.len())
            }
        }))
    }

    pub(super) fn run(&self, tx: &mut Transaction, data: &Keyspace) -> seekless::Result<Outcome> {
        // An error here would stop every node at this entry, after every restart.
        if !self.is_within_limits() {
            return Ok(Outcome::TooLarge);
        }
        for (key, expected) in &self.conditions {
            if tx.get(data, key)?.as_deref() != expected.as_ref().map(|value| &value[..]) {
                return Ok(Outcome::Unmet);
            }
        }
        for change in &self.changes {
            match change {
                Change::Put(key, value) => tx.put(data, key, value),
                Change::Delete(key) => tx.delete(data, key),
                Change::DeleteRange(start, end) => tx.delete_range(data, &start[..]..&end[..]),
            }
        }
        Ok(Outcome::Applied)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} changes on {} conditions", self.changes.len(), self.conditions.len())
    }
}

/// A log entry that may hold a [`Command`]. openraft's own entry is one, given `D = Command`.
pub trait CommandEntry {
    /// The command, unless the entry is blank or only changes the membership.
    fn command(&self) -> Option<&Command>;
}

impl<L, M> CommandEntry for Entry<L, EntryPayload<Command, M>>
where
    L: RaftCommittedLeaderId,
    M: RaftMembership,
{
    fn command(&self) -> Option<&Command> {
        match &self.payload {
            EntryPayload::Normal(command) => Some(command),
            EntryPayload::Blank | EntryPayload::Membership(_) => None,
        }
    }
}
