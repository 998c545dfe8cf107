//! That nothing gets past `guardrails`. Its single rules are in tests/fixtures/cases.

use fastrand::Rng;

use crate::support::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const POOLS: [&str; 4] = ["1", "2", "3", "4"];

#[test]
fn guardrails_hold_against_a_namespace_annotation_and_an_earlier_policy() {
    let mut namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
    namespace["metadata"]["annotations"] = json!({
        "scheduler.alpha.kubernetes.io/node-selector": "pool=gpu",
        "scheduler.alpha.kubernetes.io/defaultTolerations": r#"[{"operator": "Exists"}]"#,
    });
    let input = list([workload("Deployment", "web", "{}"), namespace]);
    let run = |action: &str| {
        let limits = format!("{{action: {action}, taints: [], nodeLabels: {{pool: [shared]}}}}");
        let last = policy("z", &format!("mutators: [{{plugin: guardrails, config: {limits}}}]"));
        let first = policy("a", "mutators: [{plugin: namespace-placement}]");
        with_policy("mutate", &list([first, last]), &input)
    };
    run("Deny").fails(1, &["the toleration of every taint", "the node selector pool=gpu"]);
    let spec = pod_spec(&run("Remove").json()["items"][0]).to_string();
    mentions(&spec, &[r#"{"key":"pool","operator":"In","values":["shared"]}"#]);
    assert!(!spec.contains("gpu") && !spec.contains("tolerations"), "{spec}");
}

#[test]
fn guardrails_deny_a_pod_with_too_many_terms_even_if_failures_are_skipped() {
    let mut pod = workload("Pod", "web", "{}");
    let terms = vec![yaml("matchExpressions: [{key: a, operator: Exists}]"); 129];
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    let policy = chain("{plugin: guardrails, onError: Skip, config: {nodeLabels: {pool: [a]}}}");
    with_policy("mutate", &policy, pod.to_string()).fails(1, &["do not keep it to pool In (a)"]);
}

fn random_pod(rng: &mut Rng) -> Value {
    let rule = |rng: &mut Rng| {
        let operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt"]).unwrap();
        let count = match operator {
            "In" | "NotIn" => rng.usize(1..4),
            other => usize::from(other == "Gt"),
        };
        let key = rng.choice(["pool", "pool", "zone"]);
        json!({"key": key, "operator": operator, "values": rng.choose_multiple(POOLS, count)})
    };
    let term = |rng: &mut Rng| json!({"matchExpressions": (0..rng.usize(1..4)).map(|_| rule(rng)).collect::<Value>()});
    let terms: Vec<_> = (0..rng.usize(..4)).map(|_| term(rng)).collect();
    let mut pod = workload("Pod", "web", "{}");
    if !terms.is_empty() {
        pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
    }
    if rng.usize(..4) == 0 {
        pod["spec"]["nodeSelector"]["pool"] = rng.choice(POOLS).into();
    }
    pod
}

/// The scheduler's rule, stated anew.
fn fits(pod: &Value, labels: &Value) -> bool {
    let meets = |rule: &Value| {
        let (value, listed) = (&labels[rule["key"].as_str().unwrap()], rule["values"].as_array());
        let is_listed = listed.is_some_and(|listed| listed.contains(value));
        match rule["operator"].as_str().unwrap() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            _ => value.as_str() > rule["values"][0].as_str(),
        }
    };
    let terms = pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    let holds = |term: &Value| {
        term["matchExpressions"].as_array().is_some_and(|rules| rules.iter().all(meets))
    };
    let selected = &pod["spec"]["nodeSelector"]["pool"];
    (selected.is_null() || *selected == labels["pool"])
        && terms.is_none_or(|terms| terms.iter().any(holds))
}

#[test]
fn removal_closes_every_other_pool_keeps_the_allowed_nodes_and_settles() {
    let mut rng = Rng::with_seed(1);
    let pods: Vec<_> = (0..300).map(|_| random_pod(&mut rng)).collect();
    let run = |action: &str, input: &str| {
        let config = format!("{{action: {action}, nodeLabels: {{pool: ['1', '2']}}}}");
        with_policy("mutate", &chain(&format!("{{plugin: guardrails, config: {config}}}")), input)
            .json()
    };
    let guarded = run("Remove", &list(pods.clone()));
    let values = || POOLS.into_iter().map(Some).chain([None]);
    for (before, after) in pods.iter().zip(guarded["items"].as_array().unwrap()) {
        for (pool, zone) in values().flat_map(|pool| values().map(move |zone| (pool, zone))) {
            let node = json!({"pool": pool, "zone": zone});
            match pool {
                Some("1" | "2") => assert!(
                    fits(after, &node) || !fits(before, &node),
                    "{node} is lost: {before} became {after}"
                ),
                _ => assert!(!fits(after, &node), "{node} is open: {before} became {after}"),
            }
        }
    }
    assert_eq!(run("Deny", &guarded.to_string()), guarded);
}

#[test]
fn a_list_whose_expression_gives_nothing_allows_nothing() {
    let nothing = "'workload.metadata.labels.?allowed'";
    for (computed, own, words) in [
        ("{taints: X}", "{tolerations: [{key: gpu, operator: Exists}]}", "gpu"),
        ("{tolerations: X}", "{tolerations: [{key: gpu, operator: Exists}]}", "gpu"),
        ("{runtimeClasses: X}", "{runtimeClassName: kata}", "the runtime class `kata`"),
        ("{priorityClasses: X}", "{priorityClassName: high}", "the priority class `high`"),
        ("{nodeLabels: {pool: X}}", "{nodeSelector: {pool: gpu}}", "pool=gpu"),
        ("{nodeLabels: X}", "{nodeSelector: {pool: gpu}}", "`config` has no `nodeLabels`"),
    ] {
        let policy =
            chain(&format!("{{plugin: guardrails, computed: {}}}", computed.replace('X', nothing)));
        with_policy("mutate", &policy, workload("Deployment", "web", own).to_string())
            .fails(1, &[words]);
    }
    // `config` is still what it falls back to.
    let policy = format!(
        "{{plugin: guardrails, config: {{runtimeClasses: [kata]}}, computed: {{runtimeClasses: {nothing}}}}}"
    );
    with_policy(
        "mutate",
        &chain(&policy),
        workload("Pod", "web", "{runtimeClassName: kata}").to_string(),
    )
    .ok();
}
