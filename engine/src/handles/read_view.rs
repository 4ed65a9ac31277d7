//! The reads that a snapshot, a transaction and the live database share.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use crate::db::Engine;
use crate::read::{Reader, Scan};
use crate::{Bounds, Bytes, Cursor, Expiry, Explanation, Iter, Keyspace, Result};

/// A way to read all keyspaces of a database: a [`Snapshot`](crate::Snapshot), a
/// [`Transaction`](crate::Transaction), or the [`Live`] data.
///
/// A reference to any of the three coerces to `&ReadView`, so one function serves them all.
///
#[doc = example!()]
/// use seekless::{Keyspace, ReadView, Result};
///
/// fn count_fruit(view: &ReadView, food: &Keyspace) -> Result<usize> {
///     view.prefix(food, "fruit/").try_count()
/// }
///
/// let before = db.snapshot();
/// db.put("fruit/apple", "red")?;
/// let mut tx = db.transaction();
/// tx.put(&db, "fruit/plum", "purple");
///
/// assert_eq!(count_fruit(&before, &db)?, 0);
/// assert_eq!(count_fruit(&db.live(), &db)?, 1);
/// assert_eq!(count_fruit(&tx, &db)?, 2);
#[doc = end!()]
#[derive(Clone)]
pub struct ReadView<S: Source + ?Sized = dyn Source>(pub(super) S);

/// What a [`ReadView`] reads from. It is not exported, so no other crate can implement it.
#[expect(private_interfaces, reason = "only the name of the trait is public")]
pub trait Source: fmt::Debug + Send + Sync {
    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a>;

    /// Hears that `key` is about to be read.
    #[inline]
    fn note_key(&self, _keyspace: &Keyspace, _key: &[u8]) {}

    /// Hears of a scan that has not moved yet.
    #[inline]
    fn note_scan(&self, _keyspace: &Keyspace, _scan: &mut Scan) {}
}

impl<S: Source + ?Sized> ReadView<S> {
    /// As [`Keyspace::get`].
    pub fn get(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.key_reader(keyspace, key.as_ref()).get(key.as_ref())
    }

    /// As [`Keyspace::multi_get`].
    pub fn multi_get(
        &self,
        keyspace: &Keyspace,
        keys: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Option<Bytes>>> {
        keys.iter().for_each(|key| self.0.note_key(keyspace, key.as_ref()));
        self.0.reader(keyspace).multi_get(keys)
    }

    /// As [`Keyspace::multi_get_from`].
    pub fn multi_get_from(
        &self,
        keyspace: &Keyspace,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Bytes>>> {
        self.multi_get(keyspace, &Vec::from_iter(keys))
    }

    /// As [`Keyspace::expiry`].
    pub fn expiry(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Expiry>> {
        let key = key.as_ref();
        let reader = self.key_reader(keyspace, key);
        let mut found = reader.resolve(key, None)?;
        // A transaction's own operands get the expiry of the value under them only at its commit.
        if found.exists && found.value_len.is_none() && reader.time.is_some() {
            found = reader.resolve(key, Some(&mut Bytes::default()))?;
        }
        Ok(found.exists.then(|| Expiry::of(found.expires_at)))
    }

    /// As [`Keyspace::contains`].
    pub fn contains(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<bool> {
        self.key_reader(keyspace, key.as_ref()).contains(key.as_ref())
    }

    /// As [`Keyspace::value_len`].
    pub fn value_len(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<Option<usize>> {
        self.key_reader(keyspace, key.as_ref()).value_len(key.as_ref())
    }

    /// As [`Keyspace::may_contain`].
    pub fn may_contain(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> bool {
        self.key_reader(keyspace, key.as_ref()).may_contain(key.as_ref())
    }

    /// As [`Keyspace::explain`].
    pub fn explain(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<Explanation> {
        self.key_reader(keyspace, key.as_ref()).explain(key.as_ref())
    }

    /// As [`Keyspace::approximate_len`]. The estimate may count later writes too.
    pub fn approximate_len(&self, keyspace: &Keyspace) -> u64 {
        self.0.reader(keyspace).approximate_len()
    }

    /// As [`Keyspace::first`].
    pub fn first(&self, keyspace: &Keyspace) -> Result<Option<(Bytes, Bytes)>> {
        self.iter(keyspace).next().transpose()
    }

    /// As [`Keyspace::last`].
    pub fn last(&self, keyspace: &Keyspace) -> Result<Option<(Bytes, Bytes)>> {
        self.iter(keyspace).next_back().transpose()
    }

    /// As [`Keyspace::is_empty`].
    pub fn is_empty(&self, keyspace: &Keyspace) -> Result<bool> {
        Ok(self.iter(keyspace).keys().next().transpose()?.is_none())
    }

    /// As [`Keyspace::iter`].
    pub fn iter(&self, keyspace: &Keyspace) -> Iter {
        self.scan(keyspace, ..)
    }

    /// As [`Keyspace::scan`].
    pub fn scan(&self, keyspace: &Keyspace, bounds: impl Into<Bounds>) -> Iter {
        Iter::new(keyspace, self.start_scan(keyspace, bounds.into()))
    }

    /// As [`Keyspace::range`].
    pub fn range<K: AsRef<[u8]>>(&self, keyspace: &Keyspace, range: impl RangeBounds<K>) -> Iter {
        self.scan(keyspace, Bounds::of(range))
    }

    /// As [`Keyspace::prefix`].
    pub fn prefix(&self, keyspace: &Keyspace, prefix: impl AsRef<[u8]>) -> Iter {
        self.scan(keyspace, Bounds::prefix(prefix))
    }

    /// As [`Keyspace::cursor`].
    pub fn cursor(&self, keyspace: &Keyspace) -> Cursor {
        self.cursor_in(keyspace, ..)
    }

    /// As [`Keyspace::cursor_in`].
    pub fn cursor_in(&self, keyspace: &Keyspace, bounds: impl Into<Bounds>) -> Cursor {
        Cursor::new(keyspace, self.start_scan(keyspace, bounds.into()))
    }

    fn start_scan(&self, keyspace: &Keyspace, bounds: Bounds) -> Scan {
        let prefix = bounds.shared_prefix();
        let mut scan = self.0.reader(keyspace).scan(bounds.0, prefix);
        self.0.note_scan(keyspace, &mut scan);
        scan
    }

    #[inline]
    pub(super) fn key_reader<'a>(&self, keyspace: &'a Keyspace, key: &[u8]) -> Reader<'a> {
        self.0.note_key(keyspace, key);
        self.0.reader(keyspace)
    }
}

impl<S: Source + ?Sized> fmt::Debug for ReadView<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A [`ReadView`] in which each read sees the latest writes, as those of a [`Keyspace`] do.
/// [`Db::live`](crate::Db::live) makes it.
pub type Live = ReadView<LiveSource>;

#[derive(Clone)]
pub struct LiveSource(pub(super) Arc<Engine>);

#[expect(private_interfaces, reason = "only the name of the trait is public")]
impl Source for LiveSource {
    #[inline]
    fn reader<'a>(&self, keyspace: &'a Keyspace) -> Reader<'a> {
        match keyspace.check_belongs_to(&self.0) {
            Ok(()) => keyspace.reader(),
            Err(error) => Reader::failing(&keyspace.engine.store, &keyspace.state, error),
        }
    }
}

impl fmt::Debug for LiveSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live").finish_non_exhaustive()
    }
}
