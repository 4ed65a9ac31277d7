//! The command, run as its users run it.

mod backup;
mod bench;
mod changes;
mod data;
mod export;
mod import;
mod ldb;
mod maintain;
mod sandbox;
