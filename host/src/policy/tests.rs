use serde_json::{Value, json};

use super::status::{PolicyStatus, pinned_reference};
use super::{Policy, Variables, load};
use crate::fuzz::engine::REVIEWER;
use crate::fuzz::fixtures::{load_policy, policy_document, policy_set, yaml};
use crate::model::pod::PodContext;
use crate::model::types::{Namespace, Workload};
use crate::plugin::sandbox::CallBudget;

fn document(spec: &str) -> Value {
    policy_document("SchedulingPolicy", "a", spec)
}

/// The variant of `Mismatch` for a Deployment with the label `app: web`, in `team-a` with `tier: gold`.
fn mismatch(policy: &Policy, known: bool) -> String {
    let labels = known.then(|| ("tier".into(), "gold".into())).into_iter().collect();
    let namespace = Namespace { name: "team-a".into(), known, labels, ..Default::default() };
    let workload = Workload { kind: "Deployment".into(), name: "web".into(), is_pod: false };
    let context = PodContext { workload, namespace: namespace.into(), ..Default::default() };
    let view = json!({"metadata": {"labels": {"app": "web"}}});
    let variables = Variables::new(&view, Some(&context), &*policy.lookups);
    let matched = policy.matches("Deployment", &variables, CallBudget::Full, &mut Vec::new());
    let why = matched.err().map(|why| format!("{why:?}")).unwrap_or_default();
    why.split('(').next().unwrap().to_owned()
}

#[test]
fn a_policy_applies_if_all_of_match_holds_and_not_all_of_exclude() {
    for (spec, expected) in [
        ("", ""),
        ("match: {kinds: [Job, Deployment], namespaces: [other, 'team-?']}", ""),
        ("match: {kinds: [Job]}", "Kind"),
        ("match: {kinds: [Deployment], namespaces: [team]}", "Namespace"),
        ("match: {selector: {matchLabels: {app: web}}}", ""),
        ("match: {selector: {matchLabels: {app: db}}}", "Labels"),
        ("match: {selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}", "Labels"),
        ("match: {selector: {matchExpressions: [{key: b, operator: NotIn, values: [c]}]}}", ""),
        ("match: {namespaceSelector: {matchLabels: {tier: gold}}}", ""),
        ("match: {namespaceSelector: {matchLabels: {tier: free}}}", "NamespaceLabels"),
        ("exclude: {selector: {}}", ""),
        ("exclude: {namespaces: ['team-*']}", "Excluded"),
        ("exclude: {namespaces: ['team-*'], kinds: [Job]}", ""),
    ] {
        assert_eq!(mismatch(&load_policy(&document(spec)).unwrap(), true), expected, "{spec}");
    }
}

#[test]
fn an_unknown_namespace_is_undecidable_only_if_the_answer_hangs_on_it() {
    let gold = "namespaceSelector: {matchLabels: {tier: gold}}";
    for (spec, expected) in [
        (format!("match: {{{gold}}}"), "Undecidable"),
        (format!("exclude: {{{gold}}}"), "Undecidable"),
        (format!("match: {{{gold}}}, exclude: {{kinds: [Job]}}"), "Undecidable"),
        (format!("match: {{{gold}, kinds: [Job]}}"), "Kind"),
        (format!("match: {{kinds: [Job]}}, exclude: {{{gold}}}"), "Kind"),
        (format!("match: {{{gold}}}, exclude: {{kinds: [Deployment]}}"), "Excluded"),
        (format!("exclude: {{{gold}, kinds: [Job]}}"), ""),
        (
            "match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team-a}}}"
                .into(),
            "",
        ),
    ] {
        assert_eq!(mismatch(&load_policy(&document(&spec)).unwrap(), false), expected, "{spec}");
    }
}

#[test]
fn a_retired_policy_matches_nothing_under_a_revision_of_its_own() {
    let policy = load_policy(&document("")).unwrap();
    let retired = policy.clone().retired();
    assert_eq!(mismatch(&retired, true), "Retiring");
    assert_ne!(retired.revision, policy.revision);
}

#[test]
fn an_error_names_its_place_and_leaves_no_policy_if_its_reach_is_in_doubt() {
    let custom = |entry: &str| format!("spec: {{workloads: [{{{entry}}}]}}");
    let mutator = |entry: &str| format!("spec: {{mutators: [{{plugin: {entry}}}]}}");
    let cases: &[(&str, &str, bool)] = &[
        ("kind: SchedulingPolicies", "kind", false),
        ("apiVersion: podloom.dev/v2", "apiVersion", false),
        ("metadata: {name: Upper}", "metadata.name", false),
        ("spec: null", "spec", false),
        ("spec: {mode: audit}", "spec.mode", false),
        ("spec: {matches: {}}", "spec.matches", false),
        ("spec: {match: {kind: [Job]}}", "spec.match.kind", false),
        ("spec: {match: {kinds: [Job, Widget]}}", "spec.match.kinds[1]", false),
        ("spec: {exclude: {namespaces: [Team]}}", "spec.exclude.namespaces[0]", false),
        (
            "spec: {match: {selector: {matchExpressions: [{key: a, operator: In}]}}}",
            "spec.match.selector",
            false,
        ),
        ("{kind: NodePolicy, spec: {target: Pods}}", "spec.target", false),
        ("spec: {rollout: {maxInFlight: 0}}", "spec.rollout.maxInFlight", true),
        (&custom("group: a.io, kind: A, templatePaths: []"), "spec.workloads[0]", true),
        (&custom("group: a.io, kind: A, templatePaths: ['a[0]']"), "spec.workloads[0]", true),
        (&custom("group: batch, kind: Job, templatePaths: [a]"), "spec.workloads[0]", true),
        (
            &custom("group: a.io, kind: A, podSpecs: [{path: a, fields: [b]}]"),
            "spec.workloads[0].podSpecs[0]",
            true,
        ),
        (
            &custom("group: a.io, kind: A, podSpecs: [{path: a, fields: []}]"),
            "spec.workloads[0].podSpecs[0]",
            true,
        ),
        ("spec: {exclude: [[Job]]}", "spec.exclude", false),
        ("spec: {match: {selector: [{a: b}]}}", "spec.match.selector", false),
        (
            &mutator("pod-resources, config: {default: [{}]}"),
            "spec.mutators[0].config.default",
            true,
        ),
        (&mutator("missing"), "spec.mutators[0].plugin", true),
        (&mutator("node-gate"), "spec.mutators[0].plugin", true),
        (&mutator("tolerations, grants: [everything]"), "spec.mutators[0].grants", true),
        (&mutator("tolerations, config: {taint: []}"), "spec.mutators[0].config.taint", true),
        (&mutator("runtime-class, config: {name: A}"), "spec.mutators[0].config.name", true),
    ];
    for (parts, place, loads) in cases {
        let mut document = document("");
        document.as_object_mut().unwrap().append(yaml(parts).as_object_mut().unwrap());
        let (policy, errors) =
            load(&document, &mut |mutator| Some(REVIEWER.catalog.load(&mutator.plugin)));
        let places: Vec<_> = errors.iter().map(|error| error.path.to_string()).collect();
        assert_eq!((places, policy.is_some()), (vec![place.to_string()], *loads), "{parts}");
        // A broken mutator stays in the chain, so that its `onError` decides.
        let is_broken =
            policy.is_some_and(|policy| policy.mutators.iter().any(|m| m.plugin.is_err()));
        assert_eq!(is_broken, place.starts_with("spec.mutators"), "{parts}");
    }
}

#[test]
fn policies_run_by_order_then_name_on_what_they_target() {
    fn names<'p>(policies: impl Iterator<Item = &'p Policy>) -> String {
        policies.map(|policy| policy.name.as_str()).collect()
    }
    let set = policy_set("SchedulingPolicy", &["order: 101", "", "target: Pods", "order: -1"]);
    assert_eq!(names(set.on_pods(false)), "dbca");
    assert_eq!(names(set.on_pods(true)), "c");
    assert_eq!(names(set.on_templates()), "dba");
    let reversed = super::PolicySet::new(set.all().iter().rev().cloned());
    assert_eq!(names(reversed.on_pods(false)), "dbca");
}

#[test]
fn the_revision_follows_the_spec_and_the_code_but_not_the_spelling() {
    let revision = |name: &str, spec: &str, class: &str, code: &str| {
        let spec = format!("{spec} mutators: [{{plugin: mine, config: {{name: {class}}}}}]");
        let document = policy_document("SchedulingPolicy", name, &spec);
        super::load_whole(&document, &mut |_| Some(REVIEWER.catalog.load(code))).unwrap().revision
    };
    let first = revision("a", "", "one", "runtime-class");
    for (name, spec, class, code, is_same) in [
        ("a", "order: 100, mode: Enforce, match: {},", "one", "runtime-class", true),
        ("b", "", "one", "runtime-class", false),
        ("a", "order: 1,", "one", "runtime-class", false),
        ("a", "", "two", "runtime-class", false),
        ("a", "", "one", "priority-class", false),
    ] {
        let other = revision(name, spec, class, code);
        assert_eq!(other == first, is_same, "{name} {spec} {class} {code}");
    }
}

#[test]
fn only_a_registry_reference_in_the_status_is_pinned_to_its_digest() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let plugins = ["oci://example.com/a:1", "tolerations"]
        .map(|plugin| json!({"plugin": plugin, "digest": digest}));
    let status = PolicyStatus::of(&json!({"status": {"plugins": plugins}}));
    for (reference, expected) in [
        ("oci://example.com/a:1", &*format!("oci://example.com/a@{digest}")),
        ("oci://example.com/a:2", "oci://example.com/a:2"),
        ("tolerations", "tolerations"),
    ] {
        assert_eq!(pinned_reference(&status.plugins, reference), expected);
    }
}

#[test]
fn names_and_conditions_match_and_exclude() {
    let (of_tier, fails) =
        ("namespaceObject.metadata.labels.tier == 'gold'", "requests.cpu.sign() > 0");
    let cases = [
        ("{match: {names: ['w*']}}".to_owned(), "", ""),
        ("{match: {names: [api]}}".to_owned(), "Name", "Name"),
        ("{exclude: {names: [web]}}".to_owned(), "Excluded", "Excluded"),
        ("{exclude: {names: [web], when: 'false'}}".to_owned(), "", ""),
        ("{match: {when: 'false'}}".to_owned(), "Condition", "Condition"),
        (format!("{{match: {{when: {of_tier:?}}}}}"), "", "Undecidable"),
        (format!("{{exclude: {{when: {of_tier:?}}}}}"), "Excluded", "Undecidable"),
        (format!("{{match: {{when: {fails:?}}}}}"), "Failed", "Failed"),
        (format!("{{exclude: {{when: {fails:?}}}}}"), "Failed", "Failed"),
        // What is settled without an expression does not fail with it.
        (format!("{{match: {{kinds: [Job], when: {fails:?}}}}}"), "Kind", "Kind"),
        (
            format!("{{match: {{when: {fails:?}}}, exclude: {{names: [web]}}}}"),
            "Excluded",
            "Excluded",
        ),
    ];
    for (spec, known, unknown) in cases {
        let policy = load(&document(&spec[1..spec.len() - 1]), &mut |_| None).0.unwrap();
        assert_eq!([mismatch(&policy, true), mismatch(&policy, false)], [known, unknown], "{spec}");
    }
}
