//! The dense filter.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod cpu;
mod group;
mod line;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod solve;

use std::fmt;

use crate::envelope::{Kind, Reader, Writer};
use crate::lines::{self, Lines};
use crate::{Error, KeyHash, LineProbe, Parities, memory, sizing};
use cpu::Cpu;
use line::Line;
pub(crate) use line::{COLUMN_SPACE_BITS, MAX_COLUMNS, SEEDS};
use solve::Solver;

/// A filter of a fixed set of keys, which errs far less often than a Bloom filter of its size and
/// still answers from one 64-byte cache line.
///
/// At 10 bits per key it lets through 0.20% of absent keys, where a
/// [`BlockedBloom`](crate::BlockedBloom) lets through 0.97%. The price is that all the keys must be
/// known at once: none can be added or removed later, so it does not implement
/// [`Filter`](crate::Filter).
///
/// ```
/// use seekless_filter::{DenseFilter, sizing};
///
/// let filter = DenseFilter::from_keys(["ada", "alan", "edsger"], 10.0)?;
/// assert!(filter.contains("ada"));
/// assert!(!filter.contains("grace"));
///
/// let loaded = DenseFilter::from_bytes(&filter.to_bytes())?;
/// assert!(loaded.contains("ada"));
///
/// // To reach a rate, ask for the bits that it takes.
/// let keys = (0..100_000_u32).map(u32::to_be_bytes);
/// let filter = DenseFilter::from_keys(keys, sizing::dense_bits_for_rate(0.001))?;
/// assert!(filter.predicted_rate() <= 0.001 && filter.bits_per_key() < 11.3);
/// # Ok::<(), seekless_filter::Error>(())
/// ```
///
/// # How it works
///
/// A key's hash picks a line, some bits in each of the line's columns, and the parity that those
/// bits must have. Building solves these equations for each line. A line with fewer keys has
/// shorter columns and so more of them, and each column stops half of the absent keys.
///
/// # Costs
///
/// | | |
/// |---|---|
/// | A query | One cache miss at most. In the cache, about twice the time of a blocked Bloom filter with AVX-512. With AVX2 alone, a present key takes three times. |
/// | Building | Time in proportion to the keys: about 30 ns each with AVX2 at 10 bits per key, and 4 to 9 times that at 2 bits or 1. |
/// | Memory while building | 10 bytes per key beside the hashes. Up to 8 more in a filter under 128 KiB, or if the keys crowd into a few lines. |
///
/// Below about 2 bits per key, a blocked Bloom filter errs less.
#[derive(Clone, PartialEq, Eq)]
pub struct DenseFilter {
    lines: Lines<Line>,
    cpu: Cpu,
    keys: u64,
}

impl DenseFilter {
    /// What this kind is called in messages.
    pub const NAME: &'static str = Kind::Dense.name();

    /// A filter of `keys`, with `bits` for each, rounded up to whole lines and at least one.
    ///
    /// This holds a 16-byte hash of each key while it builds. The rest is as for
    /// [`from_hashes`](Self::from_hashes).
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `bits` is above 0 and at most 64; [`Error::TooLarge`].
    pub fn from_keys(keys: impl IntoIterator<Item: AsRef<[u8]>>, bits: f64) -> Result<Self, Error> {
        sizing::check_bits_per_key(bits)?;
        let hashes: Vec<_> = keys.into_iter().map(|key| KeyHash::of(key.as_ref())).collect();
        Self::from_hashes(&hashes, bits)
    }

    /// A filter of the keys that have these hashes, with `bits` for each.
    ///
    /// No choice of keys makes this fail or lose one, and their order does not change the result.
    /// A repeated key is given its bits each time but is stored once, so repeats lower the rate.
    /// A line that draws more than 504 distinct keys lets every query through.
    ///
    /// ```
    /// use seekless_filter::{DenseFilter, KeyHash};
    ///
    /// let chunks = [vec![KeyHash::of(b"ada")], vec![KeyHash::of(b"alan")]];
    /// let first = DenseFilter::from_hashes(&chunks[0], 10.0)?;
    /// let all = DenseFilter::from_hashes(chunks.iter().flatten(), 10.0)?;
    /// assert!(all.contains("alan") && !first.contains("alan"));
    /// # Ok::<(), seekless_filter::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `bits` is above 0 and at most 64; [`Error::TooLarge`] if the
    /// filter, or the memory for building it, is too large.
    pub fn from_hashes<'a>(
        hashes: impl IntoIterator<Item = &'a KeyHash, IntoIter: Clone>,
        bits: f64,
    ) -> Result<Self, Error> {
        sizing::check_bits_per_key(bits)?;
        let hashes = hashes.into_iter();
        let keys = hashes.clone().count() as u64;
        let mut lines = Lines::blank(keys, bits)?;
        let cpu = Cpu::detect();
        let mut solver = Solver::default();
        group::for_each_line(hashes, lines.len(), |index, patterns| {
            lines[index] = cpu.solve(&mut solver, patterns);
        })?;
        Ok(Self { lines, cpu, keys })
    }

    /// False if `key` is not in the set. True if it is, or by chance.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(KeyHash::of(key.as_ref()))
    }

    /// [`contains`](Self::contains), for a key that is already hashed.
    #[inline]
    pub fn contains_hash(&self, hash: KeyHash) -> bool {
        self.cpu.contains(self.lines.of(hash), hash.pattern)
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

    /// The line, the positions and the parities that a query for `hash` tests.
    pub fn inspect(&self, hash: KeyHash) -> LineProbe {
        let index = self.lines.index_of(hash);
        let line = &self.lines[index];
        let layout = line.layout();
        let equation = layout.equation(hash.pattern);
        let mut positions = Vec::new();
        for column in 0..layout.columns {
            let start = column * layout.rows + equation.start;
            let selected = (0..64).filter(|row| equation.coefficient >> row & 1 == 1);
            positions.extend(selected.map(|row| (start + row) as u16));
        }
        let parities = Parities {
            columns: layout.columns,
            rows: layout.rows,
            expected: equation.fingerprint,
            found: line.parities(equation, 0..layout.columns),
        };
        LineProbe { line: index, bits: line.words(), positions, parities: Some(parities) }
    }

    /// The number of keys that it was built from. A key that was given twice counts twice.
    #[inline]
    pub fn keys(&self) -> u64 {
        self.keys
    }

    /// The memory that the lines take.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.lines.size_bytes()
    }

    /// The bits of memory for each key; all of them if there is none.
    pub fn bits_per_key(&self) -> f64 {
        sizing::bits_per_key(self.size_bytes(), self.keys)
    }

    /// The false-positive rate expected of a filter of this size that holds [`keys`](Self::keys)
    /// distinct keys. Takes constant time.
    pub fn predicted_rate(&self) -> f64 {
        sizing::dense_rate_of_shape(self.keys, self.lines.len())
    }

    /// The false-positive rate of the lines as they were really solved. Reads every line.
    ///
    /// A filter of a few lines is luckier or unluckier than [predicted](Self::predicted_rate) by
    /// tens of percent, so judge an observed rate against this one.
    pub fn actual_rate(&self) -> f64 {
        self.lines.mean(|line| 1.0 / f64::from(1_u32 << line.layout().columns))
    }

    /// The share of bits that are set: a little under half. Reads every line.
    pub fn fill_ratio(&self) -> f64 {
        self.lines.mean(|line| lines::fill(line.words()))
    }

    pub(crate) fn mean_columns(&self) -> f64 {
        self.lines.mean(|line| line.layout().columns.into())
    }

    /// Saves the filter, in [`size_bytes`](Self::size_bytes) plus 18 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Dense, self.size_bytes());
        writer.word(self.keys);
        for line in self.lines.iter() {
            writer.bytes(&line.0);
        }
        writer.finish()
    }

    /// Loads a saved filter, with one pass for the checksum and one copy.
    ///
    /// # Errors
    /// [`Error::Corrupt`], [`Error::WrongKind`] or [`Error::UnsupportedVersion`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::open(bytes, Kind::Dense)?;
        let keys = reader.word()?;
        let lines = Lines::load(reader.items()?, |bytes| Line(*bytes))?;
        Ok(Self { lines, cpu: Cpu::detect(), keys })
    }
}

impl fmt::Debug for DenseFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("DenseFilter")
            .field("keys", &self.keys)
            .field("lines", &self.lines.len())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hashes that no search for keys would find: equal in one half, or nearly equal in both.
    #[test]
    fn no_hash_is_lost_however_alike_they_are() {
        let families: [fn(u64) -> (u64, u64); 7] = [
            |_| (0, 0),
            |_| (u64::MAX, u64::MAX),
            |number| (number.reverse_bits(), 1),
            |number| (0, number),
            |number| (u64::MAX, number.reverse_bits()),
            |number| (number << 58, number << 11),
            |number| (number.reverse_bits(), 1 << (number % 64)),
        ];
        for (index, family) in families.into_iter().enumerate() {
            for keys in [1, 2, 17, 64, 300, 504, 505, 120_000] {
                let hashes =
                    (0..keys).map(family).map(|(place, pattern)| KeyHash { place, pattern });
                let hashes: Vec<_> = hashes.collect();
                let filter = DenseFilter::from_hashes(&hashes, 10.0).unwrap();
                assert!(filter.contains_hashes(&hashes).all(|found| found), "{index}, {keys} keys");
            }
        }
    }
}
