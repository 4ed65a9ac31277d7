use std::fmt;
use std::time::SystemTime;

use seekless_sstable::key::successor;

use crate::base::clock::to_system_time;
use crate::read::Scan;
use crate::{Keyspace, Result};

/// A key and its value, lent by a [`Cursor`] until its next move.
pub type Row<'a> = (&'a [u8], &'a [u8]);

/// A position among the rows of a keyspace, or of [part of one](Keyspace::cursor_in), as they were
/// when it was made.
///
/// It lends each row, so a scan allocates nothing for its rows. A new cursor is outside them:
/// `next` gives the first and `prev` the last. After it has moved past one end, moving the other
/// way gives the row at that end. After an error, it must be placed again.
///
#[doc = example!()]
/// db.put("apple", "red")?;
/// db.put("plum", "purple")?;
/// let mut cursor = db.cursor();
/// assert_eq!(cursor.seek("b")?, Some((&b"plum"[..], &b"purple"[..])));
/// assert_eq!(cursor.prev()?, Some((&b"apple"[..], &b"red"[..])));
/// assert_eq!(cursor.prev()?, None);
#[doc = end!()]
#[must_use = "a cursor reads nothing until it is moved"]
pub struct Cursor {
    scan: Scan,
    keyspace: Keyspace,
}

impl Cursor {
    pub(super) fn new(keyspace: &Keyspace, scan: Scan) -> Self {
        Self { scan, keyspace: keyspace.clone() }
    }

    /// Moves to the first row whose key is `key` or greater.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Row<'_>>> {
        self.place(Some(key.as_ref()), true)
    }

    /// Moves to the last row whose key is `key` or less.
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Row<'_>>> {
        self.place(Some(&successor(key.as_ref())), false)
    }

    /// Moves to the first row.
    pub fn first(&mut self) -> Result<Option<Row<'_>>> {
        self.place(None, true)
    }

    /// Moves to the last row.
    pub fn last(&mut self) -> Result<Option<Row<'_>>> {
        self.place(None, false)
    }

    /// Moves to the next row.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    pub fn next(&mut self) -> Result<Option<Row<'_>>> {
        self.step(true)
    }

    /// Moves to the row before.
    #[inline]
    pub fn prev(&mut self) -> Result<Option<Row<'_>>> {
        self.step(false)
    }

    /// The row that the cursor is on.
    #[inline]
    pub fn current(&self) -> Option<Row<'_>> {
        self.scan.is_on_row().then(|| self.scan.row())
    }

    /// When the current row expires, if it does.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.scan.expires_at().map(to_system_time)
    }

    #[inline]
    fn place(&mut self, key: Option<&[u8]>, forward: bool) -> Result<Option<Row<'_>>> {
        let on_row =
            self.scan.seek(&self.keyspace.engine.store, &self.keyspace.state, key, forward);
        self.outcome(on_row)
    }

    #[inline(always)]
    fn step(&mut self, forward: bool) -> Result<Option<Row<'_>>> {
        let on_row = self.scan.step(&self.keyspace.engine.store, &self.keyspace.state, forward);
        self.outcome(on_row)
    }

    #[inline(always)]
    fn outcome(&self, on_row: bool) -> Result<Option<Row<'_>>> {
        if on_row { Ok(Some(self.scan.row())) } else { self.scan.check().map(|()| None) }
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("keyspace", &self.keyspace.name()).finish_non_exhaustive()
    }
}
