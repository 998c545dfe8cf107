//! Runs a release's operator and chart on a real control plane, and keeps what they leave there.

use super::facts::Facts;
use super::{Release, etcd, interface};
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

pub const EVICTION: &str = "--set eviction.enabled=true";

/// A Deployment for the policy that is named `group`.
pub fn member(group: &str, name: &str) -> Value {
    let mut deployment = workload("Deployment", name, "{nodeSelector: {workers: 'yes'}}");
    deployment["spec"]["template"]["metadata"]["labels"]["group"] = group.into();
    deployment
}

/// Registers a node that the gate selects.
pub fn join(cluster: &Cluster, name: &str) {
    let mut node = node(name, "{pool: gpu}", "[]");
    node["status"]["nodeInfo"]["bootID"] = "first".into();
    cluster.write("POST", "nodes", &node);
}

/// Reports the gate's prerequisite. Only a new `year` makes it a new report.
pub fn report_driver(cluster: &Cluster, name: &str, year: u32) {
    let time = format!("{year}-01-01T00:00:00Z");
    let driver = json!({"type": "DriverReady", "status": "True", "lastTransitionTime": time, "lastHeartbeatTime": time});
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, driver]}});
    cluster.write("PATCH", &format!("nodes/{name}/status"), &status);
}

pub fn is_gated(cluster: &Cluster, name: &str) -> bool {
    let node = cluster.get(&format!("nodes/{name}"));
    node["spec"]["taints"].as_array().into_iter().flatten().any(|taint| taint["key"] == "gate")
}

/// The workloads that hold a policy's slots.
pub fn in_flight(status: &Value) -> Vec<String> {
    let slots = status["inFlight"].as_array().into_iter().flatten();
    slots.map(|slot| slot["workload"].as_str().unwrap().to_owned()).collect()
}

/// Sends reviews with several outcomes, and reads the metrics.
pub fn metrics(cluster: &Cluster, operator: &Operator) -> Facts {
    let probe = |group, field: &str, value: &str| {
        let mut deployment = member(group, "probe");
        deployment["spec"]["template"]["spec"][field] = value.into();
        cluster.request("POST", "deployments?dryRun=All", &deployment).0
    };
    // With its own class, the first plugin has nothing to change.
    assert_eq!(probe("settled", "runtimeClassName", "gvisor"), 201);
    assert_eq!(probe("audited", "runtimeClassName", "gvisor"), 201);
    assert_ne!(probe("settled", "nodeName", "general"), 201);
    interface::metrics(&operator.replicas[0].get("/metrics").1)
}

fn gate_nodes(cluster: &Cluster) {
    for name in ["waiting", "serving", "rebooted"] {
        join(cluster, name);
        assert!(is_gated(cluster, name));
    }
    for name in ["serving", "rebooted"] {
        report_driver(cluster, name, 2020);
        eventually(false, || is_gated(cluster, name));
    }
    // Its condition stays True. Only the gate's annotation tells that the report is from before the boot.
    cluster.patch("nodes/rebooted/status", "{status: {nodeInfo: {bootID: second}}}");
    eventually(json!(2), || cluster.get("nodepolicies/gate")["status"]["gated"].clone());
}

/// The reason of the condition Progressing.
pub fn phase(operator: &Operator, policy: &str) -> String {
    operator.condition(policy, "Progressing").split([' ', ':']).nth(1).unwrap().to_owned()
}

fn steer(cluster: &Cluster, operator: &Operator, binary: &str) {
    let phases = || ["awaiting", "approved", "evicted"].map(|name| phase(operator, name));
    cluster.until(["AwaitingApproval", "AwaitingApproval", "Complete"], phases);
    for verb in ["pause", "approve"] {
        let mut command = podloom_at(binary, ["rollout", verb, "approved"]);
        command.env("KUBECONFIG", &cluster.kubeconfig).run().ok();
        cluster.until(["AwaitingApproval", "Paused", "Complete"], phases);
    }
    for name in ["awaiting", "approved"] {
        assert_eq!(
            operator.status(name)["canaries"],
            json!([format!("Deployment/default/{name}-a")])
        );
    }
    cluster.until(1, || cluster.of_app("pods", "evicted").len());
    mentions(
        &cluster.of_app("pods", "evicted")[0]["metadata"]["annotations"].to_string(),
        &["evicted"],
    );
}

pub fn record(release: &Release, binary: &str) {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.kubectl("label nodes --all workers=yes").run().ok();
    cluster.kubectl("create priorityclass batch --value=10").run().ok();
    let input = |name: &str| release.read(&format!("inputs/cluster/{name}.yaml"));
    cluster.kubectl("apply -f -").feed(input("older").replace("app:2", "app:1")).ok();
    cluster.until(0, || cluster.rolling());

    // A policy that does not load gets in only while the webhook is away.
    cluster.kubectl("create -f -").feed(release.read("chart/crds/podloom.yaml")).ok();
    cluster.kubectl("wait crd --all --for=condition=Established").run().ok();
    let broken =
        "{match: {selector: {matchLabels: {group: broken}}}, mutators: [{plugin: absent}]}";
    cluster.apply([policy("broken", broken)]);
    let values = format!("--skip-crds {EVICTION}");
    let mut operator = Operator::install_from(&cluster, binary, &release.path("chart"), &values);

    // Only the stuck workloads of `rolling` and `halted` are left.
    let settle = |count| {
        cluster.until(([count, 0, 0, 0], 2), || (operator.progress("settled"), cluster.rolling()));
    };
    for policy in documents(&input("policies").replace("later]", "earlier]")) {
        operator.enforce(policy);
    }
    settle(7);
    cluster.kubectl("apply -f -").feed(input("older")).ok();
    settle(7);
    operator.enforce(documents(&input("policies")).remove(0));
    settle(7);
    cluster.kubectl("apply --server-side -f -").feed(input("newer")).ok();
    settle(8);
    gate_nodes(&cluster);
    steer(&cluster, &operator, binary);

    eventually(true, || operator.condition("halted", "Halted").starts_with("True"));
    assert_eq!(in_flight(&operator.status("halted")), ["Deployment/default/halted-a"]);
    assert_eq!(in_flight(&operator.status("rolling")), ["Deployment/default/rolling-a"]);
    // The StatefulSet and the DaemonSet took the owners' new image outside any slot.
    cluster.until(2, || cluster.items("pods?fieldSelector=status.phase=Pending").len());
    release.write("cluster/metrics.txt", metrics(&cluster, &operator).to_string());

    operator.replicas.clear();
    let lines = etcd::dump(&cluster).into_iter().map(|object| format!("{object}\n"));
    release.write("cluster/objects.jsonl", lines.collect::<String>());
}
