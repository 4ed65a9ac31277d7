use std::ops::RangeBounds;
use std::time::{Duration, SystemTime};

use super::key_range;
use super::transact::transact;
use crate::base::clock::to_timestamp;
use crate::write::Op;
use crate::{Bounds, Bytes, Durability, Expiry, Ingest, Keyspace, MaybeValue, Result};

/// Writes.
impl Keyspace {
    /// Sets the value of `key`.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(&Op::put(self.id(), key.as_ref(), value.as_ref(), None))
    }

    /// Sets a value that expires after `ttl`, counted in whole milliseconds on the system clock.
    ///
    /// The key is then absent for every reader, older snapshots included, and no earlier value
    /// comes back. Its space is reclaimed in the background.
    ///
    #[doc = example!()]
    /// use std::time::Duration;
    ///
    /// db.put("session", "old")?;
    /// db.put_with_ttl("session", "new", Duration::from_millis(5))?;
    /// std::thread::sleep(Duration::from_millis(10));
    /// assert_eq!(db.get("session")?, None);
    #[doc = end!()]
    pub fn put_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        let until = Some(self.expiry_after(ttl));
        self.write(&Op::put(self.id(), key.as_ref(), value.as_ref(), until))
    }

    /// Sets a value that expires at `time`. Keys with the same time expire together, so a row can
    /// take its index entries with it.
    ///
    #[doc = example!()]
    /// use std::time::{Duration, SystemTime};
    ///
    /// let time = SystemTime::now() + Duration::from_secs(1800);
    /// db.put_until("session/42", "ada", time)?;
    /// db.put_until("user/ada/session", "42", time)?;
    /// assert_eq!(db.expiry("session/42")?, db.expiry("user/ada/session")?);
    #[doc = end!()]
    pub fn put_until(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        time: SystemTime,
    ) -> Result<()> {
        self.write(&Op::put(self.id(), key.as_ref(), value.as_ref(), Some(to_timestamp(time))))
    }

    /// Changes when `key` expires, and returns whether it has a value. It writes the value again,
    /// and no other write comes in between.
    ///
    #[doc = example!()]
    /// use seekless::Expiry;
    ///
    /// db.put_with_ttl("trial", "ada", std::time::Duration::from_secs(3600))?;
    /// assert!(db.set_expiry("trial", Expiry::Never)?);
    /// assert_eq!(db.expiry("trial")?, Some(Expiry::Never));
    #[doc = end!()]
    pub fn set_expiry(&self, key: impl AsRef<[u8]>, expiry: Expiry) -> Result<bool> {
        self.engine.store.status.check_writable()?;
        transact(&self.engine, |tx| {
            tx.set_durability(self.durability);
            tx.set_expiry(self, key.as_ref(), expiry)
        })
    }

    /// Merges `operand` into the value of `key`, with the keyspace's
    /// [`MergeOperator`](crate::MergeOperator). It usually reads nothing.
    ///
    /// A value that expires keeps its expiry. Once it has expired, a merge starts from nothing.
    ///
    #[doc = example!()]
    /// use seekless::{KeyspaceOptions, MergeOperator};
    ///
    /// let options = KeyspaceOptions::default().merge_operator(MergeOperator::counter());
    /// let hits = db.keyspace_with("hits", options)?;
    /// hits.merge("/", 2i64.to_le_bytes())?;
    /// hits.merge("/", 3i64.to_le_bytes())?;
    /// assert_eq!(hits.get("/")?.unwrap(), 5i64.to_le_bytes());
    #[doc = end!()]
    pub fn merge(&self, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> Result<()> {
        self.write(&Op::merge(self.id(), key.as_ref(), operand.as_ref()))
    }

    /// Removes `key`, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(&Op::delete(self.id(), key.as_ref()))
    }

    /// Removes every key in `range`, with one record however many they are.
    ///
    #[doc = example!()]
    /// db.put("2026-12-31", "old")?;
    /// db.put("2027-01-01", "new")?;
    /// db.delete_range(.."2027")?;
    /// assert_eq!(db.iter().try_count()?, 1);
    #[doc = end!()]
    pub fn delete_range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Result<()> {
        match key_range(&range) {
            range if range.is_empty() => self.engine.store.status.check_writable(),
            range => self.write(&Op::DeleteRange(self.id(), range)),
        }
    }

    /// Removes every key, with one record.
    ///
    #[doc = example!()]
    /// db.put("apple", "red")?;
    /// db.clear()?;
    /// assert!(db.is_empty()?);
    #[doc = end!()]
    pub fn clear(&self) -> Result<()> {
        self.delete_range(Bounds::all())
    }

    /// Replaces the value of `key` by what `change` makes of it, and returns that. `None` means
    /// absent. No other write comes in between, and a value that expires keeps its expiry.
    ///
    /// It is a [`transact`](crate::Db::transact) of one key, so `change` may run several times.
    ///
    #[doc = example!()]
    /// let append = |old: Option<&[u8]>| Some([old.unwrap_or_default(), b"!"].concat());
    /// db.update("cheer", append)?;
    /// assert_eq!(db.update("cheer", append)?.unwrap(), b"!!");
    #[doc = end!()]
    pub fn update<V: AsRef<[u8]>>(
        &self,
        key: impl AsRef<[u8]>,
        mut change: impl FnMut(Option<&[u8]>) -> Option<V>,
    ) -> Result<Option<V>> {
        let key = key.as_ref();
        self.engine.store.status.check_writable()?;
        transact(&self.engine, |tx| {
            tx.set_durability(self.durability);
            let mut old = Bytes::default();
            let found = tx.key_reader(self, key).resolve(key, Some(&mut old))?;
            let new = change(found.exists.then_some(&old[..]));
            let expiry = Expiry::of(found.expires_at.filter(|_| found.exists));
            match &new {
                Some(value) => tx.put_with_expiry(self, key, value.as_ref(), expiry),
                None if found.exists => tx.delete(self, key),
                None => {}
            }
            Ok(new)
        })
    }

    /// Sets `key` to `new` if its value is `expected`, and returns whether it did. `None` means
    /// absent. No other write of any kind comes in between. The new value does not expire.
    ///
    #[doc = example!()]
    /// assert!(db.compare_and_swap("leader", None, Some(b"ada"))?);
    /// assert!(!db.compare_and_swap("leader", None, Some(b"bob"))?);
    #[doc = end!()]
    pub fn compare_and_swap(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        Ok(self.exchange(key.as_ref(), expected, new)?.is_ok())
    }

    /// As [`compare_and_swap`](Self::compare_and_swap), but it takes values as `put` does, and gives
    /// the value that it found if that was not the one `expected`.
    ///
    #[doc = example!()]
    /// assert_eq!(db.compare_exchange("leader", None, "ada")?, Ok(()));
    /// let found = db.compare_exchange("leader", None, "bob")?.unwrap_err();
    /// assert_eq!(found, Some("ada".into()));
    /// assert_eq!(db.compare_exchange("leader", found, None)?, Ok(()));
    #[doc = end!()]
    pub fn compare_exchange(
        &self,
        key: impl AsRef<[u8]>,
        expected: impl MaybeValue,
        new: impl MaybeValue,
    ) -> Result<std::result::Result<(), Option<Bytes>>> {
        self.exchange(key.as_ref(), expected.as_value(), new.as_value())
    }

    /// A handle of the same keyspace whose own writes have `durability`. Batches and transactions
    /// have theirs, whichever handles they are given.
    ///
    #[doc = example!()]
    /// db.with_durability(seekless::Durability::ProcessCrash).put("last seen", "now")?;
    #[doc = end!()]
    #[must_use = "it returns a new handle, and leaves this one as it is"]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    /// Starts a load of sorted rows, which go straight into tables and appear all at once.
    pub fn ingest(&self) -> Result<Ingest> {
        Ingest::new(self)
    }

    fn write(&self, op: &Op<'_>) -> Result<()> {
        op.check_limits()?;
        self.engine.writer()?.write_one(&self.state, op, self.durability)
    }

    fn exchange(
        &self,
        key: &[u8],
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<std::result::Result<(), Option<Bytes>>> {
        let op =
            new.map_or(Op::delete(self.id(), key), |value| Op::put(self.id(), key, value, None));
        op.check_limits()?;
        let writer = self.engine.writer()?;
        op.compressed(&self.state, |op| {
            writer.compare_and_swap(&self.state, key, expected, op, self.durability)
        })
    }
}
