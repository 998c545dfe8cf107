//! What Flux's kstatus and the health check for Argo CD make of real statuses, and what platforms see registered.

use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// Builds tests/gitops. It runs for a moment and compiles for long, so it is not optimised.
fn build_judge(scratch: &Scratch) -> String {
    let (mut go, program) = (Command::new(tool("go", "go")), scratch.path("judge"));
    go.args([
        "build",
        "-buildvcs=false",
        "-trimpath",
        "-gcflags=all=-N -l -dwarf=false",
        "-o",
        &program,
    ]);
    go.env("XDG_CONFIG_HOME", tool("go", "../config")).env("GOTOOLCHAIN", "local");
    go.current_dir(repository("tests/gitops")).run().ok();
    program
}

#[test]
fn both_tools_wait_until_a_policy_is_in_force_and_nodes_are_named_only_for_a_node_policy() {
    let scratch = Scratch::new();
    let (program, cluster) = (build_judge(&scratch), Cluster::start());
    cluster.kubectl("create configmap argocd-cm").run().ok();
    let patch = format!(
        "patch configmap argocd-cm -o json --patch-file {}",
        repository("deploy/argocd/health.yaml")
    );
    let checks = cluster.kubectl(&patch).run().json()["data"].take();
    let judge = |target: &str| {
        let object = cluster.get(target);
        let key = format!(
            "resource.customizations.health.podloom.dev_{}",
            object["kind"].as_str().unwrap()
        );
        Command::new(&program).arg(checks[key].as_str().unwrap()).feed(object.to_string()).json()
    };
    let verdicts = |target: &str| {
        let judged = judge(target);
        ["flux", "argo"].map(|tool| judged[tool].as_str().unwrap().to_owned())
    };
    let (waiting, ready) = (["InProgress", "Progressing"], ["Current", "Healthy"]);
    let names_nodes = || {
        cluster
            .get("mutatingwebhookconfigurations")
            .to_string()
            .contains(r#""resources":["nodes"]"#)
    };

    let mut operator =
        Operator::without_replicas(&cluster, PODLOOM, &repository("deploy/chart"), "");
    assert!(!names_nodes());
    let mut gate =
        policy("gate", "mutators: [{plugin: node-labels, config: {labels: {seen: 'yes'}}}]");
    gate["kind"] = "NodePolicy".into();
    cluster.apply([
        yaml(&chain(THREE_EDITS)),
        policy("broken", "{match: {names: [other]}, mutators: [{plugin: nothing}]}"),
        gate,
    ]);
    assert_eq!(["schedulingpolicies/test", "nodepolicies/gate"].map(verdicts), [waiting; 2]);

    // The first write after each verdict has the edits, with no second try.
    operator.add_replica();
    eventually(ready, || verdicts("schedulingpolicies/test"));
    let deployed = cluster.write("POST", "deployments", &replicated("Deployment", "web", 0));
    assert_eq!(pod_spec(&deployed)["runtimeClassName"], "gvisor");
    eventually(ready, || verdicts("nodepolicies/gate"));
    assert_eq!(cluster.create(&node("new", "{}", "[]"))["metadata"]["labels"]["seen"], "yes");
    eventually(["InProgress", "Degraded"], || verdicts("schedulingpolicies/broken"));
    mentions(
        judge("schedulingpolicies/broken")["message"].as_str().unwrap(),
        &["no plugin `nothing`"],
    );

    assert!(names_nodes());
    cluster.kubectl("delete nodepolicy gate").run().ok();
    eventually(false, names_nodes);

    // A status that is about the version before says nothing of this one.
    operator.replicas.clear();
    cluster.patch("schedulingpolicies/test", "{spec: {order: 5}}");
    assert_eq!(verdicts("schedulingpolicies/test"), waiting);
}
