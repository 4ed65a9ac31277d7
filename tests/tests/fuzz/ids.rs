//! The id by which a manifest knows each kind of file.

use seekless_filter::KeyHash;

use crate::decode::{TRAILER_BYTES, integer};
use crate::encode::sectors_in;

pub fn id_of(name: &str, file: &[u8]) -> u64 {
    if name.ends_with(".wal") {
        return integer(&file[20..24]) as u64;
    }
    let (contents, trailer) = file.split_at(file.len() - TRAILER_BYTES);
    let word = integer(&trailer[..8]);
    let is_format_1 = integer(&trailer[8..12]) == 1;
    if name.ends_with(".filters") {
        KeyHash::of(contents).to_u64()
    } else if name.ends_with(".values") {
        (if is_format_1 { contents.len() << 32 | word } else { word }) as u64
    } else if is_format_1 {
        (file.len() as u64) << 32 | u64::from(sampled_checksum(contents))
    } else {
        contents.last_chunk().map_or(0, |id| u64::from_le_bytes(*id))
    }
}

/// What stands in for the id of an intact table of format 1.
fn sampled_checksum(mut contents: &[u8]) -> u32 {
    let mut last_checksums = Vec::new();
    while !contents.is_empty() {
        let frame = contents.split_off(..integer(&contents[..4])).unwrap();
        last_checksums.push(&frame[4 * sectors_in(frame.len())..][..4]);
    }
    let (blocks, sections) = last_checksums.split_at(last_checksums.len() - 6);
    let sampled = blocks.iter().step_by(blocks.len().div_ceil(8).max(1)).chain(&sections[..5]);
    crc32fast::hash(&Vec::from_iter(sampled.copied()).concat())
}
