//! The recent misses, so that only a row that is asked for again is admitted.
//!
//! Time is counted in the bytes of the rows that missed. A miss is recent if those since would fit
//! in the cache, for otherwise the row would have been evicted before its next use anyway.

const SLOTS_PER_BUCKET: usize = 4;
const FIRST_BUCKETS: usize = 64;
/// The bytes of the whole cache are this many ticks.
const RECENT_TICKS: u8 = 16;
/// The history takes at most one part in so many of the cache.
const CACHE_OVER_HISTORY: usize = 32;

/// A slot is 24 bits of a hash, which are never all zero, and the tick of its miss.
type Bucket = [u32; SLOTS_PER_BUCKET];

pub(super) struct History {
    /// Each has its newest miss first. Their number is zero or a power of two.
    buckets: Vec<Bucket>,
    cache_bytes: usize,
    missed_bytes: u64,
    /// The misses since the ticks were last a multiple of [`RECENT_TICKS`].
    misses: usize,
}

impl History {
    pub fn new(cache_bytes: usize) -> Self {
        Self { buckets: Vec::new(), cache_bytes, missed_bytes: 0, misses: 0 }
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(&self.buckets[..])
    }

    /// Notes a miss of a row. Returns whether it has missed recently before.
    pub fn note(&mut self, hash: u64, row_bytes: usize) -> bool {
        self.grow_if_crowded();
        let now = self.tick();
        let fingerprint = ((hash >> 40) as u32).max(1);
        let index = hash as usize & (self.buckets.len() - 1);
        let bucket = &mut self.buckets[index];
        let known = bucket.iter().position(|slot| slot >> 8 == fingerprint);
        let is_repeat = known.is_some_and(|at| now.wrapping_sub(bucket[at] as u8) <= RECENT_TICKS);
        // If the oldest always went, five rows that take turns in a bucket would never be repeats.
        let has_room = bucket[SLOTS_PER_BUCKET - 1] == 0;
        let victim = SLOTS_PER_BUCKET - if has_room { 1 } else { 1 + self.misses % 2 };
        bucket[..=known.unwrap_or(victim)].rotate_right(1);
        bucket[0] = fingerprint << 8 | u32::from(now);
        if !is_repeat {
            self.missed_bytes = self.missed_bytes.wrapping_add(row_bytes as u64);
            let is_same_period = self.tick() / RECENT_TICKS == now / RECENT_TICKS;
            self.misses = if is_same_period { self.misses + 1 } else { 0 };
        }
        is_repeat
    }

    fn tick(&self) -> u8 {
        let tick_bytes = (self.cache_bytes / usize::from(RECENT_TICKS)).max(1);
        (self.missed_bytes / tick_bytes as u64) as u8
    }

    /// Both halves start as copies, since a slot does not tell which half it belongs in.
    fn grow_if_crowded(&mut self) {
        if self.buckets.is_empty() {
            self.buckets = vec![Bucket::default(); FIRST_BUCKETS];
        } else if self.misses > self.buckets.len() * SLOTS_PER_BUCKET / 3
            && 2 * self.size_bytes() <= self.cache_bytes / CACHE_OVER_HISTORY
        {
            self.buckets = self.buckets.repeat(2);
        }
    }
}
