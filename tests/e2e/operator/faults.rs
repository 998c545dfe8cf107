//! The operator while things break around it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::cluster::{Cluster, is_at_least};
use crate::support::operator::Operator;
use crate::support::*;

#[test]
fn pacing_survives_a_killed_leader_and_a_restarted_api_server() {
    let cluster = Cluster::start();
    cluster.furnish();
    let names: Vec<_> = (0..8).map(|index| format!("web-{index}")).collect();
    cluster.apply(names.iter().map(|name| workload("Deployment", name, "{}")));
    cluster.until(0, || cluster.rolling());
    let mut operator = Operator::install(&cluster, "");
    operator.add_replica();
    let edited = || {
        cluster
            .items("deployments")
            .iter()
            .filter(|workload| workload["spec"]["template"]["spec"]["runtimeClassName"] == "gvisor")
            .count()
    };

    let running = AtomicBool::new(true);
    let most_at_once = std::thread::scope(|scope| {
        let guard = Running(&running);
        let watcher = scope.spawn(|| {
            let samples = std::iter::repeat_with(|| {
                std::thread::sleep(std::time::Duration::from_millis(50));
                cluster.rolling()
            });
            samples.take_while(|_| running.load(SeqCst)).max()
        });
        operator.enforce(paced(THREE_EDITS, "maxInFlight: 2"));
        // Only the workload on trial may finish, or a slot would come free while there is no leader.
        eventually(true, || {
            cluster.run_these(&cluster.of_app("pods", "web-0"));
            operator.status("paced")["rollout"]["soaked"] == true
        });
        eventually(2, || cluster.rolling());
        let before = edited();
        let leader = operator.replicas.iter().position(|replica| replica.leads()).unwrap();
        operator.replicas.remove(leader);
        eventually(true, || operator.replicas[0].leads());
        // A new leader starts nothing in its first two seconds, whatever it remembers.
        std::thread::sleep(std::time::Duration::from_secs(2));
        operator.keeps(before, edited);

        cluster.until(true, || edited() > before);
        operator.expect_refusals();
        cluster.restart_api_server();
        cluster.until([8, 0, 0, 0], || operator.progress("paced"));
        drop(guard);
        watcher.join().unwrap()
    });
    assert_eq!(most_at_once, Some(2));
    for name in &names {
        cluster.until(["sandbox"], || cluster.nodes_of(name));
        assert_eq!(cluster.of_app("replicasets", name).len(), 2);
    }
}

#[test]
fn certificates_rotate_under_load_and_a_providers_selector_stays() {
    let cluster = Cluster::start();
    cluster.furnish();
    let mut operator = Operator::install(&cluster, "--set extraArgs={--cert-lifetime=30s}");
    operator.enforce(policy("sandbox", &format!("mutators: [{THREE_EDITS}]")));
    operator.add_replica();
    let addition = r#"[{"op":"add","path":"/webhooks/0/namespaceSelector/matchExpressions/-","value":{"key":"control-plane","operator":"DoesNotExist"}}]"#;
    cluster
        .kubectl(&format!("patch mutatingwebhookconfiguration podloom --type=json -p {addition}"))
        .run()
        .ok();
    let webhook = || cluster.get("mutatingwebhookconfigurations/podloom")["webhooks"][0].clone();
    let selector = webhook()["namespaceSelector"].clone();

    // Each change of the bundle makes the API server connect afresh. One renewal and its overlap give
    // two changes, and a deleted Secret a third.
    let (mut bundles, mut deleted) = (BTreeSet::new(), false);
    let mut load = |enough: usize| {
        eventually(true, || {
            for _ in 0..10 {
                let pod = cluster.write("POST", "pods?dryRun=All", &workload("Pod", "probe", "{}"));
                assert_eq!(pod["spec"]["runtimeClassName"], "gvisor");
            }
            bundles.insert(webhook()["clientConfig"]["caBundle"].to_string());
            if bundles.len() == 3 && !std::mem::replace(&mut deleted, true) {
                cluster.kubectl("delete secret podloom-tls -n podloom").run().ok();
            }
            bundles.len() >= enough
        });
    };
    load(5);
    assert_eq!(webhook()["namespaceSelector"], selector);
    let narrow = cluster.get("mutatingwebhookconfigurations/podloom-policies");
    assert_eq!(narrow["webhooks"][0]["namespaceSelector"], selector);

    // A replica that is told to stop says so first, hands over the Lease, and keeps answering meanwhile.
    let leader = operator.replicas.iter().position(|replica| replica.leads()).unwrap();
    operator.replicas[leader].process.terminate();
    eventually((503, "draining\n".to_owned()), || operator.replicas[leader].get("/readyz"));
    assert!(operator.replicas[leader].closes_connections());
    load(0);
    assert!(operator.replicas[leader].process.0.wait().unwrap().success());
    eventually(true, || operator.replicas[1 - leader].leads());
}

#[test]
fn a_policy_that_stops_loading_keeps_its_chain_or_follows_on_error() {
    let cluster = Cluster::with_flags(if is_at_least(34) {
        "--feature-gates=PodLevelResources=false"
    } else {
        ""
    });
    let bundled =
        |name: &str| std::fs::read(repository(&format!("host/bundled/{name}.wasm"))).unwrap();
    cluster.scratch.write("plugins/mine.wasm", bundled("runtime-class"));
    let mut operator = Operator::install(&cluster, "--set plugins.configMap=plugins");
    let mine = |extra: &str| {
        policy(
            "mine",
            &format!(
                "{{match: {{kinds: [Deployment]}}, mutators: [{{plugin: mine, config: {{name: a}}, {extra}}}]}}"
            ),
        )
    };
    let admit = |kind: &str| {
        cluster.request(
            "POST",
            &format!("{}s?dryRun=All", kind.to_lowercase()),
            &workload(kind, "web", "{}"),
        )
    };
    operator.enforce(mine(""));

    cluster.scratch.write("plugins/mine.wasm", &bundled("runtime-class")[..5000]);
    eventually(true, || operator.condition("mine", "Ready").contains("False PluginFailed"));
    mentions(
        &operator.condition("mine", "Ready"),
        &["cannot be compiled", "the last good version still serves"],
    );
    mentions(
        &operator.replicas[0].get("/metrics").1,
        &[r#"podloom_policy_ready{kind="SchedulingPolicy",policy="mine"} 0"#],
    );
    assert_eq!(pod_spec(&admit("Deployment").1)["runtimeClassName"], "a");

    // A replica that starts now has no good version, so it leaves the requests to those that have.
    let late = operator.start_outside_service();
    eventually(true, || late.get("/readyz").1.contains("a version of policy `mine`"));
    eventually(true, || operator.log().contains("this replica is not ready"));
    operator.keeps(503, || late.get("/readyz").0);
    cluster.scratch.write("plugins/mine.wasm", bundled("runtime-class"));
    eventually(200, || late.get("/readyz").0);
    drop(late);

    cluster.scratch.write("plugins/mine.wasm", bundled("priority-class"));
    eventually(true, || operator.condition("mine", "Ready").contains("False GrantsWidened"));
    assert_eq!(pod_spec(&admit("Deployment").1)["runtimeClassName"], "a");

    // A restart forgets the last good chain, but not what grants were accepted.
    // With no replica left that has it, the new ones must not wait for ever.
    operator.replicas.clear();
    operator.add_replica();
    operator.add_replica();
    mentions(
        &admit("Deployment").1.to_string(),
        &["plugin `mine` is not loaded", "also asks for priority-class"],
    );
    assert_eq!(admit("StatefulSet").0, 201);
    operator.replicas.pop();
    cluster.apply([mine("onError: Skip")]);
    eventually(201, || admit("Deployment").0);
    operator.enforce(mine("grants: [priority-class]"));
    assert_eq!(pod_spec(&admit("Deployment").1)["priorityClassName"], "a");

    // This cluster drops pod-level resources, which the operator and the commands find out by a dry run.
    let budget = policy(
        "budget",
        "mutators: [{plugin: pod-resources, config: {default: {requests: {cpu: 1}}}}]",
    );
    cluster.scratch.write("budget.yaml", budget.to_string());
    let applied = cluster
        .podloom("apply --dry-run -p budget.yaml")
        .feed(workload("StatefulSet", "web", "{}").to_string());
    mentions(&applied.stderr, &["the cluster drops pod-level resources"]);
    operator.enforce(budget);
    mentions(
        &cluster.apply([workload("StatefulSet", "web", "{}")]),
        &["the cluster drops pod-level resources"],
    );
}
