//! Where each scheduling field of a template or a Pod came from.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::{Value, json};

use super::additions::{self, Addition};
use crate::engine::assess::{FieldChange, field_changes};
use crate::engine::write::{Record, RecordedEdit, Trace, revert};
use crate::model::edit::{Change, Path};
use crate::model::pod::{ClusterFacts, view};
use crate::workload::attachments::items;
use crate::workload::{ObjectView, kinds, running_pod};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FieldSource {
    Policy,
    Owner,
    Kubernetes,
    /// Another webhook or tool, or a policy that leaves no trace.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OriginEdit {
    pub policy: String,
    pub plugin: String,
    /// The value that it replaced.
    pub old: Option<String>,
    /// `template`, `pod` or `node`.
    pub at: &'static str,
}

#[derive(Debug, Serialize)]
pub struct FieldOrigin {
    pub field: String,
    /// Absent for what a policy removed.
    pub value: Option<String>,
    pub source: FieldSource,
    pub detail: Option<String>,
    /// The last first.
    pub edits: Vec<OriginEdit>,
}

/// A template or a Pod, with what is known of how it came to be.
pub struct Lineage {
    pub view: Value,
    /// In the order in which they were made.
    pub edits: Vec<(RecordedEdit, &'static str)>,
    pod: Option<PodLineage>,
}

struct PodLineage {
    names_its_node: bool,
    /// The kind of its controller and the view of that one's template, if they are at hand.
    template: Option<(String, Value)>,
}

/// The view with nothing in it but its containers' names.
fn skeleton(view: &Value) -> Value {
    let names = |list: &str| {
        items(&view["spec"][list]).map(|one| json!({"name": one["name"]})).collect::<Value>()
    };
    json!({"metadata": view["metadata"], "spec": {"containers": names("containers"), "initContainers": names("initContainers")}})
}

fn fields(view: &Value) -> impl Iterator<Item = (String, Option<String>)> + use<> {
    let all = field_changes(&skeleton(view), view).into_iter();
    all.map(|change| (change.field.into(), change.after.map(String::from)))
}

/// Takes an edit out of the view, and says which fields that changes.
fn take_out(view: &mut Value, path: &Path, change: &Change) -> Box<[FieldChange]> {
    let edited = view.clone();
    if change.stands(path, view) {
        change.revert(path, view);
    }
    field_changes(view, &edited)
}

impl Lineage {
    pub fn of_template(workload: &Value, path: &Path) -> Self {
        let edits = Record::unverified(workload, path).into_iter().next().unwrap_or_default();
        let view = path.get(workload).map(view::project).unwrap_or_default();
        Self { view, edits: edits.into_iter().map(|edit| (edit, "template")).collect(), pod: None }
    }

    /// `owners` are its controllers, nearest first, as far as they are at hand.
    pub fn of_pod(pod: &Value, owners: &[Value]) -> Self {
        let mut view = view::project(&running_pod::as_admitted(pod));
        if let Some(node) = pod["spec"].get("nodeName").filter(|_| view["spec"].is_object()) {
            view["spec"]["nodeName"] = node.clone();
        }
        let holders = owners.iter().map(ObjectView::of).filter_map(|owner| {
            Some((owner, Path::of(kinds::known(owner.api_version, owner.kind)?.template)))
        });
        let traced = Trace::of(pod).edits();
        let (inherited, _) = revert(&view, traced.iter());
        let standing = |edits: &Vec<RecordedEdit>| {
            edits.iter().filter(|edit| edit.change.stands(&edit.path, &inherited)).count()
        };
        // A Deployment copies its record to each ReplicaSet. Any other's Pod may be of an older revision.
        let recorded = match holders.clone().next() {
            Some((nearest, path)) if nearest.kind == "ReplicaSet" => {
                Record::unverified(nearest.object, &path).into_iter().next()
            }
            _ => holders
                .clone()
                .flat_map(|(owner, path)| Record::unverified(owner.object, &path))
                .min_by_key(|edits| Reverse(standing(edits))),
        };
        let edits = recorded
            .into_iter()
            .flatten()
            .map(|edit| (edit, "template"))
            .chain(traced.into_iter().map(|edit| (edit, "pod")));
        let template = holders.clone().find_map(|(owner, path)| {
            Some((owner.kind.to_owned(), view::project(path.get(owner.object)?)))
        });
        Self {
            view,
            edits: edits.collect(),
            pod: Some(PodLineage { names_its_node: running_pod::names_its_node(pod), template }),
        }
    }

    fn additions(&self, facts: &ClusterFacts) -> Vec<Addition> {
        let Some(PodLineage { names_its_node, template }) = &self.pod else { return Vec::new() };
        let mut all =
            additions::of_pod(&self.view, facts, template.as_ref().map(|(kind, _)| kind.as_str()));
        all.retain(|(_, path, _)| !(*names_its_node && path.key_at(1) == Some("nodeName")));
        all
    }

    pub fn origins(&self, facts: &ClusterFacts) -> Vec<FieldOrigin> {
        let row = |(field, value)| FieldOrigin {
            field,
            value,
            source: FieldSource::Owner,
            detail: None,
            edits: Vec::new(),
        };
        let mut rows: Vec<_> = fields(&self.view).map(row).collect();
        let mut view = self.view.clone();
        for (edit, at) in self.edits.iter().rev() {
            for FieldChange { field, before, after, is_item } in
                take_out(&mut view, &edit.path, &edit.change)
            {
                let after = after.map(String::from);
                let then = |row: &FieldOrigin| {
                    row.edits.last().map_or(&row.value, |later| &later.old).clone()
                };
                let place = rows.iter().position(|row| {
                    *row.field == *field && then(row) == after && !(is_item && after.is_none())
                });
                let place = place.unwrap_or_else(|| {
                    rows.push(row((field.into(), after)));
                    rows.len() - 1
                });
                let (policy, plugin) = (edit.policy.clone(), edit.plugin.clone());
                rows[place].source = FieldSource::Policy;
                rows[place].edits.push(OriginEdit {
                    policy,
                    plugin,
                    old: before.map(String::from),
                    at,
                });
            }
        }
        let template = self.pod.as_ref().and_then(|pod| pod.template.as_ref());
        let inherited: Option<Vec<_>> = template.map(|(_, template)| fields(template).collect());
        for row in rows.iter_mut().filter(|row| row.source == FieldSource::Owner) {
            if inherited
                .as_ref()
                .is_some_and(|all| !all.contains(&(row.field.clone(), row.value.clone())))
            {
                row.source = FieldSource::Other;
                row.detail = Some("not in its template: an older template, another webhook, or a policy with no trace".to_owned());
            }
        }
        // Kubernetes is credited only with rows that neither a policy nor the template accounts for.
        let open = if inherited.is_some() { FieldSource::Other } else { FieldSource::Owner };
        let of_pod = self.additions(facts).into_iter().map(|addition| (addition, open));
        for ((by, path, change), open) in of_pod.chain(
            additions::of_scheduler_name(&self.view).map(|addition| (addition, FieldSource::Owner)),
        ) {
            for FieldChange { field, after, .. } in take_out(&mut self.view.clone(), &path, &change)
            {
                let is_it = |row: &&mut FieldOrigin| {
                    row.source == open
                        && *row.field == *field
                        && row.value.as_deref() == after.as_deref()
                };
                if let Some(row) = rows.iter_mut().find(is_it) {
                    (row.source, row.detail) = (FieldSource::Kubernetes, Some(by.clone()));
                }
            }
        }
        rows.sort_by(|a, b| a.field.cmp(&b.field));
        rows
    }
}
