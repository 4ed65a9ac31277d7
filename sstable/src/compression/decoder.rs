//! A decoder for the LZ4 block format that is quick on small values with a dictionary.
//!
//! Nearly every copy there is short and comes from the dictionary. General decoders treat that as
//! their slow case. Here all short copies are one fixed-size move, wherever they come from.

use super::MIN_MATCH;

/// How much room the output needs past the value, for a short copy to run into.
pub(crate) const SLACK_BYTES: usize = 32;

/// Smaller than the slack, since the input has none.
const SHORT_LITERAL_BYTES: usize = 16;

/// Decodes `block` into `out`. Returns the value's length, or `None` if it is not a block that fits.
#[inline(always)]
pub(super) fn decode(mut block: &[u8], dictionary: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut written = 0;
    while let Some(&token) = block.split_off_first() {
        let literal_len = length(token >> 4, &mut block)?;
        let literals = block;
        copy::<SHORT_LITERAL_BYTES>(literals, out.get_mut(written..)?, literal_len)?;
        block = block.get(literal_len..)?;
        written += literal_len;
        let Some((distance, rest)) = block.split_first_chunk() else {
            return block.is_empty().then_some(written);
        };
        block = rest;
        let distance = usize::from(u16::from_le_bytes(*distance));
        let len = MIN_MATCH + length(token & 15, &mut block)?;

        let (done, room) = out.split_at_mut_checked(written)?;
        if literal_len > SLACK_BYTES && (len..=literal_len).contains(&distance) {
            // Reading the input again is quicker than waiting for the bytes just stored.
            copy::<SLACK_BYTES>(&literals[literal_len - distance..], room, len)?;
        } else if copy::<SLACK_BYTES>(source(distance, dictionary, done)?, room, len).is_none() {
            copy_in_parts(distance, len, dictionary, out, written)?;
        }
        written += len;
    }
    Some(written)
}

/// A length of 15 in the token goes on in the bytes that follow.
#[inline(always)]
fn length(nibble: u8, block: &mut &[u8]) -> Option<usize> {
    let mut len = usize::from(nibble);
    let mut goes_on = nibble == 15;
    while goes_on {
        let more = *block.split_off_first()?;
        len += usize::from(more);
        goes_on = more == 255;
    }
    Some(len)
}

/// The bytes from `distance` back, to the end of the dictionary or of the output.
#[inline(always)]
fn source<'a>(distance: usize, dictionary: &'a [u8], done: &'a [u8]) -> Option<&'a [u8]> {
    let (bytes, back) =
        if distance > done.len() { (dictionary, distance - done.len()) } else { (done, distance) };
    bytes.get(bytes.len().checked_sub(back)?..)
}

/// Copies `len` bytes, with no call to `memcpy` if they are few. Up to `SHORT` are copied as that
/// many, where both slices are long enough.
#[inline(always)]
pub(crate) fn copy<const SHORT: usize>(from: &[u8], to: &mut [u8], len: usize) -> Option<()> {
    if let Some(from) = from.first_chunk::<SHORT>()
        && let Some(to) = to.first_chunk_mut()
        && len <= SHORT
    {
        *to = *from;
        return Some(());
    }
    let from = from.get(..len)?;
    let to = to.get_mut(..len)?;
    match len {
        0 => {}
        32..=64 => {
            *to.first_chunk_mut::<32>()? = *from.first_chunk()?;
            *to.last_chunk_mut::<32>()? = *from.last_chunk()?;
        }
        _ => to.copy_from_slice(from),
    }
    Some(())
}

/// A match that runs on from the dictionary into the value, or into its own bytes.
fn copy_in_parts(
    mut distance: usize,
    len: usize,
    dictionary: &[u8],
    out: &mut [u8],
    mut written: usize,
) -> Option<()> {
    let end = written + len;
    while written < end {
        let (done, room) = out.get_mut(..end)?.split_at_mut(written);
        let from = source(distance, dictionary, done).filter(|from| !from.is_empty())?;
        let part = from.len().min(room.len());
        room[..part].copy_from_slice(&from[..part]);
        // The bytes repeat, so the next part can be twice as long.
        distance += if distance <= written { part } else { 0 };
        written += part;
    }
    Some(())
}
