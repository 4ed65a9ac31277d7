//! The command line.

use crate::data::{Data, Shape};
use crate::engines::Setup;
use crate::metric::Metric;
use crate::suites::{Suite, rows_beyond_memory};
use crate::timing::Timer;
use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Runs the same workloads on seekless, RocksDB, fjall and some others, each in a process of its own,
/// checks every answer, and prints a Markdown table. Progress goes to standard error.
#[derive(Debug, clap::Parser)]
#[command(
    name = "compare",
    after_help = "Examples:
  benches/compare --quick
  benches/compare core --keys 4000000 --shape url --chart ratios.svg
  benches/compare core --engines seekless --rows get,scan --millis 5000 --perf .
  benches/compare soak --minutes 30 --chart soak.svg"
)]
pub struct Arguments {
    #[arg(value_enum, default_value = "core")]
    pub suite: Suite,

    /// Rows to load [default: 10000000 for core and absent, 8000000 for sustained, 2000000 for
    /// production, 25000000 for hot-set, 1.15 times memory for beyond-memory, 1000000 for the others]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1_000..=10_000_000_000))]
    keys: Option<u64>,

    /// What the keys look like
    #[arg(long, value_enum, default_value = "random")]
    shape: Shape,

    /// The length of each value. From 100 bytes it is half repeats, except in beyond-memory
    /// [default: 1000 for beyond-memory, 300 for hot-set, 100 for the others]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(8..=1 << 26))]
    value_bytes: Option<u32>,

    /// The set-ups to run, with commas between [default: all that are built]
    #[arg(long, value_enum, value_delimiter = ',')]
    engines: Vec<Setup>,

    /// The rows to measure, with commas between. A final * matches any ending [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,

    /// Name the suite's rows, and measure nothing
    #[arg(long)]
    pub list: bool,

    /// The length of a timed phase of reads; writes get twice as long [default: 12000 for
    /// beyond-memory, 5000 for hot-set, 750 for the others]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=3_600_000))]
    millis: Option<u64>,

    /// Run every set-up this often, in turns, and give the median of each figure
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=99))]
    pub runs: u32,

    /// How long the soak runs
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = value_parser!(u32).range(1..=100_000))]
    pub minutes: u32,

    /// Default to 100000 keys and phases of 100 ms
    #[arg(long)]
    quick: bool,

    /// Where to make scratch folders. Cold rows need a real disk [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    pub dir: Option<PathBuf>,

    /// For storage: a text file with blank lines between its records, as from `apt-cache dumpavail`
    #[arg(long, value_name = "FILE")]
    pub records: Option<PathBuf>,

    /// Write a bar chart of the headline ratios, or the course of the soak, as SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// Add the figures to this file, and take from it those of the set-ups that are not run
    #[arg(long, value_name = "FILE")]
    pub figures: Option<PathBuf>,

    /// Record each timed row, without its load, with `perf record` into FOLDER/<engine>-<row>.data
    #[arg(long, value_name = "FOLDER")]
    pub perf: Option<PathBuf>,

    /// Be the child process for this set-up.
    #[arg(long, hide = true, requires = "scratch")]
    pub child: Option<Setup>,

    /// The child's own folder.
    #[arg(long, hide = true)]
    pub scratch: Option<PathBuf>,

    /// Write to this database, then die.
    #[arg(long, hide = true)]
    pub die_in: Option<PathBuf>,

    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    pub fn data(&self) -> Result<Data> {
        let is_beyond_memory = self.suite == Suite::BeyondMemory;
        let value_bytes = self.value_bytes.unwrap_or(match self.suite {
            Suite::BeyondMemory => 1_000,
            Suite::HotSet => 300,
            _ => 100,
        });
        let data = Data {
            is_compressible: !is_beyond_memory,
            ..Data::new(0, self.shape, value_bytes as usize)
        };
        let rows = match (self.keys, self.suite) {
            (Some(keys), _) => keys,
            _ if self.quick => 100_000,
            (_, Suite::Core | Suite::Absent) => 10_000_000,
            (_, Suite::Production) => 2_000_000,
            (_, Suite::HotSet) => 25_000_000,
            (_, Suite::Sustained) => 8_000_000,
            (_, Suite::BeyondMemory) => rows_beyond_memory(data)?,
            _ => 1_000_000,
        };
        Ok(Data { rows, ..data })
    }

    pub fn timer(&self, scratch: &'static Path) -> Timer {
        let millis = self.millis.unwrap_or(match self.suite {
            _ if self.quick => 100,
            Suite::BeyondMemory => 12_000,
            Suite::HotSet => 5_000,
            _ => 750,
        });
        let cached =
            (!matches!(self.suite, Suite::BeyondMemory | Suite::HotSet)).then_some(scratch);
        Timer { phase: Duration::from_millis(millis), cached }
    }

    pub fn setups(&self) -> Result<Vec<Setup>> {
        ensure!(
            self.engines.iter().all(|setup| setup.is_built()),
            "the rivals are not in this build: run benches/compare"
        );
        let is_chosen = |setup: &Setup| self.engines.is_empty() || self.engines.contains(setup);
        let all = Setup::value_variants().iter().copied();
        Ok(all.filter(|setup| setup.is_built() && is_chosen(setup)).collect())
    }

    /// The metrics asked for, and those that they are compared with.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        let all = self.suite.metrics(self.records.is_some());
        let matches = |pattern: &str, metric: &Metric| match pattern.strip_suffix('*') {
            Some(beginning) => metric.name.starts_with(beginning),
            None => metric.name == pattern,
        };
        for pattern in &self.rows {
            let exists = all.iter().any(|metric| matches(pattern, metric));
            ensure!(exists, "this suite has no row {pattern:?}: see --list");
        }
        let is_asked = |metric: &Metric| {
            self.rows.is_empty() || self.rows.iter().any(|pattern| matches(pattern, metric))
        };
        let is_needed = |metric: &&Metric| {
            is_asked(metric)
                || all.iter().any(|other| is_asked(other) && other.is_compared_with(metric))
        };
        Ok(all.iter().filter(is_needed).cloned().collect())
    }

    /// What a figure depends on, beside the set-up and the machine.
    pub fn conditions(&self) -> Result<String> {
        let Data { rows, shape, value_bytes, .. } = self.data()?;
        let suite = name_of(self.suite);
        let rows = crate::report::grouped(rows);
        let shape = name_of(shape);
        if self.suite == Suite::Production {
            return Ok(format!("Suite {suite}: {rows} keys"));
        }
        Ok(format!("Suite {suite}: {rows} {shape} keys, {value_bytes}-byte values"))
    }
}

/// What the command line calls `value`.
pub fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
