//! A review is not answered from what a replica knew before its sender's last write.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::proxy::{Certificate, Gateway, RefusalRule};
use crate::support::*;

const LOOKUPS: &str = "--set lookups[0].resource=configmaps";

/// It takes `pool` from the namespace's ConfigMap, and `team` from the namespace's label.
fn by_team(more: &str) -> Value {
    let labels = r#"{pool: "lookups.team == null ? 'none' : lookups.team.data.pool",
        team: "namespaceObject.metadata.labels.?team.orValue('none')"}"#;
    let mutator = format!("{{plugin: node-selector, computed: {{labels: {labels}}}}}");
    let lookups = "{team: {kind: ConfigMap, name: team}}";
    policy("teams", &format!("{{lookups: {lookups}, mutators: [{mutator}], {more}}}"))
}

fn config_map(pool: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "team"}, "data": {"pool": pool}})
}

/// Replicas that start from now on reach the API server through a gateway with this rule.
fn divert(cluster: &Cluster, rule: RefusalRule) -> Gateway {
    let gateway = Gateway::start(&cluster.server, Certificate::Issued, rule);
    let mut config = yaml(&cluster.scratch.read("operator.kubeconfig"));
    let authority = BASE64_STANDARD.encode(&gateway.authority);
    config["clusters"][0]["cluster"] =
        json!({"server": gateway.url, "certificate-authority-data": authority});
    cluster.scratch.write("operator.kubeconfig", config.to_string());
    gateway
}

#[test]
fn a_deployment_gets_the_values_that_were_applied_just_before_it() {
    let cluster = Cluster::start();
    let mut operator = Operator::install(&cluster, LOOKUPS);
    operator.enforce(by_team(""));
    operator.add_replica();
    let mut objects = Vec::new();
    for round in 0..60 {
        let (name, value) = (format!("w{round}"), format!("v{round}"));
        let mut namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
        namespace["metadata"]["labels"] = json!({"team": value});
        let mut deployment = workload("Deployment", &name, "{}");
        deployment["spec"]["replicas"] = 0.into();
        objects.extend([namespace, config_map(&value), deployment]);
    }
    cluster.kubectl("apply --server-side -f -").feed(list(objects)).ok();
    for round in 0..60 {
        let (stored, value) = (cluster.get(&format!("deployments/w{round}")), format!("v{round}"));
        assert_eq!(pod_spec(&stored)["nodeSelector"], json!({"pool": value, "team": value}));
    }
}

#[test]
fn a_replica_whose_watches_stall_asks_or_does_not_answer() {
    let cluster = Cluster::start();
    let mut operator = Operator::install(&cluster, LOOKUPS);
    operator.enforce(by_team(""));
    let _gateway = divert(&cluster, |line, _| {
        let is_stalled = ["/configmaps?", "/namespaces?"].iter().any(|kind| line.contains(kind));
        (is_stalled && line.contains("watch=true")).then_some(500)
    });
    operator.replicas.clear();
    operator.add_replica();
    let create =
        || cluster.request("POST", "deployments?dryRun=All", &workload("Deployment", "web", "{}"));
    cluster.kubectl("label namespace default team=red").run().ok();
    assert_eq!(pod_spec(&create().1)["nodeSelector"], json!({"pool": "none", "team": "red"}));
    cluster.apply([config_map("gpu")]);
    mentions(&create().1.to_string(), &["failed calling webhook", "its watch lags behind"]);
}

#[test]
fn a_replica_does_not_answer_without_a_strict_policy() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace other").run().ok();
    let mut operator = Operator::install(&cluster, LOOKUPS);
    operator.enforce(policy("all", "mutators: [{plugin: scheduler, config: {name: other}}]"));
    let _gateway = divert(&cluster, |line, _| line.contains("metadata.name%3Dteam").then_some(500));
    operator.add_replica();
    operator.enforce(by_team("strict: true, match: {namespaces: [default]}"));
    operator.replicas.remove(0);
    let create = |namespace: &str| {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments?dryRun=All");
        cluster.request("POST", &path, &workload("Deployment", "web", "{}")).1
    };
    mentions(&create("default").to_string(), &["has not loaded the strict policy `teams`"]);
    assert_eq!(pod_spec(&create("other"))["schedulerName"], "other");
}
