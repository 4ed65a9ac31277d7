//! All that the engine takes from the world outside, so that a test can replace it.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use seekless_sstable::Timestamp;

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
        Self { fs: Arc::new(OsFileSystem), clock: Arc::new(SystemClock::default()), threads: true }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment")
    }
}

pub(crate) trait Clock: Send + Sync {
    /// The time of day.
    fn now(&self) -> Timestamp;

    /// A value that stored data cannot predict.
    fn salt(&self) -> u32;
}

#[derive(Default)]
struct SystemClock {
    latest: AtomicU64,
}

impl Clock for SystemClock {
    /// Never runs backwards, so that a key that has expired stays expired.
    fn now(&self) -> Timestamp {
        let now = to_timestamp(SystemTime::now());
        let latest = self.latest.load(Relaxed);
        // Checking first keeps readers from writing to it more than once a millisecond.
        if now.get() > latest {
            self.latest.fetch_max(now.get(), Relaxed);
        }
        Timestamp::new(latest).map_or(now, |latest| latest.max(now))
    }

    fn salt(&self) -> u32 {
        RandomState::new().hash_one(()) as u32
    }
}

pub(crate) fn to_timestamp(time: SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    Timestamp::new(millis(since_epoch.unwrap_or_default())).unwrap_or(Timestamp::MIN)
}

pub(crate) fn to_system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.get())
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
