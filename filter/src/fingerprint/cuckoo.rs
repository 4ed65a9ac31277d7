//! The cuckoo filter.

use std::ops::{Range, RangeInclusive};

use super::slots::Slots;
use crate::envelope::Kind;
use crate::hash::{scramble, spread};
use crate::{Error, Filter, KeyHash, Remove, sizing};

const BUCKET_SLOTS: usize = 4;
/// Shorter fingerprints give too few alternative buckets for a large table to fill.
const FINGERPRINT_BITS: RangeInclusive<u8> = 7..=40;
/// Inserts begin to fail at about 97%.
const PLANNED_LOAD: f64 = 0.94;
const MAX_EVICTIONS: u64 = 2_000;
const EMPTY: u64 = 0;

/// A table of fingerprints in which each key has two buckets of four slots to choose from.
///
/// It is the smallest filter here that can remove keys, and below a rate of 0.05% the smallest
/// of all. A query reads two buckets. An insert may move other fingerprints aside, and slows as the
/// table fills. It is refused, with no key lost, a few percent past the planned count or once the
/// same key is held eight times (rarely four). Read [`Remove`] before removing.
///
/// ```
/// use seekless_filter::{CuckooFilter, Filter, Remove};
///
/// let mut cached = CuckooFilter::with_rate(1_000, 0.001)?;
/// cached.try_insert("/index.html")?;
/// assert!(cached.remove("/index.html"));
/// assert!(!cached.contains("/index.html"));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CuckooFilter {
    slots: Slots,
}

fn slots_of(bucket: usize) -> Range<usize> {
    bucket * BUCKET_SLOTS..(bucket + 1) * BUCKET_SLOTS
}

impl CuckooFilter {
    #[inline]
    fn buckets(&self) -> usize {
        self.slots.len() / BUCKET_SLOTS
    }

    /// The key's fingerprint, which is never `EMPTY`, and its two buckets.
    #[inline]
    fn locate(&self, hash: KeyHash) -> (u64, [usize; 2]) {
        let fingerprint =
            1 + ((u128::from(hash.pattern) * u128::from(self.slots.mask())) >> 64) as u64;
        let first = spread(hash.place, self.buckets());
        (fingerprint, [first, self.other_bucket(first, fingerprint)])
    }

    /// A fingerprint's two buckets sum to its own hash, modulo the bucket count. Unlike the usual
    /// XOR, that works for any count, so no memory is lost to rounding up to a power of two.
    #[inline]
    fn other_bucket(&self, bucket: usize, fingerprint: u64) -> usize {
        let sum = spread(scramble(scramble(fingerprint)), self.buckets());
        if sum >= bucket { sum - bucket } else { sum + self.buckets() - bucket }
    }

    /// Changes one slot of `bucket` that holds `old` to `new`, if there is one.
    #[inline]
    fn exchange(&mut self, bucket: usize, old: u64, new: u64) -> bool {
        let found = slots_of(bucket).find(|&slot| self.slots.get(slot) == old);
        found.map(|slot| self.slots.replace(slot, new)).is_some()
    }

    /// Evicts one fingerprint after another to its other bucket until one finds room. Each step's
    /// victim follows from `seed`, so a walk that fails can be retraced and leave no change.
    fn evict_for(&mut self, mut homeless: u64, mut bucket: usize, seed: u64) -> bool {
        let victim = |bucket, step| {
            slots_of(bucket).start + spread(scramble(scramble(seed ^ step)), BUCKET_SLOTS)
        };
        for step in 0..MAX_EVICTIONS {
            homeless = self.slots.replace(victim(bucket, step), homeless);
            bucket = self.other_bucket(bucket, homeless);
            if self.exchange(bucket, EMPTY, homeless) {
                return true;
            }
        }
        for step in (0..MAX_EVICTIONS).rev() {
            bucket = self.other_bucket(bucket, homeless);
            homeless = self.slots.replace(victim(bucket, step), homeless);
        }
        false
    }
}

impl Filter for CuckooFilter {
    const NAME: &'static str = Kind::Cuckoo.name();

    fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
        sizing::check_rate(rate)?;
        let compared = 2.0 * BUCKET_SLOTS as f64 * PLANNED_LOAD;
        let width = (compared / rate + 1.0).log2().ceil() as u8;
        // Small tables fill less evenly, so they get more spare slots.
        let slots = keys as f64 / PLANNED_LOAD + 3.0 * (keys as f64).sqrt() + 32.0;
        Ok(Self { slots: Slots::new(slots, width.max(*FINGERPRINT_BITS.start()))? })
    }

    fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error> {
        let (fingerprint, buckets) = self.locate(hash);
        let placed = buckets.iter().any(|&bucket| self.exchange(bucket, EMPTY, fingerprint))
            || self.evict_for(fingerprint, buckets[0], hash.place);
        self.slots.keys += u64::from(placed);
        placed.then_some(()).ok_or(Error::Full)
    }

    #[inline]
    fn contains_hash(&self, hash: KeyHash) -> bool {
        let (fingerprint, buckets) = self.locate(hash);
        buckets
            .iter()
            .any(|&bucket| slots_of(bucket).any(|slot| self.slots.get(slot) == fingerprint))
    }

    fn keys(&self) -> u64 {
        self.slots.keys
    }

    fn size_bytes(&self) -> usize {
        self.slots.size_bytes()
    }

    fn predicted_rate(&self) -> f64 {
        let buckets = self.buckets() as f64;
        // Once in `buckets` times, a key's two buckets are the same one.
        let shares_a_bucket = (2.0 - 1.0 / buckets) / buckets;
        sizing::any_of(self.keys() as f64, shares_a_bucket / self.slots.mask() as f64)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.slots.save(Kind::Cuckoo)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Slots::load(bytes, Kind::Cuckoo, FINGERPRINT_BITS, BUCKET_SLOTS).map(|slots| Self { slots })
    }
}

impl Remove for CuckooFilter {
    fn remove_hash(&mut self, hash: KeyHash) -> bool {
        let (fingerprint, buckets) = self.locate(hash);
        let removed = buckets.iter().any(|&bucket| self.exchange(bucket, fingerprint, EMPTY));
        self.slots.keys = self.slots.keys.saturating_sub(removed.into());
        removed
    }
}
