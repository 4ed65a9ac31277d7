//! Choosing a model at run time.

use super::{blocked_bits_for_rate, blocked_rate, dense_bits_for_rate, dense_rate};

/// A kind of filter that answers from one cache line, for code that sizes either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FilterKind {
    /// A [`BlockedBloom`](crate::BlockedBloom).
    Blocked,
    /// A [`DenseFilter`](crate::DenseFilter).
    Dense,
}

impl FilterKind {
    /// [`blocked_rate`] or [`dense_rate`].
    pub fn rate(self, bits_per_key: f64) -> f64 {
        match self {
            Self::Blocked => blocked_rate(bits_per_key),
            Self::Dense => dense_rate(bits_per_key),
        }
    }

    /// [`blocked_bits_for_rate`] or [`dense_bits_for_rate`].
    pub fn bits_for_rate(self, rate: f64) -> f64 {
        match self {
            Self::Blocked => blocked_bits_for_rate(rate),
            Self::Dense => dense_bits_for_rate(rate),
        }
    }
}
