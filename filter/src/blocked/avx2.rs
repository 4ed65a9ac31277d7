//! Tests eight probes of a line at once.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::num::NonZeroU32;

use super::line::{Line, MULTIPLIERS};

/// A probe count, and proof that the processor has AVX2.
///
/// In a large filter, speed is set by how many queries the processor can start while the first
/// waits for memory, and so by their length in instructions. Hence this is worked out once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Avx2Probes {
    /// One low bit for each probe.
    wanted: NonZeroU32,
}

impl Avx2Probes {
    /// `None` on a processor without AVX2.
    pub(super) fn detect(probes: u32) -> Option<Self> {
        let wanted = NonZeroU32::new((1 << probes) - 1)?;
        is_x86_feature_detected!("avx2").then_some(Self { wanted })
    }

    /// The same answer as [`Line::contains`].
    #[inline]
    pub(super) fn all_set(self, line: &Line, pattern: u64) -> bool {
        // SAFETY: only `detect` makes a `Self`, and only where there is AVX2.
        let probe = |half: u64| unsafe { probe_eight(line, half as u32) };
        let wanted = self.wanted.get();
        if wanted <= 0xFF {
            !probe(pattern) & wanted == 0
        } else {
            !(probe(pattern) | probe(pattern >> 32) << 8) & wanted == 0
        }
    }
}

/// The line's bits at the eight positions that `half` yields, the first one lowest.
#[inline]
#[target_feature(enable = "avx2")]
fn probe_eight(line: &Line, half: u32) -> u32 {
    // SAFETY: each source is plain integers of the target's size, and any bits are a valid vector.
    let ([low, high], multipliers) = unsafe {
        (
            std::mem::transmute::<[u64; 8], [__m256; 2]>(line.0),
            std::mem::transmute::<[u32; 8], __m256i>(MULTIPLIERS),
        )
    };
    // From the top, a product's bits choose: the line's half (1), a 32-bit word (3), a bit (5).
    let products = _mm256_mullo_epi32(_mm256_set1_epi32(half as i32), multipliers);
    let word_indexes = _mm256_srli_epi32::<28>(products);
    let words = _mm256_blendv_ps(
        _mm256_permutevar8x32_ps(low, word_indexes),
        _mm256_permutevar8x32_ps(high, word_indexes),
        _mm256_castsi256_ps(products),
    );
    let shifts_to_top =
        _mm256_andnot_si256(_mm256_srli_epi32::<23>(products), _mm256_set1_epi32(31));
    let bits_on_top = _mm256_sllv_epi32(_mm256_castps_si256(words), shifts_to_top);
    _mm256_movemask_ps(_mm256_castsi256_ps(bits_on_top)) as u32
}
