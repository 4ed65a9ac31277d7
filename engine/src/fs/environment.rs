//! All that the engine takes from the world outside, so that a test can replace it.

use std::fmt;
use std::sync::Arc;

use super::{FileSystem, OsFileSystem};
use crate::base::clock::{Clock, SystemClock};

#[derive(Clone)]
pub(crate) struct Environment {
    pub fs: Arc<dyn FileSystem>,
    pub clock: Arc<dyn Clock>,
    /// Without threads, background work runs only when a caller waits for it or steps it.
    pub threads: bool,
    /// Past this many in the process, files are read by position.
    pub max_mapped_files: usize,
}

impl Environment {
    pub fn real() -> Self {
        Self {
            fs: Arc::new(OsFileSystem),
            clock: Arc::new(SystemClock),
            threads: true,
            max_mapped_files: 16_384,
        }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment")
    }
}
