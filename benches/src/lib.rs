//! Benchmarks of seekless, alone and beside other engines.
//!
//! The comparison starts in `driver`, which runs one child process for each engine. A child takes
//! a suite of `suites` through its rows, using `workloads` written once against the traits of
//! `engines`, on rows that `data` makes and checks. `report` turns the figures into a table.

mod arguments;
mod data;
mod driver;
mod engines;
mod metric;
mod report;
mod run;
mod suites;
mod system;
mod timing;
mod workloads;

pub use data::{Data, Feed, Id, Row, Shape};
pub use driver::compare;
