//! The end of every finished file: one word, the format version, a magic number and a checksum.

use crate::encoding::Parser;
use crate::{Error, Malformed, Result, Source};

const FORMAT_VERSION: u32 = 1;
pub(crate) const TRAILER_BYTES: usize = 24;

pub(crate) fn encode(magic: [u8; 8], word: u64) -> Vec<u8> {
    let mut bytes = [&word.to_le_bytes()[..], &FORMAT_VERSION.to_le_bytes(), &magic].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Returns the trailer's offset and its word.
pub(crate) fn read(source: &(dyn Source + 'static), magic: [u8; 8]) -> Result<(u64, u64)> {
    let offset = source.size_bytes().saturating_sub(TRAILER_BYTES as u64);
    let mut scratch = Vec::new();
    let bytes = source.read(offset..source.size_bytes(), &mut scratch)?;
    Ok((offset, decode(bytes, offset, magic)?))
}

fn decode(bytes: &[u8], offset: u64, magic: [u8; 8]) -> Result<u64> {
    let fields = |mut parser: Parser<'_>| {
        let word = u64::from_le_bytes(parser.array()?);
        let version = u32::from_le_bytes(parser.array()?);
        if parser.array()? != magic {
            return Err(Malformed("the file is cut short or is of another kind"));
        }
        match parser.array()? == crc32fast::hash(&bytes[..20]).to_le_bytes() {
            true => Ok((word, version)),
            false => Err(Malformed("the file's trailer fails its checksum")),
        }
    };
    match fields(Parser(bytes)).map_err(|fault| fault.at(offset))? {
        (word, FORMAT_VERSION) => Ok(word),
        (_, version) => Err(Error::UnsupportedFormat(version)),
    }
}

/// Makes a whole file of `contents`, by adding a trailer with their checksum.
pub fn seal(magic: [u8; 8], mut contents: Vec<u8>) -> Vec<u8> {
    contents.extend(encode(magic, crc32fast::hash(&contents).into()));
    contents
}

/// Checks a file that [`seal`] made, and returns its contents.
pub fn unseal(magic: [u8; 8], file: &[u8]) -> Result<&[u8]> {
    let (contents, trailer) = file.split_at(file.len().saturating_sub(TRAILER_BYTES));
    let checksum = decode(trailer, contents.len() as u64, magic)?;
    match checksum == crc32fast::hash(contents).into() {
        true => Ok(contents),
        false => Err(Malformed("the file fails its checksum").at(0)),
    }
}
