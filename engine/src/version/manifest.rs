//! The one file that says which others are the database.
//!
//! It is small, so each change replaces it whole. It is therefore either the old one or the new
//! one, and any damage to it is an error rather than a lost edit.

use std::collections::BTreeSet;

use seekless_sstable::encoding::{Parser, put_list, put_option, put_varint};
use seekless_sstable::{Malformed, Seq, seal, unseal};

use super::{DEFAULT_KEYSPACE, KeyspaceId, StoredSettings};
use crate::fs::{Folder, MANIFEST};
use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"SEEKLMAN";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub next_file_number: u64,
    pub next_keyspace_id: KeyspaceId,
    /// No table holds a greater sequence number.
    pub last_seq: Seq,
    /// The logs to replay, oldest first.
    pub logs: Vec<u64>,
    /// Each keyspace's runs, newest first, and each run's tables in key order.
    pub keyspaces: Vec<(StoredSettings, Vec<Vec<TableEntry>>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TableEntry {
    pub number: u64,
    /// The sequence number at which an ingested table became visible. Zero for any other.
    pub base_seq: Seq,
    /// A file whose filters stand in for the table's own.
    pub filters_file: Option<u64>,
}

impl Manifest {
    pub fn read(folder: &Folder) -> Result<Self> {
        Self::decode(&folder.read(MANIFEST)?)
            .map_err(|error| Error::in_file("read", &folder.path_of(MANIFEST), error))
    }

    /// Replaces the folder's manifest with this one, unless the next opening would refuse it.
    pub fn write(&self, folder: &Folder) -> Result<()> {
        let bytes = self.encode();
        Self::decode(&bytes)
            .map_err(|error| Error::in_file("write", &folder.path_of(MANIFEST), error))?;
        folder.replace_manifest(&bytes)
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let counters = [self.next_file_number, self.next_keyspace_id, self.last_seq];
        counters.into_iter().for_each(|counter| put_varint(&mut out, counter));
        put_list(&mut out, self.logs.iter().copied(), put_varint);
        put_list(&mut out, &self.keyspaces, |out, (settings, runs)| {
            settings.encode(out);
            put_list(out, runs, |out, run| put_list(out, run, TableEntry::encode));
        });
        seal(MAGIC, out)
    }

    fn decode(file: &[u8]) -> seekless_sstable::Result<Self> {
        let fields = |mut parser: Parser<'_>| {
            let manifest = Self {
                next_file_number: parser.count()?,
                next_keyspace_id: parser.count()?,
                last_seq: parser.count()?,
                logs: parser.list(Parser::count)?,
                keyspaces: parser.list(|parser| {
                    let settings = StoredSettings::decode(parser)?;
                    Ok((settings, parser.list(|run| run.list(TableEntry::decode))?))
                })?,
            };
            parser.finish()?;
            let consistent = manifest.is_consistent().then_some(manifest);
            consistent.ok_or(Malformed("the manifest contradicts itself"))
        };
        fields(Parser(unseal(MAGIC, file)?)).map_err(|fault| fault.at(0))
    }

    /// Whether the two differ only in how their tables are arranged.
    pub fn has_same_writes_as(&self, other: &Self) -> bool {
        let ids = |manifest: &Self| {
            manifest.keyspaces.iter().map(|(settings, _)| settings.id).collect::<Vec<_>>()
        };
        (self.last_seq, &self.logs, ids(self)) == (other.last_seq, &other.logs, ids(other))
    }

    fn is_consistent(&self) -> bool {
        let runs = || self.keyspaces.iter().flat_map(|(_, runs)| runs);
        let settings = || self.keyspaces.iter().map(|(settings, _)| settings);
        let table_files = |table: &TableEntry| [Some(table.number), table.filters_file];
        let files = runs().flatten().flat_map(table_files).flatten();
        let (mut numbers, mut ids, mut names) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        (files.chain(self.logs.iter().copied()))
            .all(|number| number < self.next_file_number && numbers.insert(number))
            && settings().all(|one| one.id < self.next_keyspace_id && ids.insert(one.id))
            && settings().all(|one| names.insert(one.name.as_str()))
            && names.contains(DEFAULT_KEYSPACE)
            && runs().all(|run| !run.is_empty())
            && self.logs.is_sorted()
    }
}

impl TableEntry {
    fn encode(out: &mut Vec<u8>, entry: &Self) {
        put_varint(out, entry.number);
        put_varint(out, entry.base_seq);
        put_option(out, entry.filters_file, put_varint);
    }

    fn decode(parser: &mut Parser<'_>) -> std::result::Result<Self, Malformed> {
        Ok(Self {
            number: parser.count()?,
            base_seq: parser.count()?,
            filters_file: parser.option(Parser::count)?,
        })
    }
}
