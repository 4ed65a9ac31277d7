//! Reading a log's records in order, a piece of its file at a time.

use std::io;
use std::sync::Arc;

use seekless_wal::{
    Extent, Position, Probe, RECORD_HEADER_BYTES, ReplayError, SEGMENT_HEADER_BYTES, SegmentId,
};

use crate::db::logs::named;
use crate::fs::{FileKind, FileRef, Folder, ReadFile, StoredFile};
use crate::{Error, Result};

/// Reads are short at the end of a log, and grow while they are used up.
const MIN_PIECE_BYTES: usize = 4 << 10;
const MAX_PIECE_BYTES: usize = 128 << 10;

pub(super) struct LogCursor {
    stored: Arc<StoredFile>,
    file: Arc<dyn ReadFile>,
    id: SegmentId,
    piece: Vec<u8>,
    piece_offset: u64,
    /// How much of the piece has been passed.
    used_bytes: usize,
}

impl LogCursor {
    pub fn open(folder: &Arc<Folder>, log: FileRef) -> Result<Self> {
        let stored = folder.existing(FileKind::Log, log);
        let file = stored.open_unmapped()?;
        let mut header = Vec::new();
        read_up_to(&*file, 0, SEGMENT_HEADER_BYTES, &mut header)
            .map_err(|error| stored.read_error(error.into()))?;
        let id = SegmentId::read(log.number, &header).map_err(|fault| {
            named(folder, ReplayError { segment: log.number, offset: 0, fault })
        })?;
        stored.identify(id.salt.into())?;
        let piece_offset = SEGMENT_HEADER_BYTES as u64;
        Ok(Self { stored, file, id, piece: Vec::new(), piece_offset, used_bytes: 0 })
    }

    #[inline]
    pub fn place(&self) -> Position {
        Position { segment: self.id.number, offset: self.piece_offset + self.used_bytes as u64 }
    }

    /// The record that is here, or `None` if the file has no valid one here now.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Extent>> {
        match self.probe() {
            Probe::Whole(record) => Ok(Some(record)),
            Probe::CutShort(_) | Probe::Nothing => self.read_and_peek(),
        }
    }

    fn read_and_peek(&mut self) -> Result<Option<Extent>> {
        self.read_piece((2 * self.used_bytes).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES))?;
        if let Probe::CutShort(size_bytes) = self.probe() {
            self.read_piece(size_bytes)?;
        }
        Ok(if let Probe::Whole(record) = self.probe() { Some(record) } else { None })
    }

    /// The payload of the `record` that [`peek`](Self::peek) has just returned.
    #[inline]
    pub fn payload(&self, record: Extent) -> &[u8] {
        &self.piece[self.used_bytes..][RECORD_HEADER_BYTES..record.size_bytes]
    }

    #[inline]
    pub fn pass(&mut self, record: Extent) {
        self.used_bytes += record.size_bytes;
    }

    /// Whether nothing had been written here when the file was last read.
    pub fn is_at_zeros(&self) -> bool {
        self.piece[self.used_bytes..].iter().take(RECORD_HEADER_BYTES).all(|&byte| byte == 0)
    }

    pub fn damage(&self, reason: &'static str) -> Error {
        Error::corrupt(&self.stored.path, self.place().offset, reason)
    }

    #[inline]
    fn probe(&self) -> Probe {
        seekless_wal::probe(self.id, self.place().offset, &self.piece[self.used_bytes..])
    }

    fn read_piece(&mut self, size_bytes: usize) -> Result<()> {
        self.piece_offset = self.place().offset;
        self.used_bytes = 0;
        let outcome = read_up_to(&*self.file, self.piece_offset, size_bytes, &mut self.piece);
        self.piece.shrink_to(MAX_PIECE_BYTES);
        outcome.map_err(|error| {
            self.piece.clear();
            self.stored.read_error(error.into())
        })
    }
}

fn read_up_to(file: &dyn ReadFile, offset: u64, len: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    let len = file.size_bytes()?.saturating_sub(offset).min(len as u64) as usize;
    bytes.try_reserve_exact(len.saturating_sub(bytes.len()))?;
    bytes.resize(len, 0);
    file.read_at(offset, bytes)
}
