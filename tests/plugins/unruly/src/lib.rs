use std::hint::black_box;

use podloom_sdk::prelude::*;
use podloom_sdk::{Attraction, Bound, Requirement};

#[derive(Deserialize, JsonSchema)]
struct Unruly {
    act: String,
    #[serde(default)]
    a: Quantity,
    #[serde(default)]
    op: String,
    #[serde(default)]
    b: Quantity,
}

/// For tests/plugins/sdk/quantities.yaml.
fn compute(a: Quantity, op: &str, b: Quantity) -> String {
    let whole = (b.millis() / 1000) as u32;
    let result = match op {
        "+" => a + b,
        "-" => a - b,
        "*" => a * whole.into(),
        "/" => a / whole.into(),
        "percent" => a.plus_percent(whole),
        "ceil" => a.ceil(),
        "step" => a.round_up_to(b),
        "cmp" => return format!("[{}]", a.cmp(&b) as i8),
        _ => a,
    };
    format!("[{result}]")
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

/// Calls every read, so that a warning shows all that a plugin can learn.
fn look(pod: &Pod) -> String {
    let about = (
        pod.workload(),
        pod.namespace(),
        pod.owner(),
        pod.selector(),
        pod.labels(),
        pod.annotations(),
    );
    let names = (
        pod.os(),
        pod.node_name(),
        pod.runtime_class(),
        pod.priority_class(),
        pod.scheduler_name(),
    );
    let rules =
        (pod.tolerations(), pod.node_selector(), pod.required_node_terms(), pod.node_preferences());
    let apart = (
        pod.required_pod_terms(Attraction::AntiAffinity),
        pod.pod_preferences(Attraction::Affinity),
    );
    let rest =
        (pod.priority(), pod.preemption_policy(), pod.scheduling_gates(), pod.spread_constraints());
    let size = (
        pod.containers(),
        pod.pod_resources(),
        pod.effective_resources(),
        pod.overhead(),
        pod.qos_class(),
    );
    let details = (
        pod.workload_labels(),
        pod.workload_annotations(),
        pod.volumes(),
        pod.ports(),
        pod.host_namespaces(),
    );
    format!("{about:?} {names:?} {rules:?} {apart:?} {rest:?} {size:?} {details:?}")
}

/// Removes every rule on nodes and on other pods, and every spread constraint.
fn strip(pod: &mut Pod) {
    for term in pod.required_node_terms() {
        let rules = term.match_expressions.iter().chain(&term.match_fields);
        rules.for_each(|rule| pod.remove_node_rule(rule, "stripped"));
    }
    for wish in pod.node_preferences() {
        pod.remove_node_preference(&wish.preference, "stripped");
    }
    for attraction in [Attraction::Affinity, Attraction::AntiAffinity] {
        for term in pod.required_pod_terms(attraction) {
            pod.remove_pod_term(attraction, &term, "stripped");
        }
        for wish in pod.pod_preferences(attraction) {
            pod.remove_pod_preference(attraction, &wish.pod_affinity_term, "stripped");
        }
    }
    for rule in pod.spread_constraints() {
        pod.remove_spread_constraint(&rule.topology_key, &rule.when_unsatisfiable, "stripped");
    }
}

impl Mutator for Unruly {
    const GRANTS: &[&str] = &[
        "node-selector",
        "node-affinity",
        "pod-resources",
        "labels:",
        "annotations:a/",
        "remove-node-affinity",
        "remove-pod-affinity",
        "remove-topology-spread",
    ];

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        // No test may find this edit after a failure.
        pod.set_node_selector("unruly", Some("was-here"), IfSet::Replace, "before misbehaving");
        let (replace, why) = (IfSet::Replace, "misbehaving");
        match self.act.as_str() {
            "loop" => while black_box(true) {},
            "panic" => panic!("the author's own words"),
            "recurse" => _ = recurse(0),
            "hoard" => std::mem::forget(black_box(vec![1u8; 200 << 20])),
            "flood-edits" => (0..u32::MAX)
                .for_each(|n| pod.set_node_selector(&format!("k{n}"), Some("v"), replace, why)),
            "flood-notes" => (0..u32::MAX).for_each(|n| pod.note(&n.to_string())),
            "long-string" => pod.note(&"x".repeat(4097)),
            "huge-string" => pod.note(&"x".repeat(8 << 20)),
            "long-list" => {
                let values = (0..257).map(|n| n.to_string()).collect();
                pod.require_node(
                    &Requirement { key: "k".into(), operator: "In".into(), values },
                    why,
                );
            }
            "no-grant" => pod.set_runtime_class(Some("runc"), replace, why),
            "other-prefix" => pod.set_annotation("b/inject", Some("true"), replace, why),
            "bad-label" => pod.set_node_selector("pool", Some("not a value"), replace, why),
            "selector-label" => pod.set_label("app", Some("other"), replace, why),
            "low-budget" => pod.set_pod_resource(Bound::Request, "cpu", Some("1m"), replace, why),
            "fail" => return Err(Refusal::Failed("it gave up".into())),
            "deny" => return Err(Refusal::Denied("not\u{1b}[2J here\nerror: forged".into())),
            "compute" => return Err(Refusal::Denied(compute(self.a, &self.op, self.b))),
            "count" => {
                let runs = pod.labels().get("runs").map_or(0, String::len);
                pod.set_label("runs", Some(&"x".repeat(runs + 1)), replace, why);
            }
            "look" => pod.warn(&look(pod)),
            "strip" => strip(pod),
            _ => {}
        }
        Ok(())
    }
}

podloom_sdk::export!(Unruly);
