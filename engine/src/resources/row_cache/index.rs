//! The cache's hash table: any number of readers with no lock, and one writer.
//!
//! An entry lies in one of two buckets, each a cache line. The table is cut into parts that double
//! one by one, so that no get has to move many entries. What the writer takes out is freed once every
//! reader that may have seen it has unpinned its epoch.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use crossbeam_epoch::{Atomic, Guard, Owned, Shared};

use super::epoch::pin;
use super::row::Entry;

const SLOTS_PER_BUCKET: usize = 7;
/// Removed entries are handed over for freeing in batches of this size.
const BATCH_BYTES: usize = 32 << 10;

#[derive(Default)]
#[repr(align(64))]
struct Bucket {
    /// A byte of each entry's hash, which spares a visit to the others. An empty slot has zero.
    tags: [AtomicU8; SLOTS_PER_BUCKET],
    entries: [Atomic<Entry>; SLOTS_PER_BUCKET],
}

/// A power of two of buckets. Dropping it frees no entry.
struct Part(Box<[Bucket]>);

/// Where a hash leads.
#[derive(Clone, Copy)]
pub(super) struct Address {
    part: u16,
    tag: u8,
    pub place: u32,
}

impl Address {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self { part: (hash >> 48) as u16, tag: ((hash >> 32) as u8).max(1), place: hash as u32 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot<'g> {
    bucket: &'g Bucket,
    index: usize,
}

impl<'g> Slot<'g> {
    #[inline]
    fn tag(self) -> u8 {
        self.bucket.tags[self.index].load(Relaxed)
    }

    #[inline]
    fn pointer(self, guard: &'g Guard) -> Shared<'g, Entry> {
        self.bucket.entries[self.index].load(Acquire, guard)
    }

    #[inline]
    fn entry(self, guard: &'g Guard) -> Option<&'g Entry> {
        // SAFETY: The slot was reached under `guard`, and an entry is freed only through `Removed`,
        // after all guards that are as old as its removal have been dropped.
        unsafe { self.pointer(guard).as_ref() }
    }

    fn set(self, tag: u8, entry: Shared<'_, Entry>) {
        self.bucket.entries[self.index].store(entry, Release);
        self.bucket.tags[self.index].store(tag, Relaxed);
    }
}

impl Bucket {
    #[inline]
    fn slots(&self) -> impl Iterator<Item = Slot<'_>> {
        (0..SLOTS_PER_BUCKET).map(move |index| Slot { bucket: self, index })
    }

    fn free_slots(&self) -> impl Iterator<Item = Slot<'_>> {
        self.slots().filter(|slot| slot.tag() == 0)
    }
}

impl Part {
    fn new(buckets: usize) -> Self {
        Self((0..buckets).map(|_| Bucket::default()).collect())
    }

    #[inline]
    fn choices(&self, place: u32, tag: u8) -> [usize; 2] {
        let other = place ^ u32::from(tag).wrapping_mul(0x9e37_79b1);
        [place, other].map(|choice| choice as usize & (self.0.len() - 1))
    }

    /// A free slot in the emptier of the two buckets.
    fn free_slot(&self, address: Address) -> Option<Slot<'_>> {
        let buckets = self.choices(address.place, address.tag).map(|index| &self.0[index]);
        buckets.into_iter().max_by_key(|bucket| bucket.free_slots().count())?.free_slots().next()
    }

    /// Each bucket splits in two, so every entry finds room.
    fn doubled(&self, guard: &Guard) -> Self {
        let doubled = Self::new(2 * self.0.len());
        for (index, bucket) in self.0.iter().enumerate() {
            for slot in bucket.slots() {
                if let Some(entry) = slot.entry(guard) {
                    let [first, second] = doubled.choices(entry.place, slot.tag());
                    let half = if first % self.0.len() == index { first } else { second };
                    let moved = Slot { bucket: &doubled.0[half], index: slot.index };
                    moved.set(slot.tag(), slot.pointer(guard));
                }
            }
        }
        doubled
    }
}

pub(super) struct Index {
    /// A power of two of them. Each is null until it gets an entry.
    parts: Box<[Atomic<Part>]>,
    /// The size of the entries that were removed and are not freed yet.
    removed_bytes: Arc<AtomicUsize>,
}

impl Index {
    /// Makes an index, and its only writer.
    pub fn new(parts: usize) -> (Arc<Self>, IndexWriter) {
        let parts = (0..parts.next_power_of_two()).map(|_| Atomic::null()).collect();
        let index = Arc::new(Self { parts, removed_bytes: Arc::default() });
        let writer = IndexWriter {
            index: index.clone(),
            buckets: 0,
            entries: 0,
            hand: (0, 0),
            removed: Removed::new(&index),
        };
        (index, writer)
    }

    #[inline]
    pub fn find<'g>(
        &'g self,
        address: Address,
        is_wanted: impl Fn(&Entry) -> bool,
        guard: &'g Guard,
    ) -> Option<(Slot<'g>, &'g Entry)> {
        let part = self.part(self.number_of(address), guard)?;
        let [first, second] = part.choices(address.place, address.tag).map(|index| &part.0[index]);
        seekless_filter::prefetch(second);
        let candidates = first.slots().chain(second.slots());
        candidates
            .filter(|slot| slot.tag() == address.tag)
            .find_map(|slot| Some((slot, slot.entry(guard).filter(|entry| is_wanted(entry))?)))
    }

    /// Starts loading the buckets that [`find`](Self::find) will search.
    #[inline]
    pub fn prefetch(&self, address: Address, guard: &Guard) {
        if let Some(part) = self.part(self.number_of(address), guard) {
            let choices = part.choices(address.place, address.tag);
            choices.into_iter().for_each(|index| seekless_filter::prefetch(&part.0[index]));
        }
    }

    pub fn removed_bytes(&self) -> usize {
        self.removed_bytes.load(Relaxed)
    }

    #[inline]
    fn number_of(&self, address: Address) -> usize {
        usize::from(address.part) & (self.parts.len() - 1)
    }

    #[inline]
    fn part<'g>(&'g self, number: usize, guard: &'g Guard) -> Option<&'g Part> {
        // SAFETY: A part that is replaced is freed only after the guards of that time are dropped.
        unsafe { self.parts[number].load(Acquire, guard).as_ref() }
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        for part in std::mem::take(&mut self.parts) {
            // SAFETY: Readers borrow the index, so none is left. It alone owns its present parts.
            if let Some(part) = unsafe { part.try_into_owned() } {
                for entry in part.into_box().0.into_iter().flat_map(|bucket| bucket.entries) {
                    // SAFETY: As above, and each entry is in one slot of the present parts.
                    drop(unsafe { entry.try_into_owned() });
                }
            }
        }
    }
}

pub(super) struct IndexWriter {
    index: Arc<Index>,
    buckets: usize,
    entries: usize,
    /// The part, and the slot in it, that the clock hand comes to next.
    hand: (usize, usize),
    removed: Removed,
}

impl IndexWriter {
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// The memory of the buckets.
    pub fn size_bytes(&self) -> usize {
        self.buckets * size_of::<Bucket>()
    }

    /// Returns false if there is no room, which takes keys that were chosen to collide.
    pub fn insert(&mut self, address: Address, entry: Entry, guard: &Guard) -> bool {
        let index = self.index.clone();
        let number = index.number_of(address);
        let free_slot = || index.part(number, guard)?.free_slot(address);
        if free_slot().is_none() {
            let grown = match index.part(number, guard) {
                None => Part::new(1),
                Some(part) if part.0.len() <= self.entries => part.doubled(guard),
                Some(_) => return false,
            };
            self.replace_part(number, Some(grown), guard);
        }
        let Some(slot) = free_slot() else {
            return false;
        };
        slot.set(address.tag, Owned::new(entry).into_shared(guard));
        self.entries += 1;
        true
    }

    /// Takes out the entry at `address` that `is_wanted`, if there is one. Shows it to `on_removal`.
    pub fn remove(
        &mut self,
        address: Address,
        is_wanted: impl Fn(&Entry) -> bool,
        on_removal: impl FnOnce(&Entry),
        guard: &Guard,
    ) {
        let index = self.index.clone();
        if let Some((slot, entry)) = index.find(address, is_wanted, guard) {
            on_removal(entry);
            self.clear(slot, entry, guard);
        }
    }

    /// Moves the clock hand to the next entry, and takes that out if `evicts` says so. Returns
    /// whether it did. Called once for each entry, it visits them all.
    pub fn advance_hand(&mut self, evicts: impl FnOnce(&Entry) -> bool, guard: &Guard) -> bool {
        let index = self.index.clone();
        while self.entries > 0 {
            let (number, position) = self.hand;
            let part = index.part(number, guard);
            let Some(bucket) = part.and_then(|part| part.0.get(position / SLOTS_PER_BUCKET)) else {
                self.hand = ((number + 1) % index.parts.len(), 0);
                continue;
            };
            self.hand.1 += 1;
            let slot = Slot { bucket, index: position % SLOTS_PER_BUCKET };
            if let Some(entry) = slot.entry(guard) {
                let is_evicted = evicts(entry);
                if is_evicted {
                    self.clear(slot, entry, guard);
                }
                return is_evicted;
            }
        }
        false
    }

    /// Lets go of the buckets, unless they hold an entry.
    pub fn shrink_if_empty(&mut self, guard: &Guard) {
        if self.entries == 0 {
            (0..self.index.parts.len()).for_each(|number| self.replace_part(number, None, guard));
        }
    }

    /// Frees all that it has taken out, unless a reader stalls meanwhile.
    pub fn free_all_removed(&mut self) {
        self.free_removed(&pin());
        // Each call moves the epoch on, and frees some of what is two epochs old.
        (0..self.index.parts.len() + 3).for_each(|_| pin().flush());
    }

    /// Has the removed entries freed as soon as no reader can be on them.
    fn free_removed(&mut self, guard: &Guard) {
        let removed = std::mem::replace(&mut self.removed, Removed::new(&self.index));
        // SAFETY: The entries are out of the index, and this runs after all present guards are gone.
        guard.defer(move || unsafe { removed.free() });
        guard.flush();
    }

    fn clear(&mut self, slot: Slot<'_>, entry: &Entry, guard: &Guard) {
        let size_bytes = entry.row().size_bytes();
        self.removed.entries.push(slot.pointer(guard).into());
        self.removed.size_bytes += size_bytes;
        self.index.removed_bytes.fetch_add(size_bytes, Relaxed);
        slot.set(0, Shared::null());
        self.entries -= 1;
        if self.removed.size_bytes >= BATCH_BYTES {
            self.free_removed(guard);
        }
    }

    fn replace_part(&mut self, number: usize, new: Option<Part>, guard: &Guard) {
        self.buckets += new.as_ref().map_or(0, |part| part.0.len());
        self.buckets -= self.index.part(number, guard).map_or(0, |part| part.0.len());
        let new = new.map_or(Shared::null(), |part| Owned::new(part).into_shared(guard));
        let old = self.index.parts[number].swap(new, Release, guard);
        if !old.is_null() {
            // SAFETY: No reader that pins from now on can reach the old part.
            unsafe { guard.defer_destroy(old) };
            guard.flush();
        }
    }
}

impl Drop for IndexWriter {
    fn drop(&mut self) {
        if !self.removed.entries.is_empty() {
            self.free_removed(&pin());
        }
    }
}

/// Entries that are out of the index, and that readers may still be on.
struct Removed {
    entries: Vec<Atomic<Entry>>,
    size_bytes: usize,
    total_bytes: Arc<AtomicUsize>,
}

impl Removed {
    fn new(index: &Index) -> Self {
        Self { entries: Vec::new(), size_bytes: 0, total_bytes: index.removed_bytes.clone() }
    }

    /// # Safety
    ///
    /// No reader may still be on any of the entries.
    unsafe fn free(self) {
        for entry in self.entries {
            // SAFETY: Each entry is removed once, and the caller vouches for the readers.
            drop(unsafe { entry.into_owned() });
        }
        self.total_bytes.fetch_sub(self.size_bytes, Relaxed);
    }
}
