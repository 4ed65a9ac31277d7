//! Turning memtables into tables, and tables into fewer and smaller ones.
//!
//! `plan` and `garbage` choose work, and change nothing. `job` and `flush` carry it out through
//! `rewrite`, and `retain` alone decides what may be dropped. `bloom` shares the memory of Bloom
//! filters among the runs.

mod bloom;
mod flush;
mod garbage;
mod job;
mod output;
mod plan;
mod retain;
mod rewrite;

pub(crate) use bloom::{BloomRebuild, filter_bits};
pub(crate) use flush::Flusher;
pub(crate) use job::{Compaction, Purpose};
pub(crate) use output::{NewRun, RunWriter, Target};
pub(crate) use plan::{Planner, SLOW_RUNS, STOP_RUNS, debt_bytes};

use crate::resources::Loan;

/// What a running job asks of whoever scheduled it.
pub(crate) trait JobControl: Sync {
    /// Hears that the job has written `bytes` more, and may make it wait.
    fn pace(&self, bytes: u64);

    /// Up to `wanted` more threads, if the job should use any.
    fn borrow_threads(&self, wanted: usize) -> Option<Loan>;
}

/// How many threads a job may use, its own included, while it holds `loan`.
fn threads_with(loan: Option<&Loan>) -> usize {
    1 + loan.map_or(0, |loan| loan.threads)
}
