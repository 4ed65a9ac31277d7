//! Checkpoints and salvages. The latest copy is checked again after every crash.

use seekless::{Db, Error, Result};

use super::reads::keyspaces_of;
use super::{FOLDER, Session, Trial};
use crate::model::State;

const PARENT: &str = "/backups/latest";
const COPY: &str = "/backups/latest/db";

pub struct Backup {
    /// It holds one of these. As after a crash, a batch whose call failed is whole or absent.
    states: Vec<State>,
    /// One that was interrupted may fail to open, but may not hold anything else.
    is_finished: bool,
    /// Clearing away a copy that failed is not synced, so it may leave a manifest without tables.
    pub has_met_failure: bool,
}

impl Trial {
    pub(super) fn checkpoint(&mut self, session: &Session) -> Result<()> {
        self.start_copy(self.oracle.since_acknowledged().into())?;
        let outcome = session.db.checkpoint(COPY);
        self.acknowledged(outcome)?;
        self.note_faults();
        // Once writes have stopped, only the copy can be made durable.
        if !self.is_hurt {
            self.oracle.make_durable();
        }
        self.finish_copy()
    }

    pub(super) fn checkpoint_follower(&mut self, session: &Session) -> Result<()> {
        let Some(follower) = &session.follower else { return Ok(()) };
        self.start_copy(vec![follower.state.clone()])?;
        match follower.handle.checkpoint(COPY) {
            Ok(()) => self.finish_copy(),
            outcome => self.beside_writer(outcome),
        }
    }

    /// With nothing damaged, a salvage must lose nothing.
    pub(super) fn salvage(&mut self) -> Result<()> {
        if self.is_hurt {
            return Ok(());
        }
        self.start_copy(vec![self.state().clone()])?;
        self.simulation.kill();
        self.crashes_at_opening = self.simulation.crashes();
        let outcome =
            Db::salvage_with(FOLDER, COPY, self.setup.options().simulated(&self.simulation));
        self.note_faults();
        if self.is_hurt && !outcome.as_ref().is_ok_and(|report| report.losses.is_empty()) {
            // What could not be read counts as lost.
            self.copy = None;
            return outcome.map(drop);
        }
        let report = self.acknowledged(outcome)?;
        assert!(report.losses.is_empty(), "{report}");
        self.finish_copy()
    }

    pub(super) fn check_copy(&self) -> Result<()> {
        let Some(Backup { states, is_finished, has_met_failure }) = &self.copy else {
            return Ok(());
        };
        let db = match self.simulation.open(COPY, self.setup.options().read_only(true)) {
            Err(Error::NoDatabase { .. }) if !is_finished => return Ok(()),
            Err(Error::Corrupt { file, .. })
                if !is_finished && (*has_met_failure || file.ends_with("seekless.manifest")) =>
            {
                return Ok(());
            }
            outcome => outcome?,
        };
        let found = self.stored_rows(&keyspaces_of(&db)?)?;
        let differences: Option<Vec<_>> =
            states.iter().map(|state| state.difference(&found, &self.clock)).collect();
        assert_eq!(differences, None, "in the copy");
        Ok(())
    }

    fn start_copy(&mut self, states: Vec<State>) -> Result<()> {
        self.check_copy()?;
        // There is none before the first copy, or if a power cut took it.
        let _ = self.simulation.remove(PARENT);
        self.copy = Some(Backup { states, is_finished: false, has_met_failure: false });
        Ok(())
    }

    fn finish_copy(&mut self) -> Result<()> {
        self.acknowledged(Ok(()))?;
        self.copy.as_mut().unwrap().is_finished = true;
        self.check_copy()
    }
}
