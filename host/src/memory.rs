//! The allocator. Manifests and reviews are many small allocations, which glibc's is slow at.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives freed memory back to the system. The threads that compile then sit idle, and would otherwise
/// keep tens of megabytes for good.
pub fn trim() {
    // SAFETY: it has no preconditions, and touches only memory that is already free.
    let collect = || unsafe { libmimalloc_sys::mi_collect(true) };
    rayon::spawn_broadcast(move |_| collect());
    collect();
}
