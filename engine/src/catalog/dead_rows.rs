use seekless_sstable::KeyRange;

use super::{KeyspaceState, Store};

/// A step that passes fewer dead rows than this does not report them.
const MIN_REPORTED_ROWS: u64 = 32;

/// Passing this many dead rows takes about as long as the syncs of one flush or compaction.
pub(crate) const DEAD_ROWS_PER_JOB: u64 = 1 << 17;

/// The dead rows that scans of a keyspace have had to pass. Once passing them has cost as much as
/// removing them would, they are flushed or compacted away.
#[derive(Default)]
pub(crate) struct DeadRows {
    pub in_memory: u64,
    pub in_tables: u64,
    /// Where the rows in tables lie.
    pub range: Option<KeyRange>,
}

impl DeadRows {
    pub fn is_worth_reporting(&self) -> bool {
        self.in_memory + self.in_tables >= MIN_REPORTED_ROWS
    }

    pub fn note(&mut self, key: &[u8], in_table: bool) {
        self.in_memory += u64::from(!in_table);
        self.in_tables += u64::from(in_table);
        // Every few keys are enough to find the tables.
        if in_table && self.in_tables.is_multiple_of(MIN_REPORTED_ROWS) {
            self.widen(KeyRange::only(key));
        }
    }

    /// Adds these to the keyspace's count, and asks for the work that has become worth doing.
    #[cold]
    pub fn report(self, store: &Store, keyspace: &KeyspaceState) {
        if store.status.is_inherited() {
            return;
        }
        let view = keyspace.view();
        let keys_in_memory: u64 = view.memtables.iter().map(|memtable| memtable.rows.keys()).sum();
        let mut total = keyspace.dead_rows.lock();
        let jobs_before = total.compactions_paid_for();
        total.in_memory += self.in_memory;
        total.in_tables += self.in_tables;
        if let Some(range) = self.range {
            total.widen(range);
        }
        let wants_compaction = total.compactions_paid_for() > jobs_before;
        let wants_flush = total.in_memory >= DEAD_ROWS_PER_JOB.max(keys_in_memory * 8);
        if wants_flush {
            total.in_memory = 0;
        }
        drop(total);
        if wants_flush {
            store.flush_wanted.raise();
        }
        if wants_compaction {
            store.compaction_wanted.raise();
        }
    }

    /// How many compactions could have run in the time spent passing rows in tables.
    pub fn compactions_paid_for(&self) -> u64 {
        self.in_tables / DEAD_ROWS_PER_JOB
    }

    /// Starts the count for tables again, since a compaction is about to remove those that it can.
    pub fn forget_tables(&mut self) {
        (self.in_tables, self.range) = (0, None);
    }

    fn widen(&mut self, range: KeyRange) {
        self.range = Some(self.range.take().map_or(range.clone(), |known| known.hull(&range)));
    }
}
