//! podloom chains sandboxed WebAssembly mutators over Kubernetes pod templates. The library has no
//! API beyond the command line; `docs/architecture.md` maps the modules.

mod cli;
mod cluster;
mod engine;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod manifest;
#[path = "../vendor/sdk/src/model/mod.rs"]
mod model;
mod operator;
mod plugin;
mod policy;
mod report;
mod snapshot;
mod support;
mod workload;

pub use cli::run;
