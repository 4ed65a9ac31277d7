//! Tests eight columns of a line at once.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::line::Line;
use super::solve::Solver;

pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
}

/// The same answer as [`Line::contains`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub(super) fn contains(line: &Line, pattern: u64) -> bool {
    let layout = line.layout();
    let equation = layout.equation(pattern);
    // SAFETY: a line is 64 plain bytes, and any bits are a valid vector.
    let halves = unsafe { std::mem::transmute::<Line, [__m256; 2]>(*line) };
    let all = |value: u32| _mm256_set1_epi32(value as i32);

    layout.matches_in_steps::<8>(equation.fingerprint, |first| {
        let columns = _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), all(first));
        // Only the low half of each lane is used, and a 16-bit start is the quickest to load.
        let starts = _mm256_set1_epi16(equation.start as i16);
        let positions = _mm256_add_epi16(_mm256_mullo_epi16(columns, all(layout.rows)), starts);
        // A window lies within three 32-bit words.
        let indexes = _mm256_srli_epi32::<5>(positions);
        let word = |step| gather(halves, _mm256_add_epi32(indexes, all(step)));
        let down = _mm256_and_si256(positions, all(31));
        let up = _mm256_sub_epi32(all(32), down);
        let join =
            |low, high| _mm256_or_si256(_mm256_srlv_epi32(low, down), _mm256_sllv_epi32(high, up));
        parities(_mm256_xor_si256(
            _mm256_and_si256(join(word(0), word(1)), all(equation.coefficient as u32)),
            _mm256_and_si256(join(word(1), word(2)), all((equation.coefficient >> 32) as u32)),
        ))
    })
}

/// The line's 32-bit words at `indexes`, modulo 16.
#[inline]
#[target_feature(enable = "avx2")]
fn gather([low, high]: [__m256; 2], indexes: __m256i) -> __m256i {
    _mm256_castps_si256(_mm256_blendv_ps(
        _mm256_permutevar8x32_ps(low, indexes),
        _mm256_permutevar8x32_ps(high, indexes),
        _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indexes)),
    ))
}

/// The parity of each lane, the first one lowest.
#[inline]
#[target_feature(enable = "avx2")]
fn parities(lanes: __m256i) -> u32 {
    // The top bit of each nibble takes its parity, and the product sums those in the lane's top bit.
    let pairs = _mm256_xor_si256(lanes, _mm256_slli_epi32::<1>(lanes));
    let nibbles = _mm256_xor_si256(pairs, _mm256_slli_epi32::<2>(pairs));
    let tops = _mm256_and_si256(nibbles, _mm256_set1_epi8(0x88_u8 as i8));
    let sums = _mm256_mullo_epi32(tops, _mm256_set1_epi8(0x11));
    _mm256_movemask_ps(_mm256_castsi256_ps(sums)) as u32
}

/// [`Solver::solve`], compiled for these instructions.
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub(super) fn solve(solver: &mut Solver, patterns: &[u64]) -> Line {
    solver.solve(patterns)
}
