//! Repeating another database's commits, each at the position that it had there.

use seekless_sstable::Seq;

use super::{MergeReads, Op, Scope, WriteBatch, Writer};
use crate::{Error, Result};

impl Writer {
    /// Writes `batch` just as it is, if the last commit is at `previous`.
    pub fn repeat_batch(&self, mut batch: WriteBatch, previous: Seq) -> Result<()> {
        batch.check()?;
        // Its merges were settled where they were first made, by the values and the time there.
        batch.has_merges = false;
        self.admit(&batch.keyspaces, batch.record.len(), batch.effect)?;
        let state = self.lock_unless_held(|| Scope::of_writes(Op::all_in(&batch.record)))?;
        self.write_locked(state, self.store.options.durability, batch.effect, |lock| {
            check_follows(previous, lock.state.memtables.last_seq)?;
            lock.append_batch(&batch, &MergeReads::default())
        })
    }
}

/// Fails unless a commit that came after `previous` is the next one for a database at `position`.
pub(crate) fn check_follows(previous: Seq, position: Seq) -> Result<()> {
    if previous == position {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the commit follows position {previous}, and this database is at {position}; \
         read the feed from there, and make no other writes"
    )))
}
