//! What the operator reports on a policy. It is also the controller's only memory across restarts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub observed_generation: i64,
    /// Ready on every policy; Halted and Held on a SchedulingPolicy.
    pub conditions: Vec<PolicyCondition>,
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
    /// Workloads that were edited and are not healthy yet.
    pub in_flight: Vec<InFlight>,
    /// The first workloads or nodes that count as failed, with the reason.
    pub failures: Vec<FailureEntry>,
    /// How many nodes are gated.
    pub gated: usize,
    /// The first of the gated nodes.
    pub gated_nodes: Vec<GatedNode>,
    /// What node plugins warn of.
    pub warnings: Vec<String>,
    /// Since when this generation applies. Older nodes are never taken for new ones.
    pub active_since: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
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
pub struct InFlight {
    /// KIND/NAMESPACE/NAME.
    pub workload: String,
    /// The revision of the policy that it is being brought to.
    pub revision: String,
    pub since: String,
    /// Why it did not become healthy. While this is set, the rollout is halted.
    pub failure: String,
    /// It failed under an earlier revision.
    pub recovering: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureEntry {
    /// KIND/NAMESPACE/NAME, or a node's name.
    pub object: String,
    pub reason: String,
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
        Self::deserialize(&document["status"]).unwrap_or_default()
    }

    pub fn is_halted(&self) -> bool {
        self.in_flight.iter().any(|slot| !slot.failure.is_empty())
    }
}
