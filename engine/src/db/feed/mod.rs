//! The commits of a database, read from its logs.
//!
//! A feed shares nothing with the writer but the folder, so it is the same in any process. It reads
//! records first and the manifest after them. The manifest then knows every keyspace that those
//! records name, and every ingest and drop that came between them.

mod apply;
mod commit;
mod cursor;
mod outline;
mod reader;
mod scout;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use seekless_wal::Position;

pub(crate) use apply::apply;
pub use commit::{Commit, KeyspaceChange};

use super::open::check_for_database;
use crate::catalog::{Event, EventKind, Manifest};
use crate::fs::{Folder, MANIFEST};
use crate::{Error, Options, Result};
use commit::Content;
use outline::Outline;
use reader::{BatchReader, Limit};
use scout::Scout;

/// A feed that waits looks again after a quarter of the time that it has waited, within these bounds.
const MIN_PAUSE: Duration = Duration::from_micros(200);
const MAX_PAUSE: Duration = Duration::from_millis(20);

/// A database's durable commits, whole and in order, from a [position](crate::Db::position) on.
///
/// A feed only reads the folder. So it works in any process, goes on while the writer restarts, and
/// never holds a writer back. To resume, store the position of the last commit that you have handled.
/// [`Options::feed_retention_bytes`] sets how far behind that may be.
///
/// It never skips a commit. Where it cannot go on, it keeps failing with [`Error::PositionLost`] or
/// [`Error::Ingested`].
///
/// ```
/// use seekless::{Change, Db, Feed, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path();
/// let db = Db::open_with(path, Options::default().feed_retention_bytes(1 << 30))?;
/// db.put("apple", "red")?;
/// let handled = db.position();
/// db.delete("apple")?;
/// db.close()?;
///
/// let mut feed = Feed::open(path, handled)?;
/// let commit = feed.try_next()?.unwrap();
/// let changes: Vec<_> = commit.changes().map(|one| one.change).collect();
/// assert_eq!(changes, [Change::Delete { key: "apple".into() }]);
/// assert!(feed.try_next()?.is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Feed {
    folder: Arc<Folder>,
    /// The manifest that `outline` is from.
    manifest_bytes: Vec<u8>,
    outline: Outline,
    position: u64,
    reader: Option<BatchReader>,
    scout: Scout,
    /// The records before this place are durable, and older than `outline`.
    synced_to: Position,
}

impl Feed {
    /// The commits after `position` of the database at `path`. A position within a batch gives that
    /// whole batch. One that the database has not reached is an error.
    ///
    /// It makes `position` durable, so open the feed before you store a snapshot's position.
    pub fn open(path: impl AsRef<Path>, position: u64) -> Result<Self> {
        Self::open_with(path, position, &Options::default())
    }

    /// As [`open`](Self::open). Of the `options`, only a simulation matters.
    pub fn open_with(path: impl AsRef<Path>, position: u64, options: &Options) -> Result<Self> {
        let mut feed = Self {
            folder: Folder::open(path.as_ref(), &options.environment)?,
            manifest_bytes: Vec::new(),
            outline: Outline::default(),
            position: 0,
            reader: None,
            scout: Scout::default(),
            synced_to: Position::default(),
        };
        feed.seek(position)?;
        feed.scout.sync_to_end(&feed.folder, &feed.outline)?;
        Ok(feed)
    }

    /// The position of the last commit that it returned, or else the one that it started from.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The database's [id](crate::Db::id). A position from a database with another id means nothing
    /// here, so store the two together.
    pub fn database_id(&self) -> u64 {
        self.outline.history.database_id
    }

    /// Goes on with the commits after `position`, such as that of an [ingest](Error::Ingested).
    pub fn seek(&mut self, position: u64) -> Result<()> {
        self.read_manifest()?;
        // A flush or a restart may overtake the count, so only an answer under one manifest holds.
        while let Err(error) = self.check_is_reached(position) {
            if !self.read_manifest()? {
                return Err(error);
            }
        }
        self.check_is_kept(position)?;
        // One step, as over an ingest, is not worth reading a log from its start again.
        if position != self.position + 1 {
            self.reader = None;
        }
        self.position = position;
        Ok(())
    }

    /// The next commit, or `None` if there is no durable one yet. It does not wait.
    pub fn try_next(&mut self) -> Result<Option<Commit>> {
        loop {
            let outcome = match self.read() {
                Ok(None) => self.look_ahead(),
                Ok(commit) => return Ok(commit),
                Err(error) => Err(error),
            };
            match outcome {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                // The writer may have deleted a log that a newer manifest no longer lists.
                Err(Error::Corrupt { .. }) if self.read_manifest()? => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The next commit, if one is durable within `timeout`. It notices one within 20 ms, and sooner
    /// if the last was recent.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Commit>> {
        let mut waiting_since = None;
        loop {
            if let Some(commit) = self.try_next()? {
                return Ok(Some(commit));
            }
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if waited >= timeout {
                return Ok(None);
            }
            thread::sleep((waited / 4).clamp(MIN_PAUSE, MAX_PAUSE).min(timeout - waited));
        }
    }

    /// Checks every retained log that is still there by the time that it is reached.
    pub(super) fn verify(path: &Path, options: &Options, mut position: u64) -> Result<()> {
        let read_all = |position| {
            let mut feed = Self::open_with(path, position, options)?;
            let end = feed.outline.history.log_start_seq;
            while feed.position < end {
                match feed.try_next() {
                    Ok(Some(_)) => {}
                    Ok(None) => break,
                    Err(Error::Ingested { position, .. }) => feed.position = position,
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        };
        loop {
            match read_all(position) {
                Err(Error::PositionLost { oldest, .. }) => position = oldest,
                outcome => return outcome,
            }
        }
    }

    /// The next commit, as far as the outline and the scout have shown it to be durable.
    #[inline]
    fn read(&mut self) -> Result<Option<Commit>> {
        self.check_is_kept(self.position)?;
        let commit = if let Some(event) = self.outline.history.event_at(self.position + 1) {
            Some(self.commit_of(event)?)
        } else {
            if self.reader.is_none() {
                self.reader = BatchReader::start(&self.folder, &self.outline, self.position)?;
            }
            let limit = Limit::SyncedTo(self.synced_to);
            match &mut self.reader {
                Some(reader) => reader.next(&self.folder, &self.outline, self.position, limit)?,
                None => None,
            }
        };
        self.position = commit.as_ref().map_or(self.position, Commit::position);
        Ok(commit)
    }

    fn commit_of(&self, event: &Event) -> Result<Commit> {
        let keyspaces = &self.outline.keyspaces;
        match &event.kind {
            EventKind::Ingest(ids) => {
                let names = ids.iter().filter_map(|id| Some(keyspaces.get(id)?.name.clone()));
                Err(Error::Ingested { position: event.seq, keyspaces: names.collect() })
            }
            EventKind::Drop(settings) => Ok(Commit {
                previous: event.seq - 1,
                position: event.seq,
                content: Content::Drop(settings.id),
                keyspaces: keyspaces.clone(),
            }),
        }
    }

    /// Returns whether there may be more to read than there was.
    fn look_ahead(&mut self) -> Result<bool> {
        let synced_to = self.scout.advance(&self.folder, &self.outline)?;
        let has_news = self.read_manifest()? || synced_to > self.synced_to;
        self.synced_to = synced_to;
        if !has_news {
            self.scout.check_end(&self.folder, &self.outline)?;
        }
        Ok(has_news)
    }

    /// Returns whether it has changed.
    fn read_manifest(&mut self) -> Result<bool> {
        let folder = &self.folder;
        folder.check_path()?;
        let bytes = folder.read(MANIFEST).or_else(|error| {
            check_for_database(folder, &folder.list()?)?;
            Err(error)
        })?;
        if !bytes.is_empty() && bytes == self.manifest_bytes {
            return Ok(false);
        }
        let outline = Outline::new(Manifest::from_bytes(folder, &bytes)?);
        if ![0, outline.history.database_id].contains(&self.database_id()) {
            return Err(Error::FolderLost { folder: folder.path.clone() });
        }
        // Its writer may not have made it durable yet.
        folder.sync_for_writer(&[])?;
        self.reader = self.reader.take().and_then(|reader| reader.carried_over(&outline));
        self.outline = outline;
        self.manifest_bytes = bytes;
        Ok(true)
    }

    #[inline]
    fn check_is_kept(&self, position: u64) -> Result<()> {
        let oldest = self.outline.history.oldest_seq;
        if position < oldest { Err(Error::PositionLost { position, oldest }) } else { Ok(()) }
    }

    /// A position from the future is from another history, whose commits a feed would skip unseen.
    fn check_is_reached(&self, position: u64) -> Result<()> {
        let Self { folder, outline, .. } = self;
        let mut newest = outline.last_seq;
        if position > newest
            && let Some(mut reader) = BatchReader::start(folder, outline, position)?
        {
            reader.next(folder, outline, position - 1, Limit::EndOfLog)?;
            newest = reader.seq;
        }
        if position > newest {
            return Err(Error::invalid(format!(
                "{:?} is only at position {newest}, so {position} is of another database or of a \
                 history that was lost; start again from a checkpoint",
                folder.path
            )));
        }
        Ok(())
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Feed");
        fields.field("path", &self.folder.path).field("position", &self.position).finish()
    }
}
