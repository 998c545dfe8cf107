//! Takes objects from one control plane and puts them into another. They go straight into etcd, as in
//! a restore from backup, because the API server would reset their uids, generations, ages and status.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::cluster::Cluster;
use crate::support::*;

const KINDS: &str = "runtimeclasses,priorityclasses,nodes,schedulingpolicies,nodepolicies,deployments,\
    statefulsets,daemonsets,replicasets,replicationcontrollers,controllerrevisions,cronjobs,jobs,\
    podtemplates,pods";

/// `KIND/NAME`.
pub fn id(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|v| v.as_str().unwrap());
    format!("{kind}/{name}")
}

/// What is cluster-wide or in the default namespace, less what every cluster starts with.
pub fn dump(cluster: &Cluster) -> Vec<Value> {
    let list = cluster.kubectl(&format!("get {KINDS} -o json --show-managed-fields")).run().json();
    let mut objects = list["items"].as_array().unwrap().clone();
    objects.retain(|object| !id(object).starts_with("PriorityClass/system-"));
    for object in &mut objects {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.shift_remove("resourceVersion");
        // Half of the bytes, on objects that podloom never edits.
        if metadata.contains_key("ownerReferences") {
            metadata.shift_remove("managedFields");
        }
    }
    objects
}

fn key(object: &Value) -> String {
    let folder = match object["kind"].as_str().unwrap() {
        "Node" => "minions".to_owned(),
        "ReplicationController" => "controllers".to_owned(),
        "SchedulingPolicy" => "podloom.dev/schedulingpolicies".to_owned(),
        "NodePolicy" => "podloom.dev/nodepolicies".to_owned(),
        "CustomResourceDefinition" => "apiextensions.k8s.io/customresourcedefinitions".to_owned(),
        class if class.ends_with("Class") => class.to_lowercase() + "es",
        kind => kind.to_lowercase() + "s",
    };
    let names = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
    names.into_iter().flatten().fold(format!("/registry/{folder}"), |key, name| key + "/" + name)
}

/// One transaction, so that the garbage collector never sees an object without its owner.
pub fn restore(cluster: &Cluster, objects: &[Value]) {
    let command = cluster.scratch.read("cluster/etcd.command");
    let url =
        command.split('\0').find_map(|arg| arg.strip_prefix("--listen-client-urls=")).unwrap();
    let put = |object: &Value| {
        let [key, value] =
            [key(object), object.to_string()].map(|text| BASE64_STANDARD.encode(text));
        json!({"requestPut": {"key": key, "value": value}})
    };
    let transaction = json!({"success": objects.iter().map(put).collect::<Vec<_>>()});
    let (status, body) =
        http::send("POST", &format!("{url}/v3/kv/txn"), &[], transaction.to_string());
    assert_eq!(status, 200, "{body}");
}
