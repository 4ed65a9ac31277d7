//! Exact counts that no two threads write, so that counting does not slow a get.

use std::iter::Sum;
use std::ops::Add;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::process::PerProcess;
use crate::sync::Mutex;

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
    #[inline]
    pub(super) fn seek(filtered: bool, found: bool) -> Self {
        Self {
            seeks: 1,
            wasted_seeks: (!found).into(),
            false_positives: (filtered && !found).into(),
            ..Self::default()
        }
    }

    fn from_fields(fields: [u64; FIELDS]) -> Self {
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

/// Enough for a million threads at once.
const BUCKETS: usize = 20;

#[derive(Default)]
struct Cell {
    fields: [AtomicU64; FIELDS],
    /// A bit for each of the last few gets: whether it found its key in the oldest run.
    reaches: AtomicU8,
}

/// One set of counts for each [`Slot`]. Bucket `b` holds the 2^b slots from number 2^b on.
#[derive(Default)]
pub(crate) struct Counters([OnceLock<Box<[CachePadded<Cell>]>>; BUCKETS]);

impl Counters {
    #[inline(always)]
    pub(super) fn tally(&self, slot: Slot) -> Tally<'_> {
        let bucket = slot.0.ilog2();
        let cells = self.0[bucket as usize]
            .get_or_init(|| (0..1 << bucket).map(|_| Default::default()).collect());
        Tally { slot, cell: &cells[slot.0 - (1 << bucket)] }
    }

    pub fn total(&self) -> Counts {
        let cells = self.0.iter().filter_map(OnceLock::get).flatten();
        cells
            .map(|cell| {
                Counts::from_fields(cell.fields.each_ref().map(|field| field.load(Relaxed)))
            })
            .sum()
    }
}

/// One thread's part of some [`Counters`].
pub(super) struct Tally<'a> {
    pub slot: Slot,
    cell: &'a Cell,
}

impl Tally<'_> {
    #[inline]
    pub fn mostly_reaches_oldest_run(&self) -> bool {
        self.cell.reaches.load(Relaxed).count_ones() > u8::BITS / 2
    }

    #[inline]
    pub fn note_reach(&self, is_oldest_run: bool) {
        let reaches = &self.cell.reaches;
        reaches.store(reaches.load(Relaxed) << 1 | u8::from(is_oldest_run), Relaxed);
    }

    #[inline(always)]
    pub fn add(&self, counts: Counts) {
        for (field, count) in self.cell.fields.iter().zip(counts.fields()) {
            match count {
                0 => {}
                _ if self.slot == Slot::SHARED => drop(field.fetch_add(count, Relaxed)),
                _ => field.store(field.load(Relaxed) + count, Relaxed),
            }
        }
    }
}

/// A small number that one thread has to itself for as long as it lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot(usize);

/// How many slots were made, and those that ended threads have given back.
static SLOTS: PerProcess<Mutex<(usize, Vec<Slot>)>> = PerProcess::new();

impl Slot {
    /// For a thread that reads from a destructor, after it has given its own slot back.
    const SHARED: Self = Self(1);

    #[inline]
    pub fn of_this_thread() -> Self {
        thread_local!(static LEASE: Lease = Lease::take());
        LEASE.try_with(|lease| lease.0).unwrap_or(Self::SHARED)
    }
}

struct Lease(Slot);

impl Lease {
    fn take() -> Self {
        let (made, free) = &mut *SLOTS.get().lock();
        Self(free.pop().unwrap_or_else(|| {
            *made += 1;
            let number = Slot::SHARED.0 + *made;
            if number < 1 << BUCKETS { Slot(number) } else { Slot::SHARED }
        }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        SLOTS.get().lock().1.push(self.0);
    }
}
