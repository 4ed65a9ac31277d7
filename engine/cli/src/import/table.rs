//! CSV and TSV: finding the header and the delimiter, and making a key and a value of each row.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serializer;

use super::cells::Cells;
use super::{Destination, Fields, Reader};
use crate::input::Lines;
use crate::output::figure::counted;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows of titles and notes may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

pub struct Table {
    cells: Cells,
    header: Header,
    key_column: usize,
    value_column: Option<usize>,
}

/// A row that could be the header, when read with one delimiter.
struct Header {
    delimiter: u8,
    line: u64,
    title_rows: usize,
    names: Vec<String>,
}

impl Header {
    /// The rows at the start of `head` that have more cells than any above them, as titles do not.
    fn candidates(
        head: &Arc<[u8]>,
        delimiter: u8,
        quoting: bool,
        found: &mut Vec<Self>,
    ) -> Result<()> {
        let (mut lines, mut widest) = (Lines::new(Cursor::new(head.clone())), 0);
        let mut cells = Cells::new(delimiter, quoting);
        for title_rows in 0..=MAX_TITLE_ROWS {
            let row = cells.next_row(&mut lines);
            let names =
                row.map(|row| row.map(|row| row.iter().map(|name| name.trim().into()).collect()));
            let line = cells.first_line;
            let Some(names) = names.with_context(|| format!("line {line}"))? else { break };
            let header = Self { delimiter, line, title_rows, names };
            if header.width() > widest {
                widest = header.width();
                found.push(header);
            }
        }
        Ok(())
    }

    fn width(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// The columns called `name`: in that letter case if there are any, and else in any other.
    fn columns(&self, name: &str) -> Vec<usize> {
        let matching = |fold: fn(&str) -> String| -> Vec<_> {
            (0..self.names.len()).filter(|&at| fold(&self.names[at]) == fold(name.trim())).collect()
        };
        Some(matching(str::to_owned))
            .filter(|exact| !exact.is_empty())
            .unwrap_or(matching(str::to_lowercase))
    }

    fn column(&self, name: &str) -> Result<usize> {
        let Self { line, names, .. } = self;
        match self.columns(name)[..] {
            [column] => Ok(column),
            [] => bail!("there is no column {name:?}; the header on line {line} has {names:?}"),
            _ => bail!("line {line} has more than one column {name:?}; rename the others"),
        }
    }
}

impl Table {
    /// Takes for the header the first row that names the key's column.
    pub fn find(head: &Arc<[u8]>, Fields { key, value }: Fields, quoting: bool) -> Result<Self> {
        let mut candidates = Vec::new();
        // A wrong delimiter makes good quoting look bad, so errors count only if nothing fits.
        let searches = DELIMITERS
            .map(|delimiter| Header::candidates(head, delimiter, quoting, &mut candidates));
        let lacks_key = |header: &Header| header.columns(key).is_empty();
        let rank = |header: &Header| {
            // A lone cell that spells the key's name may be just a title.
            let is_lone = header.width() == 1;
            (lacks_key(header), is_lone, header.line, Reverse(header.width()))
        };
        let best = candidates.into_iter().min_by_key(rank);
        if best.as_ref().is_none_or(|best| lacks_key(best) && best.width() == 1) {
            searches.into_iter().collect::<Result<()>>()?;
        }
        let header = best.context("it has no header")?;
        if value.is_none() {
            let mut named = header.names.iter().filter(|name| !name.is_empty());
            named.try_for_each(|name| header.column(name).map(drop))?;
        }
        Ok(Self {
            cells: Cells::new(header.delimiter, quoting),
            key_column: header.column(key)?,
            value_column: value.map(|name| header.column(name)).transpose()?,
            header,
        })
    }
}

impl Reader for Table {
    fn read(&mut self, lines: &mut Lines, destination: &mut Destination) -> Result<()> {
        let Header { line, title_rows, names, .. } = &self.header;
        for _ in 0..=*title_rows {
            self.cells.next_row(lines)?;
        }
        if *title_rows > 0 {
            let skipped = counted(*title_rows as u64, "row");
            destination.remark(format!("note: skipped {skipped} above the header on line {line}"));
        }
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut json = Vec::new();
        while let Some(row) = self.cells.next_row(lines)? {
            ensure!(
                row.len() >= width && row[width..].iter().all(|cell| cell.trim().is_empty()),
                "the row has {}, but the header has {width}; quote any cell that holds a {:?}",
                counted(row.len() as u64, "cell"),
                char::from(self.header.delimiter),
            );
            // Files that were joined together, or printed in pages, repeat their header.
            if width > 1 && row.iter().zip(names).all(|(cell, name)| cell.trim() == name) {
                continue;
            }
            let key = row.get(self.key_column).copied().unwrap_or_default();
            ensure!(
                !key.is_empty(),
                "column {:?} is empty; every row needs a key",
                names[self.key_column]
            );
            let value = match self.value_column {
                Some(column) => row.get(column).copied().unwrap_or_default().as_bytes(),
                None => as_json(names, &row, &mut json)?,
            };
            destination.put(key.as_bytes(), value, None)?;
        }
        Ok(())
    }

    fn first_line(&self) -> Option<u64> {
        Some(self.cells.first_line)
    }
}

/// The row as an object of strings. A cell under no name gets its column's number for one.
fn as_json<'a>(names: &[String], row: &[&str], json: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let fields =
        names.iter().zip(row).zip(1..).filter_map(|((name, cell), number)| match name.is_empty() {
            true => (!cell.is_empty()).then(|| (Cow::from(format!("column {number}")), cell)),
            false => Some((name.into(), cell)),
        });
    json.clear();
    serde_json::Serializer::new(&mut *json).collect_map(fields)?;
    Ok(json)
}
