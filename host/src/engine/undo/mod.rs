//! The record of podloom's edits on a workload, and the decisions that follow from it.
//!
//! A workload is always evaluated as `chain(revert(object, record))`. That gives undo, and it lets a
//! write that changes nothing of the user's keep the old template, so that nothing restarts.

mod advance;
mod claims;
mod compare;
mod condense;
mod decide;
mod job;
mod record;
mod replay;
pub mod step;
#[cfg(test)]
mod tests;
mod write;

pub use compare::same_scheduling;
pub use condense::condensed;
pub use decide::{Decision, Edited};
pub use record::{Record, RecordedEdit};
pub use write::{Intent, Write};
