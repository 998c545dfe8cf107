//! Whether a rollout finishes, as `plan` says and as the operator and Kubernetes' own controllers find.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::generate::{API_SERVER_FLAGS, Case, REQUIRED, classes, is_accounted, seed};
use crate::support::cluster::{Cluster, path_of};
use crate::support::generate::rounds;
use crate::support::operator::Operator;
use crate::support::*;

const CASES_PER_CLUSTER: usize = 20;
/// Longer than the scheduler's longest back-off.
const QUIET: Duration = Duration::from_secs(11);

fn add_workload(case: &mut Case, name: &str) {
    let kind = case.pick(&[
        "Deployment",
        "Deployment",
        "Deployment",
        "Deployment",
        "StatefulSet",
        "StatefulSet",
        "DaemonSet",
    ]);
    let (cpu, replicas) = (case.pick(&["250m", "500m", "500m", "1"]), case.rng.u8(1..=4));
    let mut spec = case.value("{nodeSelector: {case: CASE}}");
    spec["containers"] =
        json!([{"name": "app", "image": "a", "resources": {"requests": {"cpu": cpu}}}]);
    match case.rng.u8(..10) {
        0 => {
            spec["containers"][0]["ports"] =
                json!([{"containerPort": 80, "hostPort": 80 + name.len()}])
        }
        1 if kind != "DaemonSet" => {
            spec["affinity"]["podAntiAffinity"][REQUIRED] = case.value(&format!(
                "[{{topologyKey: host-CASE, labelSelector: {{matchLabels: {{app: {name}}}}}}}]"
            ));
        }
        2..=5 => spec["nodeSelector"]["pool"] = "a".into(),
        _ => {}
    }
    let mut made = workload(kind, name, &spec.to_string());
    let strategy = match kind {
        "Deployment" => case.one_of(&[
            "{}",
            "{}",
            "{strategy: {type: Recreate}}",
            "{strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}",
            "{strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}}",
            "{strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}}",
        ]),
        "StatefulSet" => case.one_of(&[
            "{}",
            "{podManagementPolicy: Parallel}",
            "{updateStrategy: {rollingUpdate: {partition: 1}}}",
        ]),
        _ => case
            .one_of(&["{}", "{updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}"]),
    };
    json_patch::merge(&mut made["spec"], &strategy);
    if kind != "DaemonSet" {
        made["spec"]["replicas"] =
            (replicas + u8::from(!strategy["updateStrategy"].is_null())).into();
    }
    if kind == "StatefulSet" && case.one_in(2) {
        let claim = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
        made["spec"]["volumeClaimTemplates"] = json!([yaml(claim)]);
        for ordinal in 0..made["spec"]["replicas"].as_u64().unwrap() {
            let volume = case.in_zone();
            case.add_bound_claim(&format!("data-{name}-{ordinal}"), "ReadWriteOnce", &volume);
        }
    }
    made["metadata"]["namespace"] = case.name.clone().into();
    case.objects.push(made);
}

/// A cluster, and a Paced policy for it.
fn generate(number: usize) -> (Case, Value) {
    let mut case = Case::new(format!("r{number}"), seed(number));
    for place in 0..case.rng.usize(3..=5) {
        let labels =
            format!("pool: {}, zone-CASE: {}", ["a", "b"][place % 2], case.pick(&["a", "b"]));
        let room = json!({"cpu": case.pick(&["1500m", "2", "3", "4"]), "memory": "8Gi", "pods": case.pick(&["4", "20", "20"])});
        case.add_node(&labels, room);
    }
    for number in 0..case.rng.usize(..=2) {
        case.add_running_pod(&format!("other-{number}"), json!({"requests": {"cpu": "500m"}}));
    }
    if case.one_in(6) {
        let spec = format!(
            "{{spec: {{hard: {{{}}}}}}}",
            case.pick(&["requests.cpu: 4", "requests.cpu: 6", "pods: 7"])
        );
        case.add("v1 ResourceQuota", "quota", &spec);
    }
    ["api", "store"].iter().take(case.pick(&[1, 2])).for_each(|name| add_workload(&mut case, name));
    let mutator = |case: &mut Case| {
        case.one_of(&[
            "{plugin: node-selector, config: {labels: {pool: b}, daemonSetLabels: {pool: b}, override: true}}",
            "{plugin: node-selector, config: {labels: {pool: b}, daemonSetLabels: {pool: b}, override: true}}",
            "{plugin: node-selector, config: {labels: {zone-CASE: a}}}",
            "{plugin: pod-resources, config: {default: {requests: {cpu: '1'}}}}",
            "{plugin: pod-resources, config: {fromContainers: {headroomPercent: 50}}}",
            "{plugin: spread, config: {topologyKey: host-CASE, antiAffinity: Required}}",
            "{plugin: spread, config: {topologyKey: zone-CASE, whenUnsatisfiable: DoNotSchedule}}",
            "{plugin: spread, config: {topologyKey: host-CASE, whenUnsatisfiable: DoNotSchedule}}",
            "{plugin: priority-class, config: {name: high}}",
        ])
    };
    let mut mutators: Vec<_> = (0..case.pick(&[1, 1, 2])).map(|_| mutator(&mut case)).collect();
    mutators.dedup_by_key(|mutator| mutator["plugin"].clone());
    mutators.push(yaml("{plugin: tolerations, config: {taints: [edited]}}"));
    let rollout = yaml("{existing: Paced, soakSeconds: 0, downtime: Allow, onFailure: Keep}");
    let spec =
        json!({"match": {"namespaces": [case.name]}, "mutators": mutators, "rollout": rollout});
    let made = policy(&case.name, &spec.to_string());
    (case, made)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Unedited,
    Stuck,
    Finished,
}

fn key(namespace: &Value, name: &Value) -> String {
    format!("{}/{}", namespace.as_str().unwrap(), name.as_str().unwrap())
}

/// Each workload, with whether all of its pods are of its template and available.
pub fn workloads(cluster: &Cluster) -> Vec<(Value, bool)> {
    let mut all = Vec::new();
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        for mut object in cluster.items(&format!(
            "/apis/apps/v1/{}s?fieldSelector=metadata.name!=podloom",
            kind.to_lowercase()
        )) {
            let count = |key: &str| object["status"][key].as_u64().unwrap_or(0);
            let kept = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
                .as_u64()
                .unwrap_or(0);
            let is_done = match object["spec"]["replicas"].as_u64() {
                Some(wanted) => {
                    [count("replicas"), count("availableReplicas")] == [wanted; 2]
                        && count("updatedReplicas") + kept >= wanted
                }
                None => {
                    [count("updatedNumberScheduled"), count("numberAvailable")]
                        == [count("desiredNumberScheduled"); 2]
                }
            };
            let is_done = is_done
                && object["status"]["observedGeneration"] == object["metadata"]["generation"];
            (object["apiVersion"], object["kind"]) = ("apps/v1".into(), kind.into());
            all.push((object, is_done));
        }
    }
    all
}

fn fates(cluster: &Cluster) -> BTreeMap<String, Fate> {
    let fate = |(object, is_done): (Value, bool)| {
        let fate = match (pod_spec(&object)["tolerations"].is_null(), is_done) {
            (true, _) => Fate::Unedited,
            (false, false) => Fate::Stuck,
            (false, true) => Fate::Finished,
        };
        (key(&object["metadata"]["namespace"], &object["metadata"]["name"]), fate)
    };
    workloads(cluster).into_iter().map(fate).collect()
}

/// Runs pods until `is_done`, or until none has changed for this long.
pub fn settle(cluster: &Cluster, quiet: Duration, is_done: impl Fn() -> bool) {
    let (mut last, mut since) = (Vec::new(), Instant::now());
    while since.elapsed() < quiet && !is_done() {
        let pods = cluster.items("/api/v1/pods?fieldSelector=metadata.namespace!=podloom");
        cluster.run_these(&pods);
        let now: Vec<_> = pods
            .iter()
            .map(|pod| json!([pod["metadata"]["uid"], pod["spec"]["nodeName"]]))
            .collect();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        std::thread::sleep(Duration::from_millis(250));
    }
}

/// A row of the plan, with what became of its workload.
#[derive(Debug)]
struct Played {
    row: Value,
    checked: Fate,
    /// With the check turned off. Where the verdict is about the next rollout, that one is started too.
    forced: Fate,
}

impl Played {
    fn is(&self, verdicts: &[&str]) -> bool {
        verdicts.iter().any(|verdict| self.row["verdict"] == *verdict)
    }

    fn is_tight(&self) -> bool {
        self.row["cautions"].as_array().unwrap().contains(&json!("tight"))
    }
}

fn compare(cluster: &Cluster, first: usize) -> Vec<Played> {
    cluster.apply(classes());
    let (cases, policies): (Vec<_>, Vec<_>) =
        (first..first + CASES_PER_CLUSTER).map(generate).unzip();
    cases.iter().for_each(|case| case.create_in(cluster));
    let operator = Operator::install(cluster, "--set maxInFlight=100");
    eventually(true, || is_accounted(cluster));
    let is_running = || workloads(cluster).iter().all(|(_, is_done)| *is_done);
    settle(cluster, Duration::from_secs(3), is_running);
    // A workload that does not fit to begin with is cut down until it does, or goes.
    for (object, _) in workloads(cluster).iter().filter(|(_, is_done)| !is_done) {
        match object["status"]["availableReplicas"]
            .as_u64()
            .filter(|_| object["kind"] == "Deployment")
        {
            Some(running @ 1..) => {
                cluster.write("PATCH", &path_of(object), &json!({"spec": {"replicas": running}}))
            }
            _ => cluster.write("DELETE", &path_of(object), &Value::Null),
        };
    }
    settle(cluster, Duration::from_secs(2), || false);

    cluster.scratch.write("policies.json", list(policies.clone()));
    let output = cluster.podloom("plan -p policies.json -o json").run();
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let rows = report["workloads"].as_array().unwrap();
    let fate_in =
        |fates: &BTreeMap<_, _>, row: &Value| fates[&key(&row["namespace"], &row["name"])];
    let is_held = |row: &Value| row["verdict"] == "blocked" || row["verdict"] == "stranded";

    cluster.apply(policies);
    let is_rolled_out = || {
        let fates = fates(cluster);
        rows.iter().all(|row| is_held(row) || fate_in(&fates, row) == Fate::Finished)
    };
    settle(cluster, QUIET, is_rolled_out);
    let checked = fates(cluster);
    for case in &cases {
        cluster.patch(
            &format!("schedulingpolicies/{}", case.name),
            "{spec: {rollout: {checkFit: false}}}",
        );
    }
    settle(cluster, QUIET, || false);
    let edited = fates(cluster);
    let is_about_next = |row: &&Value| {
        row["reason"].as_str().is_some_and(|why| why.starts_with("it could never surge again"))
            && fate_in(&edited, row) == Fate::Finished
    };
    for row in rows.iter().filter(is_about_next) {
        let [kind, namespace, name] =
            ["kind", "namespace", "name"].map(|key| row[key].as_str().unwrap());
        cluster.kubectl(&format!("rollout restart {kind}/{name} -n {namespace}")).run().ok();
    }
    settle(cluster, QUIET, || !rows.iter().any(|row| is_about_next(&row)));
    let forced = fates(cluster);
    drop(operator);
    let played = |row: &Value| Played {
        row: row.clone(),
        checked: fate_in(&checked, row),
        forced: fate_in(&forced, row),
    };
    rows.iter().map(played).collect()
}

#[test]
fn what_fits_finishes_and_what_is_blocked_stalls_under_the_real_controllers() {
    let results: Vec<_> = (0..rounds(1))
        .flat_map(|round| {
            compare(&Cluster::with_flags(API_SERVER_FLAGS), round * CASES_PER_CLUSTER)
        })
        .collect();
    let mut tally = BTreeMap::<_, usize>::new();
    for one in &results {
        let verdict = one.row["verdict"].as_str().unwrap();
        *tally.entry((verdict, one.is_tight(), one.checked, one.forced)).or_default() += 1;
    }
    println!("verdict, tight, with the check, and then without it:");
    tally.iter().for_each(|(kind, rollouts)| println!("{rollouts:4} {kind:?}"));

    let (mut finished, mut stalled) = (0, 0);
    for one in &results {
        let neighbours =
            || results.iter().filter(|other| other.row["namespace"] == one.row["namespace"]);
        // A tight workload may take the room of another in its namespace, or halt the policy that they share.
        if neighbours().any(Played::is_tight) {
            continue;
        } else if one.is(&["blocked", "stranded"]) {
            assert_eq!(one.checked, Fate::Unedited, "{one:?}");
            // The first to stall keeps the other from its turn.
            let waits = one.forced == Fate::Unedited
                && neighbours().any(|other| other.forced == Fate::Stuck);
            assert!(one.forced == Fate::Stuck || waits, "{one:?}");
            stalled += usize::from(one.is(&["blocked"]) && !waits);
        } else {
            assert_eq!(one.checked, Fate::Finished, "{one:?}");
            finished += 1;
        }
    }
    assert!(finished * 4 >= results.len() && stalled * 10 >= results.len(), "{tally:?}");
}
