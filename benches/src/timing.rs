//! Timed phases, each bounded by time so that slow engines do not set the length of a run.

use crate::system;
use anyhow::{Context, Result, anyhow};
use std::path::Path;
use std::sync::Barrier;
use std::sync::mpsc::{self, TryRecvError};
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

    /// Runs `operation`, and records how long it took.
    pub fn time<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = operation();
        self.record(start.elapsed());
        result
    }

    /// The time that this many `thousandths` of the operations kept within. At 1000, the slowest.
    pub fn quantile(&mut self, thousandths: usize) -> Option<f64> {
        let last = self.0.len().checked_sub(1)?;
        let index = last.min(self.0.len() * thousandths / 1000);
        Some((*self.0.select_nth_unstable_by(index, f32::total_cmp).1).into())
    }

    pub fn slowest(mut self) -> Result<f64> {
        self.quantile(1000).context("nothing was timed")
    }

    pub fn tails(mut self) -> Option<[f64; 2]> {
        Some([self.quantile(990)?, self.quantile(999)?])
    }
}

/// A fixed timetable. A step that runs late does not move the later ones, so a stall counts
/// against every step that it delays.
pub struct Pacer {
    interval: Duration,
    due: Instant,
}

impl Pacer {
    pub fn new(interval: Duration) -> Self {
        Self { interval, due: Instant::now() }
    }

    /// Sleeps until the next step is due, and returns when that was.
    pub fn wait(&mut self) -> Instant {
        self.due += self.interval;
        std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.due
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
    let rate: f64 = on_threads(threads, phase)?.iter().map(|outcome| 1.0 / outcome.amount).sum();
    Ok(1.0 / rate)
}

/// Starts `work` on several threads at the same moment, each with its number.
pub fn on_threads<T: Send>(threads: u64, work: impl Fn(u64) -> Result<T> + Sync) -> Result<Vec<T>> {
    let barrier = &Barrier::new(threads as usize);
    let work = &work;
    std::thread::scope(|scope| {
        let spawn = |thread| {
            scope.spawn(move || {
                barrier.wait();
                work(thread)
            })
        };
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        let results = handles.into_iter().map(|handle| handle.join());
        results.map(|result| result.map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}

/// Runs `work`, while another thread repeats `step`: at least once, and until `work` has ended.
pub fn beside<T>(
    mut step: impl FnMut() -> Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    std::thread::scope(|scope| {
        // Unlike a flag, a channel also tells of a panic in `work`.
        let (working, end) = mpsc::channel::<()>();
        let other = scope.spawn(move || -> Result<()> {
            step()?;
            while end.try_recv() == Err(TryRecvError::Empty) {
                step()?;
            }
            Ok(())
        });
        let result = work();
        drop(working);
        other.join().map_err(|_| anyhow!("a thread panicked"))??;
        result
    })
}

/// Runs `work`, and also returns what `probe` found every 20 ms meanwhile.
pub fn sampled<T, S: Send>(
    probe: impl Fn() -> Result<S> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<S>)> {
    let mut samples = Vec::new();
    let sample = || {
        std::thread::sleep(Duration::from_millis(20));
        samples.push(probe()?);
        Ok(())
    };
    let result = beside(sample, work)?;
    Ok((result, samples))
}

/// Runs `work` once, and returns the nanoseconds for each of its `count` operations.
pub fn nanos_each(count: u64, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    Ok(timed(work)?.1 / count as f64)
}

/// Runs `work`, and also returns the nanoseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    let result = work()?;
    Ok((result, start.elapsed().as_nanos() as f64))
}

pub fn median(mut amounts: Vec<f64>) -> f64 {
    amounts.sort_unstable_by(f64::total_cmp);
    amounts[amounts.len() / 2]
}

pub fn mean(amounts: impl IntoIterator<Item = f64>) -> f64 {
    let amounts: Vec<f64> = amounts.into_iter().collect();
    amounts.iter().sum::<f64>() / amounts.len() as f64
}

pub fn peak(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, f64::max)
}

#[test]
fn quantiles_run_from_the_quickest_to_the_slowest() {
    let mut latencies = Latencies::default();
    assert_eq!(latencies.quantile(500), None);
    for nanos in (0..2000).rev() {
        latencies.record(Duration::from_nanos(nanos));
    }
    let found = [0, 500, 999, 1000].map(|thousandths| latencies.quantile(thousandths));
    assert_eq!(found, [0.0, 1000.0, 1998.0, 1999.0].map(Some));
}

#[test]
fn a_failure_beside_the_work_is_not_lost() {
    assert!(beside(|| anyhow::bail!("a wrong answer"), || Ok(())).is_err());
}
