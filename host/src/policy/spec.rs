//! What a policy document may say. Doc comments here become the descriptions in the CRDs.
//!
//! A policy's revision is a hash of its spec, so a newer field is serialised only where it is set.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::types::LabelSelector;

pub const GROUP: &str = "podloom.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "podloom.dev/v1alpha1";

/// Which workloads to edit, and with which plugins.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    /// Lower runs first; ties go by name. Default 100.
    pub order: i32,
    /// Enforce, the default, or Audit: report what would change, and change and deny nothing.
    pub mode: Mode,
    /// The workloads that the policy applies to. Absent means all.
    pub r#match: Match,
    /// Workloads to leave out of those.
    pub exclude: Match,
    /// Templates, the default, or Pods: the operator edits Pods and leaves templates as written.
    pub target: Target,
    /// Objects that expressions can read, as lookups.NAME.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<String, LookupSpec>,
    /// The plugins, which run in this order.
    pub mutators: Vec<MutatorSpec>,
    /// Deny pods that set nodeName, which bypasses the scheduler and so all placement.
    pub deny_node_name: bool,
    /// The policy is a boundary: it judges the final result of every write, and its edits are never left out.
    /// Default: true with guardrails, denyNodeName, or runtime-class with override.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    /// Note this policy's edits in an annotation of each Pod that it edits. Default true.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub trace: bool,
    /// What happens to workloads that are already running.
    pub rollout: Rollout,
    /// Custom kinds that hold pod templates, or some of a pod's fields.
    pub workloads: Vec<CustomKind>,
}

impl Spec {
    /// Without what only steers a rollout, which makes no new revision.
    pub fn unsteered(&self) -> Self {
        let Rollout {
            existing,
            max_in_flight,
            timeout_seconds,
            check_fit,
            pools_grow,
            argo_rollouts,
            ..
        } = self.rollout;
        let rollout = Rollout {
            existing,
            max_in_flight,
            timeout_seconds,
            check_fit,
            pools_grow,
            argo_rollouts,
            canary_selector: self.rollout.canary_selector.clone(),
            ..Rollout::default()
        };
        Self { rollout, ..self.clone() }
    }

    pub fn is_strict(&self) -> bool {
        let is_boundary = |mutator: &MutatorSpec| match mutator.plugin.as_str() {
            "guardrails" => true,
            "runtime-class" => {
                mutator.config.get("override") == Some(&Value::Bool(true))
                    || mutator.computed.as_ref().is_some_and(|all| all.contains_key("override"))
            }
            _ => false,
        };
        self.strict.unwrap_or_else(|| self.deny_node_name || self.mutators.iter().any(is_boundary))
    }
}

impl Default for Spec {
    fn default() -> Self {
        NodeSpec::default().into()
    }
}

/// Which nodes to edit, and with which plugins.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeSpec {
    /// Lower runs first; ties go by name. Default 100.
    order: i32,
    /// Enforce, the default, or Audit: report what would change, and change nothing.
    mode: Mode,
    /// The nodes that the policy applies to. Absent means all.
    r#match: NodeMatch,
    /// Nodes to leave out of those.
    exclude: NodeMatch,
    /// Objects that expressions can read, as lookups.NAME.
    lookups: BTreeMap<String, LookupSpec>,
    /// The plugins, which run in this order.
    mutators: Vec<MutatorSpec>,
}

impl Default for NodeSpec {
    fn default() -> Self {
        Self {
            order: 100,
            mode: Mode::Enforce,
            r#match: NodeMatch::default(),
            exclude: NodeMatch::default(),
            lookups: BTreeMap::new(),
            mutators: Vec::new(),
        }
    }
}

impl From<NodeSpec> for Spec {
    fn from(spec: NodeSpec) -> Self {
        let widen = |NodeMatch { selector, names, when }| Match {
            selector,
            names,
            when,
            ..Match::default()
        };
        Self {
            order: spec.order,
            mode: spec.mode,
            r#match: widen(spec.r#match),
            exclude: widen(spec.exclude),
            target: Target::Templates,
            lookups: spec.lookups,
            mutators: spec.mutators,
            deny_node_name: false,
            strict: None,
            trace: true,
            rollout: Rollout::default(),
            workloads: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Enforce,
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Target {
    Templates,
    Pods,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    /// Workload kinds. A Pod counts as the kind of workload that made it.
    pub kinds: Vec<String>,
    /// Namespace names, in which * and ? are wildcards.
    pub namespaces: Vec<String>,
    /// Selects by the namespace's labels.
    pub namespace_selector: Option<LabelSelector>,
    /// Selects by the pod's labels.
    pub selector: Option<LabelSelector>,
    /// Workload names, in which * and ? are wildcards. A Pod has the name of its top-level owner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// A CEL expression that must be true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NodeMatch {
    /// Selects by the node's labels.
    selector: Option<LabelSelector>,
    /// Node names, in which * and ? are wildcards.
    names: Vec<String>,
    /// A CEL expression that must be true.
    when: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LookupSpec {
    /// Default v1.
    pub api_version: Option<String>,
    /// Any kind but Secret.
    pub kind: String,
    /// Default: the workload's.
    pub namespace: Option<String>,
    /// With a name and no selector, the lookup gives that object or null. Otherwise it gives a list.
    pub name: Option<String>,
    /// Selects by the objects' labels.
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MutatorSpec {
    /// A bundled plugin, NAME for NAME.wasm in a plugin folder, or oci://HOST/REPOSITORY:TAG.
    pub plugin: String,
    /// The plugin's settings.
    #[serde(default)]
    pub config: Map<String, Value>,
    /// A CEL expression. The plugin runs only where it is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// Shaped like config, and merged over it. Every string in it is a CEL expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub computed: Option<Map<String, Value>>,
    /// Fail, the default, or Skip: warn and go on when the plugin fails. A denial is never skipped.
    #[serde(default)]
    pub on_error: OnError,
    /// Narrows what the plugin declares to these grants.
    pub grants: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnError {
    #[default]
    Fail,
    Skip,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// Never, the default: they change with their next template change. Paced: the controller edits them.
    /// Evict, for target: Pods: it replaces their Pods.
    pub existing: Existing,
    /// How many workloads may be rolling out at once. Default 1.
    pub max_in_flight: u32,
    /// How long one workload may take to become healthy before the rollout halts. Default 600.
    pub timeout_seconds: u32,
    /// Hold a workload whose rollout would not finish. Turn it off for pools that scale from zero. Default true.
    pub check_fit: bool,
    /// The node pools grow by themselves, so a lack of room alone holds no workload. Default false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pools_grow: bool,
    /// Pace Argo Rollouts that have a template of their own. Default false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub argo_rollouts: bool,
    /// Start no further workload. Default false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// Stop after this many workloads, until someone approves this revision of the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<u32>,
    /// Labels of the workloads to try first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_selector: Option<LabelSelector>,
    /// How long the workloads on trial must stay healthy before the others follow. Default 60.
    #[serde(skip_serializing_if = "is_default_soak")]
    pub soak_seconds: u32,
    /// Revert, the default: a workload that fails gets its earlier edits back. Keep: it stays as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// Hold, the default: a workload whose restart means downtime is left alone. Allow: it is restarted.
    #[serde(skip_serializing_if = "is_default")]
    pub downtime: Downtime,
    /// Workloads are started only inside one of these. Absent means at any time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<WindowSpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WindowSpec {
    /// When it opens, as a cron line of five fields, such as "0 22 * * MON-FRI".
    pub schedule: String,
    /// How long it stays open, such as 90m or 4h.
    pub duration: String,
    /// A name such as Europe/Berlin. Default UTC.
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Revert,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Downtime {
    #[default]
    Hold,
    Allow,
}

const SOAK_SECONDS: u32 = 60;

fn is_default_soak(seconds: &u32) -> bool {
    *seconds == SOAK_SECONDS
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            existing: Existing::Never,
            max_in_flight: 1,
            timeout_seconds: 600,
            check_fit: true,
            pools_grow: false,
            argo_rollouts: false,
            paused: false,
            canary: None,
            canary_selector: None,
            soak_seconds: SOAK_SECONDS,
            on_failure: OnFailure::Revert,
            downtime: Downtime::Hold,
            windows: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Existing {
    Never,
    Paced,
    Evict,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomKind {
    /// The API group, such as ray.io.
    pub group: String,
    pub kind: String,
    /// Where its pod templates are, such as spec.workerGroupSpecs[*].template.
    #[serde(default)]
    pub template_paths: Vec<String>,
    /// Where it takes a pod's fields with no template around them. Only commands on files edit these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_specs: Vec<PodSpecEntry>,
    /// A CEL expression that is true once `object` has rolled out. With it, a Paced policy paces this kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodSpecEntry {
    /// Where the fields are, such as spec. A key that ends in ? is made if it is missing.
    pub path: String,
    /// The pod spec fields that the kind accepts there, such as nodeSelector. No others are written.
    pub fields: Vec<String>,
}
