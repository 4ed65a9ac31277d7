//! How large tables and steps of compaction are. Both follow the size of their keyspace, so that the
//! number of files and the share of spare disk stay about the same as it grows.

use super::Effort;
use crate::Options;
use crate::catalog::{TableSlice, Tree};

/// A table's size until its keyspace is large. A small write buffer or disk makes it less. It
/// is just under the 4,096 blocks that an index of three tiers holds.
const USUAL_TABLE_BYTES: u64 = (16 << 20) - (64 << 10);
const MIN_TABLE_BYTES: u64 = 32 << 10;
pub(super) const MAX_TABLE_BYTES: u64 = 512 << 20;
/// Bounds the hashes that a table's writer holds for its filter.
pub(super) const MAX_TABLE_KEYS: u64 = 1 << 23;
pub(super) const TABLES_PER_KEYSPACE: u64 = 128;
const STEPS_PER_KEYSPACE: u64 = 20;
/// A job of more than this would keep a thread from other work for too long.
const MAX_STEP_BYTES: u64 = 4 << 30;
/// A file under this fraction of the full size is merged with its neighbours.
const SMALL_FILE_DIVISOR: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub table_bytes: u64,
    /// About how much one step of a compaction writes before it frees anything.
    pub step_bytes: u64,
}

impl Sizes {
    pub fn new(options: &Options, tree: &Tree, free_bytes: Option<u64>, effort: Effort) -> Self {
        let data_bytes = tree.data_bytes();
        let table_bytes = table_bytes(options, tree, free_bytes);
        // Each step ends with a wait for its syncs. An idle one can have the room that logs took.
        let log_bytes = if effort == Effort::Idle { options.write_buffer_bytes as u64 } else { 0 };
        let step_bytes = (data_bytes / STEPS_PER_KEYSPACE).max(3 * table_bytes).max(log_bytes);
        let room_bytes = free_bytes.map_or(u64::MAX, |free_bytes| free_bytes / 2);
        Self { table_bytes, step_bytes: step_bytes.min(MAX_STEP_BYTES).min(room_bytes) }
    }

    pub fn is_small_file(self, size_bytes: u64) -> bool {
        size_bytes < self.table_bytes / SMALL_FILE_DIVISOR
    }

    /// A table that is full of keys is not small.
    pub fn is_small(self, table: &TableSlice) -> bool {
        self.is_small_file(table.table_bytes())
            && table.keys() < MAX_TABLE_KEYS / SMALL_FILE_DIVISOR
    }
}

/// How large a new table of `tree` may grow.
pub(super) fn table_bytes(options: &Options, tree: &Tree, free_bytes: Option<u64>) -> u64 {
    let data_bytes = tree.data_bytes();
    let room_bytes = data_bytes.saturating_add(free_bytes.unwrap_or(u64::MAX));
    USUAL_TABLE_BYTES
        .min(options.flush_threshold_bytes() as u64)
        .min((room_bytes / TABLES_PER_KEYSPACE).max(MIN_TABLE_BYTES))
        .max(data_bytes / TABLES_PER_KEYSPACE)
        .min(MAX_TABLE_BYTES)
}
