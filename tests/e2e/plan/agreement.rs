//! `plan`, the controller and the webhook give one answer, on a real control plane.

use std::collections::BTreeMap;

use super::fixtures::{RESTART, sized, sized_node};
use super::generate::{API_SERVER_FLAGS, Case, classes, is_accounted, seed};
use crate::support::cluster::Cluster;
use crate::support::generate::rounds;
use crate::support::operator::Operator;
use crate::support::*;

const CASES_PER_CLUSTER: usize = 40;

fn plan_for(cluster: &Cluster, policy: &Value) -> Output {
    cluster.scratch.write("policy.json", policy.to_string());
    cluster.podloom("plan -p policy.json").run()
}

fn pod_uids(cluster: &Cluster) -> Vec<Value> {
    cluster.items("pods").iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
}

#[test]
fn pods_that_owe_their_node_to_an_earlier_version_of_a_policy_are_stranded_by_the_new_one() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    let tolerating = |taint: &str| {
        let mutator = format!("{{plugin: tolerations, config: {{taints: [{taint}]}}}}");
        policy("pods", &format!("{{target: Pods, mutators: [{mutator}]}}"))
    };
    operator.enforce(tolerating("sandbox"));
    cluster.apply([workload("Deployment", "web", "{nodeSelector: {pool: sandbox}}")]);
    cluster.until(0, || cluster.rolling());
    mentions(&cluster.podloom("plan").run().ok(), &["0 of 1 workload would change"]);

    let finding = "it would fit 0 of 2 nodes: 1 lacks pool=sandbox, 1 has the untolerated taint \
        sandbox=true:NoSchedule; caused by taking back an earlier edit of policy `pods`";
    let planned = plan_for(&cluster, &tolerating("sandobx"));
    operator.enforce(tolerating("sandobx"));
    eventually(json!(1), || operator.status("pods")["failed"].clone());
    mentions(&operator.condition("pods", "Held"), &["True WouldStrand", finding]);
    for found in [planned, cluster.podloom("plan").run()] {
        mentions(&found.text(), &["STRANDED", finding]);
        assert_eq!(found.code, 1);
    }
}

#[test]
fn pods_that_run_on_a_node_that_was_tainted_since_are_not_replaced() {
    let cluster = Cluster::start();
    cluster.add_node(&sized_node("only", 8));
    cluster.apply([sized("Deployment", "web", 2, "")]);
    let operator = Operator::install(&cluster, "--set eviction.enabled=true");
    cluster.until(0, || cluster.rolling());
    cluster.patch("nodes/only", "{spec: {taints: [{key: closed, effect: NoSchedule}]}}");
    let pods = pod_uids(&cluster);

    let finding =
        "its Pods run, but a new one would fit 0 of 1 node: 1 has the untolerated taint closed";
    for (name, spec) in [
        ("evicts", "target: Pods, rollout: {existing: Evict}"),
        ("paces", "rollout: {existing: Paced}"),
    ] {
        let harmless = policy(name, &format!("{{{spec}, mutators: [{RESTART}]}}"));
        let planned = plan_for(&cluster, &harmless);
        mentions(&planned.text(), &["STRANDED", finding]);
        assert!(planned.code == 1 && !planned.text().contains("caused by"), "{}", planned.text());
        operator.enforce(harmless);
        eventually(true, || operator.condition(name, "Held").starts_with("True WouldStrand"));
        mentions(&operator.condition(name, "Held"), &[finding]);
    }
    assert_eq!(pod_uids(&cluster), pods);
}

#[test]
fn the_webhook_counts_the_defaults_of_a_limit_range() {
    let cluster = Cluster::start();
    cluster.furnish();
    let web = workload("Deployment", "web", "{}");
    cluster.apply([web]);
    let operator = Operator::install(&cluster, "");
    let mutator =
        r#"{plugin: node-selector, when: "'cpu' in requests", config: {labels: {pool: none}}}"#;
    let on_pods = policy("pods", &format!("{{target: Pods, mutators: [{mutator}]}}"));
    operator.enforce(on_pods.clone());
    let warnings = || deploy(&cluster, &workload("Deployment", "new", "{}")).stderr;
    assert_eq!(warnings(), "");

    cluster.apply([yaml(
        "{apiVersion: v1, kind: LimitRange, metadata: {name: sizes}, spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}}]}}",
    )]);
    let finding = "it would fit 0 of 2 nodes: 2 lack pool=none; caused by policy `pods`, plugin `node-selector`";
    mentions(&plan_for(&cluster, &on_pods).text(), &["STRANDED", finding]);
    eventually(true, || warnings().contains(finding));
}

/// Takes a new workload through the webhook, and stores nothing.
fn deploy(cluster: &Cluster, workload: &Value) -> Output {
    cluster.kubectl("create --dry-run=server -f -").feed(workload.to_string())
}

/// One workload that runs, and a policy for it that restarts or evicts its Pods.
struct Scenario {
    case: Case,
    workload: Value,
    policy: Value,
    /// Whether the nodes of its pool are tainted once its Pods run.
    is_closed: bool,
}

fn generate(number: usize) -> Scenario {
    let mut case = Case::new(format!("a{number}"), seed(number));
    let room = |cpu| json!({"cpu": cpu, "memory": "8Gi", "pods": "20"});
    case.add_node("pool: a", room("16"));
    let (cpu, taints) = (
        case.pick(&["100m", "16", "16"]),
        case.one_of(&["[]", "[]", "[{key: t1, effect: NoSchedule}]"]),
    );
    case.add_node("pool: b, class: 'yes'", room(cpu))["spec"]["taints"] = taints;
    if case.one_in(2) {
        let limit = case.pick(&["defaultRequest: {cpu: 200m}", "max: {cpu: 500m}"]);
        case.add(
            "v1 LimitRange",
            "sizes",
            &format!("{{spec: {{limits: [{{type: Container, {limit}}}]}}}}"),
        );
    }
    if case.one_in(6) {
        case.add("v1 ResourceQuota", "quota", "{spec: {hard: {pods: 2}}}");
    }
    if case.one_in(6) {
        let spec = "{spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}}";
        case.add("policy/v1 PodDisruptionBudget", "budget", spec);
    }
    let kind = case.pick(&["Deployment", "Deployment", "StatefulSet"]);
    let spec = case.value("{nodeSelector: {case: CASE, pool: a}}");
    let mut made = workload(kind, "web", &spec.to_string());
    (made["metadata"]["namespace"], made["spec"]["replicas"]) =
        (case.name.clone().into(), 2.into());
    if case.one_in(3) {
        made["spec"]["template"]["spec"]["containers"][0]["resources"] =
            yaml("{requests: {cpu: 250m}}");
    }
    let mutator = |case: &mut Case| {
        case.one_of(&[
            "{plugin: node-selector, config: {labels: {pool: b}, override: true}}",
            "{plugin: node-selector, config: {labels: {pool: b}, override: true}}",
            r#"{plugin: node-selector, when: "'cpu' in requests", config: {labels: {disk: none}}}"#,
            r#"{plugin: node-selector, when: "'cpu' in requests", config: {labels: {disk: none}}}"#,
            "{plugin: container-resources, config: {requests: {cpu: '1'}, limits: {cpu: '1'}}}",
            "{plugin: pod-resources, config: {requireBudget: true}}",
            "{plugin: runtime-class, config: {name: heavy}}",
            "{plugin: priority-class, config: {name: high}}",
            "{plugin: priority-class, config: {name: absent}}",
            "{plugin: tolerations, config: {taints: [t1, closed]}}",
        ])
    };
    let mut mutators: Vec<_> = (0..case.pick(&[1, 1, 2])).map(|_| mutator(&mut case)).collect();
    mutators.push(yaml(RESTART));
    let (target, existing) = case.pick(&[("Templates", "Paced"), ("Pods", "Evict")]);
    let spec = json!({
        "match": {"namespaces": [case.name]}, "target": target, "mutators": mutators,
        "rollout": {"existing": existing},
    });
    let policy = policy(&case.name, &spec.to_string());
    Scenario { is_closed: case.one_in(4), case, workload: made, policy }
}

/// By namespace.
fn rows(output: Output) -> BTreeMap<String, Value> {
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let rows = report["workloads"].as_array().unwrap().iter();
    rows.map(|row| (row["namespace"].as_str().unwrap().to_owned(), row.clone())).collect()
}

fn finding(row: &Value) -> String {
    let cause = row["cause"].as_str().map(|cause| format!("; caused by {cause}"));
    format!("{}{}", row["reason"].as_str().unwrap_or(""), cause.unwrap_or_default())
}

/// Returns what each scenario came to.
fn compare(cluster: &Cluster, scenarios: &[Scenario]) -> Vec<&'static str> {
    cluster.apply(classes());
    scenarios.iter().for_each(|one| one.case.create_in(cluster));
    eventually(true, || is_accounted(cluster));
    cluster.apply(scenarios.iter().map(|one| one.workload.clone()));
    let operator = Operator::install(cluster, "--set maxInFlight=100,eviction.enabled=true");
    eventually(2 * scenarios.len() as u64, || {
        cluster.run_these(&cluster.items("/api/v1/pods?fieldSelector=metadata.namespace!=podloom"));
        let all = ["deployments", "statefulsets"]
            .map(|kind| cluster.items(&format!("/apis/apps/v1/{kind}")));
        all.iter()
            .flatten()
            .filter_map(|one| one["status"]["availableReplicas"].as_u64())
            .sum::<u64>()
    });
    for Scenario { case, .. } in scenarios.iter().filter(|one| one.is_closed) {
        let closed = "{spec: {taints: [{key: closed, effect: NoSchedule}]}}";
        cluster.patch(&format!("nodes/{}", case.nodes[0]), closed);
    }
    let policies = || scenarios.iter().map(|one| one.policy.clone());
    cluster.scratch.write("policies.json", list(policies()));
    let planned = rows(cluster.podloom("plan -p policies.json -o json").run());

    // No Pod is run from here on, so a workload that the controller starts stays in flight.
    cluster.apply(policies());
    let has_decided = |one: &&Scenario| {
        let status = operator.status(&one.case.name);
        status["conditions"][0]["reason"] == "Loaded"
            && (status["failed"] == 1 || status["inFlight"][0].is_object())
    };
    let undecided = || scenarios.iter().filter(|one| !has_decided(one));
    eventually([""; 0], || undecided().map(|one| one.case.name.as_str()).collect::<Vec<_>>());
    let installed = rows(cluster.podloom("plan -o json").run());

    let judge = |Scenario { case, workload, policy, .. }: &Scenario| {
        let (row, status) = (&planned[&case.name], operator.status(&case.name));
        let mut copy = workload.clone();
        copy["metadata"]["name"] = "copy".into();
        let (said, finding) = (deploy(cluster, &copy).stderr, finding(row));
        // The webhook knows of no running Pod and of no quota.
        let (outcome, hold, is_warned) = match row["verdict"].as_str().unwrap() {
            "fits" if row["cautions"].as_array().unwrap().contains(&json!("disruptionBudget")) => {
                ("below budget", Some("DisruptionBudget"), false)
            }
            "fits" => ("fits", None, false),
            "stranded" if finding.starts_with("its Pods run") => {
                ("closed", Some("WouldStrand"), false)
            }
            "stranded" => ("stranded", Some("WouldStrand"), true),
            "blocked" if finding.contains("LimitRange") => ("refused", Some("WouldBlock"), true),
            "blocked" => ("blocked", Some("WouldBlock"), false),
            "denied" => ("denied", Some("Denied"), true),
            other => panic!("{other}: {row}"),
        };
        let all = format!("\npolicy: {policy}\nplan: {row}\ncontroller: {status}\nwebhook: {said}");
        // A step that was taken may fail later, since no kubelet ends the Pod that it replaces.
        let failure =
            Some(&status["failures"][0]).filter(|entry| entry["reason"] != "RolloutHalted");
        let failure = failure.unwrap_or(&Value::Null);
        assert_eq!(
            [&failure["reason"], &row["held"]["reason"]].map(Value::as_str),
            [hold; 2],
            "{all}"
        );
        assert!(failure["message"].as_str().unwrap_or("").contains(&finding), "{all}");
        assert!(
            if is_warned { said.contains(&finding) } else { !said.contains(" would ") },
            "{all}"
        );
        if hold.is_some() {
            assert_eq!(installed.get(&case.name), Some(row), "{all}");
        }
        outcome
    };
    scenarios.iter().map(judge).collect()
}

#[test]
fn generated_clusters_and_policies_get_the_same_answer_from_all_three() {
    let mut tally = BTreeMap::<_, usize>::new();
    for round in 0..rounds(1) {
        let scenarios: Vec<_> =
            (round * CASES_PER_CLUSTER..).take(CASES_PER_CLUSTER).map(generate).collect();
        for outcome in compare(&Cluster::with_flags(API_SERVER_FLAGS), &scenarios) {
            *tally.entry(outcome).or_default() += 1;
        }
    }
    println!("{tally:?}");
    assert!(tally.len() >= 5, "the cases are too much alike: {tally:?}");
}
