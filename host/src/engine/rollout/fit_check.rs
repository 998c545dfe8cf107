//! What the controller asks about a workload before it lets the workload restart.

use jiff::Timestamp;

use crate::engine::assess::Hold;
use crate::engine::write::KeptEdits;
use crate::policy::PolicyId;
use crate::workload::WorkloadKey;

#[derive(Clone, Copy)]
pub struct FitQuery<'a> {
    pub workload: &'a WorkloadKey,
    /// The policies whose edits it would get.
    pub policies: &'a [PolicyId],
    /// The other workloads that are rolling out, each with its policies.
    pub in_flight: &'a [(WorkloadKey, Vec<PolicyId>)],
    /// The other policies whose present edits its new Pods would go without.
    pub kept: &'a [KeptEdits<'a>],
    pub purpose: FitPurpose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FitPurpose {
    Step,
    /// A step for a workload that is in flight or has failed. A lack of room must not keep it from being corrected.
    Correction,
    /// The status of a policy with `target: Pods`, for which the Pods of a moment ago will do.
    Status,
}

/// The state of the cluster that checks count as made in. It stays the same while one round of checks takes
/// several passes, so that the first workloads are not checked again before the last have been.
#[derive(Clone, Copy)]
pub struct CheckRound {
    /// Changes with the nodes and the pods.
    pub cluster_version: u64,
    pub began: Timestamp,
}

/// Gives all that stands against the step. `None` while the Pods are being listed, or once this pass has no more
/// time for checks.
pub type FitCheck<'a> = &'a mut dyn FnMut(FitQuery) -> Option<Vec<Hold>>;
