//! What a pod template has that may decide where its pods run, and that podloom has no model of.

use serde_json::Value;

use super::attachments::items;
use crate::model::pod::view::{CONTAINER_LISTS, EDITABLE, READ_ONLY};

/// With those of a plugin's view, these are the fields of a pod spec that are modelled or have no say in scheduling.
const SPEC_FIELDS: [&str; 21] = [
    "activeDeadlineSeconds",
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "ephemeralContainers",
    "hostAliases",
    "hostUsers",
    "hostname",
    "hostnameOverride",
    "imagePullSecrets",
    "readinessGates",
    "restartPolicy",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
    "volumes",
    // It says who is asked before an eviction.
    "evictionResponders",
];
const KNATIVE_FIELDS: [&str; 4] =
    ["containerConcurrency", "idleTimeoutSeconds", "responseStartTimeoutSeconds", "timeoutSeconds"];
/// Every field inside an affinity, a spread constraint or a toleration.
const RULE_FIELDS: &str = "key operator value values effect tolerationSeconds weight preference nodeAffinity \
    podAffinity podAntiAffinity podAffinityTerm requiredDuringSchedulingIgnoredDuringExecution \
    preferredDuringSchedulingIgnoredDuringExecution nodeSelectorTerms matchExpressions matchFields labelSelector \
    topologyKey namespaces namespaceSelector matchLabelKeys mismatchLabelKeys maxSkew minDomains whenUnsatisfiable \
    nodeAffinityPolicy nodeTaintsPolicy";
const GANG_FIELDS: [&str; 2] = ["schedulingGroup", "workloadRef"];
/// Labels and annotations of the coscheduling plugin, Volcano and Kueue.
const GANG_KEYS: [&str; 4] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
    "kueue.x-k8s.io/pod-group-name",
];
/// Volumes that attach a disk with no claim, so that nothing says where the disk is.
const INLINE_DISKS: [&str; 9] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "fc",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Unmodelled {
    /// With the field, label or annotation that asks for it.
    Gang(&'static str),
    Field(Box<str>),
    InlineDisk(&'static str),
}

pub fn is_known_spec_field(key: &str) -> bool {
    is_pod_spec_field(key) && !GANG_FIELDS.contains(&key) || KNATIVE_FIELDS.contains(&key)
}

/// Whether a Pod's spec has this field in some Kubernetes that podloom knows of.
pub fn is_pod_spec_field(key: &str) -> bool {
    let lists = [&SPEC_FIELDS[..], &EDITABLE, &READ_ONLY, &CONTAINER_LISTS, &GANG_FIELDS];
    lists.iter().any(|all| all.contains(&key))
}

fn unknown_in_rules(value: &Value) -> Option<&str> {
    let Value::Object(fields) = value else { return items(value).find_map(unknown_in_rules) };
    let mut set = fields.iter().filter(|(key, value)| *key != "matchLabels" && !value.is_null());
    set.find_map(|(key, value)| match RULE_FIELDS.split(' ').any(|known| known == key) {
        true => unknown_in_rules(value),
        false => Some(key.as_str()),
    })
}

impl Unmodelled {
    /// The first such thing in a Pod or a template.
    pub fn of(pod: &Value) -> Option<Self> {
        let (spec, metadata) = (&pod["spec"], &pod["metadata"]);
        let mut places = [(spec, &GANG_FIELDS[..])]
            .into_iter()
            .chain(["labels", "annotations"].map(|part| (&metadata[part], &GANG_KEYS[..])));
        let first_set = |(place, keys): (&Value, &[&'static str])| {
            keys.iter().copied().find(|key| !place[key].is_null())
        };
        let field = |(key, value): (&String, &Value)| match key.as_str() {
            "affinity" | "tolerations" | "topologySpreadConstraints" => {
                unknown_in_rules(value).map(|inner| format!("{inner}` in `{key}").into())
            }
            _ => (!is_known_spec_field(key) && !value.is_null()).then(|| key.as_str().into()),
        };
        let disk = |volume| first_set((volume, &INLINE_DISKS));
        (places.find_map(first_set).map(Self::Gang))
            .or_else(|| spec.as_object()?.iter().find_map(field).map(Self::Field))
            .or_else(|| items(&spec["volumes"]).find_map(disk).map(Self::InlineDisk))
    }
}
