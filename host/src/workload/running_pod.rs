//! A stored Pod, less what has happened to it since it was admitted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use super::attachments::items;
use super::diagnosis::Diagnosis;
use crate::model::edit::{Change, Path};
use crate::model::pod::details::PodDetails;
use crate::model::pod::view;

/// On a Pod that the webhook has edited.
pub const TRACE_ANNOTATION: &str = "podloom.dev/trace";
/// Network plugins note each Pod's addresses under these.
const NETWORK_ANNOTATIONS: [&str; 3] =
    ["cni.projectcalico.org/", "k8s.v1.cni.cncf.io/network-status", "k8s.ovn.org/"];

/// Whether its creator set `nodeName`. The scheduler's binding leaves no entry among the managed fields.
pub fn names_its_node(pod: &Value) -> bool {
    items(&pod["metadata"]["managedFields"])
        .any(|entry| !entry["fieldsV1"]["f:spec"]["f:nodeName"].is_null())
}

/// The API server turns a rule's `matchLabelKeys` into parts of its selector.
fn unmerge_label_keys(value: &mut Value) {
    let keys = items(&value["matchLabelKeys"]).chain(items(&value["mismatchLabelKeys"]));
    let keys: Vec<_> = keys.cloned().collect();
    let path = Path::of(&["labelSelector", "matchExpressions"]);
    if let Some(rules) = path.get(value).filter(|_| !keys.is_empty()) {
        let own: Vec<_> =
            items(rules).filter(|rule| !keys.contains(&rule["key"])).cloned().collect();
        Change::Set { old: None, new: (!own.is_empty()).then(|| own.into()) }.apply(&path, value);
    }
    match value {
        Value::Array(all) => all.iter_mut().for_each(unmerge_label_keys),
        Value::Object(all) => all.values_mut().for_each(unmerge_label_keys),
        _ => {}
    }
}

/// The Pod's view with its details, as admission left it. It is the same for all replicas.
pub fn as_admitted(pod: &Value) -> Value {
    let mut admitted = view::project(pod);
    PodDetails::of(pod).add_to(&mut admitted);
    if let Some(spec) = admitted.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, _| key != "nodeName" || names_its_node(pod));
        let rules = spec
            .iter_mut()
            .filter(|(key, _)| matches!(key.as_str(), "affinity" | "topologySpreadConstraints"));
        rules.for_each(|(_, rules)| unmerge_label_keys(rules));
    }
    if let Some(annotations) =
        admitted.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut)
    {
        annotations
            .retain(|key, _| !NETWORK_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
    }
    admitted
}

/// Whether it is marked as one that autoscalers must not disrupt.
pub fn is_protected(pod: &Value) -> bool {
    let annotations = &pod["metadata"]["annotations"];
    annotations["karpenter.sh/do-not-disrupt"] == "true"
        || annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
}

pub fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|one| one["type"] == "Ready" && one["status"] == "True")
}

/// Whether it is neither done nor on its way out.
pub fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && pod["status"]["phase"] != "Succeeded"
        && pod["status"]["phase"] != "Failed"
}

pub fn created(object: &Value) -> Timestamp {
    object["metadata"]["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse().ok())
        .unwrap_or_default()
}

/// Of the name of a StatefulSet's revision.
pub fn revision_hash(name: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name) as u32
}

/// What has become of a live Pod since it was admitted.
#[derive(Clone, Debug, PartialEq)]
pub struct PodState {
    pub uid: Uuid,
    pub created: Timestamp,
    pub is_ready: bool,
    pub is_protected: bool,
    /// Of the container that has had the most.
    pub restarts: u32,
    pub revision: u32,
    pub trouble: Option<Box<Diagnosis>>,
}

impl PodState {
    /// `None` if its uid is not one that the API server gives.
    pub fn of(pod: &Value) -> Option<Self> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let containers =
            items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let restarts = containers.filter_map(|container| container["restartCount"].as_u64()).max();
        Some(Self {
            uid: metadata["uid"].as_str()?.parse().ok()?,
            created: created(pod),
            is_ready: is_ready(pod),
            is_protected: is_protected(pod),
            restarts: restarts.unwrap_or(0).try_into().unwrap_or(u32::MAX),
            revision: revision_hash(
                metadata["labels"]["controller-revision-hash"].as_str().unwrap_or(""),
            ),
            trouble: Diagnosis::of_pod(pod, "").map(Box::new),
        })
    }
}
