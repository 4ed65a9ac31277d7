//! Exact counts that no two threads write, so that counting does not slow a get.

use std::iter::Sum;
use std::ops::Add;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

const FIELDS: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub lookups: u64,
    pub seeks: u64,
    pub seeks_avoided: u64,
    /// Seeks that did not find the key, whether or not a filter was asked.
    pub wasted_seeks: u64,
    pub false_positives: u64,
}

impl Counts {
    pub(super) const LOOKUP: Self = Self::from_fields([1, 0, 0, 0, 0]);
    pub(super) const SEEK_AVOIDED: Self = Self::from_fields([0, 0, 1, 0, 0]);

    #[inline]
    pub(super) fn seek(filtered: bool, found: bool) -> Self {
        Self {
            seeks: 1,
            wasted_seeks: (!found).into(),
            false_positives: (filtered && !found).into(),
            ..Self::default()
        }
    }

    const fn from_fields(fields: [u64; FIELDS]) -> Self {
        let [lookups, seeks, seeks_avoided, wasted_seeks, false_positives] = fields;
        Self { lookups, seeks, seeks_avoided, wasted_seeks, false_positives }
    }

    #[inline]
    fn fields(self) -> [u64; FIELDS] {
        let (avoided, wasted) = (self.seeks_avoided, self.wasted_seeks);
        [self.lookups, self.seeks, avoided, wasted, self.false_positives]
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (ours, theirs) = (self.fields(), other.fields());
        Self::from_fields(std::array::from_fn(|field| ours[field] + theirs[field]))
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

#[derive(Default)]
pub(crate) struct Counters(ThreadLocal<CachePadded<ThreadCounts>>);

impl Counters {
    #[inline]
    pub(super) fn of_this_thread(&self) -> &ThreadCounts {
        self.0.get_or_default()
    }

    pub fn total(&self) -> Counts {
        let load = |counts: &ThreadCounts| counts.0.each_ref().map(|field| field.load(Relaxed));
        self.0.iter().map(|counts| Counts::from_fields(load(counts))).sum()
    }
}

#[derive(Default)]
pub(super) struct ThreadCounts([AtomicU64; FIELDS]);

impl ThreadCounts {
    #[inline]
    pub fn add(&self, counts: Counts) {
        for (field, count) in self.0.iter().zip(counts.fields()) {
            if count != 0 {
                field.store(field.load(Relaxed) + count, Relaxed);
            }
        }
    }
}
