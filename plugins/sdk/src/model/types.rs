//! The values that plugins read and write. Each mirrors a type in `wit/`, and reads from and writes
//! to JSON as Kubernetes spells it. Empty strings stand for absent fields.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::quantity::Quantity;

/// Labels or annotations.
pub type Labels = BTreeMap<String, String>;

/// Amounts by resource name.
pub type Amounts = BTreeMap<String, Quantity>;

/// What an edit does when the field already has another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfSet {
    /// Leave that value; `podloom explain` reports what the plugin wanted.
    Keep,
    /// Overwrite it.
    Replace,
}

impl IfSet {
    /// `Replace` when a plugin's `override` setting is on.
    pub fn overriding(replace: bool) -> Self {
        if replace { Self::Replace } else { Self::Keep }
    }
}

/// Whether a pod is drawn to other pods or kept from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attraction {
    /// `podAffinity`.
    Affinity,
    /// `podAntiAffinity`.
    AntiAffinity,
}

/// One side of a resources block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// `requests`.
    Request,
    /// `limits`.
    Limit,
}

/// The object that holds the pod template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// A Pod counts as the kind of workload that made it.
    pub kind: String,
    pub name: String,
    /// True for a Pod, false for a template.
    pub is_pod: bool,
}

/// The workload's namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub name: String,
    /// False when the host was not given the Namespace object.
    pub known: bool,
    pub labels: Labels,
    pub annotations: Labels,
}

/// The top-level controller of an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// Lets a pod run on a tainted node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Toleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Equal (the default) or Exists. Gt and Lt need Kubernetes 1.35, with a feature gate.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Empty tolerates every effect.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// Keeps pods off a node. Parses from and prints as `key[=value][:Effect]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

/// A condition on one label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt.
    pub operator: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// Selects by labels. All parts must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// Selects nodes. All parts must hold, and an empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeTerm {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

/// Nodes that the scheduler should favour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodePreference {
    /// 1 to 100.
    pub weight: i32,
    pub preference: NodeTerm,
}

/// Pods to share a topology domain with, or to avoid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PodTerm {
    pub topology_key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_label_keys: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatch_label_keys: Vec<String>,
}

/// A pod term that the scheduler should favour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodPreference {
    /// 1 to 100.
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SpreadConstraint {
    pub topology_key: String,
    pub max_skew: i32,
    /// DoNotSchedule or ScheduleAnyway.
    pub when_unsatisfiable: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_domains: Option<i32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node_affinity_policy: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node_taints_policy: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_label_keys: Vec<String>,
}

/// Requests and limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl Resources {
    /// Whether there is neither a request nor a limit.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }

    /// Whether there is a request or a limit for the resource.
    pub fn mentions(&self, resource: &str) -> bool {
        self.requests.contains_key(resource) || self.limits.contains_key(resource)
    }

    /// Every request, then every limit.
    pub fn iter(&self) -> impl Iterator<Item = (Bound, &str, Quantity)> {
        let sides = [(Bound::Request, &self.requests), (Bound::Limit, &self.limits)];
        sides.into_iter().flat_map(|(bound, amounts)| {
            amounts.iter().map(move |(name, amount)| (bound, name.as_str(), *amount))
        })
    }
}

/// What a plugin may know of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    pub image: String,
    /// `app`, `init` or `sidecar`.
    pub role: String,
    /// As written, before any defaulting.
    pub resources: Resources,
}

/// What a plugin may know of a volume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: String,
    /// The field that gives its source, such as `emptyDir` or `hostPath`.
    pub kind: String,
}

/// A port that a container declares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Port {
    /// The container's name.
    pub container: String,
    pub name: String,
    pub container_port: i32,
    /// On the host's network it is the container port.
    pub host_port: Option<i32>,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: String,
}

/// One of a pod's claims for devices. It names either a ResourceClaim or a template for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ResourceClaim {
    /// What the pod's containers call it.
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_claim_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_claim_template_name: String,
}

/// A node condition. Times are RFC 3339, or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    /// The condition's type, such as `Ready`.
    pub kind: String,
    pub status: String,
    pub last_transition: String,
    pub last_heartbeat: String,
}

/// A pod bound to a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resident {
    pub namespace: String,
    pub name: String,
    /// The DaemonSet that controls it.
    pub daemon_set: Option<String>,
    /// Ready, and not being deleted.
    pub ready: bool,
    /// Changes whenever the pod is replaced, restarts a container or becomes ready again.
    pub incarnation: String,
}
