//! Membership filters that share one hash of each key.

mod blocked;
mod envelope;
mod error;
mod hash;
mod hyperloglog;
mod memory;
pub mod sizing;

pub use blocked::{BlockedBloom, LineProbe};
pub use error::Error;
pub use hash::KeyHash;
pub use hyperloglog::HyperLogLog;
pub use memory::prefetch;
