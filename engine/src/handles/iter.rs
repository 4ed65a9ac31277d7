use std::fmt;
use std::iter::FusedIterator;

use crate::read::Scan;
use crate::{Bytes, Keyspace, Result};

/// The rows of a range, from either end, as they were when it was made.
///
/// It ends after an error. While it lives, the files that it reads are kept.
///
#[doc = example!()]
/// db.put("fruit/apple", "red")?;
/// db.put("fruit/plum", "purple")?;
/// for row in db.prefix("fruit/").rev() {
///     let (key, value) = row?;
///     println!("{key:?} is {value:?}");
/// }
#[doc = end!()]
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Iter {
    front: Scan,
    back: Option<Box<Scan>>,
    has_ended: bool,
    keyspace: Keyspace,
}

impl Iter {
    pub(super) fn new(keyspace: &Keyspace, front: Scan) -> Self {
        Self { front, back: None, has_ended: false, keyspace: keyspace.clone() }
    }

    /// The keys of the rows that are left. It fetches, decompresses and merges no value.
    ///
    #[doc = example!()]
    /// db.put("film/metropolis", vec![0; 1 << 20])?;
    /// let keys = db.prefix("film/").keys().collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(keys, ["film/metropolis"]);
    #[doc = end!()]
    pub fn keys(mut self) -> Keys {
        self.front.skip_values();
        self.back.iter_mut().for_each(|back| back.skip_values());
        Keys(self)
    }

    /// How many rows are left. It reads no value. [`Iterator::count`] would read them all, and
    /// would count an error as a last row.
    ///
    #[doc = example!()]
    /// db.put("fruit/apple", "red")?;
    /// assert_eq!(db.prefix("fruit/").try_count()?, 1);
    #[doc = end!()]
    pub fn try_count(self) -> Result<usize> {
        self.keys().try_count()
    }

    /// Moves one end to its next row, and gives what `take` makes of that.
    #[inline]
    fn step<T>(&mut self, forward: bool, take: impl FnOnce(&mut Scan) -> T) -> Option<Result<T>> {
        if self.has_ended {
            return None;
        }
        let (scan, other_end) = if forward {
            (&mut self.front, self.back.as_deref())
        } else {
            let back = self
                .back
                .get_or_insert_with(|| Box::new(self.front.restarted(&self.keyspace.engine.store)));
            (&mut **back, Some(&self.front))
        };
        let on_row = scan.step(&self.keyspace.engine.store, &self.keyspace.state, forward);
        let has_met = || match other_end {
            Some(other) if !other.is_on_row() => false,
            Some(back) if forward => scan.row().0 >= back.row().0,
            Some(front) => scan.row().0 <= front.row().0,
            None => false,
        };
        if on_row && !has_met() {
            return Some(Ok(take(scan)));
        }
        self.has_ended = true;
        scan.check().err().map(Err)
    }
}

impl Iterator for Iter {
    type Item = Result<(Bytes, Bytes)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.step(true, Scan::take_row)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Iter {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(false, Scan::take_row)
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").field("keyspace", &self.keyspace.name()).finish_non_exhaustive()
    }
}

/// The keys of a range, from either end, with no value read. [`Iter::keys`] makes it.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Keys(Iter);

impl Keys {
    /// How many keys are left. [`Iterator::count`] would count an error as a last key.
    pub fn try_count(mut self) -> Result<usize> {
        let mut count = 0;
        while let Some(step) = self.0.step(true, |_| ()) {
            step?;
            count += 1;
        }
        Ok(count)
    }
}

impl Iterator for Keys {
    type Item = Result<Bytes>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.step(true, |scan| scan.row().0.into())
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Keys {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.step(false, |scan| scan.row().0.into())
    }
}

impl FusedIterator for Keys {}
