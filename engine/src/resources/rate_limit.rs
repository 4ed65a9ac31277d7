//! A cap on the bytes that background jobs write.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::base::sync::Mutex;

/// A job that waits looks this often whether it has become urgent.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

pub(crate) struct RateLimit {
    bytes_per_second: u64,
    /// When all that has been written so far will have been paid for.
    paid_at: Mutex<Instant>,
}

impl RateLimit {
    pub(super) fn new(bytes_per_second: u64) -> Arc<Self> {
        Arc::new(Self { bytes_per_second, paid_at: Mutex::new(Instant::now()) })
    }

    /// Waits as long as writing `bytes` should take, or until the job `is_urgent`. What an urgent
    /// job writes is free, so that it leaves no debt for others.
    pub fn pay(&self, bytes: u64, is_urgent: impl Fn() -> bool) {
        if is_urgent() {
            return;
        }
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        let mut paid_at = self.paid_at.lock();
        // The job spent time making the bytes, so a little of the past counts too.
        let now = Instant::now();
        *paid_at = now.checked_sub(LONGEST_SLEEP).unwrap_or(now).max(*paid_at) + cost;
        let ends_at = *paid_at;
        drop(paid_at);
        while let Some(left) = ends_at.checked_duration_since(Instant::now()) {
            if is_urgent() {
                *self.paid_at.lock() -= left.min(cost);
                return;
            }
            thread::sleep(left.min(LONGEST_SLEEP));
        }
    }
}
