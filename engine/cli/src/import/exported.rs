//! Exports, and rows in the same shape that have no start and end around them.

use anyhow::{Result, bail, ensure};
use seekless::DEFAULT_KEYSPACE;

use super::json::parse;
use super::{Destination, Reader, utf8};
use crate::input::Lines;
use crate::output::figure::counted;
use crate::record::{Content, EXPORT_FORMAT, Record};

const CUT_SHORT: &str = "the export is cut short; export it again";
const IF_EDITED: &str = "if you edited it, remove its \"export\" and \"end\" lines";

pub struct Exported;

impl Reader for Exported {
    fn read(&mut self, lines: &mut Lines, destination: &mut Destination) -> Result<()> {
        // The records since the start of an export, until its end.
        let mut records: Option<u64> = None;
        let mut has_unchecked_records = false;
        while let Some((line, has_line_end)) = lines.next_filled_with_end()? {
            ensure!(has_line_end || records.is_none(), "the line has no line end, so {CUT_SHORT}");
            let record: Record =
                parse(utf8(line)?, "if this is not an export, name the key's field with --key")?;
            let keyspace = record.keyspace.as_ref().map_or(DEFAULT_KEYSPACE, |name| &name.0);
            match record.content()? {
                Content::Start { format } => {
                    ensure!(records.is_none(), "an export starts here, but before it {CUT_SHORT}");
                    ensure!(
                        format == EXPORT_FORMAT,
                        "the export has format {format}; use a newer release of seekless"
                    );
                    records = Some(0);
                    continue;
                }
                Content::End { records: stated } => {
                    check_count(stated, records.take())?;
                    continue;
                }
                Content::Row { key, value, expires_at } => {
                    destination.select(keyspace)?;
                    destination.put(&key, &value, expires_at)?;
                }
                Content::Settings(settings) => {
                    destination.select(keyspace)?;
                    destination.configure(settings)?;
                }
            }
            match &mut records {
                Some(records) => *records += 1,
                None => has_unchecked_records = true,
            }
        }
        ensure!(records.is_none(), CUT_SHORT);
        if has_unchecked_records {
            destination.remark(
                "some lines have no \"export\" and \"end\" around them, so a cut would not show"
                    .into(),
            );
        }
        Ok(())
    }
}

fn check_count(stated: u64, found: Option<u64>) -> Result<()> {
    let Some(found) = found else { bail!("the export has lost its start; {IF_EDITED}") };
    ensure!(
        stated == found,
        "the export counts {}, but holds {found}; {IF_EDITED}",
        counted(stated, "record")
    );
    Ok(())
}
