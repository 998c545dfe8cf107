//! The README and the pages in `docs`.

mod links;
pub mod tutorial;
