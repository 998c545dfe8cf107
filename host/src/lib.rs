//! podloom chains sandboxed WebAssembly mutators over Kubernetes pod templates. The library has no
//! API beyond the command line; `docs/architecture.md` maps the modules.

mod authoring;
mod catalog;
mod chain;
mod cli;
mod cluster;
mod cores;
mod crypto;
mod disk;
mod fit;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod inventory;
mod manifest;
mod memory;
mod model;
mod operator;
mod policy;
mod problem;
mod progress;
mod record;
mod sandbox;
mod stored;
mod text;

pub use cli::run;
