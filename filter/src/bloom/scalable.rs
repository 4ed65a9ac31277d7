//! A Bloom filter that grows by adding stages.

use super::ClassicBloom;
use crate::envelope::{Kind, Reader, Writer};
use crate::error::check_saved;
use crate::{Error, Filter, KeyHash, sizing};

/// Each stage's rate over the rate of the one before. The rates sum to the target.
const TIGHTENING: f64 = 0.85;
/// A smaller first stage would only add stages, and tighten the later ones for nothing.
const LEAST_FIRST_KEYS: usize = 256;
/// More than doubling can reach below [`sizing::MAX_BYTES`].
const MAX_STAGES: usize = 40;

/// A Bloom filter that holds its false-positive rate however many keys arrive.
///
/// When it fills, it adds a [`ClassicBloom`] for twice as many keys at a tighter rate. A query asks
/// each of them, so its cost grows with the logarithm of the key count, and at 1% it takes 1.4 to
/// about 4 times the memory of a filter sized in advance. A key that seems present is not added
/// again, so repeats take no room. Keys cannot be removed.
///
/// ```
/// use seekless_filter::{Filter, ScalableBloom};
///
/// let mut seen = ScalableBloom::new(0.01)?;
/// for number in 0..50_000_u32 {
///     seen.try_insert(number.to_be_bytes())?;
/// }
/// assert!(seen.predicted_rate() < 0.01);
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct ScalableBloom {
    rate: f64,
    /// Oldest first, and never empty. Only the last takes inserts.
    stages: Vec<ClassicBloom>,
    /// The keys that the last stage holds when it is full.
    last_capacity: u64,
}

fn stage_bits_per_key(rate: f64, stage: usize) -> f64 {
    sizing::classic_bits_for_rate(rate * (1.0 - TIGHTENING) * TIGHTENING.powi(stage as i32))
}

impl ScalableBloom {
    /// An empty filter of under 2 KiB whose rate stays below `rate`. If you can guess the key count,
    /// [`with_rate`](Filter::with_rate) starts at that size and needs fewer stages.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless `rate` is at least 1e-9 and below 1.
    pub fn new(rate: f64) -> Result<Self, Error> {
        Self::with_rate(0, rate)
    }

    /// How many filters a query for an absent key asks.
    pub fn stages(&self) -> usize {
        self.stages.len()
    }

    fn grow(&mut self, keys: usize) -> Result<(), Error> {
        if self.stages.len() == MAX_STAGES {
            return Err(Error::Full);
        }
        let bits = stage_bits_per_key(self.rate, self.stages.len());
        self.push(ClassicBloom::with_bits_per_key(keys.max(LEAST_FIRST_KEYS), bits)?);
        Ok(())
    }

    /// The capacity follows from the stage's real size, so no saved number decides how much the
    /// next stage allocates.
    fn push(&mut self, stage: ClassicBloom) {
        let bits = stage_bits_per_key(self.rate, self.stages.len());
        self.last_capacity = (stage.size_bytes() as f64 * 8.0 / bits) as u64;
        self.stages.push(stage);
    }
}

impl Filter for ScalableBloom {
    const NAME: &'static str = Kind::Scalable.name();

    fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
        sizing::check_rate(rate)?;
        let mut filter = Self { rate, stages: Vec::new(), last_capacity: 0 };
        filter.grow(keys)?;
        Ok(filter)
    }

    fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error> {
        if self.contains_hash(hash) {
            return Ok(());
        }
        if self.stages[self.stages.len() - 1].keys() >= self.last_capacity {
            self.grow(usize::try_from(2 * self.last_capacity).unwrap_or(usize::MAX))?;
        }
        let last = self.stages.len() - 1;
        self.stages[last].try_insert_hash(hash)
    }

    #[inline]
    fn contains_hash(&self, hash: KeyHash) -> bool {
        // The newest stages hold most of the keys.
        self.stages.iter().rev().any(|stage| stage.contains_hash(hash))
    }

    fn keys(&self) -> u64 {
        self.stages.iter().map(Filter::keys).fold(0, u64::saturating_add)
    }

    fn size_bytes(&self) -> usize {
        self.stages.iter().map(Filter::size_bytes).sum()
    }

    fn predicted_rate(&self) -> f64 {
        let rates = self.stages.iter().map(Filter::predicted_rate);
        rates.fold(0.0, |earlier, rate| earlier + (1.0 - earlier) * rate)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Scalable, self.size_bytes());
        writer.word(self.rate.to_bits());
        for stage in &self.stages {
            writer.nested(&stage.to_bytes());
        }
        writer.finish()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::open(bytes, Kind::Scalable)?;
        let rate = f64::from_bits(reader.word()?);
        check_saved(sizing::check_rate(rate).is_ok(), "its rate is out of range")?;
        let mut filter = Self { rate, stages: Vec::new(), last_capacity: 0 };
        while let Some(stage) = reader.nested()? {
            check_saved(filter.stages.len() < MAX_STAGES, "it has too many stages")?;
            filter.push(ClassicBloom::from_bytes(stage)?);
        }
        check_saved(!filter.stages.is_empty(), "it has no stages")?;
        Ok(filter)
    }
}
