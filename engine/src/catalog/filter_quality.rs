//! What kind a table's filter is, and how good.

use std::fmt;

use seekless_filter::{LineFilter, sizing};

/// Which kind of filter a table has in memory, or several tables have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum FilterKind {
    /// There is no filter, so nothing is ruled out.
    #[default]
    None,
    /// The blocked Bloom filter, which each table is written with.
    Bloom,
    /// The [dense filter](crate::Options::dense_filters), which errs less in the same memory.
    Dense,
    /// The tables differ.
    Mixed,
}

impl FilterKind {
    pub(crate) fn of(filter: Option<&LineFilter>) -> Self {
        match filter {
            Some(LineFilter::Blocked(_)) => Self::Bloom,
            Some(LineFilter::Dense(_)) => Self::Dense,
            None => Self::None,
        }
    }
}

impl fmt::Display for FilterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Bloom => "Bloom",
            Self::Dense => "dense",
            Self::Mixed => "mixed",
        })
    }
}

/// Figures that take a pass over a filter, and so are worked out once.
#[derive(Clone, Copy)]
pub(crate) struct FilterQuality {
    pub fill_ratio: f64,
    pub probes: f64,
    pub predicted_rate: f64,
    /// The fewest bits per key with which any filter could have that rate.
    pub bound_bits_per_key: f64,
}

impl FilterQuality {
    pub fn of(filter: Option<&LineFilter>) -> Self {
        let predicted_rate = filter.map_or(1.0, LineFilter::predicted_rate);
        Self {
            fill_ratio: filter.map_or(1.0, LineFilter::fill_ratio),
            probes: filter.map_or(0.0, LineFilter::probes),
            predicted_rate,
            bound_bits_per_key: sizing::bound_bits_for_rate(predicted_rate),
        }
    }
}

/// The share by which `bits` are more than `bound_bits`, unless the filter rules nothing out.
pub(crate) fn over_bound(bits: f64, bound_bits: f64) -> Option<f64> {
    (bound_bits > 0.0).then(|| bits / bound_bits - 1.0)
}
