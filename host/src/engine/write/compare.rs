//! When two templates count as the same.

use serde_json::{Map, Value};

use crate::model::defaults;
use crate::model::edit::Path;
use crate::model::pod::view;
use crate::model::quantity::Quantity;
use crate::model::read::Read;
use crate::support::crypto::sha256;

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_object().is_some_and(Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}

/// Drops a field if nothing is in it down to `depth` levels. Only where that cannot change the meaning:
/// an empty `labelSelector` or `emptyDir` is not the same as none.
fn drop_blank(holder: &mut Value, key: &str, depth: usize) {
    let Some(field) = holder.get_mut(key) else { return };
    let inner: Vec<String> = field
        .as_object()
        .filter(|_| depth > 0)
        .into_iter()
        .flat_map(|map| map.keys().cloned())
        .collect();
    inner.iter().for_each(|key| drop_blank(field, key, depth - 1));
    if is_blank(field)
        && let Some(map) = holder.as_object_mut()
    {
        map.shift_remove(key);
    }
}

fn tidy_resources(holder: &mut Value) {
    drop_blank(holder, "resources", 1);
    for side in ["requests", "limits"] {
        let amounts = holder
            .get_mut("resources")
            .and_then(|resources| resources.get_mut(side))
            .and_then(Value::as_object_mut);
        for amount in amounts.into_iter().flat_map(Map::values_mut) {
            if let Ok(quantity) = Quantity::read(amount) {
                *amount = format!("{}m", quantity.millis()).into();
            }
        }
    }
}

/// A template without the differences that our own edits, their reversal, or the API server's way of
/// storing them can leave behind.
fn tidy(template: &Value) -> Value {
    let mut template = template.clone();
    drop_blank(&mut template, "metadata", 1);
    if let Some(spec) = template.get_mut("spec") {
        for key in view::EDITABLE {
            drop_blank(spec, key, if key == "affinity" { 2 } else { 0 });
        }
        if spec["schedulerName"] == defaults::SCHEDULER
            && let Some(map) = spec.as_object_mut()
        {
            map.shift_remove("schedulerName");
        }
        tidy_resources(spec);
        for list in view::CONTAINER_LISTS {
            if let Some(containers) = spec.get_mut(list).and_then(Value::as_array_mut) {
                containers.iter_mut().for_each(tidy_resources);
            }
        }
    }
    template.sort_all_objects();
    template
}

/// Identifies the templates at these paths.
pub fn digest(object: &Value, paths: &[Path]) -> String {
    let templates: Value =
        paths.iter().map(|path| path.get(object).map(tidy).unwrap_or_default()).collect();
    sha256(templates.to_string().as_bytes())[..16].to_owned()
}

fn sort_lists(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(sort_lists);
            items.sort_by_cached_key(Value::to_string);
        }
        Value::Object(map) => map.values_mut().for_each(sort_lists),
        _ => {}
    }
}

/// Whether two templates place their pods alike. The order of tolerations and the like is not worth a
/// restart.
pub fn same_scheduling(a: &Value, b: &Value) -> bool {
    let form = |template: &Value| {
        let mut view = tidy(&view::project(template));
        sort_lists(&mut view);
        view
    };
    // Normalizing is slow, and most templates that differ do so in the length of a list.
    let size = |template: &Value, key: &str| match &template["spec"][key] {
        Value::Array(items) => items.len(),
        Value::Object(entries) => entries.len(),
        _ => 0,
    };
    let differs_plainly = ["tolerations", "nodeSelector", "topologySpreadConstraints"]
        .iter()
        .any(|key| size(a, key) != size(b, key));
    !differs_plainly && (a == b || form(a) == form(b))
}
