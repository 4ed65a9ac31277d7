use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

const BUILT_IN_PREFIX: &str = "seekless.";

type Merged = std::result::Result<Vec<u8>, String>;
type MergeFunction = dyn Fn(&[u8], Option<&[u8]>, &[&[u8]]) -> Merged + Send + Sync;

/// How a keyspace folds the operands of [`merge`](crate::Keyspace::merge) into a value.
///
/// ```
/// use seekless::{KeyspaceOptions, MergeOperator};
///
/// # let folder = tempfile::tempdir()?;
/// # let db = seekless::Db::open(folder.path())?;
/// let greatest = MergeOperator::new("greatest", |_key, value, operands| {
///     Ok(operands.iter().copied().chain(value).max().unwrap_or_default().to_vec())
/// });
/// let options = KeyspaceOptions::default().merge_operator(greatest.associative());
/// let versions = db.keyspace_with("versions", options)?;
/// versions.merge("app", "1.4")?;
/// versions.merge("app", "1.2")?;
/// assert_eq!(versions.get("app")?.unwrap(), "1.4");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct MergeOperator {
    name: Arc<str>,
    rule: Rule,
    associative: bool,
}

#[derive(Clone)]
enum Rule {
    Counter,
    Append,
    Custom(Arc<MergeFunction>),
}

impl MergeOperator {
    /// A custom operator. Its `name` is stored, and ties it to the keyspace.
    ///
    /// `merge` gets the key, the value if there is one, and the operands, oldest first. It returns
    /// the new value, or why there is none. It may be given the operands in several turns, each
    /// with the result of the turn before, and must not write to the database.
    pub fn new(
        name: &str,
        merge: impl Fn(&[u8], Option<&[u8]>, &[&[u8]]) -> std::result::Result<Vec<u8>, String>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { name: name.into(), rule: Rule::Custom(Arc::new(merge)), associative: false }
    }

    /// Adds 64-bit little-endian integers, wrapping on overflow. A missing value is zero.
    pub fn counter() -> Self {
        Self::built_in("counter", Rule::Counter)
    }

    /// Appends each operand to the value. A missing value is empty.
    pub fn append() -> Self {
        Self::built_in("append", Rule::Append)
    }

    /// Declares that operands merged with no value make an operand with the same effect.
    /// Compaction can then shorten a key's operands before it reaches the value below them.
    #[must_use]
    pub fn associative(mut self) -> Self {
        self.associative = true;
        self
    }

    /// The operator's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The built-in operator with this [`name`](Self::name), if there is one.
    pub fn named(name: &str) -> Option<Self> {
        let mut built_in = [Self::counter(), Self::append()].into_iter();
        built_in.find(|operator| operator.name() == name)
    }

    fn built_in(name: &str, rule: Rule) -> Self {
        Self { name: format!("{BUILT_IN_PREFIX}{name}").into(), rule, associative: true }
    }

    pub(crate) fn is_associative(&self) -> bool {
        self.associative
    }

    pub(crate) fn check_not_reserved(&self) -> Result<()> {
        match self.rule {
            Rule::Custom(_) if self.name.starts_with(BUILT_IN_PREFIX) => Err(Error::invalid(
                format!("names that start with {BUILT_IN_PREFIX:?} are for built-in operators"),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses an operand that could never be merged, before it is stored.
    pub(crate) fn check_operand(&self, operand: &[u8]) -> Result<()> {
        match self.rule {
            Rule::Counter => count_in(operand).map(drop).map_err(Error::invalid),
            Rule::Append | Rule::Custom(_) => Ok(()),
        }
    }

    pub(crate) fn apply(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        operands: &[&[u8]],
    ) -> Result<Vec<u8>> {
        let mut parts = value.into_iter().chain(operands.iter().copied());
        let merged = match &self.rule {
            Rule::Counter => parts
                .try_fold(0i64, |sum, part| Ok(sum.wrapping_add(count_in(part)?)))
                .map(|sum| sum.to_le_bytes().to_vec()),
            Rule::Append => Ok(parts.collect::<Vec<_>>().concat()),
            Rule::Custom(merge) => merge(key, value, operands),
        };
        let merged =
            merged.map_err(|reason| Error::MergeFailed { operator: self.name().into(), reason })?;
        crate::base::limits::check_row(key, &merged).map(|()| merged)
    }
}

fn count_in(bytes: &[u8]) -> std::result::Result<i64, String> {
    let count = bytes.try_into().map(i64::from_le_bytes);
    count.map_err(|_| format!("a counter takes 8 little-endian bytes, not {}", bytes.len()))
}

impl fmt::Debug for MergeOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MergeOperator").field(&self.name).finish()
    }
}
