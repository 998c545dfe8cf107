//! Which workloads are edited next, as a function of the state and the time.
//!
//! A workload that restarts holds a slot in the `status.inFlight` of each policy that it is edited for, until
//! it is healthy again. A slot whose workload fails halts that policy's rollout.

pub mod dependencies;
mod evictions;
mod fit_check;
mod memory;
pub mod pod_sync;
mod schedule;
mod slots;
mod state;
mod steering;
pub mod sync_state;
mod tally;
#[cfg(test)]
mod tests;

pub use fit_check::{CheckRound, FitAnswer, FitPurpose, FitQuery};
pub use memory::{Readiness, RolloutMemory, StepResult};
pub use schedule::{RolloutStep, pace};
pub use state::{PodState, PolicyRollout, Steering, WorkloadPods, WorkloadState, Workloads};
