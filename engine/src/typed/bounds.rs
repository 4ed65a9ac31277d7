use std::fmt;
use std::marker::PhantomData;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::key::{AsKey, Leading, encode};
use crate::Bounds;

/// As [`Bounds`], for keys of type `K`. Each of Rust's ranges converts into it.
///
/// ```
/// use seekless::typed::{TypedBounds, TypedKeyspace};
///
/// # let folder = tempfile::tempdir()?;
/// # let db = seekless::Db::open(folder.path())?;
/// let posts: TypedKeyspace<(String, u32), String> = db.keyspace("posts")?.typed();
/// for number in 1..=5 {
///     posts.put(("ada", number), &"hello".into())?;
/// }
/// let next_page = TypedBounds::prefix(("ada",)).after(("ada", 2));
/// assert_eq!(posts.scan(next_page).try_count()?, 3);
/// assert_eq!(posts.scan(("ada", 1)..("ada", 3)).try_count()?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct TypedBounds<K>(pub(super) Bounds, PhantomData<fn(K)>);

impl<K> TypedBounds<K> {
    /// Every key.
    pub fn all() -> Self {
        Self(Bounds::all(), PhantomData)
    }

    /// The keys whose first fields are `leading`.
    pub fn prefix(leading: impl Leading<K>) -> Self {
        Self(Bounds::prefix(encode(&leading)), PhantomData)
    }

    /// Those of its keys that are `key` or greater.
    pub fn starting_at(self, key: impl AsKey<K>) -> Self {
        Self(self.0.starting_at(encode(&key)), PhantomData)
    }

    /// Those of its keys that are greater than `key`.
    pub fn after(self, key: impl AsKey<K>) -> Self {
        Self(self.0.after(encode(&key)), PhantomData)
    }

    /// Those of its keys that are less than `key`.
    pub fn before(self, key: impl AsKey<K>) -> Self {
        Self(self.0.before(encode(&key)), PhantomData)
    }

    /// Those of its keys that are `key` or less.
    pub fn through(self, key: impl AsKey<K>) -> Self {
        Self(self.0.through(encode(&key)), PhantomData)
    }
}

impl<K> Clone for TypedBounds<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> fmt::Debug for TypedBounds<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<K> From<RangeFull> for TypedBounds<K> {
    fn from(_: RangeFull) -> Self {
        Self::all()
    }
}

impl<K, Q: AsKey<K>> From<Range<Q>> for TypedBounds<K> {
    fn from(range: Range<Q>) -> Self {
        Self::all().starting_at(range.start).before(range.end)
    }
}

impl<K, Q: AsKey<K>> From<RangeInclusive<Q>> for TypedBounds<K> {
    fn from(range: RangeInclusive<Q>) -> Self {
        Self::all().starting_at(range.start()).through(range.end())
    }
}

impl<K, Q: AsKey<K>> From<RangeFrom<Q>> for TypedBounds<K> {
    fn from(range: RangeFrom<Q>) -> Self {
        Self::all().starting_at(range.start)
    }
}

impl<K, Q: AsKey<K>> From<RangeTo<Q>> for TypedBounds<K> {
    fn from(range: RangeTo<Q>) -> Self {
        Self::all().before(range.end)
    }
}

impl<K, Q: AsKey<K>> From<RangeToInclusive<Q>> for TypedBounds<K> {
    fn from(range: RangeToInclusive<Q>) -> Self {
        Self::all().through(range.end)
    }
}
