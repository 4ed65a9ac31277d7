//! What backups and the feed cost, on seekless alone.

mod backups;
mod feed;

use crate::metric::Metric;
use crate::run::Run;
use anyhow::Result;

pub fn metrics() -> Vec<Metric> {
    [feed::metrics(), backups::metrics()].concat()
}

pub fn run(run: &Run) -> Result<()> {
    run.part("retention-relaxed", || feed::relaxed_retention(run));
    run.part("retention-durable", || feed::durable_retention(run));
    run.part("feed", || feed::reading(run));
    run.part("backup", || backups::under_churn(run));
    Ok(())
}
