//! Which filter each table should have in memory, and rebuilding those that have another.
//!
//! A table is written with a Bloom filter, which is quick to build. A filter of another size, prefix
//! rule or kind goes into a file of its own, and the rows are not rewritten. `shares` says what each
//! run is due, `plan` when a rebuild is worth its work, and `rebuild` carries it out.

mod plan;
mod rebuild;
mod shares;

pub(crate) use rebuild::FilterRebuild;
pub(crate) use shares::filter_bits;
