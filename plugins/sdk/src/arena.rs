//! A global allocator for instances that live for one call.
//!
//! The standard one starts by growing the memory, which costs the host two system calls and a TLB flush
//! each time. This one hands out a fixed block first, and most calls never need more.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const SIZE: usize = 128 << 10;

struct Arena {
    used: Cell<usize>,
    block: UnsafeCell<[u8; SIZE]>,
}

// SAFETY: a plugin has one thread.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { used: Cell::new(0), block: UnsafeCell::new([0; SIZE]) };

// SAFETY: each range of the block is handed out aligned and to one owner at a time, and every other
// request goes to `System`, which alone frees what it gave.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.block.get().cast::<u8>();
        let start =
            (block.addr() + self.used.get()).next_multiple_of(layout.align()) - block.addr();
        if start > SIZE || layout.size() > SIZE - start {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(start + layout.size());
        unsafe { block.add(start) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let offset = pointer.addr().wrapping_sub(self.block.get().addr());
        if offset >= SIZE {
            unsafe { System.dealloc(pointer, layout) }
        } else if offset + layout.size() == self.used.get() {
            self.used.set(offset);
        }
    }
}
