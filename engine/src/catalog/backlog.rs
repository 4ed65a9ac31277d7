use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

use crate::base::sync::Mutex;

/// How far one keyspace's compaction lags. Its own writers are held back by this, and no others.
#[derive(Default)]
pub(crate) struct Backlog {
    pub runs: AtomicUsize,
    /// Whether `garbage_pressure` is above zero.
    pub has_too_much_garbage: AtomicBool,
    pub throttle: Mutex<Throttle>,
    /// What has been written under pressure, and not yet paid for with a pause.
    pub unpaid_bytes: AtomicUsize,
    /// The uptime at its last flush.
    pub flushed_at_millis: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Throttle {
    /// At 1, writers go at about the pace that compaction can always keep.
    pub garbage_pressure: f64,
    /// When the pauses that its writers have been given will end.
    pub paid_at: Option<Instant>,
}
