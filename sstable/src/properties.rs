//! What a table says about its own contents, so that nobody has to read it to plan.

use std::collections::BTreeMap;

use seekless_filter::{HyperLogLog, KeyHash};

use crate::encoding::{COUNT_LIMIT, Parser, put_bytes, put_list, put_option, put_varint};
use crate::{Form, Kind, Malformed, Seq, Timestamp, ValuePointer, Version};

/// Counts over a table's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Whatever the writer's caller wanted kept with the table.
    pub label: Vec<u8>,
    /// Keys that have a row.
    pub keys: u64,
    /// Keys whose newest version is a delete.
    pub deletes: u64,
    /// Bytes of versions that lie under a newer put or delete, kept for snapshots.
    pub shadowed_bytes: u64,
    /// The greatest sequence number stored, range deletes included.
    pub max_seq: Seq,
    /// Versions that expire.
    pub expiring: u64,
    /// When a quarter of the data will have expired, if it ever will.
    pub quarter_expired_at: Option<Timestamp>,
    /// For each value file that rows point into, how many of its bytes they use.
    pub separated_bytes: BTreeMap<u64, u64>,
}

impl Properties {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, &self.label);
        let counts = [self.keys, self.deletes, self.shadowed_bytes, self.max_seq];
        counts.into_iter().for_each(|count| put_varint(out, count));
        put_varint(out, self.expiring);
        put_option(out, self.quarter_expired_at.map(Timestamp::get), put_varint);
        put_list(out, &self.separated_bytes, |out, (&file, &bytes)| {
            put_varint(out, file);
            put_varint(out, bytes);
        });
    }

    pub(crate) fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        let properties = Self {
            label: parser.bytes()?.to_vec(),
            keys: parser.number::<u32>()?.into(),
            deletes: parser.count()?,
            shadowed_bytes: parser.count()?,
            max_seq: parser.count()?,
            expiring: parser.count()?,
            quarter_expired_at: parser.option(Parser::number)?,
            separated_bytes: parser.list(|parser| Ok((parser.count()?, parser.count()?)))?,
        };
        let mut separated = properties.separated_bytes.values();
        let separated = separated.try_fold(0u64, |sum, &bytes| sum.checked_add(bytes));
        match properties.deletes <= properties.keys
            && separated.is_some_and(|sum| sum < COUNT_LIMIT)
        {
            true => Ok(properties),
            false => Err(Malformed("the table's counts contradict each other")),
        }
    }
}

/// Sketches of a table's keys, for counting the distinct keys of many tables.
#[derive(Clone, Debug, Default)]
pub struct Sketches {
    /// Keys whose newest version is a put or a merge.
    pub live: HyperLogLog,
    /// Keys whose newest version is a delete.
    pub deleted: HyperLogLog,
}

impl Sketches {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, &self.live.to_bytes());
        put_bytes(out, &self.deleted.to_bytes());
    }

    pub(crate) fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        let mut sketch = || {
            HyperLogLog::from_bytes(parser.bytes()?).map_err(|_| Malformed("a sketch is damaged"))
        };
        let (live, deleted) = (sketch()?, sketch()?);
        Ok(Self { live, deleted })
    }
}

/// Works out the properties and sketches as rows go by.
#[derive(Default)]
pub(crate) struct Tally {
    properties: Properties,
    sketches: Sketches,
    total_bytes: u64,
    expiries: Vec<(Timestamp, u64)>,
}

impl Tally {
    pub fn keys(&self) -> u64 {
        self.properties.keys
    }

    #[inline]
    pub fn add(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        versions: &[Version<'_>],
    ) -> Result<(), Malformed> {
        let properties = &mut self.properties;
        properties.keys += 1;
        if versions.first().is_some_and(|new| new.kind == Kind::Delete) {
            properties.deletes += 1;
            self.sketches.deleted.insert_hash(hash);
        } else {
            self.sketches.live.insert_hash(hash);
        }
        let mut shadowed = false;
        for version in versions {
            let mut bytes = (1 + key.len() + version.bytes.len()) as u64;
            if let Form::Separated = version.form {
                let pointer = ValuePointer::decode(version.bytes)?;
                *properties.separated_bytes.entry(pointer.file).or_default() += pointer.len;
                bytes += pointer.len;
            }
            self.total_bytes += bytes;
            properties.shadowed_bytes += if shadowed { bytes } else { 0 };
            properties.max_seq = properties.max_seq.max(version.seq);
            if let Some(expires_at) = version.expires_at {
                self.expiries.push((expires_at, bytes));
            }
            shadowed |= version.kind != Kind::Merge;
        }
        Ok(())
    }

    pub fn finish(mut self) -> (Properties, Sketches) {
        self.properties.expiring = self.expiries.len() as u64;
        self.expiries.sort_unstable();
        let mut expired_bytes = 0;
        self.properties.quarter_expired_at = self.expiries.iter().find_map(|&(at, bytes)| {
            expired_bytes += bytes;
            (expired_bytes * 4 >= self.total_bytes).then_some(at)
        });
        (self.properties, self.sketches)
    }
}
