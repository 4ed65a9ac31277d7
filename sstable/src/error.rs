use std::io;

/// The result of reading or writing a table.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a table could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source or the writer failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The bytes are not what was written.
    #[error("damage at offset {offset}: {reason}")]
    Corrupt {
        /// Where the damaged part starts.
        offset: u64,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A newer release wrote the file.
    #[error("format version {0} is not supported")]
    UnsupportedFormat(u32),
}

impl Error {
    pub(crate) fn invalid_input(reason: &'static str) -> Self {
        io::Error::new(io::ErrorKind::InvalidInput, reason).into()
    }
}

/// Bytes that do not decode, from code that does not know where they came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

impl Malformed {
    /// The error for finding these bytes at `offset` of a file.
    #[inline]
    pub fn at(self, offset: u64) -> Error {
        let reason = self.0;
        Error::Corrupt { offset, reason }
    }
}
