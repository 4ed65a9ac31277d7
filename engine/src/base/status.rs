//! Whether a database may still be used.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::process::Origin;
use super::signal::Signal;
use crate::{Error, Result};

pub(crate) struct Status {
    /// For messages.
    folder: PathBuf,
    origin: Origin,
    is_read_only: bool,
    is_closing: AtomicBool,
    /// The failure that stopped writes and background work.
    failure: OnceLock<Error>,
    pub stopped: Signal,
}

impl Status {
    pub fn new(folder: PathBuf, is_read_only: bool) -> Self {
        Self {
            folder,
            origin: Origin::this_process(),
            is_read_only,
            is_closing: AtomicBool::new(false),
            failure: OnceLock::new(),
            stopped: Signal::default(),
        }
    }

    /// Whether this process is a fork of the one that opened the database. It may then take none of
    /// the database's locks, since their holders stayed in the parent.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Relaxed)
    }

    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    #[inline]
    pub fn check_not_inherited(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(Error::Forked { folder: self.folder.clone() });
        }
        Ok(())
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.check_not_inherited()?;
        if self.is_closing() {
            return Err(self.closed());
        }
        Ok(())
    }

    /// Fails if no file may be changed. Closing still changes some.
    #[inline]
    pub fn check_not_stopped(&self) -> Result<()> {
        if self.is_read_only {
            return Err(self.read_only());
        }
        match self.failure() {
            Some(cause) => Err(Error::Stopped { cause: Box::new(cause.clone()) }),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        self.check_not_stopped()
    }

    pub fn begin_closing(&self) {
        self.is_closing.store(true, Relaxed);
    }

    /// Refuses all further writes because of `error`, and returns it. The scheduler listens, so its
    /// lock must not be held.
    #[cold]
    pub fn stop_writes(&self, error: Error) -> Error {
        let is_abandoned = matches!(error, Error::Closed { .. });
        if !is_abandoned && self.failure.set(error.clone()).is_ok() {
            tracing::error!(folder = ?self.folder, %error, "writes are stopped until reopening");
            self.stopped.raise();
        }
        error
    }

    pub fn closed(&self) -> Error {
        Error::Closed { folder: self.folder.clone() }
    }

    pub fn read_only(&self) -> Error {
        Error::ReadOnly { folder: self.folder.clone() }
    }
}
