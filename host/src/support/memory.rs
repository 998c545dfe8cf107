//! The allocator. Manifests and reviews are many small allocations, which glibc's is slow at.

use libmimalloc_sys::{mi_collect, mi_option_set, mi_option_t};
use parking_lot::Mutex;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the bindings leave out, and its default in milliseconds.
const PURGE_DELAY: mi_option_t = 15;
const USUAL_DELAY: std::ffi::c_long = 1000;

static BURSTS: Mutex<usize> = Mutex::new(0);

/// Work that makes much garbage, such as compiling or listing. While one lasts, freed memory goes back to
/// the system at once. That would slow requests by a tenth, so it is not the rule.
pub struct AllocationBurst(());

fn count_bursts(change: isize) {
    let mut bursts = BURSTS.lock();
    *bursts = bursts.saturating_add_signed(change);
    // SAFETY: it stores one integer, and the allocator is right with either value.
    unsafe { mi_option_set(PURGE_DELAY, if *bursts > 0 { 0 } else { USUAL_DELAY }) }
}

impl AllocationBurst {
    pub fn begin() -> Self {
        count_bursts(1);
        Self(())
    }
}

impl Drop for AllocationBurst {
    fn drop(&mut self) {
        // SAFETY: it touches only memory that is already free.
        let collect = || unsafe { mi_collect(true) };
        // The threads that compile then sit idle, and would keep their share for good.
        rayon::spawn_broadcast(move |_| collect());
        collect();
        count_bursts(-1);
    }
}
