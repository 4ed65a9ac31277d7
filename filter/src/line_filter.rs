//! Either of the filters that answer from one cache line.

use crate::envelope::Kind;
use crate::sizing::{self, FilterKind};
use crate::{BlockedBloom, DenseFilter, Error, KeyHash, LineProbe};

/// A [`BlockedBloom`] or a [`DenseFilter`], for code that learns which at run time.
///
/// ```
/// use seekless_filter::sizing::FilterKind;
/// use seekless_filter::{DenseFilter, KeyHash, LineFilter};
///
/// let saved = DenseFilter::from_keys(["ada", "alan"], 10.0)?.to_bytes();
/// let filter = LineFilter::from_bytes(&saved)?;
/// assert_eq!(filter.kind(), FilterKind::Dense);
/// assert!(filter.contains_hash(KeyHash::of(b"ada")));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineFilter {
    /// The kind that is quicker to build.
    Blocked(BlockedBloom),
    /// The kind that errs less.
    Dense(DenseFilter),
}

impl LineFilter {
    /// A filter of the hashes in all of `chunks`, with `bits` for each.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `bits` is above 0 and at most 64; [`Error::TooLarge`].
    pub fn build(kind: FilterKind, chunks: &[Vec<KeyHash>], bits: f64) -> Result<Self, Error> {
        match kind {
            FilterKind::Blocked => {
                let keys = chunks.iter().map(Vec::len).sum();
                let mut filter = BlockedBloom::with_bits_per_key(keys, bits)?;
                chunks.iter().for_each(|chunk| filter.insert_hashes(chunk));
                Ok(Self::Blocked(filter))
            }
            FilterKind::Dense => {
                DenseFilter::from_hashes(chunks.iter().flatten(), bits).map(Self::Dense)
            }
        }
    }

    /// Which of the two it is.
    #[inline]
    pub fn kind(&self) -> FilterKind {
        match self {
            Self::Blocked(_) => FilterKind::Blocked,
            Self::Dense(_) => FilterKind::Dense,
        }
    }

    /// False if the key with this hash is not in the set. True if it is, or by chance.
    #[inline]
    pub fn contains_hash(&self, hash: KeyHash) -> bool {
        match self {
            Self::Blocked(filter) => filter.contains_hash(hash),
            Self::Dense(filter) => filter.contains_hash(hash),
        }
    }

    /// Starts loading the key's line.
    #[inline]
    pub fn prefetch(&self, hash: KeyHash) {
        match self {
            Self::Blocked(filter) => filter.prefetch(hash),
            Self::Dense(filter) => filter.prefetch(hash),
        }
    }

    /// What a query for `hash` tests.
    pub fn inspect(&self, hash: KeyHash) -> LineProbe {
        match self {
            Self::Blocked(filter) => filter.inspect(hash),
            Self::Dense(filter) => filter.inspect(hash),
        }
    }

    /// The number of keys that it was given.
    pub fn keys(&self) -> u64 {
        match self {
            Self::Blocked(filter) => filter.keys(),
            Self::Dense(filter) => filter.keys(),
        }
    }

    /// The memory that the lines take.
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Blocked(filter) => filter.size_bytes(),
            Self::Dense(filter) => filter.size_bytes(),
        }
    }

    /// The bits of memory for each key; all of them if there is none.
    pub fn bits_per_key(&self) -> f64 {
        sizing::bits_per_key(self.size_bytes(), self.keys())
    }

    /// How many tests a key must pass: a Bloom filter's probes, or the mean number of columns in a
    /// dense filter. For the latter, it reads every line.
    pub fn probes(&self) -> f64 {
        match self {
            Self::Blocked(filter) => filter.probes().into(),
            Self::Dense(filter) => filter.mean_columns(),
        }
    }

    /// The share of bits that are set, which is near a half in either kind. Reads every line.
    pub fn fill_ratio(&self) -> f64 {
        match self {
            Self::Blocked(filter) => filter.fill_ratio(),
            Self::Dense(filter) => filter.fill_ratio(),
        }
    }

    /// The false-positive rate that its kind's model expects.
    pub fn predicted_rate(&self) -> f64 {
        match self {
            Self::Blocked(filter) => filter.predicted_rate(),
            Self::Dense(filter) => filter.predicted_rate(),
        }
    }

    /// Saves the filter as its own kind does.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Blocked(filter) => filter.to_bytes(),
            Self::Dense(filter) => filter.to_bytes(),
        }
    }

    /// Loads a saved filter of either kind.
    ///
    /// # Errors
    /// [`Error::Corrupt`], [`Error::WrongKind`] or [`Error::UnsupportedVersion`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        if Kind::Dense.is_claimed_by(bytes) {
            DenseFilter::from_bytes(bytes).map(Self::Dense)
        } else {
            BlockedBloom::from_bytes(bytes).map(Self::Blocked)
        }
    }
}
