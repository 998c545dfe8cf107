//! The Pods and DaemonSets on a node, as node plugins see them.

use serde_json::{Value, json};

use crate::model::read;
use crate::model::types::{Resident, Toleration};
use crate::support::crypto::sha256;
use crate::workload::ownership::controller_of;

/// A bound Pod as a plugin sees it, with the name of its node.
pub fn resident(pod: &Value) -> Option<(&str, Resident)> {
    let (metadata, status) = (&pod["metadata"], &pod["status"]);
    let list = |key: &str| status[key].as_array().into_iter().flatten();
    let ready =
        list("conditions").find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
    let restarts: Vec<_> =
        list("containerStatuses").map(|container| &container["restartCount"]).collect();
    let incarnation = json!([metadata["uid"], ready["lastTransitionTime"], restarts]).to_string();
    let resident = Resident {
        namespace: metadata["namespace"].as_str().unwrap_or("default").to_owned(),
        name: metadata["name"].as_str()?.to_owned(),
        daemon_set: controller_of(pod)
            .filter(|(owner, _)| owner.kind == "DaemonSet")
            .map(|(owner, _)| owner.name),
        ready: ready["status"] == "True" && metadata["deletionTimestamp"].is_null(),
        incarnation: sha256(incarnation.as_bytes())[..12].to_owned(),
    };
    Some((pod["spec"]["nodeName"].as_str()?, resident))
}

/// A DaemonSet's entry in the map of their tolerations.
pub fn daemon_set(object: &Value) -> ((String, String), Vec<Toleration>) {
    let text = |key: &str, or: &str| object["metadata"][key].as_str().unwrap_or(or).to_owned();
    let tolerations =
        read::at(object, &["spec", "template", "spec", "tolerations"]).unwrap_or_default();
    ((text("namespace", "default"), text("name", "")), tolerations)
}
