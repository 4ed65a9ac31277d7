//! Turning buffers into tables, and tables into fewer and smaller ones.
//!
//! `plan` chooses work, `job` and `flush` carry it out through `rewrite`, and `retain` alone
//! decides what may be dropped. `filters` shares filter memory among the runs.

mod filters;
mod flush;
mod garbage;
mod job;
mod output;
mod plan;
mod retain;
mod rewrite;

pub(crate) use filters::{Refit, filter_bits};
pub(crate) use flush::Flusher;
pub(crate) use job::{Compaction, Purpose};
pub(crate) use output::{NewRun, RunWriter, Target};
pub(crate) use plan::{Planner, SLOW_RUNS, STOP_RUNS, debt_bytes};
