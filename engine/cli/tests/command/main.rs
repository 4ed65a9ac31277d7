//! The command, run as its users run it.

mod bench;
mod data;
mod export;
mod import;
mod maintain;
mod sandbox;
