//! A sequence: some workloads, three policies, and what happens to them. Any event may come in any state, and
//! does nothing where it makes no sense, so every part of a sequence is a sequence too.

use serde::{Deserialize, Serialize};

pub type Millis = u64;

/// Every policy's `soakSeconds` and `timeoutSeconds`.
pub const SOAK: Millis = 8_000;
pub const TIMEOUT: Millis = 30_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sequence {
    pub workloads: Vec<WorkloadSetup>,
    /// In the order of [`Policy::ALL`].
    pub policies: [PolicySetup; 3],
    pub events: Vec<Event>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What stays the same about a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkloadSetup {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Kind,
    #[serde(skip_serializing_if = "is_default")]
    pub tool: Tool,
    /// The replicas that it starts with, beyond the first.
    #[serde(skip_serializing_if = "is_default")]
    pub spares: u8,
    /// Which of the fields that policies edit its owner sets too.
    #[serde(skip_serializing_if = "is_default")]
    pub has_limit: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_pool: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_tolerations: bool,
    /// It needs more memory than [`Edit::Modest`] gives.
    #[serde(skip_serializing_if = "is_default")]
    pub is_hungry: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Deployment,
    StatefulSet,
    CronJob,
    /// A StatefulSet that another operator owns.
    Operated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tool {
    #[default]
    Apply,
    ServerSide,
    /// A three-way patch against the last manifest, with nothing noted on the object.
    Helm,
}

/// Each policy edits fields of its own, so that a template shows whose edits it has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    Memory,
    Pool,
    Guard,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Pool, Self::Guard];
}

/// What stays the same about a policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySetup {
    #[serde(skip_serializing_if = "is_default")]
    pub targets_pods: bool,
    /// It starts with `existing: Never`, instead of Paced or Evict.
    #[serde(skip_serializing_if = "is_default")]
    pub starts_unpaced: bool,
    /// [`Policy::Guard`] is strict without saying so.
    #[serde(skip_serializing_if = "is_default")]
    pub says_strict: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub canary: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub allows_downtime: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub runs_first: bool,
    /// For [`Policy::Memory`]: it replaces an owner's limit, and it takes its own from a ConfigMap.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub looks_up: bool,
}

/// What a policy asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Edit {
    /// Two memory limits that do no harm.
    Roomy,
    Ample,
    /// Limits under which a container is killed: at once, within the soak, and after it.
    Tiny,
    Tight,
    Leaky,
    /// A limit that kills only hungry workloads.
    Modest,
    /// Pools: a good one, one where containers crash, one that has no node at first, and a forbidden one.
    Batch,
    Flaky,
    Spare,
    Gpu,
    /// What the guardrails do about a forbidden toleration.
    Deny,
    Remove,
}

impl Edit {
    pub const ALL: [Self; 12] = {
        use Edit::*;
        [Roomy, Ample, Tiny, Tight, Leaky, Modest, Batch, Flaky, Spare, Gpu, Deny, Remove]
    };

    pub fn policy(self) -> Policy {
        match self {
            Self::Batch | Self::Flaky | Self::Spare | Self::Gpu => Policy::Pool,
            Self::Deny | Self::Remove => Policy::Guard,
            _ => Policy::Memory,
        }
    }

    /// As a policy spells it.
    pub fn text(self) -> &'static str {
        match self {
            Self::Roomy => "512Mi",
            Self::Ample => "640Mi",
            Self::Tiny => "32Mi",
            Self::Tight => "48Mi",
            Self::Leaky => "64Mi",
            Self::Modest => "128Mi",
            Self::Batch => "batch",
            Self::Flaky => "flaky",
            Self::Spare => "spare",
            Self::Gpu => "gpu",
            Self::Deny => "Deny",
            Self::Remove => "Remove",
        }
    }

    pub fn spelt(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|edit| edit.text() == text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Image {
    #[default]
    Good,
    Crashes,
    CrashesLater,
}

/// How the output of `kubectl get` is sent back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Resend {
    Replace,
    Apply,
    ServerSide,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cache {
    /// The controller's workloads and Pods.
    Workloads,
    /// The controller's policies and lookups.
    Policies,
    /// The policies and lookups of the replica that answers reviews.
    Webhook,
}

/// A number that comes first is a workload's. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A new build, which creates the workload if need be.
    Deploy(usize, Image),
    /// A good build that gains or loses the toleration which the guardrails forbid.
    DeployForbidden(usize),
    /// The last manifest again.
    Reapply(usize),
    /// The manifest before the last, as `helm rollback` sends it.
    Redeploy(usize),
    /// `kubectl rollout undo`.
    RollBack(usize),
    /// With a new image, or unchanged.
    RoundTrip(usize, Resend, Option<Image>),
    Scale(usize, u8),
    Delete(usize),
    /// Deletes a StatefulSet without its Pods, and applies it again.
    Orphan(usize),
    DeletePod(usize),
    /// A CronJob's time comes.
    RunJob(usize),
    /// Of the node that this workload's first Pod is on.
    Drain(usize),
    /// The pool [`Edit::Spare`] gets a node.
    AddNode,
    /// Changes the policy or its lookup, and creates them if need be.
    Ask(Edit),
    /// Switches between `existing: Never` and Paced or Evict.
    TogglePacing(Policy),
    ToggleExclusion(Policy, usize),
    TogglePause(Policy),
    /// A change of the spec that alters no workload's edits.
    Touch(Policy),
    /// The same for the looked-up object.
    TouchLookup,
    DeleteLookup,
    Approve(Policy),
    Retry(Policy),
    DeletePolicy(Policy),
    Wait(u64),
    Lag(Cache, u64),
    /// The leader dies after this many more writes, and the next takes over after this long.
    Crash(u8, u64),
}
