//! The controller holds what `plan` calls blocked, on a real control plane.

use super::fixtures::{sized, sized_node};
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const BOTH_AT_ONCE: &str =
    "maxInFlight: 2, canarySelector: {matchExpressions: [{key: app, operator: Exists}]}";

fn to_pool(pool: &str) -> String {
    format!("{{plugin: node-selector, config: {{labels: {{pool: {pool}}}, override: true}}}}")
}

fn pod_watches(cluster: &Cluster) -> usize {
    let metrics = cluster.get("/metrics");
    let series = r#"apiserver_longrunning_requests{component="apiserver",group="",resource="pods""#;
    let lines = metrics.as_str().unwrap().lines().filter(|line| line.starts_with(series));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn a_blocked_workload_is_held_until_there_is_room_or_a_pool_can_grow() {
    let cluster = Cluster::start();
    let version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
    let kinds = [
        ("karpenter.sh", "nodepools", "NodePool"),
        ("karpenter.k8s.aws", "ec2nodeclasses", "EC2NodeClass"),
    ];
    cluster.apply(kinds.map(|(group, plural, kind)| yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, \
         spec: {{group: {group}, scope: Cluster, names: {{plural: {plural}, kind: {kind}}}, versions: [{version}]}}}}"
    ))));
    cluster.add_node(&sized_node("large", 16));
    // For three pods, and for the operator's own.
    let mut small = sized_node("small1", 3);
    small["status"]["allocatable"]["cpu"] = "3500m".into();
    cluster.add_node(&small);
    cluster.apply(["a", "b"].map(|name| {
        sized("Deployment", name, 2, "template: {spec: {nodeSelector: {pool: large}}}")
    }));
    let operator = Operator::install(&cluster, "");
    cluster.until(0, || cluster.rolling());
    let others = pod_watches(&cluster);
    operator.enforce(policy("paced", &format!("mutators: [{}]", to_pool("small"))));
    cluster.until([0, 2, 0, 0], || operator.progress("paced"));

    // Both may start at once, but the room is enough for only one.
    operator.enforce(paced(&to_pool("small"), BOTH_AT_ONCE));
    eventually([1, 0, 1, 1], || operator.progress("paced"));
    cluster.until([1, 0, 1, 0], || operator.progress("paced"));
    mentions(
        &operator.condition("paced", "Held"),
        &["True WouldBlock", "Deployment/default/b", "only 1 of 2", "plugin `node-selector`"],
    );
    assert_eq!(
        (pod_watches(&cluster), cluster.nodes_of("b")),
        (others + 1, vec!["large".to_owned(); 2])
    );
    mentions(
        &cluster.podloom("plan").run().text(),
        &["default/b  BLOCKED", "1 of 2 workloads", "kube-system, podloom."],
    );

    let mut filler = workload(
        "Pod",
        "filler",
        "{nodeName: small2, containers: [{name: a, image: a, resources: {requests: {cpu: '2'}}}]}",
    );
    filler["metadata"]["namespace"] = "kube-system".into();
    cluster.create(&filler);
    cluster.add_node(&sized_node("small2", 2));
    eventually(true, || {
        operator.condition("paced", "Held").contains("2 have less than 1 cpu free")
    });
    cluster.kubectl("delete pod filler -n kube-system --force").run().ok();
    cluster.until([2, 0, 0, 0], || operator.progress("paced"));

    // The undo is held in the same way.
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: default}, spec: {hard: {pods: 4}}}",
    );
    cluster.create(&quota);
    cluster.kubectl("delete schedulingpolicy paced --wait=false").run().ok();
    cluster.until(true, || {
        operator.condition("paced", "Held").contains("ResourceQuota `q` allows 4 of pods")
    });
    cluster.kubectl("delete quota q").run().ok();
    cluster.until(Value::Null, || operator.status("paced"));

    operator.enforce(policy(
        "pods",
        &format!(
            "{{target: Pods, match: {{selector: {{matchLabels: {{app: a}}}}}}, mutators: [{}]}}",
            to_pool("arm")
        ),
    ));
    eventually(true, || {
        operator
            .condition("pods", "Held")
            .starts_with("True WouldStrand: 1 workload could not replace a Pod")
    });
    let class = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: main}, status: {conditions: [{type: Ready, status: 'False'}]}}";
    let pool = "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: arm}, spec: {template: {metadata: {labels: {pool: arm}}, \
                spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}}}}}";
    cluster.create(&yaml(class));
    cluster.create(&yaml(pool));
    let why = "uses EC2NodeClass `main`, which is not Ready";
    eventually(true, || operator.condition("pods", "Held").contains(why));
    mentions(&cluster.podloom("plan").run().text(), &[why]);
    cluster.kubectl("delete ec2nodeclass main").run().ok();
    eventually([0, 1, 0, 0], || operator.progress("pods"));

    // An autoscaler acts only on Pending pods, so these are not held.
    operator.enforce(paced(&to_pool("arm"), BOTH_AT_ONCE));
    eventually([2, 0, 0, 2], || operator.progress("paced"));
}
