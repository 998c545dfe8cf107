//! What the operator reports on a policy.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rollout_status::{InFlight, Phase, PodEdits, RolloutStatus};
use crate::plugin::oci;
use crate::support::text::one_line;
use crate::support::time::written;
use crate::workload::WorkloadKey;

/// How many workloads or nodes a status names.
pub const MAX_LISTED: usize = 50;
/// On a policy: the revision that may go on past its canary.
pub const APPROVAL_ANNOTATION: &str = "podloom.dev/approved-revision";
/// On a policy: each new value ends its halts.
pub const RETRY_ANNOTATION: &str = "podloom.dev/retry";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ConditionType {
    Ready,
    Halted,
    Held,
    Progressing,
    /// Another tool's, or a later version's.
    #[default]
    #[serde(other)]
    Unknown,
}

/// The reason of a condition, of an entry in `failures`, or of an Event. Users' scripts read these names.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Reason {
    // Of Ready.
    Loaded,
    Loading,
    Invalid,
    PluginFailed,
    GrantsWidened,
    Registering,
    LookupFailed,
    // Of Halted.
    NotHalted,
    RolloutHalted,
    // Of Held.
    NoneHeld,
    WouldStrand,
    WouldBlock,
    Unchecked,
    Downtime,
    Reverted,
    Refused,
    ClusterLimit,
    DisruptionBudget,
    DoNotDisrupt,
    Unhealthy,
    // Of Progressing, which also takes RolloutHalted.
    RollingOut,
    Paused,
    AwaitingApproval,
    AwaitingTrial,
    WorkloadsFailed,
    OutsideWindow,
    Stalled,
    NotPaced,
    Complete,
    // Of a workload that a policy fails on.
    Denied,
    WouldDeny,
    Malformed,
    FailedAfterDeploy,
    // Of Events alone.
    Edited,
    Undone,
    PutBack,
    Evicted,
    RolloutStarted,
    RolloutComplete,
    WouldChange,
    PluginWarning,
    Tainted,
    Untainted,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Reason {
    /// Whether it is one for which the controller leaves a workload alone.
    pub fn is_hold(self) -> bool {
        matches!(
            self,
            Self::WouldStrand
                | Self::WouldBlock
                | Self::Unchecked
                | Self::Downtime
                | Self::Reverted
                | Self::Refused
                | Self::DisruptionBudget
                | Self::DoNotDisrupt
                | Self::Unhealthy
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub observed_generation: i64,
    /// Ready on every policy; Halted, Held and Progressing on a SchedulingPolicy.
    pub conditions: Vec<PolicyCondition>,
    /// Enforce or Audit.
    pub mode: String,
    /// Changes with the spec, the plugins and the looked-up objects, but not with paused, canary or windows.
    pub revision: String,
    /// The policy is not Ready, and the replicas serve what last worked, which they hold only in memory.
    pub serves_last_good: bool,
    /// The plugins in use.
    pub plugins: Vec<PluginStatus>,
    /// Workloads or nodes that the policy matches.
    pub matched: usize,
    /// Matched ones that need no edit.
    pub up_to_date: usize,
    /// Those that an edit, or the removal of one, has yet to reach.
    pub pending: usize,
    /// Those that are denied, that a plugin fails on, or that are held.
    pub failed: usize,
    /// How far the present edits have come.
    pub rollout: Option<RolloutStatus>,
    /// Workloads that are being edited, that soak, or that have halted the rollout.
    pub in_flight: Vec<InFlight>,
    /// Workloads that got edits lately, and whose failure would be put down to those.
    pub watched: Vec<InFlight>,
    /// The edits that workloads' Pods have, where the policy edits Pods.
    pub pod_edits: Vec<PodEdits>,
    /// How many bare Pods and Jobs lack the edits, and cannot be given them.
    pub unreached: usize,
    /// The first of those.
    #[schemars(with = "Vec<String>")]
    pub unreached_workloads: Vec<WorkloadKey>,
    /// The first of them and how many more there are, for kubectl's table.
    pub in_flight_summary: String,
    /// The workloads that the rollout may edit before it is approved.
    #[schemars(with = "Vec<String>")]
    pub canaries: Vec<WorkloadKey>,
    /// The first workloads that count as pending, with what would change.
    pub out_of_line: Vec<OutOfLine>,
    /// With target: Pods, the Pods that the policy matches, and those of them that need no edit.
    pub pods: Option<PodCounts>,
    /// The first workloads or nodes that count as failed, with the reason.
    pub failures: Vec<FailureEntry>,
    /// How many nodes are gated.
    pub gated: usize,
    /// The first of the gated nodes.
    pub gated_nodes: Vec<GatedNode>,
    /// What node plugins warn of, schemas that cannot be used, and kinds that cannot be followed.
    pub warnings: Vec<String>,
    /// Since when this generation applies. Older nodes are never taken for new ones.
    pub active_since: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyCondition {
    #[schemars(with = "String")]
    pub r#type: ConditionType,
    pub status: String,
    #[schemars(with = "String")]
    pub reason: Reason,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginStatus {
    /// As the policy names it.
    pub plugin: String,
    pub version: String,
    /// Of the component; for an OCI reference, of the manifest that every replica pulls.
    pub digest: String,
    /// The grants that it was accepted with. A replacement that asks for more is held.
    pub grants: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OutOfLine {
    /// KIND/NAMESPACE/NAME.
    pub workload: String,
    pub change: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCounts {
    pub matched: usize,
    pub up_to_date: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureEntry {
    /// KIND/NAMESPACE/NAME, or a node's name.
    pub object: String,
    #[schemars(with = "String")]
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GatedNode {
    pub name: String,
    pub waiting_for: Vec<String>,
    pub since: String,
}

impl PolicyStatus {
    pub fn of(document: &serde_json::Value) -> Self {
        let mut status = Self::deserialize(&document["status"]).unwrap_or_default();
        // An upgrade restarts nothing, so a workload that failed before there were phases is not put back.
        for slot in status.in_flight.iter_mut().filter(|slot| slot.phase == Phase::Unknown) {
            slot.phase = if slot.failure.is_empty() { Phase::Starting } else { Phase::Kept };
            slot.started.clone_from(&slot.since);
        }
        status
    }

    /// Adds a condition, which keeps the time that it has in `old` if its status is as it was.
    pub fn set_condition(
        &mut self,
        old: &Self,
        kind: ConditionType,
        is_true: bool,
        reason: Reason,
        message: &str,
        now: Timestamp,
    ) {
        let value = if is_true { "True" } else { "False" };
        let same =
            old.conditions.iter().find(|earlier| earlier.r#type == kind && earlier.status == value);
        self.conditions.push(PolicyCondition {
            r#type: kind,
            status: value.to_owned(),
            reason,
            message: one_line(message),
            observed_generation: self.observed_generation,
            last_transition_time: same
                .map_or_else(|| written(now), |earlier| earlier.last_transition_time.clone()),
        });
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&PolicyCondition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    /// Whether the controller has begun a rollout that it has not finished.
    pub fn is_under_way(&self) -> bool {
        let progressing = self.condition(ConditionType::Progressing);
        progressing.is_some_and(|condition| {
            !matches!(
                condition.reason,
                Reason::Complete | Reason::NotPaced | Reason::WorkloadsFailed
            )
        })
    }

    /// The Pods of a workload that is unhealthy anyway are left, since nothing would show their replacement safe.
    /// One that is still rolling out may yet be healthy.
    pub fn has_nothing_to_undo(&self) -> bool {
        let unhealthy = self.failures.iter().filter(|entry| entry.reason == Reason::Unhealthy);
        self.pending == 0
            && self.in_flight.is_empty()
            && self.watched.iter().all(|slot| slot.phase != Phase::Deploying)
            && self.failed == unhealthy.count()
    }

    pub fn is_halted(&self) -> bool {
        self.in_flight.iter().any(|slot| slot.phase.halts())
    }
}

/// The digest that an OCI reference was resolved to, which every replica and `plan` then use.
pub fn pinned_digest<'a>(plugins: &'a [PluginStatus], reference: &str) -> Option<&'a str> {
    let listed = plugins.iter().find(|status| status.plugin == reference)?;
    reference.starts_with(oci::SCHEME).then_some(&listed.digest)
}

/// The reference by its pinned digest, or as it is if it has none.
pub fn pinned_reference(plugins: &[PluginStatus], reference: &str) -> String {
    let pinned =
        pinned_digest(plugins, reference).and_then(|digest| oci::pinned(reference, digest).ok());
    pinned.unwrap_or_else(|| reference.to_owned())
}
