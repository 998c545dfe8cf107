//! The part of a pod template that plugins work on. Everything else never enters an evaluation, so
//! it can neither leak nor change.

use serde_json::{Map, Value};

use crate::model::journal::is_reserved_annotation;

/// The pod spec fields that some grant reaches, apart from those of its containers.
pub const EDITABLE: [&str; 14] = [
    "runtimeClassName",
    "overhead",
    "tolerations",
    "nodeSelector",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "priority",
    "preemptionPolicy",
    "schedulerName",
    "schedulingGates",
    "resources",
    "resourceClaims",
    "terminationGracePeriodSeconds",
];
pub const READ_ONLY: [&str; 5] = ["nodeName", "os", "hostNetwork", "hostPID", "hostIPC"];
pub const HOST_NAMESPACES: [&str; 3] = ["hostNetwork", "hostPID", "hostIPC"];
pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
pub const CONTAINER_FIELDS: [&str; 5] =
    ["name", "image", "restartPolicy", "resources", "resizePolicy"];

/// Copies the entries of a mapping that `keep` gives a value for, and any other value as it is, so
/// that a read can report its wrong type.
fn pick(value: &Value, keep: impl Fn(&str, &Value) -> Option<Value>) -> Value {
    let Value::Object(map) = value else { return value.clone() };
    let kept = map.iter().filter_map(|(key, item)| keep(key, item).map(|v| (key.clone(), v)));
    kept.collect::<Map<_, _>>().into()
}

/// The view of a template or a Pod. It has the same shape, so a path means the same in both.
pub fn project(template: &Value) -> Value {
    let container = |c| pick(c, |key, item| CONTAINER_FIELDS.contains(&key).then(|| item.clone()));
    let annotations = |a| pick(a, |key, item| (!is_reserved_annotation(key)).then(|| item.clone()));
    let mut view = Map::new();
    if let Some(metadata) = template.get("metadata") {
        let mut kept = pick(metadata, |key, item| (key == "labels").then(|| item.clone()));
        if let Some(all) = metadata.get("annotations") {
            kept["annotations"] = annotations(all);
        }
        view.insert("metadata".to_owned(), kept);
    }
    if let Some(spec) = template.get("spec") {
        let mut kept = pick(spec, |key, item| {
            (EDITABLE.contains(&key) || READ_ONLY.contains(&key)).then(|| item.clone())
        });
        for key in CONTAINER_LISTS {
            match spec.get(key) {
                Some(Value::Array(list)) => kept[key] = list.iter().map(container).collect(),
                Some(other) => kept[key] = other.clone(),
                None => {}
            }
        }
        view.insert("spec".to_owned(), kept);
    }
    view.into()
}

/// Carries what changed between two views into the template that `before` was projected from.
pub fn write_back(template: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    match (template, before, after) {
        (Value::Object(target), Value::Object(before), Value::Object(after)) => {
            for (key, old) in before.iter().filter(|(key, _)| !after.contains_key(*key)) {
                // The template may hold more here than the view did, such as a Pod's name.
                let rest = target.get_mut(key).filter(|rest| rest.is_object() && *rest != old);
                let survives = rest.is_some_and(|rest| {
                    write_back(rest, old, &Value::Object(Map::new()));
                    rest.as_object().is_some_and(|rest| !rest.is_empty())
                });
                target.retain(|name, _| survives || name != key);
            }
            for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
                let empty = Value::Object(Map::new());
                let slot = target.entry(key.as_str()).or_insert(Value::Null);
                write_back_into(slot, before.get(key).unwrap_or(&empty), new);
            }
        }
        (Value::Array(target), Value::Array(before), Value::Array(after))
            if target != before && before.len() == after.len() =>
        {
            for (slot, (old, new)) in target.iter_mut().zip(before.iter().zip(after)) {
                write_back(slot, old, new);
            }
        }
        (target, _, after) => *target = after.clone(),
    }
}

fn write_back_into(slot: &mut Value, before: &Value, after: &Value) {
    if slot.is_null() {
        *slot = after.clone();
    } else {
        write_back(slot, before, after);
    }
}
