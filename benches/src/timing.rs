//! Timed phases, each bounded by time so that slow engines do not set the length of a run.

use crate::system;
use anyhow::{Result, anyhow};
use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant};

const REPEATS: u32 = 5;
/// About one operation in this long is timed by itself, which keeps the clock's cost near 1%.
const SAMPLE_INTERVAL_NANOS: f64 = 5_000.0;

/// The result of a phase: nanoseconds per operation, or another amount.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub amount: f64,
    /// The 99th and 99.9th percentiles of single operations, one reading of the clock included.
    pub tails: Option<[f64; 2]>,
}

impl From<f64> for Outcome {
    fn from(amount: f64) -> Self {
        Self { amount, tails: None }
    }
}

/// The times of single operations.
#[derive(Default)]
pub struct Latencies(Vec<f32>);

impl Latencies {
    pub fn record(&mut self, time: Duration) {
        self.0.push(time.as_nanos() as f32);
    }

    pub fn tails(mut self) -> Option<[f64; 2]> {
        self.0.sort_unstable_by(f32::total_cmp);
        let at = |thousandths| self.0.get(self.0.len() * thousandths / 1000).copied();
        Some([at(990)?.into(), at(999)?.into()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timer {
    /// The length of a phase of reads, warm-up included.
    pub phase: Duration,
    /// The folder whose files should be in the page cache throughout.
    pub cached: Option<&'static Path>,
}

impl Timer {
    /// The median of five repeats, after a warm-up.
    pub fn reads(self, mut operation: impl FnMut() -> Result<()>) -> Result<Outcome> {
        self.while_cached(|| {
            let window = self.phase / (REPEATS + 1);
            let stride = warm_up(window, &mut operation)?;
            let mut latencies = Latencies::default();
            let repeats =
                (0..REPEATS).map(|_| repeat(window, stride, &mut latencies, &mut operation));
            let amount = median(repeats.collect::<Result<_>>()?);
            Ok(Outcome { amount, tails: latencies.tails() })
        })
    }

    /// The mean over twice as long as reads get. A median would hide flushes and stalls.
    pub fn writes(self, mut operation: impl FnMut() -> Result<()>) -> Result<Outcome> {
        self.while_cached(|| {
            let stride = warm_up(self.phase / (REPEATS + 1), &mut operation)?;
            let mut latencies = Latencies::default();
            let amount = repeat(2 * self.phase, stride, &mut latencies, &mut operation)?;
            Ok(Outcome { amount, tails: latencies.tails() })
        })
    }

    /// The median of what `pass` returns, run to its end at least once and until the time is up.
    pub fn passes(self, mut pass: impl FnMut() -> Result<f64>) -> Result<f64> {
        self.while_cached(|| {
            let start = Instant::now();
            let mut amounts = vec![pass()?];
            while start.elapsed() < self.phase {
                amounts.push(pass()?);
            }
            Ok(median(amounts))
        })
    }

    /// Some systems page out cached files by themselves. If `phase` went to the disk, this caches
    /// the files and runs it again, up to twice.
    fn while_cached<T>(self, mut phase: impl FnMut() -> Result<T>) -> Result<T> {
        const TOLERATED_BYTES: f64 = 1e6;
        let bytes_read = || system::bytes_read().unwrap_or(0.0);
        let mut retries = 0..2;
        loop {
            let before = bytes_read();
            let outcome = phase()?;
            match self.cached.filter(|_| bytes_read() - before > TOLERATED_BYTES) {
                Some(folder) if retries.next().is_some() => system::cache(folder)?,
                _ => return Ok(outcome),
            }
        }
    }
}

/// Returns how many operations to run for each that is timed by itself.
fn warm_up(window: Duration, operation: &mut impl FnMut() -> Result<()>) -> Result<u64> {
    let nanos = repeat(window, 1, &mut Latencies::default(), operation)?;
    Ok((SAMPLE_INTERVAL_NANOS / nanos) as u64 | 1)
}

#[inline(never)]
fn repeat(
    window: Duration,
    stride: u64,
    latencies: &mut Latencies,
    operation: &mut impl FnMut() -> Result<()>,
) -> Result<f64> {
    let start = Instant::now();
    let mut count = 0;
    loop {
        let mut before = start;
        for left in (0..stride).rev() {
            if left == 0 {
                before = Instant::now();
            }
            operation()?;
        }
        let after = Instant::now();
        latencies.record(after - before);
        count += stride;
        if after - start >= window {
            return Ok((after - start).as_nanos() as f64 / count as f64);
        }
    }
}

/// Runs `phase` on several threads at once. The amount is the time per operation of all together.
pub fn together(threads: u64, phase: impl Fn(u64) -> Result<Outcome> + Sync) -> Result<f64> {
    let (barrier, phase) = (&Barrier::new(threads as usize), &phase);
    std::thread::scope(|scope| {
        let spawn = |thread| {
            scope.spawn(move || {
                barrier.wait();
                phase(thread)
            })
        };
        let mut rate = 0.0;
        for handle in (0..threads).map(spawn).collect::<Vec<_>>() {
            rate += 1.0 / handle.join().map_err(|_| anyhow!("a thread panicked"))??.amount;
        }
        Ok(1.0 / rate)
    })
}

/// Runs `work` once, and returns the nanoseconds for each of its `count` operations.
pub fn nanos_each(count: u64, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_nanos() as f64 / count as f64)
}

pub fn median(mut amounts: Vec<f64>) -> f64 {
    amounts.sort_unstable_by(f64::total_cmp);
    amounts[amounts.len() / 2]
}
