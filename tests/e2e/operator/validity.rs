//! podloom's own edits must not make the API server refuse a Pod or a Node, or lose an owner's values.

use crate::support::cluster::{Cluster, is_at_least};
use crate::support::injector::start_injector;
use crate::support::operator::Operator;
use crate::support::*;

const TWO_CONTAINERS: &str = "{containers: [{name: app, image: a, resources: {requests: {cpu: 1}}}, {name: logs, image: a}]}";

fn paced_as(name: &str, mutator: &str) -> Value {
    let mut policy = paced(mutator, "maxInFlight: 5");
    policy["metadata"]["name"] = name.into();
    policy
}

/// The pod-level cpu request of each of an app's Pods.
fn requests(cluster: &Cluster, app: &str) -> Value {
    cluster
        .of_app("pods", app)
        .iter()
        .map(|pod| pod["spec"]["resources"]["requests"]["cpu"].clone())
        .collect()
}

#[test]
fn pod_level_requests_cover_the_pods_and_a_restored_workload_can_be_undone() {
    let labeller = std::fs::read(build_plugin("labeller") + "/labeller.wasm").unwrap();
    let cluster = Cluster::with_flags("--enable-admission-plugins=NodeRestriction");
    cluster.furnish();
    cluster.scratch.write("plugins/labeller.wasm", labeller);
    let operator = Operator::install(&cluster, "--set plugins.configMap=plugins");
    // `faults` has a cluster without them.
    if is_at_least(34) {
        cover_the_pods(&cluster, &operator);
    }
    restore_before_the_policy(&cluster, &operator);
    join_a_node(&cluster, &operator);
}

fn cover_the_pods(cluster: &Cluster, operator: &Operator) {
    let headroom = "{plugin: pod-resources, config: {fromContainers: {headroomPercent: 10}}}";

    operator.enforce(paced_as("z-pod", headroom));
    cluster.apply([workload("Deployment", "web", TWO_CONTAINERS)]);
    cluster.until(json!(["1100m"]), || requests(cluster, "web"));
    operator.enforce(paced_as(
        "containers",
        "{plugin: container-resources, config: {requests: {cpu: 1}}}",
    ));
    cluster.until(json!(["2200m"]), || requests(cluster, "web"));
    assert_eq!(cluster.of_app("replicasets", "web").len(), 2);
    cluster.kubectl("delete schedulingpolicy containers --wait=false").run().ok();
    cluster.until((json!(["1100m"]), 1), || {
        (requests(cluster, "web"), cluster.items("schedulingpolicies").len())
    });

    let replace_pod = |expected: &str| {
        cluster.until(json!([expected]), || {
            if requests(cluster, "web") != json!([expected]) {
                cluster.kubectl("delete pods -l app=web --force").run().ok();
            }
            requests(cluster, "web")
        });
    };
    let range = "{apiVersion: v1, kind: LimitRange, metadata: {name: usual}, spec: {limits: [{type: Container, defaultRequest: {cpu: 500m}}]}}";
    cluster.apply([yaml(range)]);
    replace_pod("1500m");
    // Its name sorts after podloom's, so the sidecar comes after podloom's first look, and its default later still.
    cluster.apply([start_injector("z-injector", json!({"name": "proxy", "image": "a"}))]);
    replace_pod("2");
    let bare = cluster.write("POST", "pods?dryRun=All", &workload("Pod", "bare", TWO_CONTAINERS));
    assert_eq!(bare["spec"]["resources"]["requests"]["cpu"], "2");

    // The edit stays in the template when a policy that is not Paced goes, and so must the care for it.
    operator.enforce(policy("z-pod", &format!("mutators: [{headroom}]")));
    cluster.kubectl("delete schedulingpolicy z-pod").run().ok();
    cluster.apply([yaml(&range.replace("500m", "600m"))]);
    replace_pod("2200m");
    cluster.kubectl("delete deployment/web mutatingwebhookconfiguration/z-injector").run().ok();
}

fn restore_before_the_policy(cluster: &Cluster, operator: &Operator) {
    let moving = paced_as(
        "moving",
        "{plugin: node-selector, config: {labels: {pool: general}, override: true}}",
    );
    let delete_policy = || {
        cluster.kubectl("delete schedulingpolicy moving --wait=false").run().ok();
        cluster.until(Value::Null, || cluster.get("schedulingpolicies/moving"));
    };
    operator.enforce(moving.clone());
    let mut backup = cluster.write(
        "POST",
        "podtemplates",
        &workload("PodTemplate", "db", "{nodeSelector: {pool: own}}"),
    );
    backup["metadata"] = json!({"name": "db", "annotations": backup["metadata"]["annotations"]});
    cluster.kubectl("delete podtemplate db").run().ok();
    delete_policy();
    let restore = |flags: &str| {
        cluster.kubectl(&format!("create {flags} -f -")).feed(backup.to_string()).stderr
    };
    eventually(true, || {
        restore("--dry-run=server").contains("edits of policy `moving`, which is not installed")
    });
    restore("");
    let pool = || pod_spec(&cluster.get("podtemplates/db"))["nodeSelector"]["pool"].clone();
    assert_eq!(pool(), "general");
    cluster.apply([node("own", "{pool: own}", "[]")]);
    operator.enforce(moving);
    eventually([1, 0, 0, 0], || operator.progress("moving"));
    delete_policy();
    assert_eq!(pool(), "own");
}

fn join_a_node(cluster: &Cluster, operator: &Operator) {
    let mut labelling = policy("labels", "mutators: [{plugin: labeller}]");
    labelling["kind"] = "NodePolicy".into();
    operator.enforce(labelling);
    let as_kubelet = "--as=system:node:joining --as-group=system:nodes --as-group=system:masters";
    let joined = cluster
        .kubectl(&format!("create {as_kubelet} -o json -f -"))
        .feed(node("joining", "{}", "[]").to_string())
        .json();
    assert_eq!(joined["metadata"]["labels"], json!({"example.com/pool": "a"}));
    eventually("a", || {
        cluster.get("nodes/joining")["metadata"]["labels"]["node-role.kubernetes.io/pool"].clone()
    });
}
