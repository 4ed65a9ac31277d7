//! Pins the hash and the layouts. If one of these changes, saved filters lose keys.
//!
//! The hashes and the blocked and dense layouts were worked out from the format document, with
//! another implementation of MurmurHash3.

use seekless_filter::*;

use crate::dense::dense;
use crate::hyperloglog::sketch;
use crate::loading::{sealed, unsealed};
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
fn the_dense_layout_is_pinned() {
    let saved = DenseFilter::from_keys(["ada", "alan", "seekless"], 10.0).unwrap().to_bytes();
    let hex: String = saved.iter().map(|byte| format!("{byte:02X}")).collect();
    let expected = [
        "534B4C4601080300000000000000",
        "2400200022002200000022000400000004002400240020000200220004002000",
        "26000400000026000000240006000600260000000000240004000200040000F8",
        "C6421DB7",
    ];
    assert_eq!(hex, expected.concat());

    // Bits per key, the frame, and how many of 20,000 absent keys get through.
    let vectors = [
        (1.0, (274, 0xf468cbb6), 12274),
        (2.0, (530, 0x2dc78bc8), 8018),
        (4.0, (1042, 0x57276d4f), 1615),
        (7.0, (1810, 0x15fbb42b), 213),
        (10.0, (2578, 0xde613579), 28),
        (24.0, (6034, 0xf39f1fa7), 0),
    ];
    for (bits, frame, errors) in vectors {
        let filter = dense(0..2_000, bits);
        assert_eq!(summary(&filter.to_bytes()), frame, "{bits} bits");
        let passed = (2_000..22_000).filter(|&number| filter.contains_hash(hash(number)));
        assert_eq!(passed.count(), errors, "{bits} bits");
    }
}

#[test]
fn the_dense_equations_are_pinned() {
    let vectors: [(u8, u16, u16, u64); 4] = [
        (0x18, 168, 103, 0xF6C05FE558AEA0),
        (0x3B, 72, 16, 0xB15534D7F3F235),
        (0x50, 50, 0, 0x2C05FE558AEA0),
        (0xFF, 16, 0, 0xC2D5),
    ];
    for (header, rows, start, coefficient) in vectors {
        let mut bytes = unsealed(dense(0..0, 10.0).to_bytes());
        *bytes.last_mut().unwrap() = header;
        let filter = DenseFilter::from_bytes(&sealed(bytes)).unwrap();
        let mut expected = Vec::new();
        for column in 0..u16::from(header / 8) {
            let selected = (0..64).filter(|bit| coefficient >> bit & 1 == 1);
            expected.extend(selected.map(|bit| column * rows + start + bit));
        }
        assert_eq!(filter.inspect(KeyHash::of(b"seekless")).positions, expected, "{header:#x}");
    }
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
