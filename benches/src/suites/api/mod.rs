//! Transactions under contention, and the cost of each everyday method in a small and a large keyspace.

mod contention;
mod drains;
mod methods;

use crate::metric::Metric;
use crate::run::Run;
use anyhow::Result;

pub fn metrics() -> Vec<Metric> {
    [contention::metrics(), drains::metrics(), methods::metrics()].concat()
}

pub fn run(run: &Run) -> Result<()> {
    contention::run(run);
    drains::run(run);
    methods::run(run);
    Ok(())
}
