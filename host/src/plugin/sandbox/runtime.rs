//! What all plugins share: the limits, and the two compilers.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wasmtime::Strategy;

use super::backend::Backend;
use crate::model::journal::Caps;
use crate::support::cores;
use crate::support::error::{Context, ErrorKind, Problem, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: usize,
    pub deadline: Duration,
    pub caps: Caps,
    /// A larger component is first compiled quickly, into slower code.
    pub quick_above_bytes: usize,
    /// For each plugin, the memory for calls that may be reused. Zero turns that off.
    pub reuse_bytes: usize,
}

pub struct Sandbox {
    pub(super) limits: Limits,
    pub(super) optimizing: Arc<Backend>,
    /// Started for the first large plugin, since most runs have none.
    baseline: OnceLock<wasmtime::Result<Arc<Backend>>>,
    /// Where quickly compiled plugins are compiled again. Absent in a process that will soon end.
    pub(super) optimizer: OnceLock<rayon::ThreadPool>,
    cache_folder: Option<PathBuf>,
}

impl Sandbox {
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn reuses_results(&self) -> bool {
        self.limits.reuse_bytes > 0
    }

    pub fn new(limits: Limits, cache_folder: Option<PathBuf>) -> Result<Self> {
        let optimizing =
            Backend::new(Strategy::Cranelift, limits.memory_bytes, cache_folder.clone());
        let optimizing = optimizing.map(Arc::new).map_err(|error| {
            Problem::new(ErrorKind::System, format!("cannot start the sandbox: {error:#}"))
        })?;
        Ok(Self {
            limits,
            optimizing,
            baseline: OnceLock::new(),
            optimizer: OnceLock::new(),
            cache_folder,
        })
    }

    /// From now on, a plugin that was compiled quickly gets optimized code once that is ready.
    pub fn optimize_in_background(&self) -> Result<()> {
        // One thread of its own, so that it holds up neither requests nor the first load of another plugin.
        let thread = rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .thread_name(|_| "podloom-optimize".to_owned())
            .start_handler(|_| cores::lower_priority())
            .panic_handler(|_| {});
        let _ = self.optimizer.set(thread.build().cannot("start the optimizer's thread")?);
        Ok(())
    }

    pub(super) fn baseline(&self) -> wasmtime::Result<Arc<Backend>> {
        let started = self.baseline.get_or_init(|| {
            Backend::new(Strategy::Winch, self.limits.memory_bytes, self.cache_folder.clone())
                .map(Arc::new)
        });
        started.as_ref().cloned().map_err(|error| wasmtime::format_err!("{error:#}"))
    }
}
