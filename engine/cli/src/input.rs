//! Text files, line by line, with any line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::progress::check_interrupt;

/// The longest value with each byte escaped in JSON, and a key.
pub const MAX_LINE_BYTES: u64 = 6 * (seekless::MAX_VALUE_BYTES as u64 + (1 << 20));
const BUFFER_BYTES: usize = 1 << 18;

/// Opens `file`, or standard input for `-`.
pub fn open(file: &Path) -> Result<Box<dyn Read + Send>> {
    ensure!(!file.is_dir(), "{file:?} is a folder; name a file, or - for standard input");
    Ok(match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).with_context(|| format!("cannot open {file:?}"))?),
    })
}

/// What messages call `file`.
pub fn name(file: &Path) -> String {
    if file == "-" { "standard input".into() } else { format!("{file:?}") }
}

pub struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    pub fn new(text: impl Read + Send + 'static) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, Box::new(text) as _);
        Self { reader, line: Vec::new(), number: 0 }
    }

    /// The number of the line that was read last, counting from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The next line, with its end: LF, CRLF, CR, or none on the last line.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        check_interrupt()?;
        self.line.clear();
        self.number += 1;
        loop {
            let buffered = self.reader.fill_buf()?;
            let taken = match self.line.last() {
                Some(b'\r') => usize::from(buffered.first() == Some(&b'\n')),
                _ => memchr::memchr2(b'\n', b'\r', buffered).map_or(buffered.len(), |end| end + 1),
            };
            self.line.extend_from_slice(&buffered[..taken]);
            self.reader.consume(taken);
            ensure!(self.line.len() as u64 <= MAX_LINE_BYTES, "the line is longer than any row");
            if taken == 0 || self.line.ends_with(b"\n") {
                return Ok((!self.line.is_empty()).then_some(&self.line));
            }
        }
    }

    /// The next line that is not blank, without its end.
    pub fn next_filled(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.next_filled_with_end()?.map(|(line, _)| line))
    }

    /// As [`Self::next_filled`], and whether the line had an end, which one that was cut has not.
    pub fn next_filled_with_end(&mut self) -> Result<Option<(&[u8], bool)>> {
        while let Some(line) = self.next()? {
            if !line.trim_ascii_start().is_empty() {
                let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
                let line = line.strip_suffix(b"\r").unwrap_or(line);
                return Ok(Some((line, line.len() < self.line.len())));
            }
        }
        Ok(None)
    }
}
