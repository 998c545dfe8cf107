//! Manifests as text: read as kubectl reads them, and edited in place so that all else survives.
//!
//! A [`Source`] is cut into [`Piece`]s without parsing, so that they can be parsed in parallel. A
//! piece parses to a [`Document`]: a JSON value, and the layout that says where each part is written.

mod dialect;
mod document;
mod excerpt;
mod json;
pub mod kustomize;
mod layout;
mod patch;
mod render;
mod role;
mod scalar;
mod source;
mod splice;
mod split;
#[cfg(test)]
mod tests;
mod yaml;

pub use document::{Document, Located};
pub use render::{flow, to_yaml};
pub use role::{is_part_of_chart, lacks_type_keys};
pub use source::{Format, Role, Source, is_dangling};
pub use split::Piece;
