//! An encoder for the LZ4 block format that is cheap to call on small values.
//!
//! General encoders clear their table, and index the dictionary again, for every value, which costs
//! ten times what a small value does. This one indexes the dictionary once and never clears.

use super::{Dictionary, MIN_MATCH};
use crate::key::shared_len;

const MAX_DISTANCE: usize = u16::MAX as usize;
/// The format ends each block with this many literals, and starts no match in its last 12 bytes.
const LAST_LITERALS: usize = 5;
const MATCH_MARGIN: usize = 12;
/// A shorter match saves almost no space, and takes as long to decode as a long one.
const MIN_USEFUL_MATCH: usize = 6;
const SLOT_BITS: u32 = 13;
/// Every position is tried for this many bytes after a match, where text most often has another.
const CAREFUL_BYTES: usize = 6;
/// The stride grows by one for so many bytes without a match.
const SKIP_DIVISOR: usize = 128;

/// The low 16 bits of the last position at which each hash was seen.
type Positions = Box<[u16; 1 << SLOT_BITS]>;

pub(super) struct Encoder {
    dictionary: Dictionary,
    in_dictionary: Positions,
    /// Entries left by earlier values are harmless, since every candidate is compared.
    in_value: Positions,
}

#[derive(Clone, Copy)]
struct Match {
    start: usize,
    len: usize,
    distance: usize,
}

impl Encoder {
    pub fn new(dictionary: Dictionary) -> Self {
        let mut in_dictionary: Positions = Box::new([0; _]);
        for (position, word) in dictionary.as_bytes().array_windows().enumerate() {
            in_dictionary[slot(u32::from_le_bytes(*word))] = position as u16;
        }
        Self { dictionary, in_dictionary, in_value: Box::new([0; _]) }
    }

    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// Appends the block for `value` to `out`.
    pub fn encode(&mut self, value: &[u8], out: &mut Vec<u8>) {
        let mut done = 0;
        while let Some(found) = self.next_match(value, done) {
            let extra_len = found.len - MIN_MATCH;
            put_literals(out, &value[done..found.start], extra_len);
            out.extend((found.distance as u16).to_le_bytes());
            put_long_length(out, extra_len);
            done = found.start + found.len;
        }
        put_literals(out, &value[done..], 0);
    }

    /// The first match that starts at or after `done`.
    #[inline]
    fn next_match(&mut self, value: &[u8], done: usize) -> Option<Match> {
        let last_start = value.len().checked_sub(MATCH_MARGIN)?;
        let mut position = done;
        while position <= last_start {
            let bytes = u64::from_le_bytes(*value[position..].first_chunk()?);
            let found = self.match_at(value, done, position, bytes as u32);
            let found = found.filter(|found| found.len >= MIN_USEFUL_MATCH);
            self.in_value[slot(bytes as u32)] = position as u16;
            if found.is_some() {
                return found;
            }
            let literals = position - done;
            if literals < CAREFUL_BYTES {
                position += 1;
                continue;
            }
            // Noting a position is cheap and trying it is not. Trying every fourth still finds
            // each match of seven bytes or more, since a match is then extended backwards.
            for skipped in 1..4 {
                self.in_value[slot((bytes >> (8 * skipped)) as u32)] = (position + skipped) as u16;
            }
            position += 4 + literals / SKIP_DIVISOR;
        }
        None
    }

    /// The longer of the matches for `word` in the value and in the dictionary.
    #[inline(always)]
    fn match_at(&self, value: &[u8], done: usize, position: usize, word: u32) -> Option<Match> {
        let (matchable, slot) = (&value[..value.len() - LAST_LITERALS], slot(word));
        // Clamping keeps a stale entry in bounds without a branch that could not be predicted.
        let distance = usize::from((position as u16).wrapping_sub(self.in_value[slot]));
        let earlier = position.saturating_sub(distance.max(1));
        let mut best = None;
        if word_at(value, earlier) == Some(word) && earlier < position {
            best = Some(extend(matchable, done, position, value, earlier, position - earlier));
        }
        let dictionary = self.dictionary.as_bytes();
        if !dictionary.is_empty() {
            let entry = usize::from(self.in_dictionary[slot]);
            let distance = position + dictionary.len() - entry;
            if word_at(dictionary, entry) == Some(word) && distance <= MAX_DISTANCE {
                let found = extend(matchable, done, position, dictionary, entry, distance);
                best = best.filter(|best: &Match| best.len >= found.len).or(Some(found));
            }
        }
        best
    }
}

/// Grows a match of `value[position..]` with `source[from..]` in both directions.
#[inline]
fn extend(
    value: &[u8],
    done: usize,
    position: usize,
    source: &[u8],
    from: usize,
    distance: usize,
) -> Match {
    let before = value[done..position].iter().rev().zip(source[..from].iter().rev());
    let back = before.take_while(|(a, b)| a == b).count();
    Match {
        start: position - back,
        len: back + shared_len(&value[position..], &source[from..]),
        distance,
    }
}

#[inline]
fn word_at(bytes: &[u8], position: usize) -> Option<u32> {
    bytes.get(position..position + MIN_MATCH)?.first_chunk().copied().map(u32::from_le_bytes)
}

#[inline]
fn slot(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

#[inline]
fn put_literals(out: &mut Vec<u8>, literals: &[u8], extra_match_len: usize) {
    out.push((literals.len().min(15) << 4 | extra_match_len.min(15)) as u8);
    put_long_length(out, literals.len());
    out.extend_from_slice(literals);
}

/// Appends the part of a length that does not fit in its four bits of the token.
#[inline]
fn put_long_length(out: &mut Vec<u8>, len: usize) {
    if let Some(rest) = len.checked_sub(15) {
        out.extend(std::iter::repeat_n(255, rest / 255));
        out.push((rest % 255) as u8);
    }
}
