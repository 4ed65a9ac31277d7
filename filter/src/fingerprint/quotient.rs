//! The quotient filter.
//!
//! A key's hash gives a home slot and a remainder. The remainders of one home lie side by side, as
//! a run. Runs lie in the order of their homes, each at its home or as soon after it as there is
//! room. The table does not wrap: spare slots at the end take the overflow. Every scan therefore
//! ends at an end of the table, whatever a loaded table's flags say.

use std::ops::{Range, RangeInclusive};

use super::slots::Slots;
use crate::envelope::Kind;
use crate::hash::spread;
use crate::{Error, Filter, KeyHash, Remove, sizing};

/// Some run has this slot as its home. The flag stays with the slot when entries move.
const HOME: u64 = 1;
/// The entry is not the first of its run.
const CONTINUES: u64 = 2;
/// The entry is not in its home slot.
const SHIFTED: u64 = 4;
const FLAGS: u64 = HOME | CONTINUES | SHIFTED;
const FLAG_BITS: u8 = 3;

const SLOT_BITS: RangeInclusive<u8> = FLAG_BITS + 1..=40;
const PLANNED_LOAD: f64 = 0.75;
/// Scans lengthen with the square of `1 / (1 - load)`.
const MAX_LOAD: f64 = 0.95;
/// At the planned load, distinct keys overflow these less than once in 10^14 tables.
const SPARE_SLOTS: usize = 64;

/// A table of fingerprints kept in order, so that an operation reads one short stretch of memory.
///
/// It can remove keys, and takes more memory than a [`CuckooFilter`](crate::CuckooFilter). In return
/// an operation is usually one cache miss, a key may be held many times, and there is room for about
/// a quarter more keys than planned, at falling speed. Past that an insert is refused, with no key
/// lost. Each repeat of a key takes a slot and lengthens the scans near it; past 64 repeats it may
/// be refused. Read [`Remove`] before removing.
///
/// ```
/// use seekless_filter::{Filter, QuotientFilter, Remove};
///
/// let mut open = QuotientFilter::with_rate(1_000, 0.01)?;
/// open.try_insert("notes.txt")?;
/// open.try_insert("notes.txt")?;
/// open.remove("notes.txt");
/// assert!(open.contains("notes.txt"));
/// # Ok::<(), seekless_filter::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuotientFilter {
    slots: Slots,
}

impl QuotientFilter {
    #[inline]
    fn homes(&self) -> usize {
        self.slots.len() - SPARE_SLOTS
    }

    /// The key's home, and its remainder in the place that it has in a slot.
    #[inline]
    fn locate(&self, hash: KeyHash) -> (usize, u64) {
        (spread(hash.place, self.homes()), hash.pattern & self.slots.mask() & !FLAGS)
    }

    /// Whether `slot` has any of `flags`. Past the end of the table, none has.
    #[inline]
    fn has(&self, slot: usize, flags: u64) -> bool {
        slot < self.slots.len() && self.slots.get(slot) & flags != 0
    }

    /// Stores a remainder with its `CONTINUES` and `SHIFTED` flags.
    fn set_entry(&mut self, slot: usize, entry: u64) {
        self.slots.replace(slot, self.slots.get(slot) & HOME | entry & !HOME);
    }

    fn run_end(&self, start: usize) -> usize {
        let mut end = start + 1;
        while self.has(end, CONTINUES) {
            end += 1;
        }
        end.min(self.slots.len())
    }

    /// The slots of `home`'s run. If it has none, the empty range where that would begin.
    fn run(&self, home: usize) -> Range<usize> {
        // From an entry that is at home, each home that follows owns the next run.
        let anchor = (0..=home).rfind(|&slot| !self.has(slot, SHIFTED)).unwrap_or(0);
        let earlier_homes = (anchor..home).filter(|&slot| self.has(slot, HOME));
        let start = earlier_homes.fold(anchor, |start, _| self.run_end(start));
        start..if self.has(home, HOME) { self.run_end(start) } else { start }
    }

    fn find(&self, mut run: Range<usize>, remainder: u64) -> Option<usize> {
        run.find(|&slot| self.slots.get(slot) & !FLAGS == remainder)
    }

    /// Empties `hole`, which ended `home`'s run, and draws the shifted entries after it back.
    fn close_hole(&mut self, mut hole: usize, home: usize) {
        let mut later_slots = home + 1..self.slots.len();
        while self.has(hole + 1, SHIFTED) {
            let entry = self.slots.get(hole + 1);
            let comes_home = entry & CONTINUES == 0
                && later_slots.find(|&slot| self.has(slot, HOME)) == Some(hole);
            self.set_entry(hole, if comes_home { entry & !SHIFTED } else { entry });
            hole += 1;
        }
        self.set_entry(hole, 0);
    }
}

impl Filter for QuotientFilter {
    const NAME: &'static str = Kind::Quotient.name();

    fn with_rate(keys: usize, rate: f64) -> Result<Self, Error> {
        sizing::check_rate(rate)?;
        let remainder_bits = (PLANNED_LOAD / rate).log2().ceil().max(1.0) as u8;
        let slots = keys.max(1) as f64 / PLANNED_LOAD + SPARE_SLOTS as f64;
        Ok(Self { slots: Slots::new(slots, FLAG_BITS + remainder_bits)? })
    }

    fn try_insert_hash(&mut self, hash: KeyHash) -> Result<(), Error> {
        if self.keys() as f64 >= MAX_LOAD * self.homes() as f64 {
            return Err(Error::Full);
        }
        let (home, remainder) = self.locate(hash);
        let run = self.run(home);
        let vacant = (run.end..self.slots.len()).find(|&slot| !self.has(slot, FLAGS));
        for slot in (run.end..vacant.ok_or(Error::Full)?).rev() {
            self.set_entry(slot + 1, self.slots.get(slot) | SHIFTED);
        }
        let continues = if run.is_empty() { 0 } else { CONTINUES };
        let shifted = if run.end == home { 0 } else { SHIFTED };
        self.set_entry(run.end, remainder | continues | shifted);
        self.slots.replace(home, self.slots.get(home) | HOME);
        self.slots.keys += 1;
        Ok(())
    }

    #[inline]
    fn contains_hash(&self, hash: KeyHash) -> bool {
        let (home, remainder) = self.locate(hash);
        self.has(home, HOME) && self.find(self.run(home), remainder).is_some()
    }

    fn keys(&self) -> u64 {
        self.slots.keys
    }

    fn size_bytes(&self) -> usize {
        self.slots.size_bytes()
    }

    fn predicted_rate(&self) -> f64 {
        let remainders = f64::from(self.slots.width() - FLAG_BITS).exp2();
        sizing::any_of(self.keys() as f64, 1.0 / (self.homes() as f64 * remainders))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.slots.save(Kind::Quotient)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Slots::load(bytes, Kind::Quotient, SLOT_BITS, SPARE_SLOTS + 1).map(|slots| Self { slots })
    }
}

impl Remove for QuotientFilter {
    fn remove_hash(&mut self, hash: KeyHash) -> bool {
        let (home, remainder) = self.locate(hash);
        let run = self.run(home);
        let Some(found) = self.find(run.clone(), remainder) else {
            return false;
        };
        // A run has no order, so its last remainder can take the removed one's place.
        let last = run.end - 1;
        self.set_entry(found, self.slots.get(found) & FLAGS | self.slots.get(last) & !FLAGS);
        if run.len() == 1 {
            self.slots.replace(home, self.slots.get(home) & !HOME);
        }
        self.close_hole(last, home);
        self.slots.keys = self.slots.keys.saturating_sub(1);
        true
    }
}
