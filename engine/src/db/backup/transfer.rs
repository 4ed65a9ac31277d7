//! Reading whole files, with their digests and a count of the progress.

use std::path::Path;

use seekless_filter::KeyHash;
use seekless_sstable::Source;

use super::record::DataFile;
use crate::fs::Folder;
use crate::{Error, Result};

/// It is part of the format, since the digest is made piece by piece.
const PIECE_BYTES: u64 = 1 << 20;
const READ_AHEAD_BYTES: u64 = 8 * PIECE_BYTES;

/// How far a backup, a restore or a check of a [`Vault`](crate::Vault) has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it has copied or checked.
    pub done_bytes: u64,
    /// All that it has to. A backup counts only the files that the vault lacks.
    pub total_bytes: u64,
}

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress) + Send + Sync);

pub(super) struct Transfer<'a> {
    progress: Progress,
    observer: Observer<'a>,
    piece: Vec<u8>,
}

impl<'a> Transfer<'a> {
    pub fn new(total_bytes: u64, observer: Observer<'a>) -> Self {
        let progress = Progress { done_bytes: 0, total_bytes };
        observer(progress);
        Self { progress, observer, piece: Vec::new() }
    }

    /// Passes all of the file at `path` to `take`, and returns its digest.
    ///
    /// That is no CRC, which could not tell apart two files whose parts end in their own CRCs.
    pub fn read(
        &mut self,
        source: &dyn Source,
        path: &Path,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let size_bytes = source.size_bytes();
        let mut digest = 0u64;
        for start in (0..size_bytes).step_by(PIECE_BYTES as usize) {
            source.will_need(start..size_bytes.min(start + READ_AHEAD_BYTES));
            self.piece.resize(PIECE_BYTES.min(size_bytes - start) as usize, 0);
            source
                .read_at(start, &mut self.piece)
                .map_err(|error| Error::io("read", path, error))?;
            let words = [digest, KeyHash::of(&self.piece).to_u64()].map(u64::to_le_bytes);
            digest = KeyHash::of(words.as_flattened()).to_u64();
            take(&self.piece)?;
            self.progress.done_bytes += self.piece.len() as u64;
            (self.observer)(self.progress);
        }
        Ok(digest)
    }

    /// As [`read`](Self::read) for a `file` of the `vault`, and fails unless it is as it was stored.
    pub fn read_checked(
        &mut self,
        vault: &Folder,
        file: &DataFile,
        take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let path = vault.path_of(file.name);
        let source = vault.open_named(&file.name.to_string())?;
        if source.size_bytes() != file.size_bytes {
            let offset = source.size_bytes().min(file.size_bytes);
            return Err(Error::corrupt(&path, offset, "the file has the wrong length"));
        }
        if self.read(&*source, &path, take)? != file.name.digest {
            return Err(Error::corrupt(&path, 0, "the file fails its checksum"));
        }
        Ok(())
    }
}
