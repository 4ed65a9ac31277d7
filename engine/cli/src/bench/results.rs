//! What a bench found, and its table.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::lookups::Mix;
use super::pass::{Method, Pass};
use super::trial::{Column, Filtered, Trial};
use crate::output::figure::{bytes, count, counted, excess, nanos, percent};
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

impl Source {
    pub fn summary(&self) -> String {
        let values = self.value_bytes.map(|bytes| format!(", with {bytes}-byte values"));
        format!("{} from {}{}", counted(self.keys, "key"), self.origin, values.unwrap_or_default())
    }
}

impl Results {
    /// The data and the method, a line for each.
    pub fn summary(&self) -> [String; 2] {
        let Self { source, mix, method, .. } = self;
        [
            source.summary(),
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
            self.trial_row("", Trial::label),
            self.row("filters", |column| column.kind().to_string()),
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
            self.filter_row("false positives, measured", |filters| share(filters.measured_rate)),
            self.filter_row("false positives, predicted", |filters| {
                percent(filters.predicted_rate)
            }),
            self.filter_row("filter memory", |filters| bytes(filters.filter_bytes)),
            self.filter_row("over the bound", |filters| excess(filters.over_bound)),
            self.filter_row("speed-up", |filters| format!("{:.2}x", filters.speedup)),
            self.trial_row("runs / tables", |trial| format!("{} / {}", trial.runs, trial.tables)),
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

    fn row(&self, name: &str, cell: impl Fn(Column<'_>) -> String) -> Vec<String> {
        let columns = self.trials.iter().flat_map(Trial::columns);
        [name.into()].into_iter().chain(columns.map(cell)).collect()
    }

    fn pass_row(&self, name: &str, cell: impl Fn(&Pass) -> String) -> Vec<String> {
        self.row(name, |column| cell(column.pass))
    }

    fn filter_row(&self, name: &str, cell: impl Fn(&Filtered) -> String) -> Vec<String> {
        self.row(name, |column| column.filters.map(&cell).unwrap_or_default())
    }

    /// A row with one cell in the first column of each trial.
    fn trial_row(&self, name: &str, cell: impl Fn(&Trial) -> String) -> Vec<String> {
        let mut row = vec![name.into()];
        for trial in &self.trials {
            let end = row.len() + trial.columns().len();
            row.push(cell(trial));
            row.resize(end, String::new());
        }
        row
    }
}
