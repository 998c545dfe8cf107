//! Why each field gets its value.

pub mod data;
pub mod text;
