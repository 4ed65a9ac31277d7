use std::fmt;
use std::sync::Arc;

use crate::{MergeOperator, PrefixRule};

/// What a compaction filter decides for a row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Leave it as it is.
    Keep,
    /// Give it this value, and keep its expiry.
    Change(Vec<u8>),
    /// Delete it.
    Drop,
}

#[derive(Clone)]
pub(crate) struct CompactionFilter(pub Arc<FilterFunction>);

type FilterFunction = dyn Fn(&[u8], &[u8]) -> Verdict + Send + Sync;

impl fmt::Debug for CompactionFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CompactionFilter")
    }
}

/// Settings for one keyspace, given to [`Db::keyspace_with`](crate::Db::keyspace_with), or at
/// opening to [`Options::keyspace`](crate::Options::keyspace).
///
/// What is not set stays as it was. Settings are stored with the keyspace, except for functions:
/// give a custom merge operator or a compaction filter again after each opening. A function that
/// holds a handle of the database keeps it open until [`Db::close`](crate::Db::close).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KeyspaceOptions {
    pub(crate) compression: Option<bool>,
    pub(crate) prefix_rule: Option<Option<PrefixRule>>,
    pub(crate) merge_operator: Option<MergeOperator>,
    pub(crate) compaction_filter: Option<CompactionFilter>,
}

impl KeyspaceOptions {
    /// Whether tables written from now on compress their values. It is on in a new keyspace.
    pub fn compression(self, compress: bool) -> Self {
        Self { compression: Some(compress), ..self }
    }

    /// Gives each table a filter of key prefixes too, so that a [`prefix`](crate::Keyspace::prefix)
    /// scan skips tables. `None` removes them. Neither ever changes a result.
    ///
    /// ```
    /// use seekless::{KeyspaceOptions, PrefixRule};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let db = seekless::Db::open(folder.path())?;
    /// let by_user = PrefixRule::Delimited { delimiter: b'/', count: 1 };
    /// let posts = db.keyspace_with("posts", KeyspaceOptions::default().prefix_filter(by_user))?;
    /// posts.put("ada/1", "hello")?;
    /// assert_eq!(posts.prefix("ada/").try_count()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prefix_filter(self, rule: impl Into<Option<PrefixRule>>) -> Self {
        Self { prefix_rule: Some(rule.into()), ..self }
    }

    /// The operator behind [`merge`](crate::Keyspace::merge). Once a keyspace has one, an operator
    /// with another name is refused.
    pub fn merge_operator(self, operator: MergeOperator) -> Self {
        Self { merge_operator: Some(operator), ..self }
    }

    /// A function of key and value that may change or drop rows as compaction rewrites them.
    ///
    /// It may run on several threads at once, and many times for one row. It must not write to
    /// the database. It never changes what an open snapshot sees.
    /// [`Db::compact`](crate::Db::compact) passes it each row that no snapshot sees.
    ///
    /// ```
    /// use seekless::{KeyspaceOptions, Verdict};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let db = seekless::Db::open(folder.path())?;
    /// let options = KeyspaceOptions::default().compaction_filter(|_key, value| match value {
    ///     b"done" => Verdict::Drop,
    ///     _ => Verdict::Keep,
    /// });
    /// let jobs = db.keyspace_with("jobs", options)?;
    /// jobs.put("1", "done")?;
    /// db.compact()?;
    /// assert!(!jobs.contains("1")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compaction_filter(
        self,
        filter: impl Fn(&[u8], &[u8]) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self { compaction_filter: Some(CompactionFilter(Arc::new(filter))), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        let no_function = self.merge_operator.is_none() && self.compaction_filter.is_none();
        no_function && self.compression.is_none() && self.prefix_rule.is_none()
    }
}
