//! The end of every finished file: one word, the format version, a magic number and a checksum.

use crate::encoding::Parser;
use crate::{Error, Malformed, Result, Source};

const FORMAT_VERSION: u32 = 2;
pub(crate) const TRAILER_BYTES: usize = 24;

/// Tells a file from any other that has had its number, in this database or another.
pub type FileId = u64;

pub(crate) struct Trailer {
    pub offset: u64,
    pub word: u64,
    pub version: u32,
}

impl Trailer {
    pub fn encode(magic: [u8; 8], word: u64) -> Vec<u8> {
        let mut bytes = [&word.to_le_bytes()[..], &FORMAT_VERSION.to_le_bytes(), &magic].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn read(source: &(dyn Source + 'static), magic: [u8; 8]) -> Result<Self> {
        let offset = source.size_bytes().saturating_sub(TRAILER_BYTES as u64);
        Self::decode(&source.copy(offset..source.size_bytes())?, offset, magic)
    }

    fn decode(bytes: &[u8], offset: u64, magic: [u8; 8]) -> Result<Self> {
        let fields = |mut parser: Parser<'_>| {
            let word = u64::from_le_bytes(parser.array()?);
            let version = u32::from_le_bytes(parser.array()?);
            if parser.array()? != magic {
                return Err(Malformed("the file is cut short or is of another kind"));
            }
            if parser.array()? != crc32fast::hash(&bytes[..20]).to_le_bytes() {
                return Err(Malformed("the file's trailer fails its checksum"));
            }
            Ok(Self { offset, word, version })
        };
        let trailer = fields(Parser(bytes)).map_err(|fault| fault.at(offset))?;
        if !(1..=FORMAT_VERSION).contains(&trailer.version) {
            return Err(Error::UnsupportedFormat(trailer.version));
        }
        Ok(trailer)
    }
}

/// The id of a file whose contents have this length and checksum.
pub(crate) fn content_id(len: u64, checksum: u64) -> FileId {
    len << 32 | checksum
}

/// Makes a whole file of `contents`, by adding a trailer with their checksum.
pub fn seal(magic: [u8; 8], mut contents: Vec<u8>) -> Vec<u8> {
    contents.extend(Trailer::encode(magic, crc32fast::hash(&contents).into()));
    contents
}

/// A file that [`seal`] made, once it has passed its checks.
#[derive(Clone, Copy, Debug)]
pub struct Unsealed<'a> {
    /// What was sealed.
    pub contents: &'a [u8],
    /// The format version that it was written in.
    pub version: u32,
}

/// Checks a file that [`seal`] made.
pub fn unseal(magic: [u8; 8], file: &[u8]) -> Result<Unsealed<'_>> {
    let (contents, trailer) = file.split_at(file.len().saturating_sub(TRAILER_BYTES));
    let Trailer { word, version, .. } = Trailer::decode(trailer, contents.len() as u64, magic)?;
    if word != crc32fast::hash(contents).into() {
        return Err(Malformed("the file fails its checksum").at(0));
    }
    Ok(Unsealed { contents, version })
}
