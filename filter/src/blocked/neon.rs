//! Tests eight probes of a line at once.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::line::{Line, MULTIPLIERS};

/// The same answer as [`Line::contains`], or `None` on a processor without NEON. Nearly every
/// target is known to have it, and the check then costs nothing.
#[inline]
pub(super) fn all_set(line: &Line, pattern: u64, probes: u32) -> Option<bool> {
    if !std::arch::is_aarch64_feature_detected!("neon") {
        return None;
    }
    // SAFETY: the processor has NEON.
    let probe = |half: u64, probes: u32| unsafe { probe_eight(line, half as u32, probes) };
    if probes <= 8 {
        Some(probe(pattern, probes))
    } else {
        Some(probe(pattern, 8) & probe(pattern >> 32, probes - 8))
    }
}

/// Whether the line's bits are set at the first `probes` positions that `half` yields: 1 to 8.
#[inline]
#[target_feature(enable = "neon")]
fn probe_eight(line: &Line, half: u32, probes: u32) -> bool {
    // SAFETY: each source is plain integers of the target's size, and any bits are valid vectors.
    let (bytes, [first_four, last_four]) = unsafe {
        (
            std::mem::transmute::<[u64; 8], uint8x16x4_t>(line.0),
            std::mem::transmute::<[u32; 8], [uint32x4_t; 2]>(MULTIPLIERS),
        )
    };
    let tops = |multipliers| vshrn_n_u32::<16>(vmulq_n_u32(multipliers, half));
    let positions = vshrq_n_u16::<7>(vcombine_u16(tops(first_four), tops(last_four)));
    let probed = vqtbl4_u8(bytes, vshrn_n_u16::<3>(positions));
    let shifts = vreinterpret_s8_u8(vand_u8(vmovn_u16(positions), vdup_n_u8(7)));
    let clear = vbic_u8(vshl_u8(vdup_n_u8(1), shifts), probed);
    // Each probe has a byte, and those past the count are shifted out.
    vget_lane_u64::<0>(vreinterpret_u64_u8(clear)) << (64 - 8 * probes) == 0
}
