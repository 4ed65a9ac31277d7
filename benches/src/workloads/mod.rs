//! The workloads that several suites share. Each checks every answer that it gets.

mod gets;
mod loads;
mod mixes;
mod scans;

pub use gets::{check_get, cold_count, cold_gets, cold_multi_gets, gets, multi_gets};
pub use loads::{fill, fill_memtables, load, load_for_reading, put_rows};
pub use mixes::{Mixer, skewed_mix};
pub use scans::{check_scan, check_seek, full_scans, verify};
