//! Tests sixteen columns of a line at once.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::line::Line;

pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("avx512vpopcntdq")
        && super::avx2::is_supported()
}

/// The same answer as [`Line::contains`].
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,avx512vpopcntdq,bmi1,bmi2")]
pub(super) fn contains(line: &Line, pattern: u64) -> bool {
    let layout = line.layout();
    let equation = layout.equation(pattern);
    // SAFETY: a line is 64 plain bytes, and any bits are a valid vector.
    let words = unsafe { std::mem::transmute::<Line, __m512i>(*line) };
    let all = |value: u32| _mm512_set1_epi32(value as i32);

    layout.matches_in_steps::<16>(equation.fingerprint, |first| {
        let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        let columns = _mm512_add_epi32(lanes, all(first));
        // Only the low half of each lane is used, and a 16-bit start is the quickest to load.
        let starts = _mm512_set1_epi16(equation.start as i16);
        let positions = _mm512_add_epi16(_mm512_mullo_epi16(columns, all(layout.rows)), starts);
        // A window lies within three 32-bit words.
        let indexes = _mm512_srli_epi32::<5>(positions);
        let word = |step| _mm512_permutexvar_epi32(_mm512_add_epi32(indexes, all(step)), words);
        let low = _mm512_shrdv_epi32(word(0), word(1), positions);
        let high = _mm512_shrdv_epi32(word(1), word(2), positions);
        let selected = _mm512_xor_si512(
            _mm512_and_si512(low, all(equation.coefficient as u32)),
            _mm512_and_si512(high, all((equation.coefficient >> 32) as u32)),
        );
        _mm512_test_epi32_mask(_mm512_popcnt_epi32(selected), all(1)).into()
    })
}
