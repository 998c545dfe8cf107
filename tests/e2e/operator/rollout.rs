//! Paced rollouts and undo, on a real control plane.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const OWN: &str = "{tolerations: [{key: own, operator: Exists}], nodeSelector: {os: any}}";

fn furnish(cluster: &Cluster) {
    cluster.furnish();
    cluster.kubectl("label nodes --all os=any").run().ok();
}

fn template(cluster: &Cluster, name: &str) -> Value {
    cluster.get(&format!("deployments/{name}"))["spec"]["template"].clone()
}

fn delete_policy(cluster: &Cluster) {
    cluster.kubectl("delete schedulingpolicy paced --wait=false").run().ok();
    cluster.until(Value::Null, || cluster.get("schedulingpolicies/paced"));
}

#[test]
fn a_rollout_goes_one_at_a_time_and_upsets_no_tool() {
    let cluster = Cluster::start();
    furnish(&cluster);
    let [client, server, charted, mut paused] = ["a-client", "b-server", "c-helm", "d-paused"]
        .map(|name| workload("Deployment", name, OWN));
    paused["spec"]["paused"] = true.into();
    let mut on_delete = workload("StatefulSet", "on-delete", OWN);
    on_delete["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    cluster.apply([
        client.clone(),
        paused,
        on_delete,
        workload("DaemonSet", "daemon", OWN),
        workload("StatefulSet", "set", OWN),
    ]);
    cluster.kubectl("apply --server-side -f -").feed(server.to_string()).ok();
    cluster.scratch.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    cluster.scratch.write("chart/templates/app.yaml", charted.to_string());
    cluster.helm("install app chart").run().ok();
    cluster.until((0, 6), || {
        (cluster.rolling(), cluster.items("pods?fieldSelector=status.phase=Running").len())
    });
    let names = ["a-client", "b-server", "c-helm", "d-paused"];
    let originals = names.map(|name| template(&cluster, name));
    let operator = Operator::install(&cluster, "");

    // With no pod being run, the first workload stays on trial, and all others wait.
    operator.enforce(paced(THREE_EDITS, ""));
    eventually([1, 6, 0, 1], || operator.progress("paced"));
    operator.keeps([1, 6, 0, 1], || operator.progress("paced"));
    let waiting =
        cluster.of_app("pods", "c-helm")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    cluster.write("DELETE", &format!("pods/{waiting}?gracePeriodSeconds=0"), &Value::Null);
    eventually(["general"], || cluster.nodes_of("c-helm"));
    assert_eq!(cluster.of_app("pods", "c-helm")[0]["spec"]["runtimeClassName"], Value::Null);

    cluster.until([7, 0, 0, 0], || operator.progress("paced"));
    cluster.apply([client.clone()]);
    cluster.kubectl("apply --server-side -f -").feed(server.to_string()).ok();
    cluster.helm("upgrade app chart").run().ok();
    assert_eq!(cluster.kubectl("diff -f -").feed(client.to_string()).ok(), "");
    assert_eq!(cluster.kubectl("diff --server-side -f -").feed(server.to_string()).ok(), "");
    mentions(
        &cluster.kubectl("rollout undo deployment/c-helm").run().stderr,
        &["only podloom's own edits"],
    );
    cluster.kubectl("replace -f -").feed(client.to_string()).ok();
    for name in &names[..3] {
        cluster.until(["sandbox"], || cluster.nodes_of(name));
        assert_eq!(cluster.of_app("replicasets", name).len(), 2, "{name}");
    }
    assert!(cluster.has_event("Edited", "a-client"));

    // A rollback brings back edits of an earlier policy, which must not become the user's.
    cluster.kubectl("set image deployment/a-client app=app:2").run().ok();
    operator.enforce(paced(
        &THREE_EDITS.replace("'sandbox=true:NoSchedule'", "sandbox"),
        "maxInFlight: 5",
    ));
    cluster.until([7, 0, 0, 0], || operator.progress("paced"));
    cluster.kubectl("rollout undo deployment/a-client --to-revision=2").run().ok();
    assert_eq!(
        template(&cluster, "a-client")["spec"]["tolerations"],
        yaml("[{key: own, operator: Exists}, {key: sandbox, operator: Exists}]")
    );

    // A value that the user sets to the same as ours is theirs from then on.
    let mut adopting = server.clone();
    adopting["spec"]["template"]["spec"]["runtimeClassName"] = "gvisor".into();
    cluster.kubectl("apply --server-side -f -").feed(adopting.to_string()).ok();

    let mut narrowed = paced(THREE_EDITS, "maxInFlight: 5");
    narrowed["spec"]["exclude"] = yaml("{selector: {matchLabels: {app: c-helm}}}");
    operator.enforce(narrowed);
    cluster.until([6, 0, 0, 0], || operator.progress("paced"));
    assert_eq!(template(&cluster, "c-helm"), originals[2]);

    delete_policy(&cluster);
    let mut expected = originals;
    expected[1]["spec"]["runtimeClassName"] = "gvisor".into();
    assert_eq!(names.map(|name| template(&cluster, name)), expected);
    cluster.until(["general"], || cluster.nodes_of("a-client"));
}

#[test]
fn a_rollout_holds_halts_and_recovers() {
    let cluster = Cluster::start();
    furnish(&cluster);
    cluster.apply(["a", "b"].map(|name| workload("Deployment", name, "{}")));
    cluster.until(0, || cluster.rolling());
    let (operator, original) = (Operator::install(&cluster, ""), template(&cluster, "a"));
    let pool =
        |name: &str| format!("{{plugin: node-selector, config: {{labels: {{pool: {name}}}}}}}");

    operator.enforce(paced(&pool("generl"), ""));
    eventually([0, 0, 2, 0], || operator.progress("paced"));
    mentions(
        &operator.condition("paced", "Held"),
        &["True WouldStrand", "did you mean pool=general?", "plugin `node-selector`"],
    );
    eventually(true, || cluster.has_event("WouldStrand", "a"));
    assert_eq!(template(&cluster, "a"), original);

    let reckless = paced(&pool("generl"), "checkFit: false, timeoutSeconds: 2, maxInFlight: 1");
    let halted = || {
        operator
            .condition("paced", "Halted")
            .starts_with("True RolloutHalted: Deployment/default/a")
    };
    operator.enforce(reckless.clone());
    cluster.until(true, halted);
    eventually(true, || cluster.has_event("RolloutHalted", "paced"));
    cluster.until(original.clone(), || template(&cluster, "a"));

    // More patience ends no halt.
    operator.enforce(paced(&pool("generl"), "checkFit: false, timeoutSeconds: 900"));
    operator.keeps((true, Value::Null), || {
        (halted(), template(&cluster, "b")["spec"]["nodeSelector"].take())
    });
    operator.enforce(paced(&pool("general"), ""));
    cluster.until([2, 0, 0, 0], || operator.progress("paced"));
    assert!(operator.condition("paced", "Halted").starts_with("False"));

    operator.enforce(reckless);
    cluster.until(true, halted);
    // On a busy machine the undo's own steps take longer than that timeout.
    cluster.patch("schedulingpolicies/paced", "{spec: {rollout: {timeoutSeconds: 900}}}");
    delete_policy(&cluster);
    assert_eq!(template(&cluster, "a"), original);
    cluster.until(0, || cluster.rolling());

    // A workload that stays unhealthy does not keep the others from being undone.
    operator.enforce(paced(&pool("general"), "timeoutSeconds: 60"));
    cluster.until([2, 0, 0, 0], || operator.progress("paced"));
    cluster.patch("deployments/a", "{spec: {template: {spec: {schedulerName: absent}}}}");
    delete_policy(&cluster);
    assert_eq!(template(&cluster, "b")["spec"]["nodeSelector"], Value::Null);
    assert_eq!(template(&cluster, "a")["spec"]["nodeSelector"], Value::Null);
    // To go back to the template that its Pod still runs with would be a rollback, and bring the edit back.
    cluster.patch(
        "deployments/a",
        "{spec: {template: {spec: {schedulerName: null, hostname: mended}}}}",
    );
    cluster.until(0, || cluster.rolling());
    assert_eq!(template(&cluster, "a")["spec"]["nodeSelector"], Value::Null);

    // A node that joins lets a held workload go on.
    operator.enforce(paced(&pool("new"), ""));
    eventually([0, 0, 2, 0], || operator.progress("paced"));
    cluster.apply([node("new", "{pool: new}", "[]")]);
    cluster.until([2, 0, 0, 0], || operator.progress("paced"));
}

#[test]
fn without_the_webhook_it_converges_undoes_and_stops_fighting() {
    let cluster = Cluster::start();
    furnish(&cluster);
    let (web, fought) =
        (workload("Deployment", "web", OWN), workload("PodTemplate", "fought", OWN));
    cluster.kubectl("apply --server-side -f -").feed(list([web.clone(), fought.clone()])).ok();
    let (operator, original) =
        (Operator::install(&cluster, "--set webhook.enabled=false"), template(&cluster, "web"));

    operator.enforce(paced(THREE_EDITS, ""));
    cluster.until(([2, 0, 0, 0], vec!["sandbox".to_owned()]), || {
        (operator.progress("paced"), cluster.nodes_of("web"))
    });
    // No conflict, since podloom has given up the fields. The lists are reset, and edited again.
    cluster.kubectl("apply --server-side -f -").feed(web.to_string()).ok();
    cluster.until("sandbox", || template(&cluster, "web")["spec"]["nodeSelector"]["pool"].clone());

    cluster.until(true, || {
        cluster.kubectl("apply --server-side --force-conflicts -f -").feed(fought.to_string()).ok();
        operator
            .condition("paced", "Held")
            .contains("PodTemplate/default/fought: something keeps reverting")
    });
    operator.keeps(Value::Null, || {
        pod_spec(&cluster.get("podtemplates/fought"))["nodeSelector"]["pool"].clone()
    });

    delete_policy(&cluster);
    assert_eq!(template(&cluster, "web"), original);
    assert_eq!(pod_spec(&cluster.get("podtemplates/fought"))["runtimeClassName"], Value::Null);
}
