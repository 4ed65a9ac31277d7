//! `put`, `get`, `delete` and `scan`.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use seekless::{Cursor, DEFAULT_KEYSPACE, Keyspace, MAX_VALUE_BYTES, Options};

use crate::attempt::Attempt;
use crate::failure::NotFound;
use crate::output::{Escaped, Out, Prose, note, write_json};
use crate::record::Record;
use crate::{count, database, input};

/// Where the rows are, and how their bytes are spelled.
#[derive(Args)]
pub struct Target {
    /// The database's folder
    dir: PathBuf,
    /// The keyspace
    #[arg(short, long, value_name = "NAME", default_value = DEFAULT_KEYSPACE)]
    keyspace: String,
    /// Keys and values are in hexadecimal, both given and printed
    #[arg(long)]
    hex: bool,
}

impl Target {
    pub fn read(&self) -> Result<Keyspace> {
        database::keyspace(&database::read(&self.dir)?, &self.keyspace)
    }

    pub fn bytes(&self, argument: &OsStr) -> Result<Vec<u8>> {
        match self.hex {
            true => const_hex::decode(argument.as_encoded_bytes())
                .with_context(|| format!("--hex takes pairs of hex digits, not {argument:?}")),
            false => Ok(argument.as_encoded_bytes().into()),
        }
    }

    fn write_bytes(&self, out: &mut Out, bytes: &[u8]) -> io::Result<()> {
        match self.hex {
            true => out.write_all(const_hex::encode(bytes).as_bytes()),
            false => write!(out, "{}", Escaped(bytes)),
        }
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Put {
    #[command(flatten)]
    target: Target,
    /// The key
    key: OsString,
    /// The value
    #[arg(required_unless_present = "file")]
    value: Option<OsString>,
    /// Take the value from a file, byte for byte; - is standard input
    #[arg(long, conflicts_with = "value")]
    file: Option<PathBuf>,
    /// Make the key expire after this long, such as 90s, 15min or 7d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
}

impl Put {
    pub fn run(self) -> Result<()> {
        let key = self.target.bytes(&self.key)?;
        let value = match &self.file {
            Some(file) => read_value(file)?,
            None => self.target.bytes(&self.value.unwrap_or_default())?,
        };
        let mut attempt = Attempt::begin(&self.target.dir)?;
        let keyspace = attempt.keyspace(&self.target.keyspace)?;
        match self.ttl {
            Some(ttl) => keyspace.put_with_ttl(key, value, ttl),
            None => keyspace.put(key, value),
        }?;
        Ok(attempt.keep().close()?)
    }
}

fn read_value(file: &Path) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    input::open(file)?.take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut value)?;
    ensure!(value.len() <= MAX_VALUE_BYTES, "a value holds at most 1 GiB");
    Ok(value)
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Get {
    #[command(flatten)]
    target: Target,
    /// The key
    key: OsString,
    /// Print the row as JSON, with its expiry
    #[arg(long)]
    json: bool,
    /// Write the value's exact bytes, with no escapes and no line end, to a file or a pipe
    #[arg(long, conflicts_with = "json")]
    raw: bool,
}

impl Get {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let (key, keyspace) = (self.target.bytes(&self.key)?, self.target.read()?);
        let value = keyspace.get(&key)?.ok_or_else(|| anyhow::Error::msg(NotFound))?;
        if self.json {
            let mut cursor = keyspace.cursor();
            // Only a cursor tells the expiry, and the key may have expired since the get.
            ensure!(cursor.seek(&key)?.is_some_and(|(found, _)| found == key), NotFound);
            write_json(out, &Record::row((&key, &value), cursor.expires_at(), self.target.hex))?;
        } else if self.raw && !out.get_ref().is_terminal() {
            out.write_all(&value)?;
        } else if self.target.hex {
            writeln!(out, "{}", const_hex::encode(&value))?;
        } else {
            let text = Prose(&value).to_string();
            writeln!(out, "{text}")?;
            if text.len() != value.len() {
                out.flush()?;
                note(
                    "note: some bytes are escaped; --hex, or --raw into a file, gives them exactly",
                );
            }
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    /// The key
    key: OsString,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let key = self.target.bytes(&self.key)?;
        let db = database::change(&self.target.dir, Options::default())?;
        database::keyspace(&db, &self.target.keyspace)?.delete(key)?;
        Ok(db.close()?)
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Scan {
    #[command(flatten)]
    target: Target,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<OsString>,
    /// Only keys from this one on
    #[arg(long, value_name = "KEY")]
    from: Option<OsString>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY")]
    to: Option<OsString>,
    /// Go from the last key to the first
    #[arg(long)]
    reverse: bool,
    /// Stop after this many rows
    #[arg(long, value_name = "N", value_parser = count::parse)]
    limit: Option<usize>,
    /// Print only the keys
    #[arg(long, conflicts_with = "json")]
    keys_only: bool,
    /// Print each row as a line of JSON, with its expiry
    #[arg(long)]
    json: bool,
}

impl Scan {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let (start, end) = self.bounds()?;
        let is_within = |key: &[u8]| *key >= *start && end.as_ref().is_none_or(|end| *key < **end);
        let mut cursor = self.target.read()?.cursor();
        match (self.reverse, &end) {
            (false, _) => cursor.seek(&start),
            (true, None) => cursor.last(),
            (true, Some(end)) => cursor.seek(end).map(drop).and_then(|()| cursor.prev()),
        }?;
        for _ in 0..self.limit.unwrap_or(usize::MAX) {
            let Some(row) = cursor.current().filter(|(key, _)| is_within(key)) else { break };
            self.write_row(out, row, &cursor)?;
            if self.reverse { cursor.prev() } else { cursor.next() }?;
        }
        Ok(())
    }

    /// The first key that may be printed, and the first one past those.
    fn bounds(&self) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let bytes =
            |flag: &Option<OsString>| flag.as_ref().map(|key| self.target.bytes(key)).transpose();
        let prefix = bytes(&self.prefix)?.unwrap_or_default();
        let past_prefix = (prefix.iter().rposition(|&byte| byte < u8::MAX))
            .map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        let end = past_prefix.into_iter().chain(bytes(&self.to)?).min();
        Ok((prefix.max(bytes(&self.from)?.unwrap_or_default()), end))
    }

    fn write_row(
        &self,
        out: &mut Out,
        (key, value): seekless::Row,
        cursor: &Cursor,
    ) -> io::Result<()> {
        if self.json {
            return write_json(
                out,
                &Record::row((key, value), cursor.expires_at(), self.target.hex),
            );
        }
        self.target.write_bytes(out, key)?;
        if !self.keys_only {
            out.write_all(b"\t")?;
            self.target.write_bytes(out, value)?;
        }
        out.write_all(b"\n")
    }
}
