//! Huge pages for large arrays in the host's memory. They speed a kernel up by about a sixth.

/// The size of one.
pub(super) const HUGE_BYTES: usize = 2 << 20;

/// Only advises the system, which is free to refuse.
///
/// # Safety
/// The bytes must be in one allocation.
#[cfg(target_os = "linux")]
pub(super) unsafe fn prefer_huge(start: *mut u8, bytes: usize) {
    use rustix::mm::{Advice, madvise};
    let skipped = start.align_offset(HUGE_BYTES);
    let whole = bytes.saturating_sub(skipped) / HUGE_BYTES * HUGE_BYTES;
    if whole > 0 {
        // SAFETY: the pages are within the allocation, and this advice leaves their contents alone.
        unsafe { madvise(start.add(skipped).cast(), whole, Advice::LinuxHugepage) }.ok();
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) unsafe fn prefer_huge(_: *mut u8, _: usize) {}
