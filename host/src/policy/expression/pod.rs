//! The variable `pod`. It has the API server's defaults and none of its additions, so that a template and the
//! Pods that are made from it read alike.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::model::pod::PodContext;
use crate::model::pod::details::DETAIL_FIELDS;
use crate::model::pod::view::CONTAINER_LISTS;
use crate::model::read::{self, Read};
use crate::model::totals::Totals;
use crate::model::types::{Resources, Toleration};
use crate::model::{defaults, pod_labels};
use crate::workload::running_pod::TRACE_ANNOTATION;

/// Whether a field of the spec needs `PodContext::details`, which is filled only if some policy reads it.
pub fn needs_details(field: &str) -> bool {
    DETAIL_FIELDS.contains(&field) || CONTAINER_LISTS.contains(&field)
}

/// Null if it is absent.
pub fn field<'v>(holder: &'v Value, key: &str) -> &'v Value {
    holder.as_object().and_then(|entries| read::entry(entries, key)).unwrap_or(&Value::Null)
}

/// As the API server would store it: a false or an empty field is absent, unless it is one that is always present.
pub fn field_or_empty<'v>(holder: &'v Value, key: &str) -> Option<Cow<'v, Value>> {
    let is_blank = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        other => other.is_null() || *other == false || other == "",
    };
    match (field(holder, key), key) {
        (value, _) if !is_blank(value) => Some(Cow::Borrowed(value)),
        (_, "labels" | "annotations" | "allocatable") => Some(Cow::Owned(json!({}))),
        (_, "containers" | "tolerations" | "taints" | "conditions") => Some(Cow::Owned(json!([]))),
        _ => None,
    }
}

/// `sought` is the one entry that will be read, if that is known. The others then need no copy.
pub fn metadata_field<'v>(
    view: &'v Value,
    key: &str,
    sought: Option<&String>,
) -> Option<Cow<'v, Value>> {
    let mut entries = field_or_empty(field(view, "metadata"), key)?;
    let is_added = |key: &String| {
        pod_labels::OF_CONTROLLERS.contains(&key.as_str()) || key == TRACE_ANNOTATION
    };
    if sought.is_none_or(is_added)
        && entries.as_object().is_some_and(|entries| entries.keys().any(is_added))
    {
        entries.to_mut().as_object_mut()?.retain(|key, _| !is_added(key));
    }
    Some(entries)
}

/// A limit with no request is its own request, and amounts are spelt in one way.
fn container(container: &Value, context: &PodContext) -> Value {
    let mut shown = container.clone();
    if let Ok(mut resources) = read::at::<Resources>(container, &["resources"])
        && shown.is_object()
    {
        resources.requests =
            resources.limits.clone().into_iter().chain(resources.requests).collect();
        shown["resources"] = stated(&resources);
        context.details.add_ports(&mut shown);
    }
    shown
}

fn stated(resources: &Resources) -> Value {
    let sides = [("requests", &resources.requests), ("limits", &resources.limits)];
    sides
        .into_iter()
        .filter(|(_, amounts)| !amounts.is_empty())
        .map(|(side, amounts)| (side, json!(amounts)))
        .collect()
}

fn own_tolerations(view: &Value, context: &PodContext) -> Value {
    let containers = std::cell::LazyCell::new(|| read::containers(view).unwrap_or_default());
    let is_daemon_set = context.workload.kind == "DaemonSet";
    let is_own = |entry: &&Value| {
        Toleration::read(entry)
            .is_ok_and(|one| !defaults::may_be_added(&one, is_daemon_set, &containers))
    };
    view["spec"]["tolerations"].as_array().into_iter().flatten().filter(is_own).cloned().collect()
}

/// Without required node affinity, which the DaemonSet controller replaces to pin each Pod to its node.
fn own_affinity(affinity: &Value) -> Option<Value> {
    let mut own = affinity.as_object()?.clone();
    if let Some(nodes) = own.get_mut("nodeAffinity").and_then(Value::as_object_mut) {
        nodes.retain(|strength, _| !strength.starts_with("required"));
    }
    own.retain(|_, branch| *branch != json!({}));
    (!own.is_empty()).then(|| own.into())
}

pub fn spec_field<'v>(view: &'v Value, context: &PodContext, key: &str) -> Option<Cow<'v, Value>> {
    let field = field_or_empty(field(view, "spec"), key);
    let is_default_class = |name: &Value| {
        name.as_str().and_then(|name| context.cluster.priority_classes.get(name)) == Some(&true)
    };
    Some(Cow::Owned(match key {
        "containers" | "initContainers" => {
            field?.as_array()?.iter().map(|one| container(one, context)).collect()
        }
        "resources" => stated(&Resources::read(&*field?).ok()?),
        "tolerations" => own_tolerations(view, context),
        "affinity" if context.workload.kind == "DaemonSet" => own_affinity(&*field?)?,
        "schedulerName" if field.is_none() => defaults::SCHEDULER.into(),
        "priorityClassName" => return field.filter(|name| !is_default_class(name)),
        _ if DETAIL_FIELDS.contains(&key) => context.details.field(key),
        _ => return field,
    }))
}

/// Without a RuntimeClass's overhead.
pub fn amounts<'v>(view: &'v Value, context: &PodContext) -> Result<Totals<'v>, String> {
    Totals::read(view, !context.cluster.drops_pod_resources).map_err(|error| error.to_string())
}
