//! Recent writes to one keyspace, in memory.
//!
//! One writer and any number of readers use a memtable at once, and gets take no lock. Bytes live
//! in an arena, and a hash index answers gets. Keys are put in order only when a scan or the flush
//! asks for it, so a write pays nothing for order.

mod arena;
mod cursor;
mod hash_index;
mod order;
mod record;
mod rows;

use std::sync::Arc;

use seekless_sstable::{Fragment, KeyRange, RangeDeletes, Seq, Seqs};

pub(crate) use arena::{SpareMemoryKeeper, release_spare_memory};
pub(crate) use cursor::MemtableCursor;
pub(crate) use record::Versions;
pub(crate) use rows::{IndexHash, MemtableRows, RowWriter};

/// The rows and range deletes that one log has brought to a keyspace.
///
/// Clones share the rows, which grow in place. A range delete changes only its own clone.
#[derive(Clone)]
pub(crate) struct Memtable {
    /// The number of the log that holds these writes.
    pub log: u64,
    pub rows: Arc<MemtableRows>,
    /// Oldest first, each several times the size of the next. A new delete is merged into the
    /// small sets only, which keeps its cost logarithmic.
    range_deletes: Vec<Arc<RangeDeletes>>,
    /// If set, readers see the writes through this number in place of their own. A transaction
    /// numbers its writes by itself, and so does a read-only handle.
    pub own_seq: Option<Seq>,
}

impl Memtable {
    const SET_RATIO: usize = 2;

    pub fn new(log: u64, rows: Arc<MemtableRows>) -> Self {
        Self { log, rows, range_deletes: Vec::new(), own_seq: None }
    }

    /// How much of this memtable a reader at `seq` sees.
    #[inline]
    pub fn visible_through(&self, seq: Seq) -> Seq {
        self.own_seq.unwrap_or(seq)
    }

    /// The memtable as it was at `seq`, for any reader.
    pub fn as_of(&self, seq: Seq) -> Self {
        let seq = self.visible_through(seq);
        let earlier = |deletes: &Arc<RangeDeletes>| {
            if deletes.fragments().iter().all(|fragment| fragment.seqs[0] <= seq) {
                return deletes.clone();
            }
            Arc::new(deletes.union(&RangeDeletes::default(), |seqs| seqs.retain(|at| *at <= seq)))
        };
        let range_deletes = self.range_deletes.iter().map(earlier).collect();
        Self { range_deletes, own_seq: Some(seq), ..self.clone() }
    }

    /// Adds a delete. `drop_unseen` removes the sequence numbers that no reader needs.
    pub fn delete_range(&mut self, range: KeyRange, seq: Seq, drop_unseen: impl Fn(&mut Seqs)) {
        let mut newest = RangeDeletes::single(range, seq);
        while let Some(older) = self
            .range_deletes
            .pop_if(|older| older.fragments().len() <= newest.fragments().len() * Self::SET_RATIO)
        {
            newest = older.union(&newest, &drop_unseen);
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
