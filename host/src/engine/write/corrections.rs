//! Edits that an earlier podloom made and this one would not. An upgrade starts no rollout, so a
//! workload keeps them until its template changes for another reason.
//!
//! `docs/install.md` lists them for users.

use serde_json::Value;

use super::record::RecordedEdit;
use crate::engine::chain::{PluginCall, pod_level};
use crate::model::edit::{Change, Path};
use crate::model::pod::{node_rules, requires_windows};
use crate::workload::Template;

/// On record, a prefix of the name of a plugin that selected a node label against the workload's own rules. That
/// takes `override`, which earlier releases did not ask for, so such an edit without the prefix is one of theirs.
const OVERRIDING: &str = "overriding ";

/// Whether this fills the node selector with a label that the template's other rules exclude.
fn contradicts(view: &Value, path: &Path, change: &Change) -> bool {
    let (
        Some("nodeSelector"),
        Some(key),
        Change::Set { old: None, new: Some(Value::String(value)) },
    ) = (path.key_at(1), path.key_at(2), change)
    else {
        return false;
    };
    let spec = &view["spec"];
    // Only Kubernetes' own labels have a second name, under which the selector could exclude them.
    if spec["affinity"].is_null() && spec["os"].is_null() && !key.contains("kubernetes.io/") {
        return false;
    }
    let mut others = view.clone();
    Change::Set { old: None, new: None }.apply(path, &mut others);
    node_rules(&others).conflict(&[(key, value)]).is_some()
}

/// The name under which a plugin's edit goes on record.
pub(super) fn recorded_name(plugin: &str, base: &Template, path: &Path, change: &Change) -> String {
    let mark = if contradicts(&base.view, path, change) { OVERRIDING } else { "" };
    format!("{mark}{plugin}")
}

/// Whether the edits that a policy has just `wanted`, in these `steps` and with this result, differ from
/// its `standing` ones, and only by what has been corrected.
pub(super) fn explain_the_difference(
    base: &Template,
    standing: &[&RecordedEdit],
    wanted: &[RecordedEdit],
    steps: &[PluginCall],
    after: &Value,
) -> bool {
    let ran =
        |plugin: &str| steps.iter().any(|step| step.plugin == plugin && step.failure.is_none());
    // A plugin that gives way over one label may make none of its other edits either.
    let gives_way = |plugin: &str| {
        standing
            .iter()
            .any(|entry| entry.plugin == plugin && contradicts(after, &entry.path, &entry.change))
    };
    let is_windows_budget = |entry: &RecordedEdit| {
        pod_level::is_pod_level(&entry.path)
            && after["spec"]["os"]["name"] != "windows"
            && requires_windows(after, &base.context.cluster)
    };
    let added: Vec<_> = wanted.iter().filter(|entry| !standing.contains(entry)).collect();
    let dropped: Vec<_> = standing.iter().filter(|entry| !wanted.contains(entry)).collect();
    let was_corrected = |entry: &&&RecordedEdit| {
        ran(&entry.plugin) && (is_windows_budget(entry) || gives_way(&entry.plugin))
    };
    added.len() + dropped.len() > 0
        && added.into_iter().all(is_windows_budget)
        && dropped.iter().all(was_corrected)
}
