//! The bundled plugins, the sandbox and registries.

mod bundled;
mod contract;
mod guardrails;
pub mod oci;
mod oci_outages;
mod properties;
mod sandbox;
