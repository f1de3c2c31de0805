//! Keeps a server's resident memory near what it uses.

use crate::state::Counts;

const LARGE_STORE_ROWS: usize = 4_000_000;

/// Huge pages save a large store a tenth of its training time. Their unused parts count as resident too, so a server has
/// them only while it trains.
pub(super) struct HugePages;

impl HugePages {
    pub fn for_training(rows: usize) -> Self {
        Self::allow(rows >= LARGE_STORE_ROWS);
        Self
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn allow(is_allowed: bool) {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(!is_allowed);
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        Self::allow(false);
    }
}

/// The allocator would keep what a training or a load took until it next tidies up, which an idle server never does.
pub(super) fn tidy(counts: Counts) {
    let is_large = counts.ratings + counts.interactions + counts.items >= LARGE_STORE_ROWS;
    // At its default of 2, the allocator gives back only whole huge pages.
    mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, 1);
    // A training frees and takes hundreds of megabytes at a time, and by default what is freed lingers for seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, if is_large { 10 } else { 1000 });
    mimalloc::collect(true);
}
