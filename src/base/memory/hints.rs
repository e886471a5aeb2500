//! Advice to the kernel and the processor. None of it changes what a program computes.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::PAGE;

const CACHE_LINE: usize = 64;

/// Has the system supply every page now, as huge pages where it can. It writes zeros here and there.
pub(super) fn make_resident<T>(memory: &mut [MaybeUninit<T>]) {
    let (start, len) = (memory.as_mut_ptr().cast::<u8>(), size_of_val(memory));
    #[cfg(all(feature = "system", target_os = "linux"))]
    if len >= 2 << 20 {
        let skipped = start.align_offset(PAGE);
        // SAFETY: the range is inside `memory`, and the advice leaves its contents alone.
        unsafe {
            libc::madvise(start.add(skipped).cast(), (len - skipped) / PAGE * PAGE, libc::MADV_HUGEPAGE)
        };
    }
    for offset in (0..len).step_by(PAGE) {
        // SAFETY: the offset is inside `memory`, which may hold any bytes.
        unsafe { start.add(offset).write_volatile(0) };
    }
}

/// Starts to bring a value into the cache.
#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    for offset in (0..size_of_val(value)).step_by(CACHE_LINE) {
        let _line = std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch reads nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_line, std::arch::x86_64::_MM_HINT_T0)
        };
    }
}

/// The same for the start of some bytes. The processor follows a longer run by itself.
#[inline]
pub(crate) fn prefetch_bytes(bytes: &[u8]) {
    prefetch(&bytes[..bytes.len().min(4 * CACHE_LINE)]);
}
