//! Keeps a server's resident memory near what it uses.

use crate::state::Counts;

/// Huge pages save a store of this many rows a tenth of its training time. A smaller one gains nothing, and the unused
/// parts of its huge pages would add up to as much memory again.
const FEWEST_FOR_HUGE_PAGES: usize = 4_000_000;

/// The allocator would keep what a training or a load took until it next tidies up, which an idle server never does.
pub(super) fn tidy(counts: Counts) {
    let is_large = counts.ratings + counts.interactions + counts.items >= FEWEST_FOR_HUGE_PAGES;
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(!is_large);
    // At its default of 2, the allocator gives back only whole huge pages.
    mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, 1);
    // A training frees and takes hundreds of megabytes at a time, and by default what is freed lingers for seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, if is_large { 10 } else { 1000 });
    mimalloc::collect(true);
}
