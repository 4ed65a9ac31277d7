/// Murmur3's two halves are correlated when the seed equals a short key's length, so the seed is
/// far above any such length. Saved filters depend on it.
const SEED: u32 = 0x5EE4_1E55;

/// The 128-bit hash of a key: compute it once, then ask any number of filters.
///
/// It is MurmurHash3 (x64, 128 bits) with a fixed seed, so it is the same on every platform and in
/// every release. It is not keyed: someone who chooses the keys can make them collide.
///
/// ```
/// use seekless_filter::{BlockedBloom, KeyHash};
///
/// let mut days = vec![BlockedBloom::with_rate(1_000, 0.01)?; 7];
/// days[4].insert("ada");
///
/// let hash = KeyHash::of(b"ada");
/// assert_eq!(days.iter().position(|day| day.contains_hash(hash)), Some(4));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyHash {
    /// Its top bits choose where the key lives. Its bottom byte is the tag.
    pub(crate) place: u64,
    /// Chooses what is stored there: the probes or the fingerprint.
    pub(crate) pattern: u64,
}

impl KeyHash {
    /// Hashes `key`, in time proportional to its length.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let hash = murmur3::murmur3_x64_128_of_slice(key, SEED);
        Self { place: hash as u64, pattern: (hash >> 64) as u64 }
    }

    /// One byte that is independent of the line and probes of a
    /// [`BlockedBloom`](crate::BlockedBloom), so it still rules out 255 in 256 of the keys that the
    /// filter let through.
    #[inline]
    pub fn tag(self) -> u8 {
        self.place as u8
    }

    /// 64 well-mixed bits, for hash tables.
    #[inline]
    pub fn to_u64(self) -> u64 {
        self.place
    }
}

/// Maps the top bits of `hash` evenly onto `0..count`, without a division.
#[inline]
pub(crate) fn spread(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// Makes the top bits depend on all of `value`, and not in a straight line.
#[inline]
pub(crate) fn scramble(value: u64) -> u64 {
    (value ^ value >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}
