//! Plugins in OCI registries, in the CNCF Wasm artifact layout, and the platforms of workloads' images.
//!
//! Everything fetched is kept under its digest, so a plugin that was pulled once loads offline. The
//! layout is written here rather than by `oci-wasm`, which would bring in a second TLS library.

mod bounded;
mod cosign;
mod credentials;
mod image_manifest;
mod image_sources;
mod images;
mod reference;
mod registry;
mod remote;
mod store;
mod token_service;

pub use cosign::PublicKey;
pub use image_sources::{ImageSources, Mirror, host_pattern};
pub use images::ImageClient;
pub use reference::{SCHEME, parse, pinned};
pub use registry::Registry;
