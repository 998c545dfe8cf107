//! The bundled plugins, the sandbox and registries.

mod bundled;
mod guardrails;
pub mod oci;
mod oci_outages;
mod properties;
mod sandbox;
