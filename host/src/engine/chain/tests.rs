use std::sync::Arc;

use serde_json::{Value, json};

use super::nodes::{self, NodeContext};
use super::{Chain, Outcome, PluginCall, Stop, evaluate};
use crate::fuzz::fixtures::{policy_set, template, yaml};
use crate::model::edit::{Change, Path};
use crate::model::pod::NODE_TERMS;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::workload::Template;

const TOLERATE: &str = "{plugin: tolerations, config: {taints: [t]}}";
/// It sets the name, and then fails for want of the grant for its gate.
const FAILS_HALFWAY: &str =
    "plugin: scheduler, config: {name: other, gates: [g]}, grants: [scheduler-name]";
const DENIES: &str = "plugin: pod-resources, config: {minimum: {cpu: 1}}";

fn deployment(spec: &str) -> Template {
    template(&ClusterSnapshot::default(), "Deployment", spec)
}

fn run<'p>(policies: &'p PolicySet, spec: &str) -> Outcome<'p> {
    evaluate(policies.on_templates(), &deployment(spec), CallBudget::Full)
}

fn labels(outcome: &Outcome) -> String {
    outcome.steps.iter().map(PluginCall::label).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_first_to_set_a_field_wins_unless_a_later_one_overrides() {
    let class = |spec: &str, config: &str| {
        format!("{spec} mutators: [{{plugin: runtime-class, config: {{{config}}}}}]")
    };
    for (own, second, expected) in [
        ("", class("", "name: b"), "a"),
        ("", class("order: 1,", "name: b"), "b"),
        ("", class("", "name: b, override: true"), "b"),
        ("", class("match: {kinds: [Job]},", "name: b, override: true"), "a"),
        ("runtimeClassName: own", class("", "name: b"), "own"),
    ] {
        let policies = policy_set("SchedulingPolicy", &[&class("", "name: a"), &second]);
        assert_eq!(run(&policies, own).after["spec"]["runtimeClassName"], expected, "{second}");
    }
}

#[test]
fn an_audit_reports_its_edits_and_hides_them_from_later_policies() {
    let enforced = format!("mutators: [{TOLERATE}]");
    let policies =
        policy_set("SchedulingPolicy", &[&format!("mode: Audit, {enforced}"), &enforced]);
    let outcome = run(&policies, "");
    assert_eq!((labels(&outcome).as_str(), outcome.edit_count()), ("would_change changed", 1));
    let warnings: Vec<_> = outcome.warnings().collect();
    assert!(matches!(&warnings[..], [only] if only.contains("(audit) would add")), "{warnings:?}");
}

#[test]
fn a_failure_stops_the_chain_unless_skipped_and_a_denial_unless_audited() {
    for (mode, mutator, on_error, steps, stops_by_denial) in [
        ("Enforce", FAILS_HALFWAY, "Fail", "no_grant", Some(false)),
        ("Enforce", FAILS_HALFWAY, "Skip", "no_grant changed unchanged", None),
        ("Audit", FAILS_HALFWAY, "Fail", "no_grant changed", None),
        ("Enforce", DENIES, "Fail", "denied", Some(true)),
        ("Enforce", DENIES, "Skip", "denied", Some(true)),
        ("Audit", DENIES, "Fail", "would_deny changed", None),
    ] {
        let first =
            format!("mode: {mode}, mutators: [{{{mutator}, onError: {on_error}}}, {TOLERATE}]");
        let policies =
            policy_set("SchedulingPolicy", &[&first, &format!("mutators: [{TOLERATE}]")]);
        let outcome = run(&policies, "");
        assert_eq!(labels(&outcome), steps, "{first}");
        assert_eq!(outcome.stop.as_ref().map(Stop::is_denial), stops_by_denial, "{first}");
    }
}

#[test]
fn a_call_that_fails_halfway_leaves_none_of_its_edits() {
    let spec = format!("mutators: [{TOLERATE}, {{{FAILS_HALFWAY}, onError: Skip}}]");
    let policies = policy_set("SchedulingPolicy", &[spec]);
    let outcome = run(&policies, "");
    assert_eq!(outcome.after["spec"], yaml("tolerations: [{key: t, operator: Exists}]"));
    assert_eq!(outcome.edit_count(), 1);
    assert!(outcome.warnings().any(|warning| warning.contains("`scheduler` is skipped")));
}

#[test]
fn a_policy_can_stop_the_chain_before_any_plugin_runs() {
    let unknown = "match: {namespaceSelector: {matchLabels: {team: a}}}";
    for (policy, spec, expected) in [
        ("denyNodeName: true", "nodeName: one", Some("bypasses the scheduler")),
        ("denyNodeName: true", "nodeName: ''", None),
        (unknown, "", Some("selects by namespace labels")),
    ] {
        let policies =
            policy_set("SchedulingPolicy", &[format!("{policy}, mutators: [{TOLERATE}]")]);
        let outcome = run(&policies, spec);
        assert_eq!(outcome.edit_count(), usize::from(expected.is_none()), "{policy}");
        let message = outcome.stop.map(|stop| stop.problem().message).unwrap_or_default();
        assert!(expected.map_or(message.is_empty(), |words| message.contains(words)), "{message}");
    }
}

#[test]
fn a_replayed_value_fills_only_a_gap_unless_it_was_an_override() {
    let path = Path::of(&["spec", "runtimeClassName"]);
    let set = |old: Option<&str>| Change::Set { old: old.map(Value::from), new: Some("a".into()) };
    for (spec, recorded, made, value) in [
        ("", set(None), Some(set(None)), "a"),
        ("runtimeClassName: a", set(None), None, "a"),
        ("runtimeClassName: own", set(None), None, "own"),
        ("runtimeClassName: own", set(Some("older")), Some(set(Some("own"))), "a"),
    ] {
        let template = deployment(spec);
        let mut chain = Chain::new(&template, CallBudget::Full);
        let changes = chain.replay(&path, &recorded).into_iter().map(|(_, change)| change);
        assert_eq!(Vec::from_iter(changes), Vec::from_iter(made), "{spec}");
        assert_eq!(chain.view()["spec"]["runtimeClassName"], value, "{spec}");
    }
}

#[test]
fn a_replayed_node_term_narrows_each_term_and_adds_no_alternative() {
    let term = |keys: &[&str]| {
        let rules = keys.iter().map(|key| json!({"key": key, "operator": "Exists"}));
        json!({"matchExpressions": Value::from_iter(rules)})
    };
    let path = Path::of(&NODE_TERMS);
    for (own, expected) in [
        (json!([]), json!([term(&["ours"])])),
        (json!([term(&["a"]), term(&["b"])]), json!([term(&["a", "ours"]), term(&["b", "ours"])])),
        (json!([term(&["ours"])]), json!([term(&["ours"])])),
    ] {
        let mut view = json!({});
        *path.make(&mut view).unwrap() = own;
        let template = deployment("").with_view(view);
        let mut chain = Chain::new(&template, CallBudget::Full);
        chain.replay(&path, &Change::Add(term(&["ours"])));
        assert_eq!(path.get(chain.view()), Some(&expected));
    }
}

/// A gate with a taint of this name, which waits for a label of the same name.
fn gate(name: &str, spec: &str, mutator: &str) -> String {
    let config = format!(
        "taint: '{name}:NoSchedule', autoTaintNewNodes: true, prerequisites: {{labels: {{{name}: up}}}}"
    );
    format!("{spec} mutators: [{{{mutator} plugin: node-gate, config: {{{config}}}}}]")
}

/// The keys of the node's taints afterwards, and the policies that are held back.
fn gated(specs: &[&str], metadata: &str, taints: &[&str]) -> (String, String) {
    let taints = taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"}));
    let node = json!({"metadata": yaml(metadata), "spec": {"taints": Value::from_iter(taints)}});
    let policies = policy_set("NodePolicy", specs);
    let context = NodeContext::of(&node, &ClusterSnapshot::default());
    let view = Arc::new(nodes::project(&node));
    let found = nodes::evaluate(&policies, view, context, CallBudget::Full);
    let taints = found.outcome.after["spec"]["taints"].as_array().into_iter().flatten();
    let keys: Vec<_> = taints.map(|taint| taint["key"].as_str().unwrap()).collect();
    (keys.join(" "), found.held_back.iter().map(|policy| policy.name.as_str()).collect())
}

#[test]
fn only_a_joining_node_that_is_not_ready_gets_the_taint() {
    for (spec, metadata, expected) in [
        ("", "{name: one}", "cni"),
        ("", "{name: one, uid: stored}", ""),
        ("", "{name: one, labels: {cni: up}}", ""),
        ("mode: Audit,", "{name: one}", ""),
        ("match: {selector: {matchLabels: {pool: a}}},", "{name: one}", ""),
    ] {
        assert_eq!(
            gated(&[&gate("cni", spec, "")], metadata, &[]).0,
            expected,
            "{spec} {metadata}"
        );
    }
}

#[test]
fn no_taint_is_released_while_another_gate_waits_or_fails() {
    const FAILS: &str = "grants: [],";
    for (second, gpu, left, held_back) in [
        (gate("gpu", "", ""), "up", "", ""),
        (gate("gpu", "", ""), "down", "cni gpu", "a"),
        (gate("gpu", "mode: Audit,", ""), "down", "gpu", ""),
        (gate("gpu", "mode: Audit,", ""), "up", "gpu", ""),
        (gate("gpu", "", FAILS), "up", "cni gpu", "a"),
        (gate("gpu", "", &format!("{FAILS} onError: Skip,")), "up", "gpu", ""),
    ] {
        let metadata = format!("{{name: one, uid: stored, labels: {{cni: up, gpu: {gpu}}}}}");
        let found = gated(&[&gate("cni", "", ""), &second], &metadata, &["cni", "gpu"]);
        assert_eq!(found, (left.into(), held_back.into()), "{gpu}: {second}");
    }
}
