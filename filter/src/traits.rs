//! What the filters have in common.

use crate::{Error, KeyHash, sizing};

/// A set that may wrongly say "present", and never wrongly says "absent".
///
/// ```
/// use seekless_filter::{ClassicBloom, CuckooFilter, Error, Filter};
///
/// fn bits_for_one_percent<F: Filter>() -> Result<f64, Error> {
///     let mut filter = F::with_rate(10_000, 0.01)?;
///     (0..10_000_u32).try_for_each(|number| filter.try_insert(number.to_be_bytes()))?;
///     Ok(filter.bits_per_key())
/// }
///
/// assert!(bits_for_one_percent::<ClassicBloom>()? < bits_for_one_percent::<CuckooFilter>()?);
/// # Ok::<(), Error>(())
/// ```
pub trait Filter: Sized {
    /// What this kind is called in messages, such as "cuckoo filter".
    const NAME: &'static str;

    /// An empty filter with room for `keys` distinct keys at a false-positive rate of at most `rate`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `rate` is below 1 and at least 1e-9 (1e-7 for the blocked
    /// filter); [`Error::TooLarge`].
    fn with_rate(keys: usize, rate: f64) -> Result<Self, Error>;

    /// Adds `key`.
    ///
    /// # Errors
    /// [`Error::Full`] from a cuckoo or quotient filter, and [`Error::TooLarge`] from a scalable one
    /// that cannot grow. The filter is then unchanged. The other kinds never refuse.
    #[inline]
    fn try_insert(&mut self, key: impl AsRef<[u8]>) -> Result<(), Error> {
        self.try_insert_hash(KeyHash::of(key.as_ref()))
    }

    /// [`try_insert`](Self::try_insert), for a key that is already hashed.
    fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error>;

    /// False if `key` is not in the set. True if it is, or by chance.
    #[inline]
    fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(KeyHash::of(key.as_ref()))
    }

    /// [`contains`](Self::contains), for a key that is already hashed.
    fn contains_hash(&self, hash: KeyHash) -> bool;

    /// Inserts less removals. A repeated key counts each time, except in a scalable filter.
    fn keys(&self) -> u64;

    /// The memory that the filter's array takes.
    fn size_bytes(&self) -> usize;

    /// The bits of memory for each key held; all of them if there is none.
    fn bits_per_key(&self) -> f64 {
        sizing::bits_per_key(self.size_bytes(), self.keys())
    }

    /// The false-positive rate expected now, if the [`keys`](Self::keys) are distinct.
    fn predicted_rate(&self) -> f64;

    /// Saves the filter, with a checksum, in a form that loads on any platform.
    fn to_bytes(&self) -> Vec<u8>;

    /// Loads a saved filter. Whatever the bytes, it takes time and memory in proportion to them.
    ///
    /// # Errors
    /// [`Error::Corrupt`], [`Error::WrongKind`] or [`Error::UnsupportedVersion`].
    fn from_bytes(bytes: &[u8]) -> Result<Self, Error>;
}

/// A filter that can forget keys.
///
/// **Remove only keys that you added.** A filter cannot tell a key from one that collides with it,
/// so removing a key that was never added may remove another. That is the one way to get a false
/// negative. A key that was added twice stays until it is removed twice.
pub trait Remove: Filter {
    /// Takes back one insert of `key`. Returns false, and changes nothing, if it is surely absent.
    #[inline]
    fn remove(&mut self, key: impl AsRef<[u8]>) -> bool {
        self.remove_hash(KeyHash::of(key.as_ref()))
    }

    /// [`remove`](Self::remove), for a key that is already hashed.
    fn remove_hash(&mut self, hash: KeyHash) -> bool;
}
