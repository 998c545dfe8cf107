//! What a change of policy or template does to a workload and its pods.

mod admitted;
mod blame;
mod field_changes;
mod planner;
mod pod_outcome;
mod proposal;
mod sequence;
mod size;
pub mod step_check;
mod stored;
#[cfg(test)]
mod tests;
mod transition;
mod unchecked;
mod verdict;

pub use field_changes::{FieldChange, field_changes, summary};
pub use planner::{PlannedChange, Planner, Timing};
pub use pod_outcome::PodOutcome;
pub use proposal::Proposal;
pub use sequence::{Plan, play_all};
pub use size::FootprintChange;
pub use stored::{RunningWorkload, StoredWorkload, is_planned};
pub use transition::Transition;
pub use verdict::PlanVerdict;
