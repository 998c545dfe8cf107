//! What a change of policy or template does to a workload and its pods.

mod outlook;
mod planner;
mod size;
pub mod sync_state;
#[cfg(test)]
mod tests;
mod transition;

pub use outlook::Outlook;
pub use planner::{PlannedChange, Planner, is_planned};
pub use size::FootprintChange;
pub use transition::{PlanVerdict, Transition};
