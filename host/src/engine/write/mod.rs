//! The record of podloom's edits on a workload, and the decisions that follow from it.
//!
//! A workload is always evaluated as `chain(revert(object, record))`. That gives undo, and it lets a
//! write that changes nothing of the user's keep the old template, so that nothing restarts.

mod advance;
mod claims;
mod compare;
mod condense;
mod decide;
mod decision;
mod edit;
mod facts;
mod held;
mod history;
mod job;
mod lookback;
mod pod;
mod record;
mod record_v1;
mod replay;
mod request;
mod restore;
mod rollback;
mod step;
#[cfg(test)]
mod tests;
mod trace;

pub use advance::skipped_with_edits;
pub use compare::same_scheduling;
pub use condense::condensed;
pub use decision::{Decision, Edited};
pub use edit::{RecordedEdit, digest_of, earlier_amounts, revert};
pub use lookback::Lookback;
pub use pod::{KeptEdits, PodWrite};
pub use record::Record;
pub use replay::entries;
pub use request::{HeldEdits, Intent, Write};
pub use step::{MAX_STEP_POLICIES, StepKind, StepRequest};
pub use trace::{Trace, is_derived};
