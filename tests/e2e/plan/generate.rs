//! Small random clusters. Many share one control plane: each has its own nodes, namespaces and label keys.

use fastrand::Rng;

use crate::support::cluster::{Cluster, path_of};
use crate::support::*;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const API_SERVER_FLAGS: &str = "--enable-admission-plugins=ExtendedResourceToleration --disable-admission-plugins=ServiceAccount";

pub struct Case {
    pub name: String,
    pub rng: Rng,
    /// In the order in which they are to be created.
    pub objects: Vec<Value>,
    pub nodes: Vec<String>,
}

/// The same cases in every run, unless FUZZ_SEED asks for others.
pub fn seed(number: usize) -> u64 {
    std::env::var("FUZZ_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 32) + number as u64
}

/// What all cases share.
pub fn classes() -> Vec<Value> {
    documents(
        "
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 100, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: h
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {class: 'yes'}, tolerations: [{key: t1, operator: Exists}]}
",
    )
}

impl Case {
    pub fn new(name: String, seed: u64) -> Self {
        let mut case =
            Self { name, rng: Rng::with_seed(seed), objects: Vec::new(), nodes: Vec::new() };
        case.add_global("v1 Namespace", "CASE", "{metadata: {labels: {case: CASE}}}");
        case
    }

    pub fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    /// YAML in which CASE stands for the case's name.
    pub fn value(&self, text: &str) -> Value {
        yaml(&text.replace("CASE", &self.name).replace("REQUIRED", REQUIRED))
    }

    pub fn one_of(&mut self, options: &[&str]) -> Value {
        let text = self.pick(options);
        self.value(text)
    }

    pub fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.rng.usize(..=most)).map(|_| make(self)).collect()
    }

    /// `kind` is the API version and the kind.
    pub fn add_global(&mut self, kind: &str, name: &str, rest: &str) -> &mut Value {
        let (mut object, (version, kind)) = (self.value(rest), kind.split_once(' ').unwrap());
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        object["metadata"]["name"] = name.replace("CASE", &self.name).into();
        self.objects.push(object);
        self.objects.last_mut().unwrap()
    }

    pub fn add(&mut self, kind: &str, name: &str, rest: &str) -> &mut Value {
        let namespace = self.name.clone();
        let object = self.add_global(kind, name, rest);
        object["metadata"]["namespace"] = namespace.into();
        object
    }

    /// Its topology keys are `zone-CASE` and `host-CASE`.
    pub fn add_node(&mut self, labels: &str, room: Value) -> &mut Value {
        let name = format!("{}-n{}", self.name, self.nodes.len());
        let mut made = node(&name, "{}", "[]");
        made["metadata"]["labels"] =
            self.value(&format!("{{case: CASE, host-CASE: {name}, {labels}}}"));
        (made["status"]["capacity"], made["status"]["allocatable"]) = (room.clone(), room);
        self.nodes.push(name);
        self.objects.push(made);
        self.objects.last_mut().unwrap()
    }

    /// A Pod that is bound to one of the nodes.
    pub fn add_running_pod(&mut self, name: &str, resources: Value) -> &mut Value {
        let node = self.rng.choice(self.nodes.clone()).unwrap();
        let pod = self.add(
            "v1 Pod",
            name,
            "{spec: {terminationGracePeriodSeconds: 0, tolerations: [{operator: Exists}]}}",
        );
        pod["spec"]["containers"] = json!([{"name": "app", "image": "a", "resources": resources}]);
        pod["spec"]["nodeName"] = node.into();
        pod
    }

    /// A claim that is bound to a volume, which `volume` has more fields for.
    pub fn add_bound_claim(&mut self, claim: &str, mode: &str, volume: &str) {
        let sized = format!("accessModes: [{mode}], storageClassName: ''");
        let spec = format!(
            "{{spec: {{{sized}, capacity: {{storage: 1Gi}}, csi: {{driver: a.io, volumeHandle: CASE-{claim}}}, \
             claimRef: {{namespace: CASE, name: {claim}}}}}}}"
        );
        let more = self.value(volume);
        json_patch::merge(
            self.add_global("v1 PersistentVolume", &format!("CASE-{claim}"), &spec),
            &more,
        );
        let spec = format!(
            "{{spec: {{{sized}, volumeName: CASE-{claim}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
        );
        self.add("v1 PersistentVolumeClaim", claim, &spec);
    }

    pub fn in_zone(&mut self) -> String {
        let rule =
            format!("{{key: zone-CASE, operator: In, values: [{}]}}", self.pick(&["a", "b"]));
        format!(
            "{{spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{rule}]}}]}}}}}}}}"
        )
    }

    pub fn create_in(&self, cluster: &Cluster) {
        for object in &self.objects {
            if object["kind"] == "Node" {
                cluster.add_node(object);
                continue;
            }
            cluster.create(object);
            if !object["status"].is_null() {
                let status = json!({"status": object["status"]});
                cluster.write("PATCH", &format!("{}/status", path_of(object)), &status);
            }
        }
    }
}

/// Whether the controllers have seen every volume, bound every claim and counted for every quota.
pub fn is_accounted(cluster: &Cluster) -> bool {
    let is_settled = |claim: &Value| {
        claim["spec"]["volumeName"].is_null() || claim["status"]["phase"] == "Bound"
    };
    cluster.items("/api/v1/persistentvolumeclaims").iter().all(is_settled)
        && cluster
            .items("/api/v1/persistentvolumes")
            .iter()
            .all(|one| one["status"]["phase"] != "Pending")
        && cluster
            .items("/api/v1/resourcequotas")
            .iter()
            .all(|quota| quota["status"]["used"].is_object())
}
