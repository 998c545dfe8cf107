//! What a policy reaches or reads goes away: the last entry of a list, or a looked-up object.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const TOLERATE: &str = "{plugin: tolerations, config: {taints: [edited]}}";
const HINT: [&str; 2] = ["an empty list would match everything", "leave the key out"];

fn matching(criteria: &str) -> Value {
    let mut policy = paced(TOLERATE, "");
    policy["spec"]["match"] = yaml(criteria);
    policy
}

#[test]
fn an_empty_list_in_match_is_refused_when_written_and_a_stored_one_keeps_its_meaning() {
    for criteria in ["{namespaces: []}", "{kinds: []}", "{names: []}", "{namespaces: null}"] {
        with_policy("mutate", &matching(criteria).to_string(), "").fails(2, &HINT);
    }

    let cluster = Cluster::start();
    let released = repository("tests/released/f03f0f4/chart/crds/podloom.yaml");
    cluster.kubectl(&format!("apply -f {released}")).run().ok();
    cluster.kubectl("wait crd --all --for=condition=Established").run().ok();
    let stored =
        "{match: {namespaces: []}, mutators: [{plugin: scheduler, config: {name: other}}]}";
    cluster.create(&policy("stored", stored));
    cluster.kubectl("apply -f -").feed(podloom(["crd"]).run().ok()).ok();
    let operator = Operator::install(&cluster, "");

    operator.enforce(matching("{namespaces: [team]}"));
    for criteria in ["{namespaces: []}", "{namespaces: null}", "{namespaces: [team], names: []}"] {
        cluster.kubectl("apply -f -").feed(matching(criteria).to_string()).fails(1, &HINT);
    }
    let last = r#"[{"op":"remove","path":"/spec/match/namespaces/0"}]"#;
    cluster
        .kubectl(&format!("patch schedulingpolicy paced --type=json -p {last}"))
        .run()
        .fails(1, &HINT);
    assert_eq!(cluster.get("schedulingpolicies/paced")["metadata"]["generation"], 1);

    cluster.patch("schedulingpolicies/stored", "{spec: {order: 5}}");
    eventually(json!(2), || operator.status("stored")["observedGeneration"].clone());
    assert_eq!(operator.condition("stored", "Ready"), "True Loaded: ");
    let admitted = cluster.write("POST", "deployments", &workload("Deployment", "web", "{}"));
    assert_eq!(pod_spec(&admitted)["schedulerName"], "other");
    assert_eq!(pod_spec(&admitted)["tolerations"], Value::Null);
    mentions(&cluster.podloom("why deployment/web").run().ok(), &["stored"]);
}

fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

#[test]
fn an_expression_that_fails_without_a_deleted_object_keeps_it_on_every_replica() {
    let cluster = Cluster::start();
    let settings = |namespace: &str, pool: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "team"}, "data": {"pool": pool}});
        cluster.apply([in_namespace(namespace, map)]);
    };
    for name in ["a", "b", "never"] {
        cluster.kubectl(&format!("create namespace {name}")).run().ok();
    }
    settings("a", "one");
    settings("b", "two");
    let mut operator = Operator::install(&cluster, "--set lookups[0].resource=configmaps");
    operator.add_replica();
    let with_pool = |name: &str, key: &str, expression: &str| {
        let mutator = json!({"plugin": "node-selector", "computed": {"labels": {key: expression}}});
        let lookups = "{team: {kind: ConfigMap, name: team}}";
        policy(name, &format!("{{lookups: {lookups}, mutators: [{mutator}]}}"))
    };
    operator.enforce(with_pool("needs", "pool", "lookups.team.data.pool"));
    operator.enforce(with_pool(
        "copes",
        "spare",
        "lookups.team == null ? 'none' : lookups.team.data.pool",
    ));
    cluster.create(&in_namespace("a", workload("Deployment", "web", "{}")));
    let admitted = |namespace: &str| {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments?dryRun=All");
        let (status, answer) = cluster.request("POST", &path, &workload("Deployment", "new", "{}"));
        if status == 201 { pod_spec(&answer)["nodeSelector"].clone() } else { json!("refused") }
    };
    let is_failed = || operator.condition("needs", "Ready").starts_with("False LookupFailed");

    cluster.kubectl("delete configmap team -n a").run().ok();
    eventually(true, is_failed);
    mentions(
        &operator.condition("needs", "Ready"),
        &["is gone", "namespace a", "lookups.team is null"],
    );
    eventually(json!({"pool": "one", "spare": "none"}), || admitted("a"));
    assert_eq!(operator.condition("copes", "Ready"), "True Loaded: ");
    assert_eq!(admitted("never"), "refused");

    // Other teams are not frozen meanwhile, and a change of the policy forgets nothing.
    settings("b", "three");
    eventually(json!({"pool": "three", "spare": "three"}), || admitted("b"));
    cluster.patch("schedulingpolicies/needs", "{spec: {order: 5}}");
    eventually((json!(2), true), || {
        (operator.status("needs")["observedGeneration"].clone(), is_failed())
    });

    let late = operator.start_outside_service();
    eventually(true, || late.get("/readyz").1.contains("a version of policy `needs`"));
    let leader = operator.replicas.iter().position(|replica| replica.leads()).unwrap();
    let mut leader = operator.replicas.remove(leader);
    leader.process.terminate();
    leader.process.0.wait().unwrap();
    eventually(true, || operator.replicas[0].leads());
    eventually(json!({"pool": "one", "spare": "none"}), || admitted("a"));
    operator.keeps(503, || late.get("/readyz").0);

    settings("a", "four");
    eventually("True Loaded: ", || operator.condition("needs", "Ready"));
    eventually(200, || late.get("/readyz").0);
    eventually(json!({"pool": "four", "spare": "four"}), || admitted("a"));

    // What served a namespace goes with it.
    cluster.kubectl("delete configmap team -n a").run().ok();
    eventually(true, || operator.condition("needs", "Ready").starts_with("False LookupFailed"));
    cluster.kubectl("delete namespace a").run().ok();
    eventually("True Loaded: ", || operator.condition("needs", "Ready"));
    cluster.kubectl("create namespace a").run().ok();
    assert_eq!(admitted("a"), "refused");
}
