//! One set of files, read with each kind of filter and with none.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use seekless::{FilterKind, KeyspaceStats};
use serde::Serialize;

use super::lookups::Lookups;
use super::pass::{Filters, Method, Pass, WRITER_ADVICE};

#[derive(Serialize)]
pub struct Trial {
    /// As asked for, or as found in an existing database.
    pub bits_per_key: f64,
    pub runs: usize,
    pub tables: usize,
    /// With the filters that a program would use.
    #[serde(flatten)]
    pub best: Filtered,
    /// With the tables' own Bloom filters, if dense ones stand in for any.
    pub bloom: Option<Filtered>,
    pub without_filters: Pass,
}

/// A pass with filters, and how they did in it.
#[derive(Serialize)]
pub struct Filtered {
    pub kind: FilterKind,
    pub filter_bytes: u64,
    pub measured_rate: Option<f64>,
    pub predicted_rate: f64,
    pub over_bound: Option<f64>,
    pub speedup: f64,
    pub with_filters: Pass,
}

/// One pass of a trial, as a table or a chart shows it.
pub struct Column<'a> {
    pub pass: &'a Pass,
    pub filters: Option<&'a Filtered>,
}

impl Trial {
    pub fn measure(
        dir: &Path,
        keyspace: &str,
        lookups: &Lookups,
        method: Method,
        bits_per_key: Option<f64>,
    ) -> Result<Self> {
        let run = |filters| -> Result<(Pass, KeyspaceStats)> {
            let (pass, stats) = Pass::run(dir, keyspace, lookups, method, filters)?;
            let stats = stats.keyspaces.into_iter().find(|stats| stats.name == keyspace);
            Ok((pass, stats.context("the keyspace has no statistics")?))
        };
        let (best, stats) = run(Filters::Best)?;
        let has_dense = matches!(stats.filter.kind, FilterKind::Dense | FilterKind::Mixed);
        let bloom = has_dense.then(|| run(Filters::Bloom)).transpose()?;
        let (off, _) = run(Filters::Off)?;
        Ok(Self {
            bits_per_key: bits_per_key.unwrap_or((stats.filter.bits_per_key * 10.0).round() / 10.0),
            runs: stats.runs.len(),
            tables: stats.runs.iter().map(|run| run.tables.len()).sum(),
            best: Filtered::new(best, &stats, &off)?,
            bloom: bloom.map(|(pass, stats)| Filtered::new(pass, &stats, &off)).transpose()?,
            without_filters: off,
        })
    }

    pub fn columns(&self) -> Vec<Column<'_>> {
        let filtered = [&self.best].into_iter().chain(&self.bloom);
        let filtered =
            filtered.map(|filters| Column { pass: &filters.with_filters, filters: Some(filters) });
        filtered.chain([Column { pass: &self.without_filters, filters: None }]).collect()
    }

    pub fn label(&self) -> String {
        format!("{} bits/key", self.bits_per_key)
    }
}

impl Filtered {
    fn new(on: Pass, stats: &KeyspaceStats, off: &Pass) -> Result<Self> {
        ensure!(
            on.seeks + on.seeks_avoided == off.seeks,
            "the passes did not read the same tables; {WRITER_ADVICE}"
        );
        Ok(Self {
            kind: stats.filter.kind,
            filter_bytes: stats.filter.size_bytes,
            measured_rate: stats.filter.observed_rate,
            predicted_rate: stats.filter.predicted_rate,
            over_bound: stats.filter.over_bound(),
            speedup: on.lookups_per_second / off.lookups_per_second,
            with_filters: on,
        })
    }
}

impl Column<'_> {
    pub fn kind(&self) -> FilterKind {
        self.filters.map_or(FilterKind::None, |filters| filters.kind)
    }
}
