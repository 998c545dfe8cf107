//! Plugins: finding, running and writing them.

pub mod authoring;
mod catalog;
mod kind;
pub mod oci;
pub mod sandbox;

pub use catalog::{Catalog, Origin, is_bundled_name};
pub use kind::PolicyKind;
