//! The `seekless` command: a thin layer over the library's public API.

mod bench;
mod count;
mod database;
mod failure;
mod filters;
mod input;
mod output;
mod progress;

use std::io::{BufWriter, Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use output::Out;

/// Measure, read, write and inspect seekless databases.
#[derive(Parser)]
#[command(name = "seekless", version)]
enum Command {
    /// Measure what the filters save: the same lookups, with filters on and off
    Bench(bench::Bench),
    /// Size each kind of filter for a key count and a rate, and measure it
    Filters(filters::Filters),
}

impl Command {
    fn run(self, out: &mut Out) -> Result<()> {
        match self {
            Self::Bench(command) => command.run(out),
            Self::Filters(command) => command.run(out),
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let mut out = BufWriter::with_capacity(1 << 18, stdout().lock());
    let outcome = command.run(&mut out);
    let flushed = out.flush().map_err(Into::into);
    outcome.and(flushed).map_or_else(failure::report, |()| ExitCode::SUCCESS)
}
