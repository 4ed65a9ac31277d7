//! What a bench found, and its table.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::lookups::{Lookups, Mix};
use super::pass::{Method, Pass, WRITER_ADVICE};
use crate::output::figure::{bytes, count, counted, nanos, percent};
use crate::output::{Out, note, write_table};

#[derive(Serialize)]
pub struct Results {
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub mix: Mix,
    #[serde(flatten)]
    pub method: Method,
    pub trials: Vec<Trial>,
}

/// The data that was measured.
#[derive(Serialize)]
pub struct Source {
    pub origin: String,
    pub keys: u64,
    pub value_bytes: Option<usize>,
}

/// One set of files, read with filters and without.
#[derive(Serialize)]
pub struct Trial {
    /// As asked for, or as found in an existing database.
    pub bits_per_key: f64,
    pub runs: usize,
    pub tables: usize,
    pub filter_bytes: u64,
    pub measured_rate: Option<f64>,
    pub predicted_rate: f64,
    pub speedup: f64,
    pub with_filters: Pass,
    pub without_filters: Pass,
}

impl Trial {
    pub fn measure(
        dir: &Path,
        keyspace: &str,
        lookups: &Lookups,
        method: Method,
        bits_per_key: Option<f64>,
    ) -> Result<Self> {
        let (on, stats) = Pass::run(dir, keyspace, lookups, method, true)?;
        let (off, _) = Pass::run(dir, keyspace, lookups, method, false)?;
        ensure!(
            on.seeks + on.seeks_avoided == off.seeks,
            "the two passes did not read the same tables; {WRITER_ADVICE}"
        );
        let stats = stats.keyspaces.iter().find(|stats| stats.name == keyspace);
        let stats = stats.context("the keyspace has no statistics")?;
        Ok(Self {
            bits_per_key: bits_per_key.unwrap_or((stats.filter.bits_per_key * 10.0).round() / 10.0),
            runs: stats.runs.len(),
            tables: stats.runs.iter().map(|run| run.tables.len()).sum(),
            filter_bytes: stats.filter.size_bytes,
            measured_rate: stats.filter.observed_rate,
            predicted_rate: stats.filter.predicted_rate,
            speedup: on.lookups_per_second / off.lookups_per_second,
            with_filters: on,
            without_filters: off,
        })
    }

    pub fn passes(&self) -> [&Pass; 2] {
        [&self.with_filters, &self.without_filters]
    }

    pub fn label(&self) -> String {
        format!("{} bits/key", self.bits_per_key)
    }
}

impl Results {
    /// The data and the method, a line for each.
    pub fn summary(&self) -> [String; 2] {
        let Self { source: Source { origin, keys, value_bytes }, mix, method, .. } = self;
        let values = value_bytes.map(|bytes| format!(", with {bytes}-byte values"));
        [
            format!("{} from {origin}{}", counted(*keys, "key"), values.unwrap_or_default()),
            format!(
                "{}, {:.0}% of them for absent keys, on {}, with {}",
                counted(mix.lookups as u64, "lookup"),
                100.0 * mix.absent_lookups as f64 / mix.lookups as f64,
                counted(method.threads as u64, "thread"),
                if method.cold { "a cold page cache" } else { "the files cached" },
            ),
        ]
    }

    pub fn write(&self, out: &mut Out) -> Result<()> {
        let share = |share: Option<f64>| share.map_or("-".into(), percent);
        let mut rows = vec![
            self.row("", |trial| [trial.label(), "no filters".into()]),
            self.pass_row("lookups per second", |pass| count(pass.lookups_per_second as u64)),
            self.pass_row("latency, p50", |pass| nanos(pass.p50_nanos)),
            self.pass_row("latency, p99", |pass| nanos(pass.p99_nanos)),
            self.pass_row("seeks made", |pass| count(pass.seeks)),
            self.pass_row("seeks avoided", |pass| count(pass.seeks_avoided)),
            self.pass_row("absent keys with no seek", |pass| share(pass.absent_without_seek)),
        ];
        if self.method.cold {
            rows.push(self.pass_row("read from disk", |pass| bytes(pass.bytes_read.unwrap_or(0))));
        }
        rows.extend([
            self.trial_row("false positives, measured", |trial| share(trial.measured_rate)),
            self.trial_row("false positives, predicted", |trial| percent(trial.predicted_rate)),
            self.trial_row("filter memory", |trial| bytes(trial.filter_bytes)),
            self.trial_row("runs / tables", |trial| format!("{} / {}", trial.runs, trial.tables)),
            self.trial_row("speed-up", |trial| format!("{:.2}x", trial.speedup)),
        ]);
        writeln!(out, "{}\n", self.summary().join("\n"))?;
        write_table(out, &rows)?;
        writeln!(out, "\nEvery answer was checked. A seek is one read of one table for one key.")?;
        if !self.method.cold {
            writeln!(
                out,
                "Cached seeks are cheap: add --cold to see what they cost on your disk."
            )?;
        } else if self.trials.iter().any(|trial| trial.without_filters.bytes_read == Some(0)) {
            note("warning: nothing was read from a disk; use --dir to choose a folder on one");
        }
        Ok(())
    }

    fn row(&self, name: &str, cells: impl Fn(&Trial) -> [String; 2]) -> Vec<String> {
        [name.into()].into_iter().chain(self.trials.iter().flat_map(cells)).collect()
    }

    fn pass_row(&self, name: &str, cell: impl Fn(&Pass) -> String) -> Vec<String> {
        self.row(name, |trial| trial.passes().map(&cell))
    }

    fn trial_row(&self, name: &str, cell: impl Fn(&Trial) -> String) -> Vec<String> {
        self.row(name, |trial| [cell(trial), String::new()])
    }
}
