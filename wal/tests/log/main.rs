//! The log over files in memory.

mod file;
mod replaying;
mod writing;
