//! One of wasmtime's compilers, with the engine that runs its code. Code runs only on the engine that made it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use wasmtime::component::Linker;
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Strategy,
};

use super::cache::CodeCache;
use super::clock::Clock;
use super::host::{self, Call, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use super::spent::{self, MAX_BRIEF_THREADS};
use crate::support::cores;

const BASELINE_ALLOWANCE: u32 = 2;
/// How far a trap looks up the stack for one of the author's functions.
const MAX_FRAMES: Option<NonZeroUsize> = NonZeroUsize::new(32);

pub struct Backend {
    pub engine: Engine,
    /// For an engine that makes code which [`Self::engine`] can run.
    compiling: Config,
    pub linker: Linker<Call>,
    pub clock: Clock,
    pub cache: CodeCache,
    /// How many times longer its code may run, so that a deadline means the same with either compiler.
    pub allowance: u32,
}

/// How many instances can exist at once. Each call runs on a thread of its own, and callers have fewer.
fn slots() -> u32 {
    let cores = cores::available();
    (48 + 4 * cores + spent::MAX_SPENT * cores.min(MAX_BRIEF_THREADS)) as u32
}

fn base_config(compiler: Strategy) -> Config {
    let mut config = Config::new();
    config.strategy(compiler);
    config
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(MAX_FRAMES)
        .generate_address_map(false);
    // Nothing unwinds through guest frames, and registering the tables slows every load.
    config.native_unwind_info(false);
    config
}

fn pooled(mut config: Config, memory_bytes: usize) -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots())
        .total_core_instances(slots() * 64)
        .total_memories(slots() * MAX_MEMORIES)
        .total_tables(slots() * MAX_TABLES)
        // One plugin must not be able to drain the pool.
        .max_core_instances_per_component(64)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_memory_size(memory_bytes)
        .table_keep_resident(64 << 10);
    // Knowing the dirty pages, resetting them by hand beats giving them back and faulting them in.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(512 << 10);
    }
    config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    config
}

/// Reserves only what a call may use, at the price of bounds checks.
fn unpooled(mut config: Config, memory_bytes: usize) -> Config {
    config
        .memory_reservation(memory_bytes as u64)
        .memory_guard_size(1 << 16)
        .memory_reservation_for_growth(0);
    config
}

impl Backend {
    pub fn new(
        compiler: Strategy,
        memory_cap: usize,
        cache_folder: Option<PathBuf>,
    ) -> wasmtime::Result<Self> {
        let memory_bytes = memory_cap.next_multiple_of(1 << 16);
        // The pool only reserves address space, which a container's memory limit does not count but
        // `ulimit -v` does.
        let mut compiling = base_config(compiler);
        let engine = Engine::new(&pooled(compiling.clone(), memory_bytes)).or_else(|error| {
            tracing::debug!(error = %format_args!("{error:#}"), "no room for the instance pool; calls will be slower");
            compiling = unpooled(compiling.clone(), memory_bytes);
            Engine::new(&compiling)
        })?;
        Ok(Self {
            compiling,
            linker: host::linker(&engine)?,
            clock: Clock::start(&engine)?,
            cache: CodeCache::new(&engine, cache_folder),
            allowance: if compiler == Strategy::Winch { BASELINE_ALLOWANCE } else { 1 },
            engine,
        })
    }

    /// An engine keeps its compiler's working memory for good, so each component gets an engine of its own.
    pub fn precompile(&self, component: &[u8]) -> wasmtime::Result<Vec<u8>> {
        Engine::new(&self.compiling)?.precompile_component(component)
    }
}
