use std::sync::Arc;

use crate::engine::Owner;
use crate::{Error, Result};

/// What an ingest and a bulk load both need. It is their last field, so it is dropped after their files.
pub(super) struct Staging {
    pub owner: Arc<Owner>,
    /// A failed write leaves a file with rows missing, so nothing may follow it.
    failure: Option<Error>,
}

impl Staging {
    pub fn new(owner: Arc<Owner>) -> Result<Self> {
        owner.engine.check_writable()?;
        Ok(Self { owner, failure: None })
    }

    #[inline]
    pub fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // A forked child shares the parent's open files, and must not write into them.
        self.owner.engine.folder.check_not_inherited()?;
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            // After a close, another opening may have removed the files.
            None => work()
                .map_err(|error| self.owner.engine.check_open().err().unwrap_or(error))
                .inspect_err(|error| self.failure = Some(error.clone())),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.owner.engine.sweep();
    }
}
