//! Each documented behaviour and error, through the public API, on the real file system.

mod bulk;
mod compaction_filter;
mod copies;
mod expiry;
mod filters;
mod handles;
mod merge;
mod model;
mod reading;
mod salvage;
mod space;
mod statistics;
mod transactions;
mod watching;
