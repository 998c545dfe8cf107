//! Where a Node's labels and taints came from. A Node keeps no record, so the policies are asked what they
//! would give a new one like it.

use std::sync::Arc;

use serde_json::Value;

use super::origins::{FieldOrigin, FieldSource, OriginEdit};
use crate::engine::chain::nodes::{self, NodeContext};
use crate::model::edit::{Change, Path};
use crate::model::read::Read;
use crate::model::types::Taint;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::workload::attachments::items;

/// The policy's edit that would put this label or taint on a joining node without it.
fn author(policies: &PolicySet, view: &Value, path: &Path, change: &Change) -> Option<OriginEdit> {
    let mut bare = view.clone();
    change.revert(path, &mut bare);
    Change::Set { old: None, new: None }.apply(&Path::of(&["metadata", "annotations"]), &mut bare);
    let context = NodeContext { pods: Vec::new(), daemon_sets: Arc::default(), is_new: &|_| true };
    let outcome = nodes::evaluate(policies, bare.into(), context, CallBudget::Full).outcome;
    let is_it = |written: Option<&Value>| match (written, change.written()) {
        (Some(a), Some(b)) if a.is_object() => Taint::read(a).ok() == Taint::read(b).ok(),
        (a, b) => a == b,
    };
    let step = outcome.enforced().find(|step| {
        step.entries.edits.iter().any(|edit| edit.path == *path && is_it(edit.change.written()))
    })?;
    Some(OriginEdit {
        policy: step.policy.name.clone(),
        plugin: step.plugin.to_owned(),
        old: None,
        at: "node",
    })
}

fn is_kubernetes_key(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    matches!(
        domain.trim_start_matches("beta."),
        "kubernetes.io"
            | "node.kubernetes.io"
            | "topology.kubernetes.io"
            | "node.cloudprovider.kubernetes.io"
    )
}

pub fn of_node(node: &Value, policies: &PolicySet) -> Vec<FieldOrigin> {
    let view = nodes::project(node);
    let row = |(field, key, value): (String, &str, String), path: Path, change: Change| {
        let edits = Vec::from_iter(author(policies, &view, &path, &change));
        let owns = |entry: &&Value| {
            !entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{key}")].is_null()
        };
        let manager = items(&node["metadata"]["managedFields"])
            .find(owns)
            .and_then(|entry| entry["manager"].as_str());
        let source = match edits.is_empty() {
            false => FieldSource::Policy,
            true if is_kubernetes_key(key) => FieldSource::Kubernetes,
            true => FieldSource::Owner,
        };
        let detail = manager
            .filter(|_| field != "taints" && edits.is_empty())
            .map(|manager| format!("written by {manager}"));
        FieldOrigin { field, value: Some(value), source, detail, edits }
    };
    let labels =
        view["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, value)| {
            let names =
                (format!("labels.{key}"), key.as_str(), value.as_str().unwrap_or("").to_owned());
            row(
                names,
                Path::of(&["metadata", "labels"]).key(key.clone()),
                Change::Set { old: None, new: Some(value.clone()) },
            )
        });
    let taints = items(&view["spec"]["taints"]).filter_map(|entry| {
        let taint = Taint::read(entry).ok()?;
        Some(row(
            ("taints".to_owned(), &taint.key, taint.to_string()),
            Path::of(&["spec", "taints"]),
            Change::Add(entry.clone()),
        ))
    });
    labels.chain(taints).collect()
}
