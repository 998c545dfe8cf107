//! Whose turn is it, and is the gate open? All of it is a function of the stored statuses, the workloads and the time.
//!
//! `gate` decides whether a workload gets a policy's changed edits. `admission` asks it for deploys, `pod_admission`
//! for new Pods, and `schedule` for the controller's steps. `transition` follows each edited workload through its
//! phases, and `trial` opens the gate once the first ones have stayed healthy.

mod admission;
mod adopt;
mod condition;
pub mod dependencies;
mod evictions;
mod evidence;
mod fit_check;
mod follow;
mod gate;
mod gates;
mod hold_back;
mod lasting;
mod memory;
mod next_slot;
mod pod_admission;
mod pod_edits;
pub mod pod_sync;
mod pods;
mod policy_rollout;
mod preview;
mod schedule;
mod standing;
pub mod sync_state;
mod tally;
mod transition;
mod trial;
mod turn;
mod workload_state;

pub use admission::{AdmittedWorkload, Undecided, admit_workload};
pub use fit_check::{CheckRound, FitPurpose, FitQuery};
pub use gates::{Gates, StoredGate};
pub use memory::{Readiness, RolloutMemory, StepResult};
pub use pod_admission::{AdmittedPod, PodWorkload, admit_pod};
pub use pods::{ListedPod, PodSyncs, WorkloadPods};
pub use policy_rollout::{PolicyRollout, StoredRollout};
pub use preview::{QueuedWorkload, RolloutPreview};
pub use schedule::{RolloutStep, StepAction, pace};
pub use standing::Grade;
pub use workload_state::{EditRoute, JobEnding, WorkloadFacts, WorkloadState, Workloads};
