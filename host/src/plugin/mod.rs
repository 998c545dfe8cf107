//! Plugins: finding, running and writing them.

pub mod authoring;
pub mod catalog;
pub mod oci;
pub mod sandbox;
