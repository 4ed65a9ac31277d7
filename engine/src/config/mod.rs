//! What users choose: options, and the functions that they give a keyspace.

mod filter_settings;
mod keyspace_options;
mod merge_operator;
mod options;

pub(crate) use filter_settings::{FilterSettings, FilterSize, MIN_DENSE_BITS};
pub(crate) use keyspace_options::CompactionFilter;
pub use keyspace_options::{KeyspaceOptions, Verdict};
pub use merge_operator::MergeOperator;
pub use options::{Durability, Options};
