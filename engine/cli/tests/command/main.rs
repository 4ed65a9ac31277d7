//! The command, run as its users run it.

mod bench;
mod data;
mod export;
mod import;
mod ldb;
mod maintain;
mod sandbox;
