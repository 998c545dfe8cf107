//! `podloom apply` against a real control plane.

use crate::support::cluster::Cluster;
use crate::support::*;

#[test]
fn applied_pods_reach_a_node_that_was_closed_to_them() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.kubectl("cordon general").run().ok();
    cluster.scratch.write("policy.yaml", chain(THREE_EDITS));
    cluster.apply([workload("Deployment", "before", "{}")]);
    eventually("Unschedulable", || {
        json!(cluster.of_app("pods", "before"))[0]["status"]["conditions"][0]["reason"].clone()
    });

    let web = workload("Deployment", "web", "{}").to_string();
    assert_eq!(
        cluster.podloom("apply -p policy.yaml").feed(&web).ok(),
        "deployment.apps/web created, with 3 edits\n"
    );
    eventually(["sandbox"], || cluster.nodes_of("web"));
    assert_eq!(
        cluster.podloom("apply -p policy.yaml").feed(&web).ok(),
        "deployment.apps/web unchanged, with 3 edits\n"
    );

    let backwards = "\
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: made}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: made}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: made}}
";
    assert_eq!(
        cluster
            .podloom("apply --dry-run -p policy.yaml")
            .feed(backwards)
            .ok()
            .matches("(dry run")
            .count(),
        4
    );
    assert_eq!(cluster.get("namespaces/made"), Value::Null);

    // Neither a denial nor an unknown kind late in the input lets an earlier object through.
    cluster
        .scratch
        .write("strict.yaml", chain("{plugin: pod-resources, config: {requireBudget: true}}"));
    cluster.podloom("apply -p strict.yaml").feed(backwards).fails(1, &["no resource budget"]);
    let unknown =
        format!("{backwards}---\n{{apiVersion: v1, kind: Gadget, metadata: {{name: g}}}}\n");
    cluster.podloom("apply -p policy.yaml").feed(unknown).fails(2, &["no kind Gadget"]);
    assert_eq!(cluster.get("namespaces/made"), Value::Null);

    let lines = "namespace/made created\ncustomresourcedefinition.apiextensions.k8s.io/widgets.example.com created\n\
                 widget.example.com/w created\npod/p created, with 3 edits\n";
    assert_eq!(cluster.podloom("apply -p policy.yaml").feed(backwards).ok(), lines);

    // A new account of the same name in another namespace does not excuse a Pod from the dry run.
    let namesake = "\
{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: made}}
---
{apiVersion: v1, kind: Pod, metadata: {name: q}, spec: {serviceAccountName: runner, containers: [{name: a, image: a}]}}
";
    cluster.podloom("apply --dry-run -p policy.yaml").feed(namesake).fails(1, &["default/runner"]);

    // In a plan, a workload in a file stands for the one in the cluster.
    let plan = cluster.podloom("plan -p policy.yaml --live --context - -o json").feed(&web).json();
    assert_eq!(plan["summary"]["workloads"], cluster.items("deployments").len());

    cluster.patch("deployments/web", "{spec: {template: {spec: {nodeSelector: {pool: other}}}}}");
    cluster.podloom("apply -p policy.yaml").feed(&web).fails(1, &["conflict", "--force-conflicts"]);
    mentions(
        &cluster.podloom("apply --force-conflicts -p policy.yaml").feed(&web).ok(),
        &["configured"],
    );

    // The API server's certificate is its own authority here. Another authority must not do.
    issue_certificate(&cluster.scratch);
    let other = cluster.scratch.read("cluster/kubeconfig").replace("cluster/tls.crt", "ca.crt");
    cluster.scratch.write("other.kubeconfig", other);
    cluster
        .podloom("apply -p policy.yaml --kubeconfig other.kubeconfig")
        .feed(&web)
        .fails(2, &["invalid peer certificate"]);
}

#[test]
fn a_missing_cluster_is_a_clear_error() {
    with_policy("apply", &chain(THREE_EDITS), workload("Pod", "p", "{}").to_string())
        .fails(2, &["cannot find a cluster", "--kubeconfig"]);
}
