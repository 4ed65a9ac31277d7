//! Work on a database's files as a whole: checking them, copying them and rescuing them.

mod checkpoint;
mod new_database;
mod salvage;
mod verify;

pub(crate) use salvage::salvage;
pub use salvage::{Loss, SalvageReport};
