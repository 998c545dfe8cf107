//! Node policies, offline and through a gate's whole life.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

fn gate(name: &str, config: &str) -> Value {
    let mut document =
        policy(name, &format!("mutators: [{{plugin: node-gate, config: {{{config}}}}}]"));
    document["kind"] = "NodePolicy".into();
    document
}

fn taint_keys(node: &Value) -> Vec<String> {
    let keys = node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|taint| taint["key"].as_str().unwrap().to_owned());
    keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect()
}

#[test]
fn a_taint_stays_until_every_gate_on_the_node_is_met() {
    let gates = list([
        gate("a", "taint: 'a:NoSchedule', prerequisites: {labels: {a: ready}}"),
        gate(
            "b",
            "taint: 'b:NoSchedule', prerequisites: {conditions: [Ready], labels: {b: ready}}",
        ),
    ]);
    let taints = "[{key: a, effect: NoSchedule}, {key: theirs, effect: NoExecute}, {key: b, effect: NoSchedule}]";
    let after = |labels| {
        taint_keys(&with_policy("mutate", &gates, node("n", labels, taints).to_string()).json())
    };
    assert_eq!(after("{a: ready}"), ["a", "theirs", "b"]);
    assert_eq!(after("{a: ready, b: ready}"), ["theirs"]);
    mentions(
        &with_policy("explain", &gates, node("n", "{a: ready}", taints).to_string()).ok(),
        &["waits for label b=ready"],
    );
}

#[test]
fn a_malformed_gate_does_not_load() {
    for (config, words) in [
        ("taint: gate, prerequisites: {labels: {a: b}}", ["config.taint", "has no effect"]),
        (
            "taint: 'gate:NoSchedule', legacyTaints: ['a b:NoSchedule'], prerequisites: {labels: {a: b}}",
            ["legacyTaints[0]", "`a b`"],
        ),
        ("taint: 'gate:NoSchedule', prerequisites: {}", ["prerequisites", "something to wait for"]),
    ] {
        with_policy("mutate", &gate("a", config).to_string(), "").fails(2, &words);
    }
    with_policy("mutate", &chain("{plugin: node-gate}"), "").fails(2, &["belongs in a NodePolicy"]);
}

#[test]
fn a_gate_holds_a_node_from_joining_through_a_reboot() {
    let cluster = Cluster::start();
    let join = |name: &str, taints: &str| {
        let mut object = node(name, &format!("{{host: {name}}}"), taints);
        object["status"]["nodeInfo"]["bootID"] = "boot-1".into();
        cluster.write("POST", "nodes", &object)
    };
    let taints = |name: &str| taint_keys(&cluster.get(&format!("nodes/{name}")));
    let status = || cluster.get("nodepolicies/driver")["status"].clone();
    let driver_reports = |on: &str, since: &str| {
        let pods = || {
            cluster
                .items(&format!("pods?labelSelector=app=driver&fieldSelector=spec.nodeName={on}"))
        };
        eventually(1, || pods().len());
        let ready = format!(
            "{{status: {{phase: Running, conditions: [{{type: Ready, status: 'True', lastTransitionTime: '{since}'}}]}}}}"
        );
        cluster.patch(
            &format!("pods/{}/status", pods()[0]["metadata"]["name"].as_str().unwrap()),
            &ready,
        );
    };
    join("serving", "[]");
    cluster.apply([workload("DaemonSet", "driver", "{}")]);
    let mut operator = Operator::install(&cluster, "");
    let settings = "autoTaintNewNodes: true, retaintOnReboot: true, prerequisites: {daemonSets: [default/driver]}";
    operator.enforce(gate(
        "driver",
        &format!("taint: 'new=x:NoSchedule', legacyTaints: ['old=x:NoSchedule'], {settings}"),
    ));
    eventually(true, || {
        status()["warnings"]
            .to_string()
            .contains("default/driver does not tolerate new=x:NoSchedule")
    });
    operator.keeps_nodes([""; 0], || taints("serving"));

    operator.enforce(policy("pass", "{match: {kinds: [DaemonSet]}, mutators: [{plugin: tolerations, config: {taints: [new, old, theirs]}}]}"));
    cluster.kubectl("delete daemonset driver --cascade=foreground --wait=false").run().ok();
    cluster.until(Value::Null, || cluster.get("daemonsets/driver"));
    cluster.apply([workload("DaemonSet", "driver", "{}")]);
    eventually(json!([]), || status()["warnings"].clone());

    assert_eq!(taint_keys(&join("fresh", "[]")), ["new"]);
    assert_eq!(taint_keys(&join("legacy", "[{key: old, value: x, effect: NoSchedule}]")), ["old"]);
    cluster.apply([workload("Pod", "waiting", "{nodeSelector: {host: fresh}}")]);
    eventually(json!([2, "DaemonSet default/driver to be ready"]), || {
        json!([status()["gated"], status()["gatedNodes"][0]["waitingFor"][0]])
    });
    assert!(status()["gatedNodes"][0]["since"].as_str().unwrap().ends_with('Z'));
    operator.keeps_nodes([""], || cluster.nodes_of("waiting"));

    driver_reports("fresh", "2020-01-01T00:00:00Z");
    eventually(["fresh"], || cluster.nodes_of("waiting"));
    assert_eq!((taints("fresh").len(), taints("legacy")), (0, vec!["old".to_owned()]));
    cluster.kubectl("taint node legacy theirs=1:NoSchedule").run().ok();
    driver_reports("legacy", "2020-01-01T00:00:00Z");
    eventually(["theirs"], || taints("legacy"));

    cluster.patch("nodes/fresh/status", "{status: {nodeInfo: {bootID: boot-2}}}");
    eventually(["new"], || taints("fresh"));
    operator.keeps_nodes(["new"], || taints("fresh"));
    driver_reports("fresh", "2020-01-01T00:05:00Z");
    eventually([""; 0], || taints("fresh"));

    // A new machine under an old name is not opened by its forerunner's pod.
    cluster.write("DELETE", "nodes/fresh", &Value::Null);
    std::thread::sleep(std::time::Duration::from_secs(1));
    join("fresh", "[]");
    eventually(json!("fresh"), || status()["gatedNodes"][0]["name"].clone());
    operator.keeps_nodes(["new"], || taints("fresh"));

    // With the legacy key pinned, that is what new nodes get. One that joins while podloom is down is
    // let in, and gated by the controller.
    operator.enforce(gate(
        "driver",
        &format!("taint: 'old=x:NoSchedule', legacyTaints: ['new=x:NoSchedule'], {settings}"),
    ));
    assert_eq!(taint_keys(&join("pinned", "[]")), ["old"]);
    operator.replicas[0].process.terminate();
    operator.replicas.remove(0).process.0.wait().unwrap();
    assert_eq!(taint_keys(&join("missed", "[]")), [""; 0]);
    operator.add_replica();
    eventually(["old"], || taints("missed"));
    assert_eq!(taints("serving"), [""; 0]);
}
