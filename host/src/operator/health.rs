//! What the controller keeps of a workload, and how far its rollout has come.

use serde_json::{Value, json};

use crate::chain::Workload;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::view;
use crate::policy::kinds;
use crate::record::Record;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Rolled out, or of a sort that does not roll out by itself.
    Settled,
    Rolling(String),
    /// Its own controller has given up.
    Failed(String),
}

/// An object of the same shape with only what an evaluation reads.
pub fn condensed(mut object: Value) -> Value {
    let own = Workload::of(&object);
    let path = kinds::built_in(own.api_version, own.kind).map(|kind| Path::of(kind.template));
    let Some(path) = path.filter(|path| !path.0.is_empty()) else {
        object["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("managedFields"));
        return object;
    };
    let mut small = json!({"apiVersion": own.api_version, "kind": own.kind});
    let kept = [
        ("metadata", &["name", "namespace", "uid", "ownerReferences"][..]),
        ("spec", &["replicas", "parallelism", "selector", "paused", "updateStrategy"]),
        ("status", &["desiredNumberScheduled"]),
    ];
    for (part, keys) in kept {
        keys.iter()
            .filter_map(|key| Some((key, object[part].get(key)?)))
            .for_each(|(key, value)| small[part][key] = value.clone());
    }
    if let Some(record) = Record::pared(&object, &path) {
        small["metadata"]["annotations"][RECORD_ANNOTATION] = record.into();
    }
    if let Some(template) = path.get(&object) {
        path.make(&mut small).into_iter().for_each(|slot| *slot = view::project(template));
    }
    small
}

/// How many pods a template change replaces, or `None` for all of them.
pub fn restarting_pods(object: &Value) -> Option<u64> {
    let (own, spec) = (Workload::of(object), &object["spec"]);
    let rolls = matches!(own.kind, "Deployment" | "StatefulSet" | "DaemonSet")
        || kinds::built_in(own.api_version, own.kind).is_none();
    if !rolls || spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" {
        return Some(0);
    }
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64()?;
    Some(spec["replicas"].as_u64().unwrap_or(1).saturating_sub(partition))
}

impl Health {
    pub fn of(object: &Value) -> Self {
        let restarting = restarting_pods(object);
        if restarting == Some(0) {
            return Self::Settled;
        }
        let status = &object["status"];
        let number = |key: &str| status[key].as_u64().unwrap_or(0);
        if Some(number("observedGeneration")) < object["metadata"]["generation"].as_u64() {
            return Self::Rolling("its controller has not seen the change".to_owned());
        }
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
        let (wanted, present, updated, available) = match object["kind"].as_str() {
            Some("DaemonSet") => {
                let wanted = number("desiredNumberScheduled");
                (wanted, wanted, number("updatedNumberScheduled"), number("numberAvailable"))
            }
            _ => (
                replicas,
                number("replicas"),
                number("updatedReplicas"),
                number("availableReplicas"),
            ),
        };
        if updated >= restarting.unwrap_or(wanted) && available >= wanted && present <= wanted {
            return Self::Settled;
        }
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let text = |condition: &Value| condition["message"].as_str().unwrap_or("").to_owned();
        let refusal = conditions
            .clone()
            .find(|own| own["type"] == "ReplicaFailure" && own["status"] == "True");
        let counts = format!(
            "it wants {wanted} and has {updated} updated and {} old, of which {available} available",
            present.saturating_sub(updated)
        );
        let detail = refusal.map_or(counts, text);
        match conditions.find(|own| own["reason"] == "ProgressDeadlineExceeded") {
            Some(_) => Self::Failed(format!("it passed its progress deadline: {detail}")),
            None => Self::Rolling(detail),
        }
    }
}
