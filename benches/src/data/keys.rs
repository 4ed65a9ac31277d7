//! The shapes of keys. Each sorts as its token does.

use super::{Id, scramble};

/// What keys look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// 16 random bytes
    Random,
    /// 8-byte big-endian integers, loaded in rising order
    Rising,
    /// 8 bytes: one of 1,000 series that take turns, and a time that rises in each
    Series,
    /// 67-byte URLs on 4 sites, in 4,096 folders
    Url,
    /// 22 bytes: tenant, table, owner and a random id
    Composite,
    /// 256 bytes, of which all keys share the first 240
    Long,
}

const SERIES: u64 = 1000;
const TIME_BITS: u32 = 48;

const SITES: [&[u8; 32]; 4] = [
    b"https://docs.example.org/manual/",
    b"https://shop.example.com/browse/",
    b"https://www.example.com/archive/",
    b"https://www.example.com/catalog/",
];

impl Shape {
    #[inline]
    pub(crate) fn token(self, id: Id) -> u64 {
        match self {
            Self::Rising => id.0,
            Self::Series => {
                let time = 2 * (id.number() / SERIES) + u64::from(!id.is_stored());
                (id.number() % SERIES) << TIME_BITS | time
            }
            _ => scramble(id.0),
        }
    }

    /// No token of a database of `rows` rows is greater than this.
    pub(crate) fn token_limit(self, rows: u64) -> u64 {
        match self {
            Self::Rising => 2 * rows,
            Self::Series => SERIES << TIME_BITS,
            _ => u64::MAX,
        }
    }

    pub(crate) fn key(self, token: u64) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(token, &mut key);
        key
    }

    #[inline]
    pub(super) fn write_key(self, token: u64, key: &mut Vec<u8>) {
        key.clear();
        match self {
            Self::Random => key.extend_from_slice(&token.to_be_bytes()),
            Self::Rising | Self::Series => {}
            Self::Url => {
                let digits = hex((token >> 32) as u32);
                key.extend_from_slice(SITES[(token >> 62) as usize]);
                key.extend_from_slice(&digits[..3]);
                key.extend_from_slice(b"/articles/entry-");
                key.extend_from_slice(&digits);
            }
            Self::Composite => {
                key.extend_from_slice(&((token >> 56) as u32).to_be_bytes());
                key.extend_from_slice(&((token >> 53) as u16 % 8).to_be_bytes());
                key.extend_from_slice(&((token >> 44) % 512).to_be_bytes());
            }
            Self::Long => {
                key.extend_from_slice(&[b'k'; 240]);
                key.extend_from_slice(&token.to_be_bytes());
            }
        }
        key.extend_from_slice(&self.ending(token));
    }

    #[inline]
    pub(super) fn ends_like(self, token: u64, key: &[u8]) -> bool {
        key.last_chunk() == Some(&self.ending(token))
    }

    #[inline]
    fn ending(self, token: u64) -> [u8; 8] {
        match self {
            Self::Random | Self::Long => scramble(token).to_le_bytes(),
            Self::Rising | Self::Series | Self::Composite => token.to_be_bytes(),
            Self::Url => hex(token as u32),
        }
    }
}

/// Eight hexadecimal digits, made all at once: formatting would cost as much as a scanned row.
#[inline]
fn hex(number: u32) -> [u8; 8] {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let mut nibbles = u64::from(number);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (EACH_BYTE * 15);
    let letters = ((nibbles + EACH_BYTE * 6) >> 4) & EACH_BYTE;
    (nibbles + EACH_BYTE * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[test]
fn a_url_reads_as_one() {
    assert_eq!(
        Shape::Url.key(0xfedc_ba98_7654_3210),
        b"https://www.example.com/catalog/fed/articles/entry-fedcba9876543210"
    );
}
