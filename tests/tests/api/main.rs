//! Each documented behaviour and error, through the public API, on the real file system.

mod bulk;
mod checkpoints;
mod compaction_filter;
mod expiry;
mod filters;
mod handles;
mod merge;
mod model;
mod read_only;
mod reading;
mod released;
mod salvage;
mod space;
mod statistics;
mod transactions;
mod watching;
