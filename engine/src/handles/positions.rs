use crate::db::{self, Role};
use crate::{Commit, Db, Feed, Result};

/// Positions, and the feed of commits.
impl Db {
    /// The position of the last commit that this handle sees.
    ///
    /// A new database is at 0. Each put, delete, range delete or merge raises the position by one,
    /// and so does an ingest or the drop of a keyspace. It survives reopening, and a checkpoint or a
    /// restored backup opens at the position that it was taken at. A power cut takes it back to the
    /// last commit that was synced.
    ///
    #[doc = example!()]
    /// let mut batch = db.batch();
    /// batch.put(&db, "apple", "red");
    /// batch.delete(&db, "pear");
    /// batch.commit()?;
    /// assert_eq!(db.position(), 2);
    #[doc = end!()]
    pub fn position(&self) -> u64 {
        self.engine.position()
    }

    /// A random number that names this database's line of commits.
    ///
    /// It survives reopening and moving the folder. A checkpoint, a restored backup and a salvage each
    /// get their own, since other commits can take their next positions. It is 0 after closing, and
    /// until a database of release 0.1.0 has been opened for writing.
    pub fn id(&self) -> u64 {
        self.engine.store.catalog.get().history.database_id
    }

    /// The oldest position that a [`feed`](Self::feed) can start from now.
    pub fn oldest_feed_position(&self) -> u64 {
        self.engine.store.catalog.get().history.oldest_seq
    }

    /// The commits after `position`, as [`Feed::open`] gives them. It syncs the log first, so that
    /// the feed has every commit that was made before this call. The feed does not keep the database
    /// open.
    ///
    #[doc = example!()]
    /// db.put("apple", "red")?;
    /// let commit = db.feed(0)?.try_next()?.unwrap();
    /// assert_eq!(commit.position(), db.position());
    #[doc = end!()]
    pub fn feed(&self, position: u64) -> Result<Feed> {
        let store = &self.engine.store;
        store.status.check_open()?;
        store.folder.check_path()?;
        if let Role::Writer(writer) = self.engine.role()?
            && store.status.failure().is_none()
        {
            writer.sync()?;
        }
        Feed::open_with(&store.folder.path, position, &store.options)
    }

    /// Repeats a `commit` of the database that this one is a checkpoint or a restored backup of.
    ///
    /// It fails unless the commit is the very next one, and it leaves this database at the commit's
    /// position. So after any crash, a feed from [`position`](Self::position) neither misses a commit
    /// nor repeats one. Make no other writes here. Missing keyspaces are created with the settings
    /// that the original stores.
    ///
    #[doc = example!()]
    /// # let path = folder.path().join("follower");
    /// db.checkpoint(&path)?;
    /// let follower = seekless::Db::open(&path)?;
    /// db.put("apple", "red")?;
    ///
    /// let mut feed = db.feed(follower.position())?;
    /// while let Some(commit) = feed.try_next()? {
    ///     follower.apply(&commit)?;
    /// }
    /// assert_eq!(follower.get("apple")?.unwrap(), "red");
    #[doc = end!()]
    pub fn apply(&self, commit: &Commit) -> Result<()> {
        db::apply(&self.engine, commit)
    }
}
