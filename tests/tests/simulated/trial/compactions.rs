//! What compactions change with no write. The model knows which rows they may change, and into
//! what, but not when. So it looks.

use seekless::Result;

use super::{Session, Trial};
use crate::data::Interval;
use crate::model::{Rows, Space};

impl Trial {
    pub(super) fn follow_compactions(&mut self, session: &Session) -> Result<()> {
        self.follow_compaction_filter(session)?;
        self.follow_removals(session)
    }

    /// Once filtered, a row stays so. The filter also sees expired rows that are still stored.
    pub(super) fn follow_compaction_filter(&mut self, session: &Session) -> Result<()> {
        let Some(keyspace) = session.keyspaces.get(&Space::Filtered) else { return Ok(()) };
        let rows = self.state().rows(Space::Filtered).clone();
        for (key, row) in rows.stored().filter(|(_, row)| row.awaits_filter()) {
            if self.clock.at_dawn(|| keyspace.get(key))?.as_deref() != Some(&row.value) {
                self.oracle.acknowledged_mut().rows_mut(Space::Filtered).set(key, row.filtered());
            }
        }
        Ok(())
    }

    /// Once removed, a row stays so.
    pub(super) fn follow_removals(&mut self, session: &Session) -> Result<()> {
        for (&space, keyspace) in &session.keyspaces {
            for key in self.doubtful_keys(self.state().rows(space)) {
                if !keyspace.contains(&key)? {
                    self.oracle.acknowledged_mut().rows_mut(space).set(&key, None);
                }
            }
        }
        Ok(())
    }

    /// The keys that are live by the clock, but may have been removed before it went back.
    pub(super) fn doubtful_keys(&self, rows: &Rows) -> Vec<Vec<u8>> {
        if !self.clock.may_have_removed_live_rows() {
            return Vec::new();
        }
        rows.within(&Interval::default(), self.clock.now())
            .filter(|(_, row)| self.clock.may_have_removed(row.expires_at))
            .map(|(key, _)| key.into())
            .collect()
    }
}
