//! `verify`, `salvage`, `compact` and `checkpoint`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use seekless::Db;

use crate::output::figure::{bytes, counted};
use crate::output::{Out, note, write_json};
use crate::{database, parse, progress};

#[derive(Args)]
pub struct Verify {
    /// The database's folder
    dir: PathBuf,
}

impl Verify {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let db = database::read(&self.dir)?;
        progress::during("verifying", || db.verify())?;
        Ok(writeln!(out, "no damage in {}", extent(&db))?)
    }
}

#[derive(Args)]
pub struct Salvage {
    /// The damaged database's folder, which is left as it is
    dir: PathBuf,
    /// A new or empty folder for the copy
    to: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Salvage {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let report = progress::during("salvaging", || {
            Db::salvage_with(&self.dir, &self.to, database::options())
        })?;
        Ok(if self.json { write_json(out, &report) } else { writeln!(out, "{report}") }?)
    }
}

#[derive(Args)]
pub struct Compact {
    /// The database's folder
    dir: PathBuf,
    /// Compact only this keyspace [default: all of them]
    #[arg(short, long, value_name = "NAME")]
    keyspace: Option<String>,
    /// The size of the new tables' filters [default: what the database's last writer chose]
    #[arg(long, value_name = "BITS", value_parser = parse::bits)]
    bits_per_key: Option<f64>,
}

impl Compact {
    pub fn run(self) -> Result<()> {
        let mut options = database::options();
        if let Some(bits) = self.bits_per_key {
            options = options.filter_bits_per_key(bits);
        }
        let db = database::change(&self.dir, options)?;
        let keyspace = self.keyspace.map(|name| database::keyspace(&db, &name)).transpose()?;
        let before = extent(&db);
        progress::during("compacting", || {
            keyspace
                .map_or_else(|| db.compact(), |keyspace| keyspace.compact_range::<&[u8]>(..))?;
            db.wait_idle()
        })?;
        let after = extent(&db);
        db.close()?;
        note(format_args!("compacted {before} to {after}"));
        Ok(())
    }
}

#[derive(Args)]
pub struct Checkpoint {
    /// The database's folder
    dir: PathBuf,
    /// A new or empty folder for the copy
    to: PathBuf,
}

impl Checkpoint {
    pub fn run(self) -> Result<()> {
        progress::during("copying", || database::read(&self.dir)?.checkpoint(&self.to))?;
        let copy = database::read(&self.to)?;
        let position = copy.position();
        note(format_args!("copied {} to {:?}, at position {position}", extent(&copy), self.to));
        Ok(())
    }
}

fn extent(db: &Db) -> String {
    let stats = db.stats();
    format!("{} ({})", counted(stats.tables, "table"), bytes(stats.disk_bytes - stats.log_bytes))
}
