//! What the commands report, as data and as text. The data is their JSON output, so it may only gain
//! fields.

pub mod explain;
mod format;
mod load;
mod markdown;
mod page;
pub mod plan;
pub mod status;
pub mod survey;
pub mod why;
