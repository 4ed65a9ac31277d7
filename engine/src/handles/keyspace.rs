use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use seekless_sstable::{KeyRange, Timestamp};

use super::key_range;
use crate::base::clock::millis;
use crate::catalog::{KeyspaceId, KeyspaceState};
use crate::db::Engine;
use crate::read::Reader;
use crate::write::Op;
use crate::{Bytes, Cursor, Error, Explanation, Ingest, Iter, Result, Watcher};

/// An ordered map of byte strings, within a database.
///
/// Clones share it, and any number of threads may use it at once. Each write is as durable as the
/// database's [`Durability`](crate::Durability) when it returns, and only then becomes visible.
///
#[doc = example!()]
/// let colours = db.keyspace("colours")?;
/// colours.put("apple", "red")?;
/// assert!(colours.contains("apple")?);
/// assert!(!db.contains("apple")?);
#[doc = end!()]
#[derive(Clone)]
pub struct Keyspace {
    pub(crate) engine: Arc<Engine>,
    pub(super) state: Arc<KeyspaceState>,
}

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
        let key = key.as_ref();
        let op =
            new.map_or(Op::delete(self.id(), key), |value| Op::put(self.id(), key, value, None));
        op.check_limits()?;
        self.engine.writer()?.compare_and_swap(&self.state, key, expected, &op)
    }

    /// Starts a load of sorted rows, which go straight into tables and appear all at once.
    pub fn ingest(&self) -> Result<Ingest> {
        Ingest::new(self)
    }

    fn write(&self, op: &Op<'_>) -> Result<()> {
        op.check_limits()?;
        self.engine.writer()?.write_one(&self.state, op)
    }
}

/// Reads.
impl Keyspace {
    /// The value of `key`. It takes no lock, and an absent key costs no disk access unless a
    /// filter errs.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.reader().get(key.as_ref())
    }

    /// The values of `keys` at one instant, in the order asked. Their cache misses and disk reads
    /// overlap, so it is quicker than a get for each.
    ///
    #[doc = example!()]
    /// db.put("b", "2")?;
    /// assert_eq!(db.multi_get(&["a", "b"])?, [None, Some("2".into())]);
    #[doc = end!()]
    pub fn multi_get(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Bytes>>> {
        self.reader().multi_get(keys)
    }

    /// Whether `key` has a value. It does not load the value.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.reader().contains(key.as_ref())
    }

    /// The length of the value of `key`. It does not load the value, unless there are operands
    /// to merge into it, or it is a large compressed value that release 0.1.0 stored.
    ///
    #[doc = example!()]
    /// db.put("film", vec![0; 1 << 20])?;
    /// assert_eq!(db.value_len("film")?, Some(1 << 20));
    #[doc = end!()]
    pub fn value_len(&self, key: impl AsRef<[u8]>) -> Result<Option<usize>> {
        self.reader().value_len(key.as_ref())
    }

    /// False if `key` is certainly absent. It asks only memory, so it never blocks.
    pub fn may_contain(&self, key: impl AsRef<[u8]>) -> bool {
        self.reader().may_contain(key.as_ref())
    }

    /// Runs a get of `key`, and returns each step that it took. It is not counted in the
    /// statistics.
    ///
    #[doc = example!()]
    /// db.put("apple", "red")?;
    /// db.put("plum", "purple")?;
    /// db.flush()?;
    /// let explanation = db.explain("pear")?;
    /// assert_eq!((explanation.seeks(), explanation.seeks_avoided()), (0, 1));
    /// println!("{explanation:#}");
    #[doc = end!()]
    pub fn explain(&self, key: impl AsRef<[u8]>) -> Result<Explanation> {
        self.reader().explain(key.as_ref())
    }

    /// About how many keys there are, from memory: within 3%, however often they were overwritten.
    ///
    /// Until compaction removes them, deleted keys widen the error to about 3% of live and deleted
    /// keys together, and expired keys still count.
    pub fn approximate_len(&self) -> u64 {
        self.reader().approximate_len()
    }

    /// About how many bytes of tables and separated values hold the keys in `range`. It reads
    /// nothing, and leaves out what is not yet flushed.
    pub fn approximate_size<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> u64 {
        let (range, view) = (key_range(&range), self.state.view());
        let tables = view.tree.runs.iter().flat_map(|run| &run.tables[run.overlapping(&range)]);
        tables.map(|table| table.share_in(&range) * table.whole.data_bytes() as f64).sum::<f64>()
            as u64
    }

    /// Every row, in key order.
    pub fn iter(&self) -> Iter {
        self.prefix([])
    }

    /// The rows whose keys lie in `range`. An inverted range is empty.
    ///
    /// Give borrowed bounds as `&str` or `&[u8]`, so that the compiler can tell their type.
    ///
    #[doc = example!()]
    /// db.put("b", "2")?;
    /// let (start, end) = (b"a".to_vec(), b"c".to_vec());
    /// assert_eq!(db.range(&start[..]..&end[..]).try_count()?, 1);
    /// assert_eq!(db.range("a"..="b").try_count()?, 1);
    /// assert_eq!(db.range::<&str>(..).try_count()?, 1);
    #[doc = end!()]
    pub fn range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Iter {
        Iter::new(self, self.reader().scan(key_range(&range), Bytes::default()))
    }

    /// The rows whose keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        let prefix = prefix.as_ref();
        Iter::new(self, self.reader().scan(KeyRange::prefix(prefix), prefix.into()))
    }

    /// A cursor over every row, which lends each row rather than allocate it.
    pub fn cursor(&self) -> Cursor {
        Cursor::new(self, self.reader().scan(KeyRange::all(), Bytes::default()))
    }

    /// Subscribes to the changes that are committed from now on to keys that start with `prefix`.
    /// A read-only handle commits none, and fails with [`Error::ReadOnly`].
    pub fn watch(&self, prefix: impl AsRef<[u8]>) -> Result<Watcher> {
        Watcher::new(self, prefix.as_ref())
    }
}

impl Keyspace {
    /// The keyspace's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Flushes, and then rewrites the tables that overlap `range` into the oldest run, which
    /// removes what was deleted or overwritten there.
    pub fn compact_range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Result<()> {
        self.state.check()?;
        let writer = self.engine.writer()?;
        writer.flush()?;
        match key_range(&range) {
            range if range.is_empty() => Ok(()),
            range => writer.scheduler.compact_range(self.id(), &range),
        }
    }

    #[inline]
    pub(super) fn id(&self) -> KeyspaceId {
        self.state.id
    }

    #[inline]
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader::now(&self.engine.store, &self.state)
    }

    pub(super) fn expiry_after(&self, ttl: Duration) -> Timestamp {
        self.engine.store.clock().now().saturating_add(millis(ttl))
    }

    #[inline]
    pub(super) fn check_belongs_to(&self, engine: &Arc<Engine>) -> Result<()> {
        if !Arc::ptr_eq(&self.engine, engine) {
            return Err(Error::invalid(format!(
                "keyspace {:?} is from another database, or from another opening of this one",
                self.name()
            )));
        }
        self.engine.store.status.check_not_inherited()
    }
}

/// Handles are equal if they are of the same keyspace, in the same opening of a database.
impl PartialEq for Keyspace {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Keyspace {}

impl IntoIterator for &Keyspace {
    type Item = Result<(Bytes, Bytes)>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}

impl fmt::Debug for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyspace").field(&self.name()).finish()
    }
}
