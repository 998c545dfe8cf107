//! What `mutate`, `diff`, `explain` and `apply` share: every object of the input, evaluated.

mod examine;
mod rewrite;
mod setup;

pub use examine::{Examined, Part};
pub use setup::Batch;
