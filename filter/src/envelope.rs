//! The frame around everything saved: magic, version, kind, body, checksum.

use crate::Error;
use crate::error::check_saved;

const MAGIC: [u8; 4] = *b"SKLF";
const VERSION: u8 = 1;
/// Room for the frame and the fixed fields of any kind.
const OVERHEAD_BYTES: usize = 64;

/// What a frame holds. The numbers are part of the format.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Blocked = 1,
    HyperLogLog = 2,
    Classic = 3,
    Counting = 4,
    Scalable = 5,
    Cuckoo = 6,
    Quotient = 7,
    Dense = 8,
}

impl Kind {
    pub(crate) const fn name(self) -> &'static str {
        kind_name(self as u8)
    }

    /// Whether the header of `frame`, which has not been checked, names this kind.
    pub(crate) fn is_claimed_by(self, frame: &[u8]) -> bool {
        frame.get(MAGIC.len() + 1) == Some(&(self as u8))
    }
}

const fn kind_name(code: u8) -> &'static str {
    match code {
        1 => "blocked Bloom filter",
        2 => "HyperLogLog",
        3 => "classic Bloom filter",
        4 => "counting Bloom filter",
        5 => "scalable Bloom filter",
        6 => "cuckoo filter",
        7 => "quotient filter",
        8 => "dense filter",
        _ => "filter of an unknown kind",
    }
}

/// Builds a frame. Numbers are little-endian.
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    /// Starts a frame with room for an array of `array_bytes`.
    pub(crate) fn new(kind: Kind, array_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(OVERHEAD_BYTES + array_bytes);
        bytes.extend_from_slice(&MAGIC);
        bytes.extend_from_slice(&[VERSION, kind as u8]);
        Self(bytes)
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn byte(&mut self, byte: u8) -> &mut Self {
        self.bytes(&[byte])
    }

    pub(crate) fn word(&mut self, word: u64) -> &mut Self {
        self.bytes(&word.to_le_bytes())
    }

    /// Adds another frame, after its length.
    pub(crate) fn nested(&mut self, frame: &[u8]) -> &mut Self {
        self.word(frame.len() as u64).bytes(frame)
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        let checksum = crc32fast::hash(&self.0);
        self.bytes(&checksum.to_le_bytes());
        self.0
    }
}

/// Reads the body of a frame whose checksum held.
pub(crate) struct Reader<'a>(&'a [u8]);

const CUT_SHORT: Error = Error::Corrupt("it is cut short");

impl<'a> Reader<'a> {
    pub(crate) fn open(bytes: &'a [u8], kind: Kind) -> Result<Self, Error> {
        let (covered, checksum) = bytes.split_last_chunk().ok_or(CUT_SHORT)?;
        let mut reader = Self(covered);
        check_saved(reader.array()? == MAGIC, "it does not start with the magic number")?;
        let intact = crc32fast::hash(covered) == u32::from_le_bytes(*checksum);
        check_saved(intact, "its checksum does not match")?;
        match reader.array()? {
            [VERSION, found] if found == kind as u8 => Ok(reader),
            [VERSION, found] => {
                Err(Error::WrongKind { expected: kind.name(), found: kind_name(found) })
            }
            [version, _] => Err(Error::UnsupportedVersion(version)),
        }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (array, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(crate) fn byte(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_le_bytes)
    }

    pub(crate) fn word(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }

    pub(crate) fn probes(&mut self, most: u32) -> Result<u32, Error> {
        let probes = self.byte()?.into();
        check_saved((1..=most).contains(&probes), "its probe count is out of range")?;
        Ok(probes)
    }

    /// The next nested frame, or `None` at the end of the body.
    pub(crate) fn nested(&mut self) -> Result<Option<&'a [u8]>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let length = usize::try_from(self.word()?).map_err(|_| CUT_SHORT)?;
        self.0.split_off(..length).map(Some).ok_or(CUT_SHORT)
    }

    pub(crate) fn rest(self) -> &'a [u8] {
        self.0
    }

    /// The rest of the body, as items of `N` bytes. An array's length is never stored, so no
    /// length can make a loader allocate more than it was given.
    pub(crate) fn items<const N: usize>(self) -> Result<&'a [[u8; N]], Error> {
        let (items, partial) = self.0.as_chunks();
        partial.is_empty().then_some(items).ok_or(CUT_SHORT)
    }
}
