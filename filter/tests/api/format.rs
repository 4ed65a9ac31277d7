//! Pins the hash and the layouts. If one of these changes, saved filters lose keys.
//!
//! The hashes and the blocked layout were worked out from the format document, with another
//! implementation of MurmurHash3.

use seekless_filter::*;

use crate::hyperloglog::sketch;
use crate::{filled, hash};

/// A frame's length and checksum.
fn summary(frame: &[u8]) -> (usize, u32) {
    (frame.len(), u32::from_le_bytes(*frame.last_chunk().unwrap()))
}

#[test]
fn the_hash_is_pinned() {
    let vectors = [
        ("", 0x68af0eb6f7ab6175),
        ("a", 0x93ab28a0bc3e66e2),
        ("seekless", 0x1fc1bddbf1f4cd63),
        ("0123456789abcdef", 0x0bc69712186294e0),
        ("the quick brown fox jumps over it", 0x505b1d0307795e22),
    ];
    for (key, expected) in vectors {
        let hash = KeyHash::of(key.as_bytes());
        assert_eq!((hash.to_u64(), hash.tag()), (expected, expected as u8), "{key:?}");
    }
}

#[test]
fn the_blocked_layout_is_pinned() {
    let filter = BlockedBloom::with_bits_per_key(8_000, 64.0).unwrap();
    let probe = filter.inspect(KeyHash::of(b"seekless"));
    assert_eq!(probe.line, 124);
    assert_eq!(
        probe.positions,
        [385, 378, 483, 387, 290, 160, 261, 104, 39, 405, 449, 35, 248, 440, 299, 328]
    );

    let mut filter = BlockedBloom::with_bits_per_key(1_000, 10.0).unwrap();
    (0..1_000).for_each(|number| filter.insert_hash(hash(number)));
    assert_eq!(summary(&filter.to_bytes()), (20 * 64 + 19, 0xf94d93ca));
}

#[test]
fn the_other_layouts_are_pinned() {
    let frames = [
        filled::<ClassicBloom>(1_000, 0.01).to_bytes(),
        filled::<CountingBloom>(1_000, 0.01).to_bytes(),
        filled::<ScalableBloom>(1_000, 0.01).to_bytes(),
        filled::<CuckooFilter>(1_000, 0.01).to_bytes(),
        filled::<QuotientFilter>(1_000, 0.01).to_bytes(),
        sketch(14, 0..100).to_bytes(),
        sketch(14, 0..10_000).to_bytes(),
    ];
    let expected = [
        (1227, 0xa0ca8696),
        (4851, 0x9bbbc456),
        (1749, 0x3c8fa80f),
        (1515, 0xe2fc5777),
        (1774, 0x7c312f6a),
        (408, 0x8d621bb8),
        (16396, 0xde4bfcea),
    ];
    assert_eq!(frames.map(|frame| summary(&frame)), expected);
}
