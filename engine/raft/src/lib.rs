//! Storage for [openraft] on the [seekless] engine.
//!
//! [`LogStore`] keeps the log and the vote of any openraft application. [`StateMachine`] is a
//! replicated key-value store, for applications that want one. Both can share a database.
//!
//! ```
//! use seekless_raft::{Command, LogStore, Outcome, StateMachine};
//!
//! openraft::declare_raft_types!(Types: D = Command, R = Outcome);
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let db = seekless::Db::open(folder.path())?;
//! let log = LogStore::<Types>::open(&db, "shop").await?;
//! let machine = StateMachine::<Types>::open(&db, "shop").await?;
//! // Give `log` and `machine.clone()` to `openraft::Raft::new`, and keep `machine` for reads.
//! assert_eq!(machine.get("apple").await?, None);
//! # Ok(())
//! # }
//! ```
//!
//! It runs on Tokio, and each `async` function does its disk work on the blocking pool. Failures
//! are [`std::io::Error`]s, as openraft asks; one from the engine wraps a [`seekless::Error`].
//! The `cluster` example adds a network and runs three nodes.

mod blocking;
mod encoding;
mod log;
mod machine;
mod rows;

pub use encoding::check_storable;
pub use log::{LogReader, LogStore};
pub use machine::{
    Chunk, Command, CommandEntry, Outcome, SnapshotBuilder, SnapshotData, SnapshotReceiver,
    StateMachine, View,
};
