//! What RocksDB's `ldb scan --hex` and `ldb dump --hex` print: `0x6B ==> 0x76`, or `0x6B : 0x76`
//! from the `scan` of older releases.
//!
//! Neither shows that it read everything. `scan` just stops, and `dump` counts the rows that it
//! printed, even after an error. Only the exit code of `scan` tells, so the shell puts that into
//! the stream by writing [`END`] after a success.

use anyhow::{Context, Result, bail, ensure};

use super::rocksdb_ttl::{RocksdbTtl, WriteTimes};
use super::{Destination, Reader, utf8};
use crate::input::Lines;

const BEGIN: &str = "ldb begin";
const END: &str = "ldb end";
const RECIPE: &str = "(echo ldb begin && ldb --db=DIR scan --hex && echo ldb end)";
/// A dump's last line, before its number of rows.
const COUNT: &str = "Keys in range: ";
/// How `ldb` starts an error message, which `2>&1` puts among the rows.
const FAILURE: &str = "Failed: ";
const ARROW: &str = "==>";

pub fn is_listing(head: &[u8]) -> bool {
    let first_line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    utf8(first_line.trim_ascii()).is_ok_and(|line| {
        line == BEGIN
            || line.starts_with(COUNT)
            || line.starts_with(FAILURE)
            || split(line).is_some()
    })
}

/// The key, the separator and the value.
fn split(line: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = line.split_once(' ')?;
    let (separator, value) = rest.split_once(' ')?;
    let is_row = key.starts_with("0x") && matches!(separator, ARROW | ":");
    is_row.then_some((key, separator, value))
}

fn decode(hex: &str) -> Result<Vec<u8>> {
    ensure!(!hex.contains(':'), "the row has wide columns; copy it from your own program");
    ensure!(hex.starts_with("0x"), "the row is not hexadecimal; run `ldb` with --hex");
    const_hex::decode(hex).context("the row is not hexadecimal")
}

pub struct Listing {
    write_times: WriteTimes,
    /// [`BEGIN`] has come, and [`END`] has not.
    is_enclosed: bool,
    /// The rows since the last line that was not one.
    rows: u64,
    /// Those rows may be a dump's, and nothing but its count can close them.
    awaits_count: bool,
    /// Some of the input has no successful `scan` to vouch for it.
    is_unchecked: bool,
}

impl Listing {
    pub fn new(ttl: Option<RocksdbTtl>) -> Self {
        Self {
            write_times: WriteTimes::new(ttl),
            is_enclosed: false,
            rows: 0,
            awaits_count: false,
            is_unchecked: false,
        }
    }

    fn read_row(&mut self, line: &str, destination: &mut Destination) -> Result<()> {
        let (key, separator, value) =
            split(line).context("this is not `0xKEY ==> 0xVALUE`; run `ldb scan` with --hex")?;
        let key = decode(key)?;
        let stored = decode(value)?;
        let (value, expires_at) = self.write_times.split(&stored)?;
        destination.put(&key, value, expires_at)?;
        self.rows += 1;
        if !self.is_enclosed {
            self.awaits_count |= separator == ARROW;
            self.is_unchecked = true;
        }
        Ok(())
    }

    fn read_count(&mut self, stated: &str) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        ensure!(stated.parse() == Ok(rows), "the dump counts {stated} keys, but holds {rows}");
        self.awaits_count = false;
        self.is_unchecked = true;
        Ok(())
    }

    fn check_closed(&self) -> Result<()> {
        ensure!(
            !self.is_enclosed,
            "there is no `{END}`, so `ldb` failed or its rows are cut short"
        );
        ensure!(
            !self.awaits_count,
            "nothing shows that these are all of the rows, since `ldb scan` does not mark its end, \
             and a dump would end with `{COUNT}N`; import the output of `{RECIPE}`"
        );
        Ok(())
    }
}

impl Reader for Listing {
    fn read(&mut self, lines: &mut Lines, destination: &mut Destination) -> Result<()> {
        while let Some((line, has_line_end)) = lines.next_filled_with_end()? {
            let line = utf8(line)?.trim_ascii();
            if line == BEGIN {
                self.check_closed()?;
                self.is_enclosed = true;
                self.rows = 0;
            } else if line == END {
                ensure!(self.is_enclosed, "there is no `{BEGIN}`, so the first rows may be lost");
                self.is_enclosed = false;
                self.rows = 0;
            } else if let Some(stated) = line.strip_prefix(COUNT) {
                self.read_count(stated)?;
            } else if let Some(reason) = line.strip_prefix(FAILURE) {
                bail!("`ldb` failed: {reason}");
            } else {
                ensure!(has_line_end, "the line is cut short; run `ldb` again");
                self.read_row(line, destination)?;
            }
        }
        self.check_closed()?;
        self.write_times.check_none_were_missed()?;
        if self.is_unchecked {
            destination.remark(format!(
                "if `ldb` met damage, rows are missing and this input does not show it; \
                 the output of `{RECIPE}` does"
            ));
        }
        Ok(())
    }
}
