//! Whether anything that a transaction read has been written since.
//!
//! The transaction's snapshot keeps every later write's sequence number stored, so the data itself
//! answers, and other writers keep no record for it.

use std::sync::Arc;

use seekless_filter::KeyHash;
use seekless_sstable::{Bytes, KeyRange, RangeDeletes, RowBuffer, Seq, Version};

use super::{Layers, Merged, Reader};
use crate::Result;
use crate::memtable::IndexHash;
use crate::version::{LiveTable, Run, View, read_error};

/// What one read depended on.
pub(crate) enum Footprint {
    Key(Bytes),
    Range(KeyRange),
}

impl Footprint {
    pub fn changed_since(&self, seq: Seq, view: &View) -> Result<bool> {
        view.check()?;
        match self {
            Self::Key(key) => key_changed(key, seq, view.layers()),
            Self::Range(range) if range.is_empty() => Ok(false),
            Self::Range(range) => range_changed(range, seq, view.layers()),
        }
    }

    /// Whether two readers of one keyspace find the same here.
    pub fn reads_alike(&self, a: Reader<'_>, b: Reader<'_>) -> Result<bool> {
        let range = match self {
            Self::Key(key) => return Ok(a.get(key)? == b.get(key)?),
            Self::Range(range) => range,
        };
        let Reader { engine, space, .. } = a;
        let [mut a, mut b] = [a, b].map(|reader| reader.scan(range.clone(), Bytes::default()));
        loop {
            match (a.step(engine, space, true), b.step(engine, space, true)) {
                (true, true) if a.row() == b.row() => {}
                (false, false) => return a.check().and(b.check()).map(|()| true),
                _ => return Ok(false),
            }
        }
    }
}

fn key_changed(key: &[u8], seq: Seq, layers: Layers<'_>) -> Result<bool> {
    let hash = IndexHash::of(key);
    let in_memory = (layers.buffers.iter())
        .filter_map(|buffer| buffer.memtable.versions(key, hash, Seq::MAX).next())
        .map(|newest| newest.seq);
    let deletes = layers.covering(key).map(|(_, fragment)| fragment.seqs[0]);
    if in_memory.chain(deletes).any(|written_at| written_at > seq) {
        return Ok(true);
    }
    let newer_runs = layers.runs.iter().filter(|run| run.max_seq > seq);
    for table in newer_runs.filter_map(|run| run.table_for(key)) {
        let hash = KeyHash::of(key);
        let mut row = RowBuffer::default();
        if table.filters.may_contain(hash)
            && let Some(stack) = table.get(key, hash, &mut row).map_err(|e| table.error(e))?
            && is_newer(stack, seq, Some(table))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn range_changed(range: &KeyRange, seq: Seq, layers: Layers<'_>) -> Result<bool> {
    let newer_part = |run: &Arc<Run>| {
        let tables = run.tables[run.overlapping(range)].iter();
        Run::unlisted(tables.filter(|table| table.max_seq() > seq).cloned().collect())
    };
    let runs: Vec<_> = layers.runs.iter().filter(|run| run.max_seq > seq).map(newer_part).collect();
    let tables = runs.iter().flat_map(|run| &run.tables);
    let in_buffers = layers.buffers.iter().flat_map(|buffer| buffer.range_deletes());
    let deletes_since = |deletes: &RangeDeletes| {
        (deletes.overlapping(range).iter()).any(|fragment| fragment.seqs[0] > seq)
    };
    let mut deletes =
        (tables.map(|table| table.range_deletes())).chain(in_buffers.map(|set| &**set));
    if deletes.any(deletes_since) {
        return Ok(true);
    }

    let oldest_newer = layers.buffers.iter().rposition(|buffer| buffer.memtable.newest_seq() > seq);
    let (buffers, runs) = (&layers.buffers[..oldest_newer.map_or(0, |rank| rank + 1)], &runs[..]);
    let mut merged = Merged::new(Layers { buffers, runs }, Seq::MAX, range, &[]);
    merged.seek(Some(&range.start), true)?;
    while let Some(source) = merged.newest().filter(|source| range.end.is_after(source.key())) {
        if is_newer(source.versions(), seq, source.table())? {
            return Ok(true);
        }
        merged.advance()?;
    }
    Ok(false)
}

/// Whether the newest of `versions` was written after `seq`. `origin` is their table, if any.
fn is_newer<'a>(
    mut versions: impl Iterator<Item = seekless_sstable::Result<Version<'a>>>,
    seq: Seq,
    origin: Option<&LiveTable>,
) -> Result<bool> {
    let newest = versions.next().transpose().map_err(|error| read_error(origin, error))?;
    Ok(newest.is_some_and(|newest| newest.seq > seq))
}
