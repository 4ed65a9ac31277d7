//! That memory stays bounded, and that the statistics account for it.

mod indexes;
#[cfg(target_os = "linux")]
mod process;
mod scans;
