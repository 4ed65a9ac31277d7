use std::fmt;
use std::iter::FusedIterator;

use serde::de::DeserializeOwned;

use super::{Key, TypedKeyspace};
use crate::{Bytes, Iter, Result};

/// As [`Iter`], with each row decoded. A row that does not decode is an error, and the scan can go
/// on past it.
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct TypedIter<K, V> {
    pub(super) rows: Iter,
    pub(super) keyspace: TypedKeyspace<K, V>,
}

impl<K: Key, V: DeserializeOwned> TypedIter<K, V> {
    /// The keys of the rows that are left. It reads no value.
    pub fn keys(self) -> impl DoubleEndedIterator<Item = Result<K>> {
        self.rows.keys().map(move |key| self.keyspace.decode_key(&key?))
    }

    /// How many rows are left. It decodes none.
    pub fn try_count(self) -> Result<usize> {
        self.rows.try_count()
    }

    fn decode(&self, row: Result<(Bytes, Bytes)>) -> Result<(K, V)> {
        let (key, value) = row?;
        Ok((self.keyspace.decode_key(&key)?, self.keyspace.decode_value(&key, &value)?))
    }
}

impl<K: Key, V: DeserializeOwned> Iterator for TypedIter<K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.rows.next().map(|row| self.decode(row))
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl<K: Key, V: DeserializeOwned> DoubleEndedIterator for TypedIter<K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.rows.next_back().map(|row| self.decode(row))
    }
}

impl<K: Key, V: DeserializeOwned> FusedIterator for TypedIter<K, V> {}

impl<K, V> fmt::Debug for TypedIter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.fmt(f)
    }
}
