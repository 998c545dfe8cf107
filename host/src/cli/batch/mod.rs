//! What `mutate`, `diff`, `explain` and `apply` share: every object of the input, evaluated.

mod examine;
mod references;
mod rewrite;
mod setup;
mod unreached;

pub use examine::{Examined, Part};
pub use rewrite::OnRefusal;
pub use setup::Batch;
pub use unreached::Unreached;
