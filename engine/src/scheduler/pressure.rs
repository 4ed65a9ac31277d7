//! Holding writers back when flushes or compactions lag: first a little, and then a write stall.

use std::time::{Duration, Instant};

use super::{Scheduler, State};
use crate::Result;
use crate::compaction::{SLOW_RUNS, STOP_RUNS};
use crate::resources::Lane;

/// The pause for each byte written under full pressure: about 16 MB a second.
const FULL_PAUSE_NANOS_PER_BYTE: f64 = 60.0;
const MIN_PAUSE: Duration = Duration::from_micros(50);
/// With the memtables this full and the flush before still pending, that flush becomes urgent.
const URGENT_FILL: f64 = 0.3;
/// From here, writers are slowed.
const SLOW_FILL: f64 = 0.7;

impl Scheduler {
    /// Whether a flush could be [submitted](Self::submit) now.
    pub fn has_room(&self) -> bool {
        self.state.lock().flush.is_none() && self.has_room_for_a_run()
    }

    /// Waits until the flush before is done and compaction has kept up.
    pub fn wait_for_room(&self) -> Result<()> {
        if self.has_room() {
            return Ok(());
        }
        let started = Instant::now();
        self.wait_for_flushes_before(u64::MAX)?;
        self.wait_until(&mut self.state.lock(), &[Lane::Compaction], |_| {
            self.has_room_for_a_run()
        })?;
        self.store.totals.stalls.add(1);
        self.store.totals.stall_nanos.add_time(started.elapsed());
        Ok(())
    }

    fn has_room_for_a_run(&self) -> bool {
        self.store.status.is_closing() || self.store.catalog.most_runs() < STOP_RUNS
    }

    /// Waits until every write of the logs before `log` is in tables.
    pub fn wait_for_flushes_before(&self, log: u64) -> Result<()> {
        let is_done = |state: &State| state.flush.as_ref().is_none_or(|flush| flush.log >= log);
        let mut state = self.state.lock();
        if !is_done(&state) {
            self.mark_flush_urgent(&state);
        }
        self.wait_until(&mut state, &[Lane::Flush], is_done)
    }

    /// Waits until compaction has brought every keyspace under `limit`.
    pub fn wait_for_fewer_runs_than(&self, limit: usize) -> Result<()> {
        let is_done = |_: &State| self.store.catalog.most_runs() < limit;
        self.wait_until(&mut self.state.lock(), &[Lane::Flush, Lane::Compaction], is_done)
    }

    /// For another database that waits for our memory: does now what holds our next flush up, if the
    /// pool will not.
    pub fn hurry(&self) {
        let mut state = self.state.lock();
        self.mark_flush_urgent(&state);
        let lane = if state.flush.is_some() || self.has_room_for_a_run() {
            Lane::Flush
        } else {
            Lane::Compaction
        };
        if !self.pool_will_run(&state, lane) {
            self.run_next_job(&mut state, lane);
        }
    }

    /// Pauses a little if a stall is coming, so that it is short or never comes. The memtables have
    /// reached `fill` of their limit, by `written_bytes` since the last call.
    pub fn slow_down(&self, fill: f64, written_bytes: usize) {
        let excess_runs = self.store.catalog.most_runs().saturating_sub(SLOW_RUNS);
        let run_pressure = excess_runs as f64 / (STOP_RUNS - SLOW_RUNS) as f64;
        let mut state = self.state.lock();
        if fill > URGENT_FILL {
            self.mark_flush_urgent(&state);
        }
        let flush_pressure =
            if state.flush.is_some() { (fill - SLOW_FILL) / (1.0 - SLOW_FILL) } else { 0.0 };
        let pressure = flush_pressure.max(run_pressure).clamp(0.0, 1.0);
        let nanos = pressure.powi(3) * written_bytes as f64 * FULL_PAUSE_NANOS_PER_BYTE;
        let pause = Duration::from_nanos(nanos as u64);
        if pause >= MIN_PAUSE && self.pool_will_run(&state, Lane::Flush) {
            let started = Instant::now();
            self.changed.wait_for(&mut state, pause);
            self.store.totals.slowdown_nanos.add_time(started.elapsed());
        }
    }

    /// The memory of the memtables that wait for their flush.
    pub fn immutable_bytes(&self) -> usize {
        self.state.lock().flush.as_ref().map_or(0, |flush| flush.size_bytes)
    }
}
