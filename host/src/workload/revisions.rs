//! The earlier templates that Kubernetes keeps for a workload, in ReplicaSets or ControllerRevisions.

use serde_json::Value;

use super::object::ObjectView;
use super::ownership::handed_template;

/// The kind and the plural of what holds them.
pub fn kept_in(workload: ObjectView) -> Option<(&'static str, &'static str)> {
    if workload.is_built_in(&["Deployment"]) {
        Some(("ReplicaSet", "replicasets"))
    } else {
        workload
            .is_built_in(&["StatefulSet", "DaemonSet"])
            .then_some(("ControllerRevision", "controllerrevisions"))
    }
}

pub fn number_of(revision: &Value) -> u64 {
    let noted = revision["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str();
    revision["revision"].as_u64().or_else(|| noted?.parse().ok()).unwrap_or(0)
}

/// As the workload had it.
pub fn template_of(revision: &Value) -> Value {
    let Some(patch) = revision.get("data") else { return handed_template(revision) };
    let mut template = patch["spec"]["template"].clone();
    template.as_object_mut().and_then(|fields| fields.shift_remove("$patch"));
    template
}
