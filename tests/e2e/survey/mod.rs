//! `podloom survey`.

mod checks;
mod in_cluster;
mod mends;
mod reports;

use crate::plan::fixtures::{in_zone, running};
use crate::support::*;

/// Two zones of two nodes.
fn nodes() -> Vec<Value> {
    [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")]
        .map(|(name, zone)| in_zone(name, 8, zone))
        .into()
}

/// A workload that requests cpu and memory, with a Pod on each of these nodes. `spec` has further fields of its pods.
fn app(kind: &str, name: &str, nodes: &[&str], spec: &str) -> Vec<Value> {
    let mut pod = yaml(
        "{containers: [{name: app, image: a, resources: {requests: {cpu: '1', memory: 1Gi}}}]}",
    );
    json_patch::merge(&mut pod, &yaml(&format!("{{{spec}}}")));
    running(kind, name, nodes, &format!("template: {{spec: {pod}}}"))
}

/// Changes the workload among its Pods.
fn with(mut objects: Vec<Value>, patch: &str) -> Vec<Value> {
    json_patch::merge(objects.last_mut().unwrap(), &yaml(patch));
    objects
}

fn survey(flags: &str, context: &[&[Value]]) -> Output {
    Scratch::new().podloom(&format!("survey --context - {flags}")).feed(list(context.concat()))
}
