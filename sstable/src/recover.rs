//! Reading what is left of a damaged table.
//!
//! Each frame starts with its length and is checked by itself, so the file can be walked without
//! its trailer or index. The intact rows are written again, as a sound table.

use std::io::Write;
use std::sync::Arc;

use crate::block::Layout;
use crate::key::{MAX_KEY_BYTES, successor};
use crate::table::decode_dictionary;
use crate::table_file::{Section, TableFile};
use crate::{
    Bytes, Dictionary, End, FileId, Form, KeyRange, Properties, RangeDeletes, Result, Source,
    Stack, TableSettings, TableWriter, ValuePointer, Version, decompress,
};

/// What [`recover`] made of a damaged table.
#[derive(Debug)]
pub struct Recovery {
    /// Whether anything was left. If not, the output is not a table.
    pub any_left: bool,
    /// The ranges in which rows or range deletes may be missing.
    pub lost: Vec<KeyRange>,
}

/// The low half of a table's id, which is all that its checksums use, as two neighbouring frames
/// imply it. It needs neither the end of the file nor a manifest.
pub fn infer_table_id(source: Arc<dyn Source>) -> Option<FileId> {
    let file = TableFile { source, id: 0 };
    let mut scratch = Vec::new();
    let mut implied_at = |offset| {
        let extent = file.extent_at(offset).ok()?;
        let id = file.read(extent.clone(), &mut scratch).ok()?.implied_table_id(offset);
        Some((id, extent.end))
    };
    (0..file.source.size_bytes()).find_map(|offset| {
        let (id, next) = implied_at(offset)?;
        (implied_at(next)?.0 == id).then_some(id)
    })
}

/// Writes all that is intact of table `id` to `out`, as table `new_id` with the same label.
/// A row with a separated value is intact only if that value `is_readable`.
pub fn recover(
    source: Arc<dyn Source>,
    id: FileId,
    new_id: FileId,
    out: impl Write,
    is_readable: &dyn Fn(&ValuePointer) -> bool,
) -> Result<Recovery> {
    let file = TableFile { source, id };
    let parts = walk(&file);
    let offsets = || parts.iter().flatten().copied();
    macro_rules! find {
        ($section:expr, $decode:expr) => {
            offsets().find_map(|mut at| file.section(&mut at, $section, $decode).ok())
        };
    }
    let properties = find!(Section::Properties, Properties::decode);
    let dictionary = find!(Section::Dictionary, decode_dictionary).flatten();
    let range_deletes = find!(Section::RangeDeletes, RangeDeletes::decode);

    let settings = TableSettings {
        id: new_id,
        label: properties.as_ref().map_or(Vec::new(), |found| found.label.clone()),
        ..TableSettings::default()
    };
    let mut copy = Copy {
        writer: TableWriter::new(out, settings),
        dictionary: dictionary.unwrap_or_default(),
        is_readable,
        next_key: Bytes::default(),
        in_gap: false,
        keys: 0,
        lost: Vec::new(),
        unreadable: Vec::new(),
    };
    for part in &parts {
        match *part {
            Some(offset) => copy.frame(&file, offset)?,
            None => copy.in_gap = true,
        }
    }
    let Copy { mut lost, unreadable, keys, .. } = copy;
    let found_keys = keys + unreadable.len() as u64;
    if range_deletes.is_none() {
        lost = vec![KeyRange::all()];
    } else if properties.is_some_and(|properties| properties.keys == found_keys) {
        lost.clear();
    } else if copy.in_gap {
        lost.push(KeyRange { start: copy.next_key, end: End::Unbounded });
    }
    lost.extend(unreadable);
    let range_deletes = range_deletes.unwrap_or_default();
    let any_left = keys > 0 || !range_deletes.is_empty();
    copy.writer.finish(range_deletes, 0.0)?;
    Ok(Recovery { any_left, lost })
}

/// The offset of each intact frame, with `None` for each stretch of damage.
fn walk(file: &TableFile) -> Vec<Option<u64>> {
    let size = file.source.size_bytes();
    let mut scratch = Vec::new();
    let mut end_of_intact_frame = |offset| {
        let extent = file.extent_at(offset).ok()?;
        let frame = file.read(extent.clone(), &mut scratch).ok()?;
        // The first sector rules out nearly every false start cheaply.
        frame.check_first_sector().and_then(|()| frame.checked_body()).ok()?;
        Some(extent.end)
    };
    let mut parts = Vec::new();
    let mut offset = 0;
    while offset < size {
        let end = end_of_intact_frame(offset);
        if end.is_some() || parts.last() != Some(&None) {
            parts.push(end.map(|_| offset));
        }
        offset = end.unwrap_or(offset + 1);
    }
    parts
}

struct Copy<'a, W> {
    writer: TableWriter<W>,
    dictionary: Dictionary,
    is_readable: &'a dyn Fn(&ValuePointer) -> bool,
    /// The key just after the last row copied.
    next_key: Bytes,
    /// Whether something was lost since that row.
    in_gap: bool,
    keys: u64,
    lost: Vec<KeyRange>,
    /// Rows that were found, but whose values were not.
    unreadable: Vec<KeyRange>,
}

impl<W: Write> Copy<'_, W> {
    fn frame(&mut self, file: &TableFile, offset: u64) -> Result<()> {
        let mut scratch = Vec::new();
        let body = file.read(file.extent_at(offset)?, &mut scratch)?.body;
        // Sections have no rows.
        let Ok(layout) = Layout::decode(body) else {
            return Ok(());
        };
        for index in 0..layout.rows {
            let Ok((row, _)) = layout.row(body, index) else {
                self.in_gap = true;
                continue;
            };
            let key = [&layout.first_key(body)[..row.shared], row.suffix].concat();
            let stack = Stack {
                rest: Some(row.stack),
                dictionary: &self.dictionary,
                base_seq: 0,
                through: crate::Seq::MAX,
                offset,
            };
            let in_order = key[..] >= self.next_key[..] && key.len() <= MAX_KEY_BYTES;
            let versions = stack.collect::<Result<Vec<_>>>().ok();
            let Some(versions) = versions.filter(|_| in_order) else {
                self.in_gap = true;
                continue;
            };
            let start = std::mem::replace(&mut self.next_key, successor(&key));
            if std::mem::take(&mut self.in_gap) && start[..] < key[..] {
                let end = End::Before(key[..].into());
                self.lost.push(KeyRange { start, end });
            }
            if versions.iter().all(|one| self.decodes(one)) {
                self.writer.add(&key, &versions)?;
                self.keys += 1;
            } else {
                self.unreadable.push(KeyRange::only(&key));
            }
        }
        Ok(())
    }

    /// Without the dictionary, a value that refers into it fails here rather than come back wrong.
    fn decodes(&self, version: &Version<'_>) -> bool {
        match version.form {
            Form::Plain => true,
            Form::Compressed(dictionary) => {
                decompress(version.bytes, dictionary, &mut Bytes::default()).is_ok()
            }
            Form::Separated => ValuePointer::decode(version.bytes)
                .is_ok_and(|pointer| (self.is_readable)(&pointer)),
        }
    }
}
