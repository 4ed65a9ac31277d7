use seekless_sstable::encoding::{Parser, put_bytes, put_option, put_varint};
use seekless_sstable::{Malformed, put_prefix_rule, take_prefix_rule};

use crate::base::limits::check_name;
use crate::config::CompactionFilter;
use crate::{Error, KeyspaceOptions, MergeOperator, PrefixRule, Result};

/// Never used twice, so old log records cannot land in a new keyspace with an old name.
pub(crate) type KeyspaceId = u64;

/// The name of the keyspace that a [`Db`](crate::Db) derefs to.
pub const DEFAULT_KEYSPACE: &str = "default";

/// What the manifest keeps about a keyspace. Each table repeats it, for a salvage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredSettings {
    pub id: KeyspaceId,
    pub name: String,
    pub compression: bool,
    pub prefix_rule: Option<PrefixRule>,
    pub operator_name: Option<String>,
}

impl StoredSettings {
    pub fn new(id: KeyspaceId, name: &str) -> Self {
        Self { id, name: name.into(), compression: true, prefix_rule: None, operator_name: None }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.id);
        put_bytes(out, self.name.as_bytes());
        out.push(self.compression.into());
        put_option(out, self.prefix_rule, put_prefix_rule);
        put_option(out, self.operator_name.as_deref().map(str::as_bytes), put_bytes);
    }

    pub fn decode(parser: &mut Parser<'_>) -> std::result::Result<Self, Malformed> {
        Ok(Self {
            id: parser.count()?,
            name: parser.text()?.into(),
            compression: parser.option(|_| Ok(()))?.is_some(),
            prefix_rule: parser.option(take_prefix_rule)?,
            operator_name: parser.option(Parser::text)?.map(String::from),
        })
    }

    /// A table's label: its `epoch`, which is greater for newer data, and then these settings.
    pub fn to_label(&self, epoch: u64) -> Vec<u8> {
        let mut label = Vec::new();
        put_varint(&mut label, epoch);
        self.encode(&mut label);
        label
    }

    pub fn from_label(label: &[u8]) -> Option<(u64, Self)> {
        let mut parser = Parser(label);
        Some((parser.count().ok()?, Self::decode(&mut parser).ok()?))
    }
}

/// A keyspace's stored settings, with the functions that it was given since opening.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub stored: StoredSettings,
    pub operator: Option<MergeOperator>,
    pub compaction_filter: Option<CompactionFilter>,
}

impl Settings {
    pub fn new(stored: StoredSettings) -> Self {
        Self {
            operator: stored.operator_name.as_deref().and_then(MergeOperator::named),
            compaction_filter: None,
            stored,
        }
    }

    /// These settings, changed where `options` has a choice.
    pub fn with(&self, options: KeyspaceOptions) -> Result<Self> {
        let mut new = self.clone();
        new.stored.compression = options.compression.unwrap_or(self.stored.compression);
        new.stored.prefix_rule = options.prefix_rule.unwrap_or(self.stored.prefix_rule);
        if let Some(PrefixRule::Length(0) | PrefixRule::Delimited { count: 0, .. }) =
            new.stored.prefix_rule
        {
            return Err(Error::invalid("a prefix rule needs at least one byte or field"));
        }
        if let Some(operator) = options.merge_operator {
            let keyspace = &self.stored.name;
            let name = operator.name();
            check_name(name)?;
            operator.check_not_reserved()?;
            let stored = new.stored.operator_name.get_or_insert_with(|| name.into());
            if stored != name {
                return Err(Error::invalid(format!(
                    "keyspace {keyspace:?} merges with {stored:?}, so it cannot take {name:?}"
                )));
            }
            new.operator = Some(operator);
        }
        new.compaction_filter = options.compaction_filter.or(new.compaction_filter);
        Ok(new)
    }

    pub fn operator(&self) -> Result<&MergeOperator> {
        let keyspace = &self.stored.name;
        self.operator.as_ref().ok_or_else(|| match &self.stored.operator_name {
            Some(operator) => Error::MissingMergeOperator {
                keyspace: keyspace.clone(),
                operator: operator.clone(),
            },
            None => Error::invalid(format!(
                "keyspace {keyspace:?} has no merge operator; give it one with `keyspace_with`"
            )),
        })
    }
}
