//! The wasmtime engine that all plugins share, and its limits.

use std::path::PathBuf;
use std::time::Duration;

use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use super::cache::CodeCache;
use super::clock::Clock;
use super::host::{self, Call, MAX_TABLE_ELEMENTS};
use super::spent::{self, MAX_BRIEF_THREADS};
use crate::model::journal::Caps;
use crate::support::cores;
use crate::support::error::{ErrorKind, Problem, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: usize,
    pub deadline: Duration,
    pub caps: Caps,
}

pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) linker: Linker<Call>,
    pub(super) clock: Clock,
    pub(super) cache: CodeCache,
    pub(super) limits: Limits,
}

/// How many instances can exist at once. Each call runs on a thread of its own, and callers have fewer.
fn slots() -> u32 {
    let cores = cores::available();
    (48 + 4 * cores + spent::MAX_SPENT * cores.min(MAX_BRIEF_THREADS)) as u32
}

fn base_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).generate_address_map(false);
    // Nothing unwinds through guest frames, and registering the tables slows every load.
    config.native_unwind_info(false);
    config
}

fn pooled(limits: &Limits) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots())
        .total_core_instances(slots() * 64)
        .total_memories(slots())
        .total_tables(slots() * 4)
        // One plugin must not be able to drain the pool.
        .max_core_instances_per_component(64)
        .max_memories_per_component(1)
        .max_tables_per_component(4)
        .max_tables_per_module(4)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_memory_size(limits.memory_bytes.next_multiple_of(1 << 16))
        .table_keep_resident(64 << 10);
    // Knowing the dirty pages, resetting them by hand beats giving them back and faulting them in.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(512 << 10);
    }
    Engine::new(base_config().allocation_strategy(InstanceAllocationStrategy::Pooling(pool)))
}

/// Reserves only what a call may use, at the price of bounds checks.
fn unpooled(limits: &Limits) -> wasmtime::Result<Engine> {
    let reservation = limits.memory_bytes.next_multiple_of(1 << 16) as u64;
    Engine::new(
        base_config()
            .memory_reservation(reservation)
            .memory_guard_size(1 << 16)
            .memory_reservation_for_growth(0),
    )
}

impl Sandbox {
    pub fn new(limits: Limits, cache_folder: Option<PathBuf>) -> Result<Self> {
        let fail = |error: wasmtime::Error| {
            Problem::new(ErrorKind::System, format!("cannot start the sandbox: {error:#}"))
        };
        // The pool only reserves address space, which a container's memory limit does not count but
        // `ulimit -v` does.
        let engine = pooled(&limits).or_else(|error| {
            tracing::debug!(error = %format_args!("{error:#}"), "no room for the instance pool; calls will be slower");
            unpooled(&limits)
        });
        let engine = engine.map_err(fail)?;
        Ok(Self {
            linker: host::linker(&engine).map_err(fail)?,
            clock: Clock::start(&engine).map_err(|error| fail(error.into()))?,
            cache: CodeCache::new(&engine, cache_folder),
            engine,
            limits,
        })
    }
}
