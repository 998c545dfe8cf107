//! A rollout as a policy's status stores it. Every replica reads the gate from this, and the controller has no other
//! memory across restarts.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::support::crypto::short_hash;
use crate::workload::WorkloadKey;

/// Where one workload is in a rollout. `engine/rollout/transition.rs` has the moves between these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It has its turn, and is about to be edited.
    Starting,
    /// The same, where the edit restarts nothing.
    Editing,
    /// It has been edited, and is not healthy yet.
    RollingOut,
    /// It is on trial and healthy, and must stay so.
    Soaking,
    /// It is done, but a failure now would still be put down to the edits.
    Watching,
    /// It stopped being healthy while it was watched.
    Relapsed,
    /// It is rolling out edits that came with its owner's deploy, or with a Pod that was replaced anyway.
    Deploying,
    /// It failed after that, and nothing shows that the edits are to blame.
    Broken,
    /// It failed, and is being put back.
    Reverting,
    /// It failed, and has been put back.
    Reverted,
    /// It failed, and has the edits still.
    Kept,
    /// Its halt has ended, and it is getting well without the edits.
    Recovering,
    /// A status from before there were phases has none.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn halts(self) -> bool {
        matches!(self, Self::Reverting | Self::Reverted | Self::Kept)
    }

    pub fn has_failed(self) -> bool {
        self.halts() || self == Self::Broken
    }

    /// Whether it has failed, or may be about to, with the edits on it.
    pub fn is_down(self) -> bool {
        matches!(self, Self::Relapsed | Self::Broken | Self::Reverting | Self::Kept)
    }

    /// Whether it counts against `maxInFlight`.
    pub fn takes_room(self) -> bool {
        use Phase::*;
        matches!(self, Starting | RollingOut | Relapsed | Reverting | Kept | Recovering)
    }

    /// Whether the status lists it under `watched`, and not under `inFlight`.
    pub fn is_watched(self) -> bool {
        matches!(self, Self::Editing | Self::Watching | Self::Deploying | Self::Broken)
    }
}

/// Identifies what one policy writes into one workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EditsDigest(pub u64);

impl EditsDigest {
    pub const NONE: Self = Self(0);
}

impl Serialize for EditsDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", self.0))
    }
}

impl<'de> Deserialize<'de> for EditsDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(u64::from_str_radix(&String::deserialize(deserializer)?, 16).unwrap_or_default()))
    }
}

/// A set of workloads, each with some edits, in eight characters apiece. A status has no room for thousands of names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprints(pub BTreeSet<u32>);

impl Fingerprints {
    pub fn of(workload: &WorkloadKey, edits: EditsDigest) -> u32 {
        (short_hash(workload.as_str().as_bytes()) ^ edits.0) as u32
    }

    pub fn contains(&self, workload: &WorkloadKey, edits: EditsDigest) -> bool {
        !self.0.is_empty() && self.0.contains(&Self::of(workload, edits))
    }
}

impl fmt::Display for Fingerprints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|one| write!(f, "{one:08x}"))
    }
}

impl Serialize for Fingerprints {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprints {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?).unwrap_or_default();
        Ok(Self(bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The revision of the policy that the rest is about.
    pub revision: String,
    /// Since when the policy gives its present edits.
    pub since: String,
    /// Whether they have passed their trial.
    pub soaked: bool,
    /// The workloads that got them first.
    #[schemars(with = "Vec<String>")]
    pub on_trial: Vec<WorkloadKey>,
    /// Whether the rollout stops after its canaries.
    pub needs_approval: bool,
    /// Earlier revisions that gave the same edits, and whose approval therefore holds.
    pub same_edits: Vec<String>,
    /// Workloads that earlier edits broke, and that the next trial begins with.
    #[schemars(with = "Vec<String>")]
    pub try_first: Vec<WorkloadKey>,
    /// The last value of the annotation podloom.dev/retry that was acted on.
    pub retried: String,
    /// Fingerprints of the workloads that wait for edits, with those edits.
    #[schemars(with = "String")]
    pub pending: Fingerprints,
    /// The same, where only an upgrade of podloom has changed the edits. Those wait for their next deploy.
    #[schemars(with = "String")]
    pub deferred: Fingerprints,
    /// Fingerprints of the workloads whose rollout is known not to finish.
    #[schemars(with = "String")]
    pub blocked: Fingerprints,
    /// Whether podEdits has had no room for some workloads.
    pub lacks_pod_edits: bool,
    /// The version of podloom that wrote this.
    pub version: String,
    /// A digest of the looked-up objects.
    pub lookups: String,
}

impl RolloutStatus {
    pub const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// What a new status starts from. Whatever a new spec brings is no effect of an upgrade, so it gets this version
    /// at once. Otherwise the old one stays until the controller has looked at what the upgrade changes.
    pub fn carried(old: Option<&Self>, is_new_spec: bool) -> Option<Self> {
        let version = Self::VERSION.to_owned();
        match is_new_spec {
            true => Some(Self { version, ..old.cloned().unwrap_or_default() }),
            false => old.cloned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InFlight {
    /// KIND/NAMESPACE/NAME.
    #[schemars(with = "String")]
    pub workload: WorkloadKey,
    /// Starting, Editing, RollingOut, Soaking, Watching, Relapsed, Deploying, Broken, Reverting, Reverted, Kept
    /// or Recovering.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The last revision of the policy that gave it these edits.
    pub revision: String,
    /// A digest of the edits.
    #[schemars(with = "Option<String>")]
    pub edits: Option<EditsDigest>,
    /// When it was edited.
    pub started: String,
    /// When this phase began, or its latest Pod was evicted.
    pub since: String,
    /// When the watch ends, once it has been healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// Why it failed.
    pub failure: String,
    /// It had failed before this step.
    pub recovering: bool,
    /// What it is waiting for.
    pub detail: String,
    /// How often a container had restarted when its soak began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,
    /// A digest of its template as the step left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Where its Pods are edited: the edits that they had before, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_pod_edits: Option<String>,
    /// A digest of the edits that those earlier Pods lacked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub lacked: Option<EditsDigest>,
    /// When the workload was made again over the Pods that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted: Option<String>,
    /// The uid of the Pod that is being replaced.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub evicting: String,
    /// How many Pods were left to replace, that one included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_left: Option<usize>,
    /// The edits that its Pods had before this turn, if those were still being watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded: Option<SupersededWatch>,
}

/// Its fields are those of the entry that it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SupersededWatch {
    #[schemars(with = "String")]
    pub edits: EditsDigest,
    pub started: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_pod_edits: Option<String>,
    /// Whether a failure would have been put down to the edits, and not to a deploy.
    pub is_stepped: bool,
}

impl InFlight {
    /// When the oldest edits came that it knows of.
    pub fn began(&self) -> Timestamp {
        let time = self.superseded.as_ref().map_or(&self.started, |watch| &watch.started);
        time.parse().unwrap_or_default()
    }

    pub fn has_been_healthy(&self) -> bool {
        self.template.is_some() || self.until.is_some()
    }
}

/// The workloads whose Pods have the same edits. A replacement gets those again where the gate is closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodEdits {
    /// As JSON. Empty for none.
    pub edits: String,
    /// Whether the policy gives these workloads' Pods just these edits now.
    pub up_to_date: bool,
    /// When the youngest of them was made. A later workload of the same name is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub youngest: Option<String>,
    #[schemars(with = "Vec<String>")]
    pub workloads: Vec<WorkloadKey>,
}
