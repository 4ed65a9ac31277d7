//! Tests eight probes of a line at once.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::line::{Line, MULTIPLIERS};

/// The same answer as [`Line::contains_portable`], or `None` on a processor without AVX2.
#[inline]
pub(super) fn contains(line: &Line, pattern: u64, probes: u32) -> Option<bool> {
    // SAFETY: the call is made only after AVX2 was detected.
    is_x86_feature_detected!("avx2").then(|| unsafe { contains_all(line, pattern, probes) })
}

#[inline]
#[target_feature(enable = "avx2")]
fn contains_all(line: &Line, pattern: u64, probes: u32) -> bool {
    let first = contains_eight(line, pattern as u32, probes);
    if probes <= 8 {
        return first;
    }
    first & contains_eight(line, (pattern >> 32) as u32, probes - 8)
}

/// Tests the first `probes` of the eight probes that `half` yields.
#[inline]
#[target_feature(enable = "avx2")]
fn contains_eight(line: &Line, half: u32, probes: u32) -> bool {
    // SAFETY: each source is plain integers of the target's size, and any bits are a valid vector.
    let ([low, high], multipliers) = unsafe {
        (
            std::mem::transmute::<[u64; 8], [__m256i; 2]>(line.0),
            std::mem::transmute::<[u32; 8], __m256i>(MULTIPLIERS),
        )
    };
    // From the top, a product's bits choose: the line's half (1), a 32-bit word (3), a bit (5).
    let products = _mm256_mullo_epi32(_mm256_set1_epi32(half as i32), multipliers);
    let word_indexes = _mm256_srli_epi32::<28>(products);
    let words = _mm256_blendv_epi8(
        _mm256_permutevar8x32_epi32(low, word_indexes),
        _mm256_permutevar8x32_epi32(high, word_indexes),
        _mm256_srai_epi32::<31>(products),
    );
    let bit_indexes = _mm256_srli_epi32::<27>(_mm256_slli_epi32::<4>(products));
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let in_use =
        _mm256_srli_epi32::<31>(_mm256_cmpgt_epi32(_mm256_set1_epi32(probes as i32), lanes));
    _mm256_testc_si256(words, _mm256_sllv_epi32(in_use, bit_indexes)) == 1
}

#[cfg(test)]
mod tests {
    use super::super::line::MAX_PROBES;
    use super::*;

    #[test]
    fn answers_equal_the_portable_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for probes in 1..=MAX_PROBES {
            let mut answers_seen = [0; 2];
            for _ in 0..10_000 {
                // Seven bits in eight are set, so that both answers are common at 16 probes.
                let line = Line([(); 8].map(|()| random.u64(..) | random.u64(..) | random.u64(..)));
                let pattern = random.u64(..);
                let portable = line.contains_portable(pattern, probes);
                assert_eq!(line.contains(pattern, probes), portable);
                answers_seen[usize::from(portable)] += 1;
            }
            assert!(answers_seen.iter().all(|&count| count > 500));
        }
    }
}
