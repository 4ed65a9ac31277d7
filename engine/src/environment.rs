//! All that the engine takes from the world outside, so that a test can replace it.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::clock::{Clock, SystemClock};
use crate::fs::{FileSystem, OsFileSystem};

#[derive(Clone)]
pub(crate) struct Environment {
    pub fs: Arc<dyn FileSystem>,
    pub clock: Arc<dyn Clock>,
    /// Without threads, background work runs only when a caller waits for it or steps it.
    pub threads: bool,
}

impl Environment {
    /// How many threads a job may use while somebody waits for it.
    pub fn threads_for_one_job(&self) -> usize {
        const MAX_THREADS: usize = 4;
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        if self.threads { CORES.min(MAX_THREADS) } else { 1 }
    }

    pub fn real() -> Self {
        Self { fs: Arc::new(OsFileSystem), clock: Arc::new(SystemClock), threads: true }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment")
    }
}
