//! `seekless export`: a database as JSON Lines.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::database;
use crate::output::{Out, write_json};
use crate::progress::Progress;
use crate::record::{Record, Settings};

#[derive(Args)]
pub struct Export {
    /// The database's folder
    dir: PathBuf,
    /// Export only this keyspace [default: all of them]
    #[arg(short, long, value_name = "NAME")]
    keyspace: Option<String>,
    /// Write every key and value in hexadecimal, not only those that are not text
    #[arg(long)]
    hex: bool,
}

impl Export {
    /// A read-only handle sees one instant, so the keyspaces agree with each other.
    pub fn run(self, out: &mut Out) -> Result<()> {
        let db = database::read(&self.dir)?;
        for stats in database::stats(&db, self.keyspace.as_deref())?.keyspaces {
            let (name, keyspace) = (&stats.name, db.keyspace(&stats.name)?);
            let mut cursor = keyspace.cursor();
            if let Some(settings) = Settings::of(&stats, cursor.first()?.is_some()) {
                write_json(out, &Record::settings(settings).in_keyspace(name))?;
            }
            // A bar would be drawn among the rows.
            let mut progress = (!out.get_ref().is_terminal())
                .then(|| Progress::new(format!("{name:?}"), Some(keyspace.approximate_len())));
            while let Some(row) = cursor.current() {
                write_json(
                    out,
                    &Record::row(row, cursor.expires_at(), self.hex).in_keyspace(name),
                )?;
                progress.as_mut().map_or(Ok(()), Progress::advance)?;
                cursor.next()?;
            }
        }
        Ok(())
    }
}
