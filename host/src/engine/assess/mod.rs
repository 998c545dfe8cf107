//! What a change of policy or template comes to for a workload's pods, and what is to blame.
//!
//! Each side of a change is an [`AdmittedPods`], and [`assess`] compares the two. A write asks through [`Prospect`],
//! the controller through [`StepChecker`], and `plan` through [`play_all`].

mod admitted;
mod advice;
mod blame;
mod change;
mod field_changes;
mod planner;
mod pod_move;
mod pod_sets;
mod proposal;
mod prospect;
pub mod remedies;
mod running;
mod sequence;
mod size;
mod step;
mod stored;
#[cfg(test)]
mod tests;
mod unchecked;
mod verdict;
pub mod what_if;

pub use admitted::{AdmittedPods, PodAdmission};
pub use advice::Advisor;
pub use blame::Cause;
pub use change::{ChangeSide, assess};
pub use field_changes::{FieldChange, field_changes, summary};
pub use planner::{PlannedChange, Planner, Timing};
pub use pod_move::{PodFate, PodMove};
pub use pod_sets::{PodSet, PodSets, ReplacementPod};
pub use prospect::{Harm, Interruption, Prospect};
pub use running::RunningPods;
pub use sequence::{Plan, PlanOptions, play_all};
pub use size::FootprintChange;
pub use step::{ProposedStep, StepChecker, StepInFlight};
pub use stored::{PlannedStep, RunningWorkload, StoredWorkload, WorkloadId, is_planned};
pub use unchecked::Unchecked;
pub use verdict::{Hold, PlanVerdict};
