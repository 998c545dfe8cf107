//! The change to a pod that would take one obstacle out of its way.

use serde_json::Value;

use super::field_changes::{FieldChange, field_changes, summary};
use crate::engine::fit::Obstacle;
use crate::model::edit::{Change, Path, Step};
use crate::model::journal::json;
use crate::model::pod::view::CONTAINER_LISTS;
use crate::model::pod::{NODE_TERMS, REQUIRED};
use crate::snapshot::CORDON;
use crate::workload::attachments::items;

/// No advice has more.
pub const MAX_CHANGES: usize = 3;
const USUAL_COST: u32 = 2;

#[derive(Clone)]
pub struct Remedy {
    pub text: String,
    /// For a request that is to be lowered, whose amount depends on the nodes that this opens.
    pub lowers: Option<String>,
    /// A taint is most often there for a reason, so tolerating one counts for more than other changes.
    pub cost: u32,
}

fn set(view: &mut Value, path: &Path, new: Option<Value>) {
    Change::Set { old: None, new }.apply(path, view);
}

fn drop_rules(view: &mut Value, path: &Path, topology_key: &str) {
    let kept = path
        .get(view)
        .into_iter()
        .flat_map(items)
        .filter(|rule| rule["topologyKey"] != topology_key);
    let kept: Vec<_> = kept.cloned().collect();
    set(view, path, (!kept.is_empty()).then(|| kept.into()));
}

fn drop_requests(view: &mut Value, resource: &str) {
    let of_list = |list| {
        (0..items(&view["spec"][list]).count())
            .map(move |index| Path::of(&["spec", list]).then(Step::Index(index)))
    };
    let holders: Vec<_> =
        CONTAINER_LISTS.into_iter().flat_map(of_list).chain([Path::of(&["spec"])]).collect();
    for (holder, side) in
        holders.iter().flat_map(|holder| [(holder, "requests"), (holder, "limits")])
    {
        if let Some(amounts) =
            holder.clone().key("resources").key(side).get(view).and_then(Value::as_object)
        {
            let mut rest = amounts.clone();
            rest.shift_remove(resource);
            set(view, &holder.clone().key("resources").key(side), Some(rest.into()));
        }
    }
}

pub fn taking_back(view: &Value, unedited: &Value) -> Remedy {
    Remedy {
        text: format!("take that edit back ({})", summary([(view, unedited)])),
        lowers: None,
        cost: USUAL_COST,
    }
}

/// Whether going from `view` to `changed` takes away only values that `owners` has too, which no policy has set.
pub fn overrules(owners: &Value, view: &Value, changed: &Value) -> bool {
    let (edits, changes) = (field_changes(owners, view), field_changes(view, changed));
    let is_of_edit = |change: &FieldChange| {
        edits.iter().any(|edit| edit.field == change.field && edit.after == change.before)
    };
    changes.iter().any(|change| change.before.is_some()) && !changes.iter().any(is_of_edit)
}

/// A label that looks misspelt can be corrected, or removed like any other.
pub fn readings(obstacle: &Obstacle) -> Vec<Obstacle> {
    let mut all = vec![obstacle.clone()];
    if let Obstacle::Label { key, value, near: Some(_) } = obstacle {
        all.push(Obstacle::Label { key: key.clone(), value: value.clone(), near: None });
    }
    all
}

/// Makes the change in the view. `None` where no change to the pod would help.
pub fn apply(obstacle: &Obstacle, view: &mut Value) -> Option<Remedy> {
    let label = |key: &String| Path::of(&["spec", "nodeSelector"]).key(key.clone());
    let pod_rules = |kind| Path::of(&["spec", "affinity", kind, REQUIRED]);
    let spread = Path::of(&["spec", "topologySpreadConstraints"]);
    let (mut lowers, mut cost) = (None, USUAL_COST);
    let text = match obstacle {
        Obstacle::Label { key, near: Some((near_key, value)), .. } if key == near_key => {
            set(view, &label(key), Some(value.as_str().into()));
            cost = 1;
            format!("set nodeSelector.{key} to {value}")
        }
        Obstacle::Label { key, value, .. } => {
            set(view, &label(key), None);
            format!("remove {key}={value} from its nodeSelector")
        }
        // A DaemonSet's Pod is for its one node.
        Obstacle::NodeAffinity(terms)
            if terms.iter().flatten().all(|(rule, _)| rule.key != "metadata.name") =>
        {
            set(view, &Path::of(&NODE_TERMS[..4]), None);
            "remove its required node affinity".to_owned()
        }
        Obstacle::NodeName(_) => {
            set(view, &Path::of(&["spec", "nodeName"]), None);
            "remove its nodeName".to_owned()
        }
        Obstacle::Taint(taint) => {
            Change::Add(json(&taint.toleration())).apply(&Path::of(&["spec", "tolerations"]), view);
            cost = if taint.key.contains("kubernetes.io/") { 5 } else { 3 };
            match &taint.key {
                key if key == CORDON => "uncordon a node".to_owned(),
                key if key.starts_with("node.kubernetes.io/") => {
                    format!("repair a node that has the taint {taint}")
                }
                _ => format!("tolerate {taint}"),
            }
        }
        Obstacle::TooSmall { resource, .. } | Obstacle::NoRoom { resource, .. }
            if resource != "pods" =>
        {
            drop_requests(view, resource);
            lowers = Some(resource.clone());
            format!("lower its {resource} request")
        }
        Obstacle::Spread(key) => {
            drop_rules(view, &spread, key);
            format!("make its spread over {key} ScheduleAnyway")
        }
        Obstacle::TopologyKey { key, .. } => {
            [spread, pod_rules("podAffinity")].iter().for_each(|path| drop_rules(view, path, key));
            format!("remove its rules on the topology key {key}")
        }
        Obstacle::Affinity(key) => {
            drop_rules(view, &pod_rules("podAffinity"), key);
            format!("make its pod affinity on {key} preferred")
        }
        Obstacle::AntiAffinity(key) => {
            drop_rules(view, &pod_rules("podAntiAffinity"), key);
            format!("make its pod anti-affinity on {key} preferred")
        }
        _ => return None,
    };
    Some(Remedy { text, lowers, cost })
}
