//! The webhook configurations as the chart has them, for an operator that runs without it.

use serde_json::{Value, json};

use crate::operator::installation::Installation;
use crate::plugin::PolicyKind;
use crate::policy;
use crate::workload::kinds;

fn webhook(name: &str, failure_policy: &str, rules: Value) -> Value {
    json!({
        "name": format!("{name}.{}", policy::GROUP),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": failure_policy,
        "timeoutSeconds": 10,
        "rules": rules,
    })
}

fn rule(group: &str, version: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": [version],
        "resources": resources,
        "operations": operations,
    })
}

/// The webhooks as the chart has them by default.
pub fn default_webhooks(installation: &Installation, mutating: bool) -> Vec<Value> {
    const WRITES: &[&str] = &["CREATE", "UPDATE"];
    if !mutating {
        let plurals = PolicyKind::ALL.map(PolicyKind::plural);
        return vec![webhook(
            "policies",
            "Ignore",
            json!([rule(policy::GROUP, policy::VERSION, &plurals, WRITES)]),
        )];
    }
    let templates = ["", "apps", "batch"].map(|group| {
        let in_group =
            kinds::BUILT_IN.iter().filter(|kind| kind.group == group && kind.kind != "Pod");
        rule(group, "v1", &in_group.map(|kind| kind.plural).collect::<Vec<_>>(), WRITES)
    });
    let rules = [rule("", "v1", &["pods"], &["CREATE"])].into_iter().chain(templates);
    let mut workloads = webhook("workloads", "Ignore", rules.collect());
    let outside = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": installation.excluded});
    workloads["namespaceSelector"] = json!({"matchExpressions": [outside]});
    workloads["reinvocationPolicy"] = "IfNeeded".into();
    vec![workloads]
}
