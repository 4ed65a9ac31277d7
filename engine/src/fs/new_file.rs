use std::io::{self, Write};
use std::sync::Arc;

use super::WriteFile;

/// The kernel can keep a file that is written in such pieces in huge pages.
const PIECE_BYTES: usize = 2 << 20;

/// Writes a file from start to end.
pub(crate) struct NewFile {
    file: Arc<dyn WriteFile>,
    piece: Vec<u8>,
    written_bytes: u64,
}

impl NewFile {
    pub(super) fn new(file: Arc<dyn WriteFile>) -> Self {
        Self { file, piece: Vec::new(), written_bytes: 0 }
    }

    /// Writes what is left and syncs the file. Returns its length.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush()?;
        self.file.sync()?;
        Ok(self.written_bytes)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE_BYTES {
            let start = self.written_bytes;
            self.flush()?;
            self.file.start_writeback(start..self.written_bytes);
        }
        let taken = bytes.len().min(PIECE_BYTES - self.piece.len());
        self.piece.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_at(self.written_bytes, &self.piece)?;
        self.written_bytes += self.piece.len() as u64;
        self.piece.clear();
        Ok(())
    }
}
