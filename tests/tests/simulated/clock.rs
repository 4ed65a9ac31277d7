//! A clock that leaps both ways, and the expired rows that a database may have removed by it.
//!
//! An expired row must stay stored, and so show again if the clock goes back, until a time that
//! deserves trust has passed its expiry. The time after a leap forward deserves none for an hour.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use seekless::sim::Simulation;

/// A leap forward that is no longer than this may be trusted at once.
const TOLERANCE: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// A time at which no row has expired.
pub const DAWN: SystemTime = SystemTime::UNIX_EPOCH;

pub struct Clock {
    simulation: Simulation,
    /// What the clock would show if it had never leapt.
    true_time: SystemTime,
    /// The latest time that the database may trust, if the clock agrees.
    trusted: SystemTime,
    doubt: Option<Doubt>,
    /// The expiries of all rows so far, before and after a trusted time has reached them.
    to_come: BTreeSet<SystemTime>,
    reached: BTreeSet<SystemTime>,
}

/// The leaps beyond the trusted time since the database last had to see the clock right.
struct Doubt {
    furthest: SystemTime,
    lasted: Duration,
}

impl Clock {
    pub fn new(simulation: &Simulation) -> Self {
        Self {
            simulation: simulation.clone(),
            true_time: simulation.now(),
            trusted: simulation.now(),
            doubt: None,
            to_come: BTreeSet::new(),
            reached: BTreeSet::new(),
        }
    }

    pub fn now(&self) -> SystemTime {
        self.simulation.now()
    }

    pub fn advance(&mut self, duration: Duration) {
        self.simulation.advance(duration);
        self.true_time += duration;
        self.trusted += duration;
        if let Some(doubt) = &mut self.doubt {
            doubt.furthest += duration;
            doubt.lasted += duration;
        }
        if let Some(doubt) = self.doubt.take_if(|doubt| doubt.lasted >= HOUR) {
            self.trusted = self.trusted.max(doubt.furthest);
        }
        self.reach_expiries();
    }

    pub fn leap(&mut self, millis: i64) {
        let distance = Duration::from_millis(millis.unsigned_abs());
        self.set(if millis < 0 { self.now() - distance } else { self.now() + distance });
    }

    pub fn correct(&mut self) {
        self.set(self.true_time);
    }

    fn set(&mut self, time: SystemTime) {
        self.simulation.set_clock(time);
        if time <= self.trusted + TOLERANCE {
            self.trusted = self.trusted.max(time);
        } else {
            let doubt = self.doubt.get_or_insert(Doubt { furthest: time, lasted: Duration::ZERO });
            doubt.furthest = doubt.furthest.max(time);
        }
        self.reach_expiries();
    }

    /// A database may miss a leap back while it is closed or has nothing to do, but not as it opens.
    pub fn note_opening(&mut self) {
        if self.now() <= self.trusted {
            self.trusted = self.now();
            self.doubt = None;
        }
    }

    pub fn note_expiry(&mut self, expiry: SystemTime) {
        self.to_come.insert(expiry);
        self.reach_expiries();
    }

    fn reach_expiries(&mut self) {
        let time = self.trusted.min(self.now());
        self.reached.extend(self.to_come.extract_if(..=time, |_| true));
    }

    /// Whether a row with this expiry may be gone for good.
    pub fn may_have_removed(&self, expiry: Option<SystemTime>) -> bool {
        expiry.is_some_and(|expiry| self.reached.contains(&expiry))
    }

    /// Whether the clock has gone back to before the expiry of such a row.
    pub fn may_have_removed_live_rows(&self) -> bool {
        self.reached.last().is_some_and(|expiry| self.now() < *expiry)
    }

    /// Reads with the clock at [`DAWN`], which shows every row that is stored.
    pub fn at_dawn<T>(&self, read: impl FnOnce() -> T) -> T {
        let now = self.now();
        self.simulation.set_clock(DAWN);
        let found = read();
        self.simulation.set_clock(now);
        found
    }
}
