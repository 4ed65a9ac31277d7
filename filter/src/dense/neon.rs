//! Tests eight columns of a line at once.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::line::Line;

/// The same answer as [`Line::contains`].
#[inline]
#[target_feature(enable = "neon")]
pub(super) fn contains(line: &Line, pattern: u64) -> bool {
    let layout = line.layout();
    let equation = layout.equation(pattern);
    // SAFETY: a line is 64 plain bytes, and any bits are valid vectors.
    let bytes = unsafe { std::mem::transmute::<Line, uint8x16x4_t>(*line) };
    let coefficient = vdupq_n_u64(equation.coefficient);
    let lanes = vcreate_u8(u64::from_le_bytes([0, 1, 2, 3, 4, 5, 6, 7]));

    layout.matches_in_steps::<8>(equation.fingerprint, |first| {
        let columns = vaddw_u8(vdupq_n_u16(first as u16), lanes);
        let positions =
            vmlaq_n_u16(vdupq_n_u16(equation.start as u16), columns, layout.rows as u16);
        let first_bytes = vshrn_n_u16::<3>(positions);
        let shifts = vneg_s8(vreinterpret_s8_u8(vand_u8(vmovn_u16(positions), vdup_n_u8(7))));
        // How many selected bits are set in each byte of the windows of two columns.
        let count_pair = |lane: u8| {
            let pair = vcombine_u8(vdup_n_u8(lane), vdup_n_u8(lane + 1));
            let first_bytes = vqtbl1q_u8(vcombine_u8(first_bytes, first_bytes), pair);
            let shifts = vqtbl1q_s8(vcombine_s8(shifts, shifts), pair);
            let windows = vqtbl4q_u8(bytes, vaddq_u8(first_bytes, vcombine_u8(lanes, lanes)));
            // A shift takes its distance from the low byte of each lane.
            let windows = vshlq_u64(vreinterpretq_u64_u8(windows), vreinterpretq_s64_s8(shifts));
            vcntq_u8(vreinterpretq_u8_u64(vandq_u64(windows, coefficient)))
        };
        let halves = vpaddq_u8(
            vpaddq_u8(count_pair(0), count_pair(2)),
            vpaddq_u8(count_pair(4), count_pair(6)),
        );
        let counts = vget_low_u8(vpaddq_u8(halves, halves));
        vaddv_u8(vshl_u8(vand_u8(counts, vdup_n_u8(1)), vreinterpret_s8_u8(lanes))).into()
    })
}
