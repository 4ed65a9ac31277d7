//! A skip list of records that are borrowed, which `SkipSet` alone cannot hold.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::transmute;
use std::ops::Bound::{Excluded, Included};

use crossbeam_skiplist::SkipSet;
use crossbeam_skiplist::set::Entry;

use crate::memtable::record::KeyRecord;

/// It is only ever added to, since `SkipSet` can hide a key that is being replaced.
#[derive(Default)]
pub(in crate::memtable) struct RecentKeys<'a> {
    /// These live only for `'a`, and get that lifetime back on their way out.
    set: SkipSet<KeyRecord<'static>>,
    records: PhantomData<KeyRecord<'a>>,
}

impl<'a> RecentKeys<'a> {
    pub fn len(&self) -> usize {
        self.set.len()
    }

    pub fn insert(&self, record: KeyRecord<'a>) {
        self.set.insert(Self::stored(record));
    }

    pub fn iter(&self) -> impl Iterator<Item = KeyRecord<'a>> {
        self.set.iter().map(Self::restored)
    }

    /// The first key at or after `key` if `forward`, or else the last key before it. `None` stands
    /// after every key.
    pub fn seek(&self, key: Option<&[u8]>, forward: bool) -> Option<KeyRecord<'a>> {
        let entry = match (key, forward) {
            (Some(key), true) => self.set.lower_bound(Included(key)),
            (Some(key), false) => self.set.upper_bound(Excluded(key)),
            (None, true) => None,
            (None, false) => self.set.back(),
        };
        entry.map(Self::restored)
    }

    #[inline]
    pub fn neighbour(&self, record: KeyRecord<'a>, forward: bool) -> Option<KeyRecord<'a>> {
        let bound = Excluded(&Self::stored(record));
        let entry = if forward { self.set.lower_bound(bound) } else { self.set.upper_bound(bound) };
        entry.map(Self::restored)
    }

    #[inline]
    fn stored(record: KeyRecord<'a>) -> KeyRecord<'static> {
        // SAFETY: The set reads records only during our calls, which are within `'a`. It asks for
        // `'static` because it may drop one later, and dropping a record does nothing.
        unsafe { transmute::<KeyRecord<'a>, KeyRecord<'static>>(record) }
    }

    #[inline]
    fn restored(entry: Entry<'_, KeyRecord<'static>>) -> KeyRecord<'a> {
        // SAFETY: This is the lifetime that it came in with.
        unsafe { transmute::<KeyRecord<'static>, KeyRecord<'a>>(*entry) }
    }
}
