//! The fields that the variables have.

/// In a path, any item of a list.
pub const ITEM: &str = "[*]";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const METADATA: [&str; 3] = ["name", "labels", "annotations"];
/// Those of a pod's `spec` that a policy can read.
pub const SPEC_FIELDS: [&str; 19] = [
    "containers",
    "initContainers",
    "resources",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "runtimeClassName",
    "priorityClassName",
    "schedulerName",
    "schedulingGates",
    "nodeName",
    "os",
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "volumes",
    "serviceAccountName",
    "resourceClaims",
];
/// A volume has its name, and one of the others as its type.
const VOLUME_FIELDS: [&str; 31] = [
    "name",
    "emptyDir",
    "persistentVolumeClaim",
    "ephemeral",
    "hostPath",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "csi",
    "image",
    "nfs",
    "iscsi",
    "fc",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "gitRepo",
    "glusterfs",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];
const SPREAD_FIELDS: [&str; 8] = [
    "topologyKey",
    "maxSkew",
    "whenUnsatisfiable",
    "labelSelector",
    "minDomains",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
    "matchLabelKeys",
];
const POD_TERM_FIELDS: [&str; 6] = [
    "topologyKey",
    "labelSelector",
    "namespaces",
    "namespaceSelector",
    "matchLabelKeys",
    "mismatchLabelKeys",
];
const NODE_INFO_FIELDS: [&str; 11] = [
    "architecture",
    "operatingSystem",
    "osImage",
    "kernelVersion",
    "kubeletVersion",
    "kubeProxyVersion",
    "containerRuntimeVersion",
    "bootID",
    "machineID",
    "systemUUID",
    "swap",
];

type Keys = Option<&'static [&'static str]>;

/// What an expression is about, which decides its variables.
#[derive(Clone, Copy, PartialEq)]
pub enum ExpressionSubject {
    Pod,
    Node,
    /// A workload of a custom kind, whose health is in question.
    Object,
}

/// A path as it would be written.
pub fn spell(path: &[String]) -> String {
    let step = |(place, key): (usize, &String)| match place {
        0 => key.clone(),
        _ if key == ITEM => key.clone(),
        _ if key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => format!(".{key}"),
        _ => format!("['{key}']"),
    };
    path.iter().enumerate().map(step).collect()
}

/// The keys of the variables and of their upper parts, which are put together from several sources.
pub fn known_keys(kind: ExpressionSubject, path: &[&str]) -> Keys {
    Some(match (kind, path) {
        (ExpressionSubject::Pod, []) => &[
            "workload",
            "pod",
            "namespaceObject",
            "requests",
            "limits",
            "replicas",
            "platforms",
            "lookups",
        ],
        (ExpressionSubject::Node, []) => &["node", "lookups"],
        (ExpressionSubject::Object, []) => &["object"],
        (_, ["workload"]) => &["apiVersion", "kind", "metadata"],
        (_, ["workload", "metadata"]) => &["name", "namespace", "labels", "annotations"],
        (_, ["pod"]) => &["metadata", "spec"],
        (_, ["pod", "metadata"]) => &METADATA[1..],
        (_, ["pod", "spec"]) => &SPEC_FIELDS,
        (_, ["namespaceObject"]) => &["metadata"],
        (_, ["namespaceObject" | "node", "metadata"]) => &METADATA,
        (_, ["node"]) => &["metadata", "spec", "status"],
        (_, ["node", "spec"]) => &["taints", "unschedulable", "providerID"],
        (_, ["node", "status"]) => &["conditions", "allocatable", "nodeInfo"],
        _ => return None,
    })
}

/// The fields that a value can have, unless its keys are free, as those of labels are.
pub fn fields_at(kind: ExpressionSubject, path: &[&str]) -> Keys {
    match path {
        ["pod", "spec", below @ ..] if !below.is_empty() => in_pod_spec(below),
        ["node", "spec", "taints", ITEM] => Some(&["key", "value", "effect", "timeAdded"]),
        ["node", "status", "conditions", ITEM] => Some(&[
            "type",
            "status",
            "reason",
            "message",
            "lastHeartbeatTime",
            "lastTransitionTime",
        ]),
        ["node", "status", "nodeInfo"] => Some(&NODE_INFO_FIELDS),
        _ => known_keys(kind, path),
    }
}

fn in_pod_spec(path: &[&str]) -> Keys {
    Some(match path {
        ["containers" | "initContainers", ITEM] => {
            &["name", "image", "restartPolicy", "resources", "ports"]
        }
        ["resources"] | ["containers" | "initContainers", ITEM, "resources"] => {
            &["requests", "limits"]
        }
        [_, ITEM, "ports", ITEM] => &["containerPort", "protocol", "name", "hostPort", "hostIP"],
        ["volumes", ITEM] => &VOLUME_FIELDS,
        ["volumes", ITEM, kind] if *kind != "name" => &[],
        ["tolerations", ITEM] => &["key", "operator", "value", "effect", "tolerationSeconds"],
        ["os"] | ["schedulingGates", ITEM] => &["name"],
        ["resourceClaims", ITEM] => &["name", "resourceClaimName", "resourceClaimTemplateName"],
        ["topologySpreadConstraints", ITEM] => &SPREAD_FIELDS,
        ["affinity"] => &["nodeAffinity", "podAffinity", "podAntiAffinity"],
        ["affinity", _] => &[REQUIRED, PREFERRED],
        ["affinity", "nodeAffinity", REQUIRED] => &["nodeSelectorTerms"],
        ["affinity", "nodeAffinity", PREFERRED, ITEM] => &["weight", "preference"],
        ["affinity", _, PREFERRED, ITEM] => &["weight", "podAffinityTerm"],
        ["affinity", _, REQUIRED, ITEM] | [.., ITEM, "podAffinityTerm"] => &POD_TERM_FIELDS,
        [.., "nodeSelectorTerms", ITEM] | [.., ITEM, "preference"] => {
            &["matchExpressions", "matchFields"]
        }
        [_, _, .., "labelSelector" | "namespaceSelector"] => &["matchLabels", "matchExpressions"],
        [.., "matchExpressions" | "matchFields", ITEM] => &["key", "operator", "values"],
        _ => return None,
    })
}
