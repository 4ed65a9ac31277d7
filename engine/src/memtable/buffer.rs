use std::sync::Arc;

use seekless_sstable::{Fragment, KeyRange, RangeDeletes, Seq, Seqs};

use super::Memtable;

/// A memtable, with the range deletes that were written beside it: one layer of a keyspace.
///
/// The memtable grows in place. A range delete makes a new `Buffer`.
#[derive(Clone)]
pub(crate) struct Buffer {
    /// The number of the log that holds these writes.
    pub log: u64,
    pub memtable: Arc<Memtable>,
    /// Oldest first, each several times the size of the next. A new delete is merged into the
    /// small sets only, which keeps its cost logarithmic.
    range_deletes: Vec<Arc<RangeDeletes>>,
    /// A transaction numbers its own writes by itself, and reads them through this number.
    pub own_seq: Option<Seq>,
}

impl Buffer {
    const SET_RATIO: usize = 2;

    pub fn new(log: u64, memtable: Arc<Memtable>) -> Self {
        Self { log, memtable, range_deletes: Vec::new(), own_seq: None }
    }

    /// How much of this buffer a reader at `seq` sees.
    #[inline]
    pub fn visible_through(&self, seq: Seq) -> Seq {
        self.own_seq.unwrap_or(seq)
    }

    /// Adds a delete. `thin` removes the sequence numbers that no reader needs.
    pub fn delete_range(&mut self, range: KeyRange, seq: Seq, thin: impl Fn(&mut Seqs)) {
        let mut newest = RangeDeletes::single(range, seq);
        while let Some(older) = self
            .range_deletes
            .pop_if(|older| older.fragments().len() <= newest.fragments().len() * Self::SET_RATIO)
        {
            newest = older.union(&newest, &thin);
        }
        self.range_deletes.push(Arc::new(newest));
    }

    #[inline]
    pub fn range_deletes(&self) -> &[Arc<RangeDeletes>] {
        &self.range_deletes
    }

    /// The fragments that hold `key`, newest first.
    #[inline]
    pub fn covering<'a>(&'a self, key: &[u8]) -> impl Iterator<Item = &'a Fragment> {
        (self.range_deletes.iter().rev()).filter_map(move |deletes| deletes.covering(key))
    }
}
