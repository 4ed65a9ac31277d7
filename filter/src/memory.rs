//! Allocation that fails with an error, and the cache prefetch hint.

use crate::Error;
use crate::sizing::MAX_BYTES;

/// Allocates `count` zeroed items, rounded up and at least one. The count is a float because it
/// comes from a sizing formula, which may give more than any integer holds.
pub(crate) fn zeroed<T: Clone + Default>(count: f64) -> Result<Vec<T>, Error> {
    let count = count.ceil().max(1.0);
    let bytes = (count * size_of::<T>() as f64) as u64;
    let mut items = Vec::new();
    if bytes > MAX_BYTES || items.try_reserve_exact(count as usize).is_err() {
        return Err(Error::TooLarge { bytes });
    }
    items.resize(count as usize, T::default());
    Ok(items)
}

/// Starts loading the cache line at `reference`, without waiting for it.
///
/// Prefetch several places and then read them, and their cache misses overlap. It is one
/// instruction on x86-64 and AArch64, and does nothing elsewhere.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(reference: &T) {
    let address = std::ptr::from_ref(reference).cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes memory, registers or flags.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
