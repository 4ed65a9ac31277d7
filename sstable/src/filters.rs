//! The filters of one table: one of its keys, and perhaps one of their prefixes.

use seekless_filter::sizing::FilterKind;
use seekless_filter::{KeyHash, LineFilter};

use crate::encoding::{Parser, put_bytes, put_option};
use crate::{Error, FileId, Malformed, Result, seal, unseal};

const FILE_MAGIC: [u8; 8] = *b"SEEKLFLT";

/// Which part of a key goes into the prefix filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum PrefixRule {
    /// The first so many bytes.
    Length(u16),
    /// Everything up to and including the `count`th `delimiter`.
    Delimited {
        /// The byte that ends a field.
        delimiter: u8,
        /// How many fields make a prefix.
        count: u8,
    },
}

impl PrefixRule {
    /// The prefix of `key`, if it is long enough to have one. Every key that starts with `key`
    /// then has the same prefix, which is what lets a scan trust the filter.
    fn prefix_of(self, key: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Length(len) => key.get(..len.into()),
            Self::Delimited { delimiter, count } => {
                let skipped = usize::from(count).checked_sub(1)?;
                Some(&key[..=memchr::memchr_iter(delimiter, key).nth(skipped)?])
            }
        }
    }
}

// These two are no methods of the rule, because the engine's users would see them there.

/// Appends `rule` to `out`.
pub fn put_prefix_rule(out: &mut Vec<u8>, rule: PrefixRule) {
    let (kind, fields) = match rule {
        PrefixRule::Length(len) => (0, len.to_le_bytes()),
        PrefixRule::Delimited { delimiter, count } => (1, [delimiter, count]),
    };
    out.push(kind);
    out.extend(fields);
}

/// Takes what [`put_prefix_rule`] wrote.
pub fn take_prefix_rule(parser: &mut Parser<'_>) -> std::result::Result<PrefixRule, Malformed> {
    match parser.array()? {
        [0, low, high] => Ok(PrefixRule::Length(u16::from_le_bytes([low, high]))),
        [1, delimiter, count] => Ok(PrefixRule::Delimited { delimiter, count }),
        _ => Err(Malformed("a prefix rule is of an unknown kind")),
    }
}

/// A table's filters. The default has none, and so rules nothing out.
#[derive(Clone, Debug, Default)]
pub struct TableFilters {
    /// The filter of whole keys.
    pub keys: Option<LineFilter>,
    /// The filter of prefixes, with the rule that it was built by.
    pub prefixes: Option<(PrefixRule, LineFilter)>,
}

impl TableFilters {
    /// False if the table certainly has no row for the key with this hash.
    #[inline]
    pub fn may_contain(&self, hash: KeyHash) -> bool {
        self.keys.as_ref().is_none_or(|filter| filter.contains_hash(hash))
    }

    /// False if the table certainly has no row whose key starts with `prefix`.
    pub fn may_contain_prefix(&self, prefix: &[u8]) -> bool {
        self.prefixes.as_ref().is_none_or(|(rule, filter)| {
            rule.prefix_of(prefix).is_none_or(|prefix| filter.contains_hash(KeyHash::of(prefix)))
        })
    }

    /// The kind of the filters, if there are any.
    pub fn kind(&self) -> Option<FilterKind> {
        self.keys.as_ref().map(LineFilter::kind)
    }

    /// The memory that the filters take.
    pub fn size_bytes(&self) -> usize {
        let prefixes = self.prefixes.iter().map(|(_, filter)| filter);
        let filters = self.keys.iter().chain(prefixes);
        filters.map(LineFilter::size_bytes).sum()
    }

    /// The filters as a file of their own, which stands in for those inside a table.
    pub fn to_file(&self, table_number: u64) -> (Vec<u8>, FileId) {
        let mut contents = table_number.to_le_bytes().to_vec();
        self.encode(&mut contents);
        let id = file_id(&contents);
        (seal(FILE_MAGIC, contents), id)
    }

    /// Reads what [`to_file`](Self::to_file) wrote.
    pub fn from_file(file: &[u8], table_number: u64) -> Result<(Self, FileId)> {
        let file = unseal(FILE_MAGIC, file)?;
        let contents = file.contents.strip_prefix(&table_number.to_le_bytes());
        let contents = contents.ok_or(Malformed("the filters belong to another table"));
        let filters = contents.and_then(|contents| Self::decode(&mut Parser(contents)));
        Ok((filters.map_err(|fault| fault.at(0))?, file_id(file.contents)))
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let put_filter = |out: &mut _, filter: &LineFilter| put_bytes(out, &filter.to_bytes());
        put_option(out, self.keys.as_ref(), put_filter);
        put_option(out, self.prefixes.as_ref(), |out, (rule, filter)| {
            put_prefix_rule(out, *rule);
            put_filter(out, filter);
        });
    }

    pub(crate) fn decode(parser: &mut Parser<'_>) -> std::result::Result<Self, Malformed> {
        let filter = |parser: &mut Parser<'_>| {
            LineFilter::from_bytes(parser.bytes()?).map_err(|_| Malformed("a filter is damaged"))
        };
        Ok(Self {
            keys: parser.option(filter)?,
            prefixes: parser.option(|parser| Ok((take_prefix_rule(parser)?, filter(parser)?)))?,
        })
    }
}

/// A CRC would not do. Each filter ends in its own, so one over the file is the same for all
/// filters of one size.
fn file_id(contents: &[u8]) -> FileId {
    KeyHash::of(contents).to_u64()
}

/// Collects hashes, so that each filter can be sized from its exact count.
#[derive(Debug)]
pub struct FilterBuilder {
    rule: Option<PrefixRule>,
    keys: Hashes,
    prefixes: Hashes,
}

/// In chunks, since the allocator would hold on to every size that one vector grew through.
#[derive(Debug, Default)]
struct Hashes(Vec<Vec<KeyHash>>);

impl Hashes {
    const CHUNK_LEN: usize = 2048;

    #[inline]
    fn push(&mut self, hash: KeyHash) {
        match self.0.last_mut() {
            Some(chunk) if chunk.len() < Self::CHUNK_LEN => chunk.push(hash),
            _ => self.0.push_mut(Vec::with_capacity(Self::CHUNK_LEN)).push(hash),
        }
    }
}

impl FilterBuilder {
    /// Starts filters of keys and, given a `rule`, of prefixes.
    pub fn new(rule: Option<PrefixRule>) -> Self {
        Self { rule, keys: Hashes::default(), prefixes: Hashes::default() }
    }

    /// Adds the next key in order, and returns its hash.
    #[inline]
    pub fn add(&mut self, key: &[u8]) -> KeyHash {
        if let Some(prefix) = self.rule.and_then(|rule| rule.prefix_of(key)) {
            let hash = KeyHash::of(prefix);
            if self.prefixes.0.last().and_then(|chunk| chunk.last()) != Some(&hash) {
                self.prefixes.push(hash);
            }
        }
        let hash = KeyHash::of(key);
        self.keys.push(hash);
        hash
    }

    /// Builds the Bloom filters that a table holds.
    pub(crate) fn finish(self, bits: f64) -> Result<TableFilters> {
        self.finish_as(FilterKind::Blocked, bits)
    }

    /// Builds filters of `kind`, with `bits` for each key and each prefix. Zero builds none.
    pub fn finish_as(self, kind: FilterKind, bits: f64) -> Result<TableFilters> {
        if bits == 0.0 {
            return Ok(TableFilters::default());
        }
        let build = |Hashes(chunks): &Hashes| {
            LineFilter::build(kind, chunks, bits).map_err(|error| match error {
                seekless_filter::Error::TooLarge { .. } => {
                    Error::invalid_input("there is no memory for a filter of this size")
                }
                _ => Error::invalid_input("the bits per key are out of range"),
            })
        };
        let prefixes = self.rule.map(|rule| build(&self.prefixes).map(|filter| (rule, filter)));
        Ok(TableFilters { keys: Some(build(&self.keys)?), prefixes: prefixes.transpose()? })
    }
}
