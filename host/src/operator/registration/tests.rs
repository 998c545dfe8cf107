//! What the conditions decide is tested on a real API server. These are the limits on their size.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::coverage::Coverage;
use super::foreign::{ForeignPatterns, RETENTION, pattern_for};
use super::scope::scopes;
use super::webhooks::{FAILURE_POLICY, WebhookPattern, are_stored, switched};
use crate::plugin::PolicyKind;
use crate::policy::{Policy, PolicySet};
use crate::workload::kinds;
use crate::workload::ownership::ForeignWorkload;

fn policies(count: usize, spec: impl Fn(usize) -> Value) -> PolicySet {
    let policy = |index| {
        Policy::outlined(
            &format!("p{index}"),
            PolicyKind::Pod,
            serde_json::from_value(spec(index)).unwrap(),
        )
    };
    PolicySet::new((0..count).map(policy).map(Arc::new))
}

fn chart() -> Value {
    let rules = json!([{"resources": ["pods"]}, {"resources": ["deployments"]}]);
    let webhook = json!({"name": "workloads.podloom.dev", "rules": rules, "failurePolicy": "Ignore", "timeoutSeconds": 10, "objectSelector": {}});
    json!({"metadata": {"annotations": {FAILURE_POLICY: "Fail"}}, "webhooks": [webhook]})
}

fn webhooks(policies: &PolicySet) -> Vec<Value> {
    let coverage = Coverage { scopes: scopes(policies, Default::default()), ..Default::default() };
    WebhookPattern::of(&chart()).unwrap().narrowed(&coverage, &[])
}

#[test]
fn a_policy_for_each_team_makes_one_exact_scope() {
    let by_team: [fn(usize) -> Value; 3] = [
        |team| json!({"match": {"namespaces": [format!("team-{team}")]}}),
        |team| json!({"match": {"namespaceSelector": {"matchLabels": {"team": format!("team-{team}")}}}}),
        |team| json!({"match": {"selector": {"matchLabels": {"team": format!("team-{team}")}}}}),
    ];
    for spec in by_team {
        let all = scopes(&policies(1000, spec), Default::default());
        assert_eq!((all.len(), json!(all).to_string().matches("team-").count()), (1, 1000));
    }
}

#[test]
fn policies_that_all_differ_are_widened_to_what_the_api_server_takes() {
    for count in [15, 60, 2000] {
        let set = policies(count, |index| {
            let labels = json!({"matchLabels": {format!("key-{index}"): "a", "b": "c"}});
            let kinds = ["Deployment", "Pod", "Rollout", "DaemonSet"];
            let selector = if count == 60 { &Value::Null } else { &labels };
            json!({
                "target": if index % 2 == 0 { "Pods" } else { "Templates" },
                "mode": if index % 3 == 0 { "Audit" } else { "Enforce" },
                "match": {"namespaces": [format!("team-{index}-*")], "namespaceSelector": selector, "selector": labels, "kinds": kinds},
                "exclude": {"selector": labels, "kinds": kinds},
            })
        });
        let all = webhooks(&set);
        let waits = all
            .iter()
            .filter(|webhook| webhook["name"].as_str().unwrap().starts_with("optional-workloads"));
        assert!(waits.map(|webhook| webhook["timeoutSeconds"].as_u64().unwrap()).sum::<u64>() < 20);
        let longest = all.iter().map(|webhook| webhook["matchConditions"].to_string().len()).max();
        assert!(
            all.len() <= 68 && longest < Some(100_000) && json!(all).to_string().len() < 1 << 20,
            "{count}"
        );
        assert!(all.iter().any(|webhook| webhook["name"].as_str().unwrap().starts_with("pods")
            && webhook["failurePolicy"] == "Fail"));
    }
}

#[test]
fn with_no_policy_no_pod_is_reviewed() {
    let names: Vec<_> = webhooks(&PolicySet::default())
        .into_iter()
        .map(|webhook| webhook["name"].clone())
        .collect();
    assert_eq!(names, ["optional-workloads.podloom.dev", "workloads.podloom.dev"]);
}

#[test]
fn the_pattern_is_the_same_when_off_and_a_providers_selector_is_left_in() {
    let off = WebhookPattern::of(&switched(&chart(), true)).unwrap();
    assert_eq!((off.is_off, &off.webhook), (true, &chart()["webhooks"][0]));
    let wanted = webhooks(&policies(1, |_| json!({})));
    let mut stored = json!(wanted);
    stored[0]["namespaceSelector"]["matchExpressions"] =
        json!([{"key": "control-plane", "operator": "DoesNotExist"}]);
    assert!(are_stored(&wanted, &stored));
    stored[1]["failurePolicy"] = "Ignore".into();
    assert!(!are_stored(&wanted, &stored));
}

fn pattern(kind: &str, name: &str, generate_name: &str) -> Option<String> {
    let kind = kinds::built_in("v1", kind).unwrap();
    pattern_for(&ForeignWorkload {
        namespace: "n".into(),
        kind,
        name: name.into(),
        generate_name: generate_name.into(),
        owner: "o".into(),
    })
}

#[test]
fn a_pattern_names_the_controller_of_the_workloads_pods() {
    let long = "x".repeat(250);
    for (kind, name, generate_name, expected) in [
        ("StatefulSet", "a.b", "", Some("n/StatefulSet/a[.]b")),
        ("Deployment", "web", "", Some("n/ReplicaSet/web-[^-]+")),
        ("Deployment", &long, "", Some(&*format!("n/ReplicaSet/{}.*", &long[..58]))),
        ("CronJob", "night", "", Some("n/Job/night-[0-9]+")),
        ("ReplicaSet", "o-5d4f", "", Some("n/ReplicaSet/o-[^-]+")),
        ("Job", "", "run-", Some("n/Job/run-.*")),
        ("Job", "run-x7k2p", "run-", Some("n/Job/run-.*")),
        ("Job", "a)|(", "", None),
        ("PodTemplate", "a", "", None),
    ] {
        assert_eq!(pattern(kind, name, generate_name).as_deref(), expected);
    }
}

#[test]
fn a_pattern_outlives_its_admission_or_its_workload_and_many_fold_into_one() {
    let (now, mut patterns) =
        (Timestamp::UNIX_EPOCH + Duration::from_secs(1), ForeignPatterns::default());
    let listed = |patterns: &ForeignPatterns| patterns.patterns().collect::<Vec<_>>();
    patterns.admit("n/Job/new".into(), now);
    patterns.retain(["n/Job/old".to_owned()], now);
    assert_eq!(listed(&patterns), ["n/Job/new", "n/Job/old"]);
    patterns.retain(["n/Job/old".to_owned()], now + RETENTION);
    assert_eq!(listed(&patterns), ["n/Job/old"]);
    (0..50).for_each(|index| patterns.admit(format!("n/Job/{index}"), now));
    assert_eq!(
        (listed(&patterns), patterns.covered_until("n/Job/7")),
        (vec!["n/Job/.*".to_owned()], Some(now + RETENTION))
    );
    patterns.retain((0..5000).map(|index| format!("n{index}/Job/a")), now);
    assert_eq!(listed(&patterns), [".*"]);
}
