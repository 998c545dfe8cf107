//! Runs plugins: compiled and linked once, then a fresh instance for each call, under limits.

mod backend;
mod cache;
mod clock;
mod clues;
mod code;
mod exception;
mod failure;
mod host;
mod load;
mod native;
mod plugin;
mod reuse;
mod runtime;
mod spent;
mod subject;
mod transcript;
mod wasi;

pub use cache::private_folder;
pub use clues::AUTHORS_MODULE;
pub use failure::Failure;
pub use plugin::{CallBudget, CallCost, CompiledPlugin, Description, Rejection};
pub use runtime::{Limits, Sandbox};
pub use spent::{MAX_BRIEF_THREADS, wipe_spent};
