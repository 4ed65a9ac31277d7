use seekless_sstable::KeyRange;

/// A step that passes fewer dead rows than this does not report them.
const MIN_REPORTED_ROWS: u64 = 32;

/// Passing this many dead rows takes about as long as the syncs of one flush or compaction.
pub(crate) const SKIPPED_ROWS_PER_JOB: u64 = 1 << 17;

/// The dead rows that scans of a keyspace have had to pass. Once passing them has cost as much as
/// removing them would, they are flushed or compacted away.
#[derive(Default)]
pub(crate) struct SkippedRows {
    pub in_memory: u64,
    pub in_tables: u64,
    /// Where the rows in tables lie.
    pub range: Option<KeyRange>,
}

impl SkippedRows {
    pub(super) fn is_worth_reporting(&self) -> bool {
        self.in_memory + self.in_tables >= MIN_REPORTED_ROWS
    }

    pub(super) fn note(&mut self, key: &[u8], in_table: bool) {
        self.in_memory += u64::from(!in_table);
        self.in_tables += u64::from(in_table);
        // Every few keys are enough to find the tables.
        if in_table && self.in_tables.is_multiple_of(MIN_REPORTED_ROWS) {
            self.widen(KeyRange::only(key));
        }
    }

    pub fn add(&mut self, other: Self) {
        self.in_memory += other.in_memory;
        self.in_tables += other.in_tables;
        other.range.into_iter().for_each(|range| self.widen(range));
    }

    /// Starts the count for tables again, since a compaction is about to change them.
    pub fn forget_tables(&mut self) {
        (self.in_tables, self.range) = (0, None);
    }

    fn widen(&mut self, range: KeyRange) {
        self.range = Some(self.range.take().map_or(range.clone(), |known| known.hull(&range)));
    }
}
