//! Kubernetes' scheduling fields and the rules for merging edits into them.
//!
//! The host and the SDK both compile this folder (the host through a symbolic link, so that it needs
//! no unpublished crate). A plugin's native tests therefore run the host's own rules.
#![allow(dead_code, reason = "the host and the SDK each use a part")]

pub mod check;
pub mod defaults;
pub mod limit_range;
pub mod names;
pub mod node_rules;
pub mod pod_labels;
pub mod quantity;
pub mod types;
pub mod wire;

#[cfg(not(target_arch = "wasm32"))]
pub mod edit;
#[cfg(not(target_arch = "wasm32"))]
pub mod footprint;
#[cfg(not(target_arch = "wasm32"))]
pub mod grant;
#[cfg(not(target_arch = "wasm32"))]
pub mod journal;
#[cfg(not(target_arch = "wasm32"))]
pub mod node;
#[cfg(not(target_arch = "wasm32"))]
pub mod pod;
#[cfg(not(target_arch = "wasm32"))]
pub mod read;
#[cfg(not(target_arch = "wasm32"))]
pub mod totals;
