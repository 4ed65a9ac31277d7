//! The array of cache lines that the blocked and the dense filter are both made of.

use std::ops::{Deref, DerefMut};

use crate::error::check_saved;
use crate::hash::spread;
use crate::{Error, KeyHash, memory, sizing};

pub(crate) const LINE_BYTES: usize = 64;
pub(crate) const LINE_BITS: usize = 8 * LINE_BYTES;
/// How many keys ahead a bulk operation prefetches.
const PREFETCH_DISTANCE: usize = 32;

/// One line or more, of which a key's hash picks one.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Lines<L>(Vec<L>);

impl<L: Clone + Default> Lines<L> {
    /// Blank lines with `bits` for each of `keys`, rounded up.
    pub(crate) fn blank(keys: u64, bits: f64) -> Result<Self, Error> {
        sizing::check_bits_per_key(bits)?;
        memory::zeroed(keys as f64 * bits / LINE_BITS as f64).map(Self)
    }

    pub(crate) fn load(
        saved: &[[u8; LINE_BYTES]],
        decode: impl Fn(&[u8; LINE_BYTES]) -> L,
    ) -> Result<Self, Error> {
        check_saved(!saved.is_empty(), "it has no lines")?;
        memory::collect(saved.iter().map(decode)).map(Self)
    }

    #[inline]
    pub(crate) fn index_of(&self, hash: KeyHash) -> usize {
        spread(hash.place, self.0.len())
    }

    #[inline]
    pub(crate) fn of(&self, hash: KeyHash) -> &L {
        &self.0[self.index_of(hash)]
    }

    /// For a loop over `hashes` that has come to `index`.
    #[inline]
    pub(crate) fn prefetch_ahead(&self, hashes: &[KeyHash], index: usize) {
        if let Some(&upcoming) = hashes.get(index + PREFETCH_DISTANCE) {
            memory::prefetch(self.of(upcoming));
        }
    }

    /// What `answer` says of each of `hashes`, with their cache misses overlapped.
    #[inline]
    pub(crate) fn ask_each(
        &self,
        hashes: &[KeyHash],
        answer: impl Fn(KeyHash) -> bool,
    ) -> impl Iterator<Item = bool> {
        hashes.iter().enumerate().map(move |(index, &hash)| {
            self.prefetch_ahead(hashes, index);
            answer(hash)
        })
    }

    #[inline]
    pub(crate) fn size_bytes(&self) -> usize {
        self.0.len() * LINE_BYTES
    }

    pub(crate) fn mean(&self, figure: impl Fn(&L) -> f64) -> f64 {
        self.0.iter().map(figure).sum::<f64>() / self.0.len() as f64
    }
}

impl<L> Deref for Lines<L> {
    type Target = [L];

    #[inline]
    fn deref(&self) -> &[L] {
        &self.0
    }
}

impl<L> DerefMut for Lines<L> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [L] {
        &mut self.0
    }
}

impl<L> Drop for Lines<L> {
    fn drop(&mut self) {
        memory::release(std::mem::take(&mut self.0));
    }
}

/// The share of a line's bits that are set.
pub(crate) fn fill(words: [u64; 8]) -> f64 {
    f64::from(words.iter().map(|word| word.count_ones()).sum::<u32>()) / LINE_BITS as f64
}
