//! Nodes and workloads with sizes, for the tests of `plan`.

use super::plan;
use crate::support::*;

pub const TO_SMALL: &str =
    "{plugin: node-selector, config: {labels: {pool: small}, override: true}}";
/// Changes the template, and nothing about where the pods fit.
pub const RESTART: &str = "{plugin: tolerations, config: {taints: [any]}}";

/// Its pool is its name without the digits.
pub fn sized_node(name: &str, cpu: u32) -> Value {
    let pool = name.trim_end_matches(char::is_numeric);
    let mut made = node(name, &format!("{{pool: {pool}, kubernetes.io/hostname: {name}}}"), "[]");
    made["status"]["allocatable"]["cpu"] = cpu.to_string().into();
    made
}

/// Each pod asks for one cpu. `more` has further fields of its spec.
pub fn sized(kind: &str, name: &str, replicas: u32, more: &str) -> Value {
    let mut made = workload(
        kind,
        name,
        "{containers: [{name: app, image: a, resources: {requests: {cpu: '1'}}}]}",
    );
    made["spec"]["replicas"] = replicas.into();
    json_patch::merge(&mut made["spec"], &yaml(&format!("{{{more}}}")));
    made
}

/// The workload, and a Pod of it on each of these nodes.
pub fn running(kind: &str, name: &str, nodes: &[&str], more: &str) -> Vec<Value> {
    let made = sized(kind, name, nodes.len() as u32, more);
    let pod = |(ordinal, node): (usize, &&str)| {
        let mut pod = made["spec"]["template"].clone();
        let owner =
            json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
        let more = json!({
            "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": node},
            "metadata": {"name": format!("{name}-{ordinal}"), "ownerReferences": [owner]},
        });
        json_patch::merge(&mut pod, &more);
        pod
    };
    nodes.iter().enumerate().map(pod).chain([made.clone()]).collect()
}

/// The rows of a policy's plan, each as its verdict and all that it says.
#[track_caller]
pub fn rows_of(policy: &Value, context: &[&[Value]]) -> Vec<String> {
    let output = plan(&policy.to_string(), context.concat(), "-o json");
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let rows = report["workloads"].as_array().unwrap();
    let is_bad = rows
        .iter()
        .any(|row| matches!(row["verdict"].as_str(), Some("blocked" | "stranded" | "unknown")));
    assert_eq!(output.code, i32::from(is_bad));
    let say = |row: &Value| {
        let texts = ["reason", "cause", "nextStep", "warnings", "unchecked"].map(|key| &row[key]);
        let texts = texts
            .into_iter()
            .flat_map(|text| text.as_array().cloned().unwrap_or(vec![text.clone()]));
        let texts = [row["verdict"].clone()].into_iter().chain(texts);
        texts.filter_map(|text| text.as_str().map(str::to_owned)).collect::<Vec<_>>().join("; ")
    };
    rows.iter().map(say).collect()
}

#[track_caller]
pub fn rows_with(rollout: &str, mutators: &str, context: &[&[Value]]) -> Vec<String> {
    rows_of(&paced(mutators, rollout), context)
}

#[track_caller]
pub fn rows(mutators: &str, context: &[&[Value]]) -> Vec<String> {
    rows_with("downtime: Allow", mutators, context)
}

#[track_caller]
pub fn says(row: &str, verdict: &str, words: &[&str]) {
    assert!(row.starts_with(verdict), "{row}");
    mentions(row, words);
}

pub fn pools(small: u32) -> [Value; 2] {
    [sized_node("large", 16), sized_node("small", small)]
}

pub fn in_zone(name: &str, cpu: u32, zone: &str) -> Value {
    let mut made = sized_node(name, cpu);
    made["metadata"]["labels"]["topology.kubernetes.io/zone"] = zone.into();
    made
}

/// A PodDisruptionBudget for an app, with these further fields of its spec.
pub fn budget(name: &str, app: &str, spec: &str) -> Value {
    let spec = format!("{{selector: {{matchLabels: {{app: {app}}}}}, {spec}}}");
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": yaml(&spec)})
}
