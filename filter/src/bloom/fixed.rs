//! The classic and the counting Bloom filter, which differ only in the width of a cell.

use super::cells::Cells;
use crate::envelope::Kind;
use crate::{Error, Filter, KeyHash, Remove, sizing};

/// The textbook Bloom filter: each key sets `k` bits anywhere in one array.
///
/// It needs the least memory of the Bloom filters here: `-1.44 log2(rate)` bits per key, with
/// `ln 2` probes for each of those bits. Each probe of a large filter is a cache miss, so
/// [`BlockedBloom`](crate::BlockedBloom) is faster. Keys cannot be removed.
///
/// ```
/// use seekless_filter::{ClassicBloom, Filter};
///
/// let mut filter = ClassicBloom::with_rate(1_000, 0.01)?;
/// assert_eq!((filter.size_bytes(), filter.probes()), (1_208, 7));
/// filter.insert("ada");
/// assert!(filter.contains("ada"));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClassicBloom(Cells<1>);

impl ClassicBloom {
    /// An empty filter with `bits` for each of `keys`, and up to 16 bytes more.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `bits` is above 0 and at most 64; [`Error::TooLarge`].
    pub fn with_bits_per_key(keys: usize, bits: f64) -> Result<Self, Error> {
        sizing::check_bits_per_key(bits)?;
        Cells::new(keys, bits).map(Self)
    }
}

/// A Bloom filter with a 4-bit counter in place of each bit, so that keys can be removed.
///
/// It takes four times the memory of a [`ClassicBloom`](crate::ClassicBloom), and is the only
/// removing filter that never refuses an insert. A counter that reaches 15 stays there for good,
/// which can cost false positives but never a key. Read [`Remove`] before removing.
///
/// ```
/// use seekless_filter::{CountingBloom, Filter, Remove};
///
/// let mut online = CountingBloom::with_rate(1_000, 0.01)?;
/// online.insert("ada");
/// assert!(online.remove("ada"));
/// assert!(!online.contains("ada"));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CountingBloom(Cells<4>);

impl Remove for CountingBloom {
    fn remove_hash(&mut self, hash: KeyHash) -> bool {
        self.0.remove(hash)
    }
}

macro_rules! filter_over_cells {
    ($filter:ty, $kind:expr) => {
        impl $filter {
            /// Adds `key`. Adding more keys than planned never fails, but raises the rate.
            #[inline]
            pub fn insert(&mut self, key: impl AsRef<[u8]>) {
                self.0.insert(KeyHash::of(key.as_ref()));
            }

            /// How many cells each key raises.
            pub fn probes(&self) -> u32 {
                self.0.probes()
            }
        }

        impl Filter for $filter {
            const NAME: &'static str = $kind.name();

            fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
                sizing::check_rate(rate)?;
                Cells::new(keys, sizing::classic_bits_for_rate(rate)).map(Self)
            }

            #[inline]
            fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error> {
                self.0.insert(hash);
                Ok(())
            }

            #[inline]
            fn contains_hash(&self, hash: KeyHash) -> bool {
                self.0.contains(hash)
            }

            fn keys(&self) -> u64 {
                self.0.keys()
            }

            fn size_bytes(&self) -> usize {
                self.0.size_bytes()
            }

            fn predicted_rate(&self) -> f64 {
                self.0.predicted_rate()
            }

            fn to_bytes(&self) -> Vec<u8> {
                self.0.save($kind)
            }

            fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
                Cells::load(bytes, $kind).map(Self)
            }
        }
    };
}

filter_over_cells!(ClassicBloom, Kind::Classic);
filter_over_cells!(CountingBloom, Kind::Counting);
