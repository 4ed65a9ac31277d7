//! How much memory a database gives its filters, and of which kinds they may be.

use seekless_filter::sizing;
use seekless_sstable::Malformed;
use seekless_sstable::encoding::{Parser, put_option, put_varint};

use crate::{Error, Result};

const DEFAULT_BITS_PER_KEY: f64 = 10.0;
/// With fewer bits per key, a dense filter is slow to build and hardly better than a Bloom filter.
pub(crate) const MIN_DENSE_BITS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FilterSize {
    BitsPerKey(f64),
    Rate(f64),
}

/// What the program has chosen. The manifest keeps the last choice, for tools to follow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FilterSettings {
    pub size: Option<FilterSize>,
    pub budget_bytes: Option<usize>,
    pub dense: Option<bool>,
}

impl FilterSettings {
    /// These settings, with those of `other` where no choice was made.
    pub fn or(self, other: Self) -> Self {
        Self {
            size: self.size.or(other.size),
            budget_bytes: self.budget_bytes.or(other.budget_bytes),
            dense: self.dense.or(other.dense),
        }
    }

    pub fn allows_dense(&self) -> bool {
        self.dense.unwrap_or(true)
    }

    /// The average bits per key that were asked for, if the filters are Bloom filters.
    pub fn bloom_bits(&self) -> f64 {
        match self.size {
            Some(FilterSize::BitsPerKey(bits)) => bits,
            Some(FilterSize::Rate(rate)) => sizing::blocked_bits_for_rate(rate),
            None => DEFAULT_BITS_PER_KEY,
        }
    }

    /// The same if they are dense, which is less for a target rate.
    pub fn dense_bits(&self) -> f64 {
        let bloom_bits = self.bloom_bits();
        match self.size {
            Some(FilterSize::Rate(rate)) => {
                sizing::dense_bits_for_rate(rate).max(MIN_DENSE_BITS).min(bloom_bits)
            }
            _ => bloom_bits,
        }
    }

    pub fn check(&self) -> Result<()> {
        let reason = match self.size {
            Some(FilterSize::BitsPerKey(bits))
                if !(0.0..=sizing::MAX_BITS_PER_KEY).contains(&bits) =>
            {
                format!("the filter bits per key must be from 0 to 64, not {bits}")
            }
            Some(FilterSize::Rate(rate)) if !(1e-6..1.0).contains(&rate) => {
                format!("the false-positive rate must be at least 0.000001 and below 1, not {rate}")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(reason))
    }

    pub fn encode(out: &mut Vec<u8>, settings: Self) {
        put_option(out, settings.size, |out, size| {
            let (kind, number) = match size {
                FilterSize::BitsPerKey(bits) => (0, bits),
                FilterSize::Rate(rate) => (1, rate),
            };
            out.push(kind);
            out.extend(number.to_le_bytes());
        });
        put_option(out, settings.budget_bytes.map(|bytes| bytes as u64), put_varint);
        put_option(out, settings.dense, |out, dense| out.push(dense.into()));
    }

    pub fn decode(parser: &mut Parser<'_>) -> std::result::Result<Self, Malformed> {
        const IMPOSSIBLE: Malformed = Malformed("the filters' size is impossible");
        let size =
            parser.option(|size| match (size.byte()?, f64::from_le_bytes(size.array()?)) {
                (0, bits) => Ok(FilterSize::BitsPerKey(bits)),
                (1, rate) => Ok(FilterSize::Rate(rate)),
                _ => Err(IMPOSSIBLE),
            })?;
        let settings = Self {
            size,
            budget_bytes: parser.option(Parser::number)?,
            dense: parser.option(|dense| Ok(dense.option(|_| Ok(()))?.is_some()))?,
        };
        settings.check().map_err(|_| IMPOSSIBLE)?;
        Ok(settings)
    }
}
