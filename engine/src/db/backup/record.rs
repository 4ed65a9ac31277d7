//! The file that makes a set of a vault's files one backup.

use std::time::SystemTime;

use seekless_sstable::encoding::{Parser, put_bytes, put_list, put_varint};
use seekless_sstable::{Malformed, Timestamp, seal, unseal};

use super::names::{DataName, VaultName};
use crate::base::clock::to_system_time;
use crate::catalog::Manifest;
use crate::fs::{FileKind, Folder};
use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"SEEKLBAK";

/// What a [`Vault`](crate::Vault) says of one backup.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backup {
    /// Its number. They count from 1, and a vault uses none twice.
    pub id: u64,
    /// When it was taken.
    pub time: SystemTime,
    /// The [id](crate::Db::id) of the database that it was taken from.
    pub database_id: u64,
    /// The [position](crate::Db::position) that it restores to.
    pub position: u64,
    /// Its tables and value files, those that it shares with other backups included.
    pub files: u64,
    /// Their size, which a restore needs on the disk.
    pub size_bytes: u64,
    /// The part of that which the vault lacked, and so was copied.
    pub copied_bytes: u64,
}

pub(super) struct Record {
    pub id: u64,
    pub time: Timestamp,
    pub database_id: u64,
    pub copied_bytes: u64,
    pub files: Vec<DataFile>,
    /// It lists no logs.
    pub manifest: Manifest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DataFile {
    pub name: DataName,
    pub size_bytes: u64,
}

impl Record {
    pub fn read(vault: &Folder, id: u64) -> Result<Self> {
        let name = VaultName::Record(id);
        let path = vault.path_of(name);
        let record = Self::decode(&vault.read(name)?)
            .map_err(|error| Error::in_file("read", &path, error))?;
        if record.id != id {
            return Err(Error::corrupt(&path, 0, "the file is a copy of another backup's"));
        }
        Ok(record)
    }

    pub fn summary(&self) -> Backup {
        Backup {
            id: self.id,
            time: to_system_time(self.time),
            database_id: self.database_id,
            position: self.manifest.last_seq,
            files: self.files.len() as u64,
            size_bytes: total_bytes(&self.files),
            copied_bytes: self.copied_bytes,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_varint(&mut out, self.id);
        put_varint(&mut out, self.time.get());
        out.extend(self.database_id.to_le_bytes());
        put_varint(&mut out, self.copied_bytes);
        put_list(&mut out, &self.files, |out, DataFile { name, size_bytes }| {
            out.push((name.original.kind == FileKind::Values).into());
            put_varint(out, name.original.number);
            out.extend(name.id.to_le_bytes());
            out.extend(name.digest.to_le_bytes());
            put_varint(out, *size_bytes);
        });
        put_bytes(&mut out, &self.manifest.encode());
        seal(MAGIC, out)
    }

    pub fn decode(file: &[u8]) -> seekless_sstable::Result<Self> {
        let mut parser = Parser(unseal(MAGIC, file)?.contents);
        let at_start = |fault: Malformed| fault.at(0);
        let record = Self {
            id: parser.count().map_err(at_start)?,
            time: parser.number().map_err(at_start)?,
            database_id: u64::from_le_bytes(parser.array().map_err(at_start)?),
            copied_bytes: parser.count().map_err(at_start)?,
            files: parser.list(DataFile::decode).map_err(at_start)?,
            manifest: Manifest::decode(parser.bytes().map_err(at_start)?)?,
        };
        parser.finish().map_err(at_start)?;
        Ok(record)
    }
}

impl DataFile {
    fn decode(parser: &mut Parser<'_>) -> std::result::Result<Self, Malformed> {
        let kind = match parser.byte()? {
            0 => FileKind::Table,
            1 => FileKind::Values,
            _ => return Err(Malformed("a file is of an unknown kind")),
        };
        let name = DataName {
            original: kind.numbered(parser.count()?),
            id: u64::from_le_bytes(parser.array()?),
            digest: u64::from_le_bytes(parser.array()?),
        };
        Ok(Self { name, size_bytes: parser.count()? })
    }
}

pub(super) fn total_bytes<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> u64 {
    files.into_iter().fold(0, |sum, file| sum.saturating_add(file.size_bytes))
}
