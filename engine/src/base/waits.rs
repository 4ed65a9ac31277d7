//! How long things take, and whether writers are waiting for one of them now.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::sync::Mutex;

/// The first bucket ends at this, and each other at twice the one before. The last has no end.
const FIRST_BOUND: Duration = Duration::from_micros(16);
const BUCKETS: usize = 22;
/// A delay is reported for this long after it has ended, since most are short and come in series.
const LINGERING_MILLIS: u64 = 1000;

/// How long some operations took since the database was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Latency {
    /// How many there were.
    pub count: u64,
    /// Their time together.
    pub total: Duration,
    /// The time of the slowest.
    pub max: Duration,
    buckets: [u64; BUCKETS],
}

impl Latency {
    /// A time within which this `share` of them ended, such as 0.99. It is up to twice the exact
    /// figure, or 16 µs, and is `None` before the first.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let wanted = (share * self.count as f64).max(1.0);
        let bound = self.buckets().find(|&(_, count)| count as f64 >= wanted);
        (self.count > 0).then(|| bound.map_or(self.max, |(bound, _)| bound.min(self.max)))
    }

    /// Times that double from 16 µs to 17 s, each with how many ended within it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let counts = self.buckets[..BUCKETS - 1].iter().scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        });
        (0..).map(bound_of).zip(counts)
    }
}

fn bound_of(bucket: usize) -> Duration {
    FIRST_BOUND * (1 << bucket)
}

#[derive(Default)]
pub(crate) struct Histogram(Mutex<Latency>);

impl Histogram {
    pub fn record(&self, time: Duration) {
        let bucket = (0..BUCKETS - 1).find(|&bucket| time <= bound_of(bucket));
        let mut latency = self.0.lock();
        latency.count += 1;
        latency.total += time;
        latency.max = latency.max.max(time);
        latency.buckets[bucket.unwrap_or(BUCKETS - 1)] += 1;
    }

    pub fn get(&self) -> Latency {
        self.0.lock().clone()
    }
}

/// One reason for which writers can be held back.
#[derive(Default)]
pub(crate) struct Delay {
    /// The uptime at which each wait that has not ended began.
    waiting_since: Mutex<Vec<u64>>,
    lingers_until_millis: AtomicU64,
}

impl Delay {
    /// Runs `wait`, and returns how long that took.
    pub fn during<T>(&self, clock: &dyn Clock, wait: impl FnOnce() -> T) -> (T, Duration) {
        let since = clock.uptime_millis();
        self.waiting_since.lock().push(since);
        let started = Instant::now();
        let outcome = wait();
        let time = started.elapsed();
        let mut waiting = self.waiting_since.lock();
        if let Some(place) = waiting.iter().position(|&other| other == since) {
            waiting.swap_remove(place);
        }
        (outcome, time)
    }

    /// Notes that it has just held a writer back.
    pub fn note(&self, clock: &dyn Clock) {
        self.lingers_until_millis.store(clock.uptime_millis() + LINGERING_MILLIS, Relaxed);
    }

    /// Whether it was noted lately, or a wait has lasted for `patience`.
    pub fn is_current(&self, clock: &dyn Clock, patience: Duration) -> bool {
        let now = clock.uptime_millis();
        let has_lasted =
            |&since: &u64| Duration::from_millis(now.saturating_sub(since)) >= patience;
        now < self.lingers_until_millis.load(Relaxed)
            || self.waiting_since.lock().iter().any(has_lasted)
    }
}

/// The syncs of a log.
#[derive(Default)]
pub(crate) struct Syncs {
    pub latency: Histogram,
    delay: Delay,
}

impl Syncs {
    /// No sound disk takes this long.
    const SLOW: Duration = Duration::from_secs(1);

    pub fn time<T>(&self, clock: &dyn Clock, sync: impl FnOnce() -> T) -> T {
        let (outcome, time) = self.delay.during(clock, sync);
        self.latency.record(time);
        if time >= Self::SLOW {
            self.delay.note(clock);
        }
        outcome
    }

    pub fn are_slow(&self, clock: &dyn Clock) -> bool {
        self.delay.is_current(clock, Self::SLOW)
    }
}
