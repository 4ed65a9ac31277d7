//! Checkpoints and salvages. The latest copy is checked again after every crash.

use seekless::{Db, Error, Result};

use super::reads::{contents, keyspaces_of};
use super::{FOLDER, Session, Trial};
use crate::model::State;

const PARENT: &str = "/backups/latest";
const COPY: &str = "/backups/latest/db";

pub struct Backup {
    state: State,
    /// One that was interrupted may fail to open, but may not hold anything else.
    is_finished: bool,
    /// Clearing away a copy that failed is not synced, so it may leave a manifest without tables.
    pub has_met_failure: bool,
}

impl Trial {
    pub(super) fn checkpoint(&mut self, session: &Session) -> Result<()> {
        self.start_copy(self.state().clone())?;
        self.make_durable(session.db.checkpoint(COPY))?;
        self.finish_copy()
    }

    pub(super) fn checkpoint_follower(&mut self, session: &Session) -> Result<()> {
        let Some(follower) = &session.follower else { return Ok(()) };
        self.start_copy(follower.state.clone())?;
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
        self.start_copy(self.state().clone())?;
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
        let Some(Backup { state, is_finished, has_met_failure }) = &self.copy else {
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
        let found = contents(&keyspaces_of(&db)?)?;
        assert_eq!(state.difference(&found, self.simulation.now()), None, "in the copy");
        Ok(())
    }

    fn start_copy(&mut self, state: State) -> Result<()> {
        self.check_copy()?;
        // There is none before the first copy, or if a power cut took it.
        let _ = self.simulation.remove(PARENT);
        self.copy = Some(Backup { state, is_finished: false, has_met_failure: false });
        Ok(())
    }

    fn finish_copy(&mut self) -> Result<()> {
        self.acknowledged(Ok(()))?;
        self.copy.as_mut().unwrap().is_finished = true;
        self.check_copy()
    }
}
