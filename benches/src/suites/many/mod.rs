//! Many of something, on seekless alone: costs that should not grow with the number, or only in step.

mod databases;
mod followers;
mod keyspaces;
mod rate_limit;
mod writers;

use crate::metric::Metric;
use crate::run::Run;
use crate::system;
use anyhow::Result;

pub fn metrics() -> Vec<Metric> {
    [
        databases::metrics(),
        keyspaces::metrics(),
        writers::metrics(),
        followers::metrics(),
        rate_limit::metrics(),
    ]
    .concat()
}

pub fn run(run: &Run) -> Result<()> {
    system::allow_many_open_files()?;
    // Memory is measured first, while the allocator holds little that earlier rows freed.
    run.measure("counters-memory", || keyspaces::counters_memory(run));
    run.part("busy", || databases::busy(run));
    run.part("idle", || databases::idle(run));
    run.part("keyspaces", || keyspaces::create_and_settle(run));
    run.part("tables", || writers::beside_the_planner(run));
    run.measure("watchers-0", || writers::beside_watchers(run, 0));
    run.measure("watchers-10000", || writers::beside_watchers(run, 10_000));
    run.part("paging", || writers::beside_a_commit(run));
    run.measure("follower-refresh", || followers::empty_refresh(run));
    run.measure("follower-open", || followers::open_beside_ingests(run));
    run.part("cap-kept", || rate_limit::kept(run));
    run.measure("cap-none-put", || rate_limit::puts(run, None));
    run.measure("cap-low-put", || rate_limit::puts(run, Some(1_000_000)));
    Ok(())
}
