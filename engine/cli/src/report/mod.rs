//! `seekless report`: one HTML page, with no script and nothing to fetch. The templates escape
//! every name and key.

mod map;
mod page;

use std::fs;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::database;
use crate::output::Out;

#[derive(Args)]
pub struct Report {
    /// The database's folder
    dir: PathBuf,
    /// Write the page to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Report {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let page = page::draw(&database::read(&self.dir)?)?.into_string();
        let Some(file) = self.output else {
            let is_terminal = out.get_ref().is_terminal();
            ensure!(!is_terminal, "the report is a web page; add `-o report.html`, and open that");
            return Ok(out.write_all(page.as_bytes())?);
        };
        fs::write(&file, page).with_context(|| format!("cannot write {file:?}"))
    }
}
