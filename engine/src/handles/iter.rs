use std::fmt;
use std::iter::FusedIterator;

use crate::read::Scan;
use crate::{Bytes, Keyspace, Result};

/// The rows of a range, from either end, as they were when it was made.
///
/// It ends after an error. While it lives, the memtables and files that it reads are kept.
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

    /// How many rows are left. [`Iterator::count`] would count an error as a last row.
    ///
    #[doc = example!()]
    /// db.put("fruit/apple", "red")?;
    /// assert_eq!(db.prefix("fruit/").try_count()?, 1);
    #[doc = end!()]
    pub fn try_count(mut self) -> Result<usize> {
        self.try_fold(0, |count, row| row.map(|_| count + 1))
    }

    #[inline]
    fn step(&mut self, forward: bool) -> Option<Result<(Bytes, Bytes)>> {
        if self.has_ended {
            return None;
        }
        let (scan, other_end) = if forward {
            (&mut self.front, self.back.as_deref())
        } else {
            let back = self.back.get_or_insert_with(|| Box::new(self.front.restarted()));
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
            return Some(Ok(scan.take_row()));
        }
        self.has_ended = true;
        scan.check().err().map(Err)
    }
}

impl Iterator for Iter {
    type Item = Result<(Bytes, Bytes)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.step(true)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Iter {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(false)
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").field("keyspace", &self.keyspace.name()).finish_non_exhaustive()
    }
}
