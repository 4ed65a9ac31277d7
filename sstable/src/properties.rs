//! What a table says about its own contents, so that nobody has to read it to plan.

use std::collections::BTreeMap;

use seekless_filter::{HyperLogLog, KeyHash};

use crate::encoding::{COUNT_LIMIT, Parser, put_bytes, put_list, put_option, put_varint};
use crate::{Bytes, Form, Kind, Malformed, Seq, Timestamp, ValuePointer, Version};

/// Once there are this many samples, every other one goes.
const MAX_SAMPLES: usize = 64;
/// Long keys make for fewer.
const MAX_SAMPLE_BYTES: usize = 4 << 10;
const FIRST_SAMPLE_STRIDE_BYTES: u64 = 16;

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
    /// Keys whose newest version is a merge operand. Format 1 does not count them.
    pub operands: u64,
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
        put_varint(out, self.operands);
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
            operands: if parser.0.is_empty() { 0 } else { parser.count()? },
        };
        let mut separated = properties.separated_bytes.values();
        let separated = separated.try_fold(0u64, |sum, &bytes| sum.checked_add(bytes));
        if properties.deletes + properties.operands <= properties.keys
            && separated.is_some_and(|sum| sum < COUNT_LIMIT)
        {
            Ok(properties)
        } else {
            Err(Malformed("the table's counts contradict each other"))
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
    /// Some keys in order, each as likely to be picked as its row and its separated values are
    /// large. The share of them that newer tables replace is about the share of bytes. Format 1
    /// has none.
    pub samples: Vec<Bytes>,
}

impl Sketches {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, &self.live.to_bytes());
        put_bytes(out, &self.deleted.to_bytes());
        put_list(out, &self.samples, |out, key| put_bytes(out, key));
    }

    pub(crate) fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        let mut sketch = || {
            HyperLogLog::from_bytes(parser.bytes()?).map_err(|_| Malformed("a sketch is damaged"))
        };
        let live = sketch()?;
        let deleted = sketch()?;
        let is_format_1 = parser.0.is_empty();
        let samples =
            if is_format_1 { Vec::new() } else { parser.list(|key| Ok(key.bytes()?.into()))? };
        Ok(Self { live, deleted, samples })
    }
}

/// Works out the properties and sketches as rows go by.
#[derive(Default)]
pub(crate) struct Tally {
    properties: Properties,
    sketches: Sketches,
    total_bytes: u64,
    /// The row that takes the total past this is the next sample.
    next_sample_bytes: u64,
    /// How often the samples have been halved, and the distance between them doubled.
    sample_halvings: u32,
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
        properties.operands +=
            u64::from(versions.first().is_some_and(|new| new.kind == Kind::Merge));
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
        if self.total_bytes > self.next_sample_bytes {
            self.sample(key, hash);
        }
        Ok(())
    }

    /// A large row can be picked several times.
    #[cold]
    fn sample(&mut self, key: &[u8], hash: KeyHash) {
        let samples = &mut self.sketches.samples;
        while self.total_bytes > self.next_sample_bytes {
            samples.push(key.into());
            let sample_bytes: usize = samples.iter().map(|sample| sample.len()).sum();
            if samples.len() >= MAX_SAMPLES
                || (samples.len() >= 8 && sample_bytes > MAX_SAMPLE_BYTES)
            {
                *samples = samples.drain(..).skip(1).step_by(2).collect();
                self.sample_halvings += 1;
            }
            // An even stride could fall in step with rows that repeat a pattern.
            let stride_bytes = FIRST_SAMPLE_STRIDE_BYTES << self.sample_halvings;
            self.next_sample_bytes += stride_bytes / 2 + hash.to_u64() % stride_bytes;
        }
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
