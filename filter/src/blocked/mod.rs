//! The blocked Bloom filter.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod line;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;

use std::fmt;

use crate::envelope::{Kind, Reader, Writer};
use crate::error::check_range;
use crate::lines::{self, Lines};
use crate::{Error, Filter, KeyHash, LineProbe, memory, sizing};
use line::Line;
pub(crate) use line::MAX_PROBES;

/// A Bloom filter that keeps all the bits of a key in one 64-byte cache line.
///
/// An insert or a query costs one cache miss at most, whatever the size. The price is a little
/// memory, because some lines draw more keys than others: a rate of 1% takes 9.9 bits per key where
/// a [`ClassicBloom`](crate::ClassicBloom) takes 9.6. Keys cannot be removed. Inserting more keys
/// than planned never fails, but raises the rate.
///
/// ```
/// use seekless_filter::BlockedBloom;
///
/// let mut filter = BlockedBloom::with_bits_per_key(1_000, 10.0)?;
/// filter.insert("ada");
/// assert!(filter.contains("ada"));
/// assert!(!filter.contains("grace"));
///
/// let loaded = BlockedBloom::from_bytes(&filter.to_bytes())?;
/// assert!(loaded.contains("ada"));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct BlockedBloom {
    lines: Lines<Line>,
    probes: u32,
    #[cfg(target_arch = "x86_64")]
    avx2: Option<avx2::Avx2Probes>,
    keys: u64,
}

impl BlockedBloom {
    fn new(lines: Lines<Line>, probes: u32, keys: u64) -> Self {
        Self {
            lines,
            probes,
            #[cfg(target_arch = "x86_64")]
            avx2: avx2::Avx2Probes::detect(probes),
            keys,
        }
    }

    /// An empty filter with `bits` for each of `keys`, rounded up to whole lines and at least one.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `bits` is above 0 and at most 64; [`Error::TooLarge`].
    pub fn with_bits_per_key(keys: usize, bits: f64) -> Result<Self, Error> {
        Ok(Self::new(Lines::blank(keys as u64, bits)?, sizing::blocked_probes(bits), 0))
    }

    /// The smallest filter whose false-positive rate is at most `rate` once it holds `keys`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `rate` is at least 1e-7 and below 1; [`Error::TooLarge`].
    pub fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
        check_range((1e-7..1.0).contains(&rate), "the rate", rate, "at least 1e-7 and below 1")?;
        Self::with_bits_per_key(keys, sizing::blocked_bits_for_rate(rate))
    }

    /// Adds `key`.
    #[inline]
    pub fn insert(&mut self, key: impl AsRef<[u8]>) {
        self.insert_hash(KeyHash::of(key.as_ref()));
    }

    /// Adds the key that has this hash.
    #[inline]
    pub fn insert_hash(&mut self, hash: KeyHash) {
        let index = self.lines.index_of(hash);
        self.lines[index].insert(hash.pattern, self.probes);
        self.keys = self.keys.saturating_add(1);
    }

    /// Adds many keys, overlapping their cache misses. This is the fastest way to build a filter.
    pub fn insert_hashes(&mut self, hashes: &[KeyHash]) {
        for (index, &hash) in hashes.iter().enumerate() {
            self.lines.prefetch_ahead(hashes, index);
            self.insert_hash(hash);
        }
    }

    /// False if `key` was never added. True if it was, or by chance.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(KeyHash::of(key.as_ref()))
    }

    /// [`contains`](Self::contains), for a key that is already hashed.
    #[inline]
    pub fn contains_hash(&self, hash: KeyHash) -> bool {
        let line = self.lines.of(hash);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.avx2 {
            return avx2.all_set(line, hash.pattern);
        }
        #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
        if let Some(found) = neon::all_set(line, hash.pattern, self.probes) {
            return found;
        }
        line.contains(hash.pattern, self.probes)
    }

    /// Answers for many keys in order, overlapping their cache misses. On a filter too large for the
    /// processor's caches, this is faster than asking one by one.
    #[inline]
    pub fn contains_hashes(&self, hashes: &[KeyHash]) -> impl Iterator<Item = bool> {
        self.lines.ask_each(hashes, |hash| self.contains_hash(hash))
    }

    /// Starts loading the key's line. To ask several filters, prefetch in all and then query them.
    #[inline]
    pub fn prefetch(&self, hash: KeyHash) {
        memory::prefetch(self.lines.of(hash));
    }

    /// The line and the positions that a query for `hash` tests.
    pub fn inspect(&self, hash: KeyHash) -> LineProbe {
        let line = self.lines.index_of(hash);
        let positions = line::positions(hash.pattern, self.probes);
        LineProbe {
            line,
            bits: self.lines[line].0,
            positions: positions.map(|position| position as u16).collect(),
            parities: None,
        }
    }

    /// The number of inserts. A key that was added twice counts twice.
    #[inline]
    pub fn keys(&self) -> u64 {
        self.keys
    }

    /// How many bits each key sets, from 1 to 16.
    #[inline]
    pub fn probes(&self) -> u32 {
        self.probes
    }

    /// The memory that the lines take.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.lines.size_bytes()
    }

    /// The bits of memory for each key added so far; all of them if there is none.
    pub fn bits_per_key(&self) -> f64 {
        sizing::bits_per_key(self.size_bytes(), self.keys)
    }

    /// The share of bits that are set: a little under half at the planned load. Reads every line.
    pub fn fill_ratio(&self) -> f64 {
        self.lines.mean(|line| lines::fill(line.0))
    }

    /// The false-positive rate expected of a filter of this shape that holds [`keys`](Self::keys)
    /// distinct keys. Takes constant time.
    pub fn predicted_rate(&self) -> f64 {
        sizing::blocked_rate_of_shape(self.keys, self.lines.len(), self.probes)
    }

    /// The false-positive rate of the bits as they really fell. Reads every line.
    ///
    /// A filter of a few lines is luckier or unluckier than [predicted](Self::predicted_rate) by
    /// tens of percent, so judge an observed rate against this one.
    pub fn actual_rate(&self) -> f64 {
        self.lines.mean(|line| lines::fill(line.0).powi(self.probes as i32))
    }

    /// Saves the filter, in [`size_bytes`](Self::size_bytes) plus 19 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Blocked, self.size_bytes());
        writer.byte(self.probes as u8).word(self.keys);
        for line in self.lines.iter() {
            writer.bytes(line.0.map(u64::to_le_bytes).as_flattened());
        }
        writer.finish()
    }

    /// Loads a saved filter, with one pass for the checksum and one copy.
    ///
    /// # Errors
    /// [`Error::Corrupt`], [`Error::WrongKind`] or [`Error::UnsupportedVersion`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::open(bytes, Kind::Blocked)?;
        let probes = reader.probes(MAX_PROBES)?;
        let keys = reader.word()?;
        Ok(Self::new(Lines::load(reader.items()?, Line::from_bytes)?, probes, keys))
    }
}

impl Filter for BlockedBloom {
    const NAME: &'static str = Kind::Blocked.name();

    fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
        Self::with_rate(keys, rate)
    }

    #[inline]
    fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error> {
        self.insert_hash(hash);
        Ok(())
    }

    #[inline]
    fn contains_hash(&self, hash: KeyHash) -> bool {
        self.contains_hash(hash)
    }

    fn keys(&self) -> u64 {
        self.keys()
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes()
    }

    fn predicted_rate(&self) -> f64 {
        self.predicted_rate()
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.to_bytes()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::from_bytes(bytes)
    }
}

impl fmt::Debug for BlockedBloom {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("BlockedBloom")
            .field("keys", &self.keys)
            .field("lines", &self.lines.len())
            .field("probes", &self.probes)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A filter uses AVX2 or NEON wherever the processor has it.
    #[test]
    fn the_tuned_probe_answers_as_the_portable_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for probes in 1..=MAX_PROBES {
            let mut filter = BlockedBloom::new(Lines::blank(1, 1.0).unwrap(), probes, 0);
            let mut answers_seen = [0; 2];
            for _ in 0..10_000 {
                // Seven bits in eight are set, so that both answers are common at 16 probes.
                let line = Line([(); 8].map(|()| random.u64(..) | random.u64(..) | random.u64(..)));
                filter.lines[0] = line;
                let pattern = random.u64(..);
                let portable = line.contains(pattern, probes);
                assert_eq!(filter.contains_hash(KeyHash { place: 0, pattern }), portable);
                answers_seen[usize::from(portable)] += 1;
            }
            assert!(answers_seen.iter().all(|&count| count > 500));
        }
    }
}
