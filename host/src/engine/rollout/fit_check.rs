//! What pacing asks about a workload before it lets the workload restart.

use jiff::Timestamp;

use crate::policy::status::Reason;

pub struct FitQuery<'a> {
    pub workload: &'a str,
    /// The places of the policies whose edits it would get.
    pub policies: &'a [usize],
    /// The other workloads that are rolling out, each with the places of its policies.
    pub in_flight: &'a [(String, Vec<usize>)],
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

#[derive(Clone, Debug, PartialEq)]
pub enum FitAnswer {
    Fits,
    /// The Pods are still being listed, or this pass has no more time for checks.
    NotYetKnown,
    Hold(Reason, String),
}

/// The state of the cluster that checks count as made in. It stays the same while one round of checks takes
/// several passes, so that the first workloads are not checked again before the last have been.
#[derive(Clone, Copy)]
pub struct CheckRound {
    /// Changes with the nodes and the pods.
    pub cluster_version: u64,
    pub began: Timestamp,
}

pub type FitCheck<'a> = &'a mut dyn FnMut(FitQuery) -> FitAnswer;
