//! What `plan` and the controller keep of a stored workload.

use serde_json::{Value, json};

use super::record::Record;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::details::WorkloadMetadata;
use crate::model::pod::view;
use crate::workload::{ObjectView, kinds};

/// An object of the same shape with only what an evaluation reads.
pub fn condensed(mut object: Value) -> Value {
    let workload = ObjectView::of(&object);
    let path =
        kinds::built_in(workload.api_version, workload.kind).map(|kind| Path::of(kind.template));
    let Some(path) = path.filter(|path| !path.0.is_empty()) else {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.shift_remove("managedFields");
        }
        return object;
    };
    let mut small = json!({"apiVersion": workload.api_version, "kind": workload.kind});
    let kept = [
        ("metadata", &["name", "namespace", "uid", "ownerReferences"][..]),
        ("spec", &["replicas", "parallelism", "selector", "paused", "updateStrategy"]),
        ("status", &["desiredNumberScheduled"]),
    ];
    for (part, keys) in kept {
        for key in keys {
            if let Some(value) = object[part].get(key) {
                small[part][key] = value.clone();
            }
        }
    }
    json_patch::merge(&mut small["metadata"], &WorkloadMetadata::of(&object).to_json());
    if let Some(record) = Record::pared(&object, &path) {
        small["metadata"]["annotations"][RECORD_ANNOTATION] = record.into();
    }
    if let Some(template) = path.get(&object)
        && let Some(slot) = path.make(&mut small)
    {
        *slot = view::project(template);
        workload.details(workload.kind, template).add_to(slot);
    }
    small
}
