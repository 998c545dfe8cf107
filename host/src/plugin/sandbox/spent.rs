//! Instances whose call is over. Wiping one takes as long as making it, so a thread that serves requests
//! puts that off until it has answered. None is ever called again.

use std::cell::RefCell;

use wasmtime::Store;

use super::host::Call;

/// How many threads may make brief calls. The pool has room for what they set aside.
pub const MAX_BRIEF_THREADS: usize = 16;
/// For each thread. They keep their slots in the pool.
pub const MAX_SPENT: usize = 4;
/// A larger one is wiped at once.
const MAX_BYTES: usize = 1 << 20;

thread_local! {
    static SPENT: RefCell<Vec<Store<Call>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn set_aside(store: Store<Call>) {
    SPENT.with_borrow_mut(|spent| {
        if spent.len() < MAX_SPENT && store.data().memory_used <= MAX_BYTES {
            spent.push(store);
        }
    });
}

/// Wipes what this thread's [brief](super::CallBudget::Brief) calls have left.
pub fn wipe_spent() {
    SPENT.with_borrow_mut(Vec::clear);
}
