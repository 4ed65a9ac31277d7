//! Short names for keys, values and ranges, so that a failing history is readable.

use std::ops::Bound;

use seekless::MAX_KEY_BYTES;

const AWKWARD_KEYS: [&[u8]; 14] = [
    b"",
    b"\0",
    b"\0\0",
    b"a",
    b"a\0",
    b"a\xff",
    b"a\xff\xff",
    b"b",
    b"\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\0",
    b"user/",
    b"user/1",
    b"user/1/",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u16);

impl Key {
    pub fn bytes(self) -> Vec<u8> {
        let Self(number) = self;
        match (AWKWARD_KEYS.get(usize::from(number)), number % 3) {
            (Some(key), _) => key.to_vec(),
            _ if number == 40 => vec![b'a'; 5000],
            _ if number == 1000 => vec![b'a'; MAX_KEY_BYTES],
            (_, 0) => format!("user/{}/{number}", number % 7).into(),
            (_, 1) => format!("https://example.com/a/long/shared/path/{number}").into(),
            _ => number.to_be_bytes().into(),
        }
    }
}

/// A length and a seed. An odd seed gives bytes that compress.
#[derive(Clone, Copy, Debug)]
pub struct Value(pub usize, pub u16);

impl Value {
    pub fn bytes(self) -> Vec<u8> {
        let (Self(len, seed), mut bytes) = (self, vec![0; self.0]);
        if seed % 2 == 0 {
            fastrand::Rng::with_seed(seed.into()).fill(&mut bytes);
        } else {
            let record = format!("{seed}: {{\"colour\": \"purple\", \"state\": \"ripe\"}}");
            bytes = record.bytes().cycle().take(len).collect();
        }
        bytes
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Span {
    Between(Bound<Key>, Bound<Key>),
    /// The keys that share up to so many first bytes with this one.
    Prefix(Key, usize),
}

impl Span {
    pub const ALL: Self = Self::Between(Bound::Unbounded, Bound::Unbounded);

    pub fn prefix(self) -> Option<Vec<u8>> {
        let Self::Prefix(key, len) = self else { return None };
        Some(key.bytes().into_iter().take(len).collect())
    }

    pub fn bounds(self) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        if let Self::Between(start, end) = self {
            return (start.map(Key::bytes), end.map(Key::bytes));
        }
        let start = self.prefix().unwrap();
        let end = start.iter().rposition(|&byte| byte < 0xff);
        let end = end.map(|last| [&start[..last], &[start[last] + 1]].concat());
        (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))
    }

    pub fn interval(self) -> Interval {
        let (start, end) = self.bounds();
        let start = match start {
            Bound::Included(key) => key,
            Bound::Excluded(key) => successor(&key),
            Bound::Unbounded => Vec::new(),
        };
        let end = match end {
            Bound::Included(key) => Some(successor(&key)),
            Bound::Excluded(key) => Some(key),
            Bound::Unbounded => None,
        };
        Interval { start, end }
    }
}

/// The keys from `start` to just before `end`.
#[derive(Clone, Debug, Default)]
pub struct Interval {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl Interval {
    pub fn only(key: Key) -> Self {
        Span::Between(Bound::Included(key), Bound::Included(key)).interval()
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.start[..] <= *key && self.end.as_deref().is_none_or(|end| key < end)
    }

    pub fn is_empty(&self) -> bool {
        !self.contains(&self.start)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let first = (&self.start).max(&other.start);
        self.contains(first) && other.contains(first)
    }
}

pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
