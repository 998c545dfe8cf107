//! What Knative Serving accepts in a template, and how its Pods are told.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::kinds::{self, KNATIVE};
use crate::model::edit::Path;
use crate::model::journal::FieldRule;
use crate::model::types::Owner;

const NEVER_ALLOWED: [&str; 4] =
    ["resources", "schedulingGates", "resourceClaims", "terminationGracePeriodSeconds"];
/// Each has a feature flag that is named after it, and is off by default.
const BEHIND_FLAGS: [&str; 7] = [
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
];

pub fn field_rules() -> Arc<[FieldRule]> {
    static RULES: LazyLock<Arc<[FieldRule]>> = LazyLock::new(|| {
        let rule = |field, is_refused, warning| FieldRule {
            path: Path::of(&["spec", field]),
            is_refused,
            warning: Some(warning),
        };
        let never = NEVER_ALLOWED.map(|field| {
            rule(field, true, format!("the pod's `{field}` is not set: Knative never allows it"))
        });
        let flagged = BEHIND_FLAGS.map(|field| {
            let flag = format!("kubernetes.podspec-{}", field.to_lowercase());
            let warning = format!(
                "Knative refuses `{field}` unless its ConfigMap config-features enables {flag}"
            );
            rule(field, false, warning)
        });
        never.into_iter().chain(flagged).collect()
    });
    RULES.clone()
}

/// A Service makes its Pods through Revisions, each of which owns a Deployment.
pub fn is_revision(owner: &Owner) -> bool {
    owner.kind == "Revision" && kinds::group(&owner.api_version) == KNATIVE
}

/// The Revision that a Pod's labels name.
pub fn stated_revision(pod: &Value) -> Option<Owner> {
    let name = pod["metadata"]["labels"]["serving.knative.dev/revision"].as_str()?;
    Some(Owner { api_version: format!("{KNATIVE}/v1"), kind: "Revision".into(), name: name.into() })
}
