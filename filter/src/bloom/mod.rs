//! The Bloom filters whose probes range over a whole array.

mod cells;
mod fixed;
mod scalable;

pub use fixed::{ClassicBloom, CountingBloom};
pub use scalable::ScalableBloom;
