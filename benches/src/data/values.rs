//! Values that compress to about half, as `db_bench` makes them: pieces of 100 bytes, each a random
//! half and its repeat. In values that must not compress, other random words cover the repeats.
//!
//! A value's first word encodes its token. Its second, the *stamp*, differs from write to write,
//! so that a stale value can be told from the newest.

use super::{Data, GOLDEN};

const PIECE_BYTES: usize = 100;
const HALF_BYTES: usize = PIECE_BYTES / 2;
/// Where each word of a half goes. The last overlaps the one before.
const WORD_OFFSETS: [usize; 7] = [0, 8, 16, 24, 32, 40, HALF_BYTES - 8];
const GOLDEN_INVERSE: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(GOLDEN.wrapping_mul(GOLDEN_INVERSE) == 1);

#[inline]
pub(super) fn write_value(token: u64, stamp: u64, data: Data, value: &mut Vec<u8>) {
    let length = data.value_bytes;
    value.resize(length.next_multiple_of(PIECE_BYTES), 0);
    let seed = token.wrapping_mul(GOLDEN);
    let (pieces, _) = value.as_chunks_mut::<PIECE_BYTES>();
    for (number, piece) in pieces.iter_mut().enumerate() {
        for offset in WORD_OFFSETS {
            write_twice(piece, offset, random_word(seed, number, offset));
        }
    }
    write_twice(&mut pieces[0], 0, seed);
    write_twice(&mut pieces[0], 8, stamp);
    if !data.is_compressible {
        cover_repeats(seed, pieces);
    }
    value.truncate(length);
}

/// Replaces the middle of each piece, since the checks read its ends.
fn cover_repeats(seed: u64, pieces: &mut [[u8; PIECE_BYTES]]) {
    for (number, piece) in pieces.iter_mut().enumerate() {
        for offset in WORD_OFFSETS {
            let word = random_word(seed, number, HALF_BYTES + offset);
            piece[HALF_BYTES - 8 + offset..][..8].copy_from_slice(&word.to_le_bytes());
        }
    }
}

/// The token in a value's first word, unless the end of its last whole piece disagrees.
#[inline]
pub(super) fn token_of(value: &[u8]) -> Option<u64> {
    let seed = u64::from_le_bytes(*value.first_chunk()?);
    let (pieces, _) = value.as_chunks::<PIECE_BYTES>();
    let ends_well = pieces.last().is_none_or(|piece| {
        piece.ends_with(&random_word(seed, pieces.len() - 1, HALF_BYTES - 8).to_le_bytes())
    });
    ends_well.then_some(seed.wrapping_mul(GOLDEN_INVERSE))
}

/// What tells one write of a key from another. A value under 16 bytes has none.
#[inline]
pub(crate) fn stamp_of(value: &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(*value.get(8..)?.first_chunk()?))
}

#[inline]
fn write_twice(piece: &mut [u8; PIECE_BYTES], offset: usize, word: u64) {
    piece[offset..][..8].copy_from_slice(&word.to_le_bytes());
    piece[offset + HALF_BYTES..][..8].copy_from_slice(&word.to_le_bytes());
}

#[inline]
fn random_word(seed: u64, piece: usize, offset: usize) -> u64 {
    let position = (piece * PIECE_BYTES + offset + 1) as u64;
    let state = seed.wrapping_add(position.wrapping_mul(0x2d35_8dcc_aa6c_78a5));
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    product as u64 ^ (product >> 64) as u64
}
