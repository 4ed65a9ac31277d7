//! What RocksDB's `ldb` prints: `0x6B ==> 0x76` from `dump --hex`, `0x6B : 0x76` from `scan --hex`.

use anyhow::{Context, Result, ensure};

use super::{Destination, Reader, utf8};
use crate::input::Lines;

/// A dump's last line, before its number of rows.
const TRAILER: &str = "Keys in range: ";
const DUMP_SEPARATOR: &str = "==>";

pub fn is_dump(head: &[u8]) -> bool {
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    utf8(first_line).is_ok_and(|line| line.starts_with(TRAILER) || split(line).is_some())
}

/// The key, the separator and the value.
fn split(line: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = line.split_once(' ')?;
    let (separator, value) = rest.split_once(' ')?;
    let is_row = key.starts_with("0x") && value.starts_with("0x");
    (is_row && matches!(separator, DUMP_SEPARATOR | ":")).then_some((key, separator, value))
}

pub struct Dump;

impl Reader for Dump {
    fn read(&mut self, lines: &mut Lines, destination: &mut Destination) -> Result<()> {
        let (mut rows, mut awaits_trailer) = (0u64, false);
        while let Some(line) = lines.next_filled()? {
            let line = utf8(line)?.trim_ascii();
            if let Some(stated) = line.strip_prefix(TRAILER) {
                ensure!(
                    stated.parse() == Ok(rows),
                    "the dump counts {stated} keys, but holds {rows}"
                );
                (rows, awaits_trailer) = (0, false);
                continue;
            }
            let (key, separator, value) = split(line)
                .context("this is not `0xKEY ==> 0xVALUE`; run `ldb dump` with --hex")?;
            let decode = |hex| const_hex::decode(hex).context("the row is not hexadecimal");
            destination.put(&decode(key)?, &decode(value)?, None)?;
            (rows, awaits_trailer) = (rows + 1, separator == DUMP_SEPARATOR);
        }
        ensure!(!awaits_trailer, "the dump is cut short, with no `{TRAILER}N`; dump it again");
        Ok(())
    }
}
