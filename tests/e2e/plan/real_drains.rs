//! Whether a drain finishes, as `plan --drain` says and as kubectl and Kubernetes' own controllers find.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::fixtures::budget;
use super::generate::{API_SERVER_FLAGS, Case, REQUIRED, classes, is_accounted, seed};
use super::real_rollouts::{settle, workloads};
use crate::support::cluster::{Cluster, path_of};
use crate::support::generate::rounds;
use crate::support::*;

const CASES_PER_CLUSTER: usize = 20;
/// Longer than kubectl's pause after a refusal and the scheduler's longest back-off.
const QUIET: Duration = Duration::from_secs(12);

fn add_workload(case: &mut Case, name: &str) {
    let kind = case.pick(&[
        "Deployment",
        "Deployment",
        "Deployment",
        "StatefulSet",
        "StatefulSet",
        "DaemonSet",
        "Job",
    ]);
    let cpu = if kind == "DaemonSet" { "250m" } else { case.pick(&["250m", "500m", "500m", "1"]) };
    let mut spec = case.value("{nodeSelector: {case: CASE}}");
    spec["containers"] =
        json!([{"name": "app", "image": "a", "resources": {"requests": {"cpu": cpu}}}]);
    let siblings = format!("labelSelector: {{matchLabels: {{app: {name}}}}}");
    match if kind == "DaemonSet" { u8::MAX } else { case.rng.u8(..16) } {
        0 => {
            spec["containers"][0]["ports"] =
                json!([{"containerPort": 80, "hostPort": 80 + name.len()}])
        }
        1 | 2 => {
            spec["affinity"]["podAntiAffinity"][REQUIRED] =
                case.value(&format!("[{{topologyKey: host-CASE, {siblings}}}]"))
        }
        3 if name != "api" => {
            spec["affinity"]["podAffinity"][REQUIRED] =
                case.value("[{topologyKey: zone-CASE, labelSelector: {matchLabels: {app: api}}}]")
        }
        4..=6 => {
            let (key, taints) =
                (case.pick(&["zone-CASE", "host-CASE"]), case.pick(&["Honor", "Ignore"]));
            spec["topologySpreadConstraints"] = case.value(&format!(
                "[{{topologyKey: {key}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: {taints}, {siblings}}}]"
            ));
        }
        7 => spec["nodeSelector"]["pool"] = "a".into(),
        8 => spec["priorityClassName"] = "high".into(),
        _ => {}
    }
    let (mut made, replicas) = (workload(kind, name, &spec.to_string()), case.rng.u8(1..=3));
    match kind {
        "DaemonSet" => {}
        "Job" => made["spec"]["parallelism"] = 1.into(),
        _ => made["spec"]["replicas"] = replicas.into(),
    }
    if kind == "StatefulSet" && case.one_in(2) {
        let claim = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
        made["spec"]["volumeClaimTemplates"] = json!([yaml(claim)]);
        for ordinal in 0..replicas {
            let volume = case.in_zone();
            case.add_bound_claim(&format!("data-{name}-{ordinal}"), "ReadWriteOnce", &volume);
        }
    }
    let mut objects = vec![made];
    for number in 0..case.pick(&[0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2]) {
        let bound = case.pick(&[
            "maxUnavailable: 1",
            "maxUnavailable: 1",
            "maxUnavailable: 1",
            "maxUnavailable: 1",
            "maxUnavailable: 1",
            "maxUnavailable: 2",
            "maxUnavailable: 34%",
            "maxUnavailable: 34%",
            "minAvailable: 1",
            "minAvailable: 1",
            "minAvailable: 50%",
            "minAvailable: 0",
            "minAvailable: 2",
            "unhealthyPodEvictionPolicy: AlwaysAllow",
        ]);
        objects.push(budget(&format!("{name}-{number}"), name, bound));
    }
    objects
        .iter_mut()
        .for_each(|object| object["metadata"]["namespace"] = case.name.clone().into());
    case.objects.extend(objects);
}

/// A cluster, and a selector for some of its nodes.
fn generate(number: usize) -> (Case, String) {
    let mut case = Case::new(format!("d{number}"), seed(number));
    for place in 0..case.rng.usize(3..=5) {
        let zone = if place < 2 { ["a", "b"][place] } else { case.pick(&["a", "b"]) };
        let room = json!({"cpu": case.pick(&["1500m", "2", "3", "4"]), "memory": "8Gi", "pods": case.pick(&["4", "20", "20"])});
        case.add_node(&format!("pool: {}, zone-CASE: {zone}", ["b", "a"][place % 2]), room);
    }
    if case.one_in(4) {
        case.add_running_pod("bare", json!({"requests": {"cpu": "500m"}}));
    }
    ["api", "store", "indexer"]
        .iter()
        .take(case.pick(&[1, 2, 2, 3]))
        .for_each(|name| add_workload(&mut case, name));
    let selector = case.pick(&["pool=a", "pool=a", "pool=b", "zone-CASE=a", "host-CASE=CASE-n0"]);
    let selector = format!("case=CASE,{selector}").replace("CASE", &case.name);
    (case, selector)
}

#[derive(Debug)]
struct Drained {
    report: Value,
    has_finished: bool,
    /// The apps that are left with a Pending pod.
    pending: Vec<Value>,
}

impl Drained {
    fn rows(&self) -> impl Iterator<Item = &Value> {
        self.report["workloads"].as_array().unwrap().iter().filter(|row| row["kind"] != "Pod")
    }

    fn is_to_stall(&self) -> bool {
        !self.report["whatIf"]["stallsAt"].is_null()
    }

    fn is_to_fit(&self) -> bool {
        self.rows().all(|row| row["verdict"] == "fits")
    }

    /// Downtime casts no doubt on the outcome, so it does not count.
    fn has_caution(&self) -> bool {
        self.rows()
            .flat_map(|row| row["cautions"].as_array().unwrap())
            .any(|caution| caution != "downtime")
    }
}

fn compare(cluster: &Cluster, first: usize) -> Vec<Drained> {
    cluster.apply(classes());
    let cases: Vec<_> = (first..first + CASES_PER_CLUSTER).map(generate).collect();
    cases.iter().for_each(|(case, _)| case.create_in(cluster));
    eventually(true, || is_accounted(cluster));
    settle(cluster, Duration::from_secs(3), || false);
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
    settle(cluster, Duration::from_secs(3), || false);
    let pending = |case: &Case| {
        let pods = cluster.items(&format!(
            "/api/v1/namespaces/{}/pods?fieldSelector=spec.nodeName%3D",
            case.name
        ));
        pods.iter().map(|pod| pod["metadata"]["labels"]["app"].clone()).collect::<Vec<_>>()
    };
    let before: Vec<_> = cases.iter().map(|(case, _)| pending(case)).collect();

    let plan = |(_, selector): &(Case, String)| {
        let output = cluster.podloom(&format!("plan --drain {selector} -o json")).run();
        serde_json::from_slice::<Value>(&output.stdout).expect(&output.stderr)
    };
    let reports: Vec<_> = cases.iter().map(plan).collect();
    let drain = |(case, selector): &(Case, String)| {
        let mut kubectl =
            cluster.kubectl(&format!("drain -l {selector} --ignore-daemonsets --force"));
        RefCell::new(Process::start(
            &mut kubectl,
            &cluster.scratch.root().join(format!("{}.log", case.name)),
        ))
    };
    let drains: Vec<_> = cases.iter().map(drain).collect();
    settle(cluster, QUIET, || false);
    let all = cases.iter().zip(reports).zip(drains).zip(before);
    all.map(|((((case, _), report), drain), before)| Drained {
        report,
        has_finished: drain
            .borrow_mut()
            .0
            .try_wait()
            .unwrap()
            .is_some_and(|status| status.success()),
        pending: pending(case).into_iter().filter(|app| !before.contains(app)).collect(),
    })
    .collect()
}

#[test]
fn a_real_drain_finishes_where_the_plan_says_so_and_stalls_where_it_does_not() {
    let in_round =
        |round| compare(&Cluster::with_flags(API_SERVER_FLAGS), round * CASES_PER_CLUSTER);
    let results: Vec<_> = (0..rounds(1)).flat_map(in_round).collect();
    let mut tally = BTreeMap::<_, usize>::new();
    for one in &results {
        *tally
            .entry((
                [one.is_to_stall(), one.is_to_fit(), one.has_caution()],
                [one.has_finished, one.pending.is_empty()],
            ))
            .or_default() += 1;
    }
    println!("[to stall, to fit, with a caution], [finished, with no new Pending pod]:");
    tally.iter().for_each(|(kind, drains)| println!("{drains:4} {kind:?}"));
    for one in results.iter().filter(|one| !one.has_caution()) {
        assert!(one.is_to_stall() || one.has_finished, "{one:?}");
        assert!(!one.is_to_fit() || one.pending.is_empty(), "{one:?}");
    }
    let stalls: Vec<_> = results.iter().filter(|one| one.is_to_stall()).collect();
    let wrong: Vec<_> = stalls.iter().filter(|one| one.has_finished).collect();
    println!("{} of {} predicted stalls were false", wrong.len(), stalls.len());
    assert!(wrong.len() <= 1.max(stalls.len() / 20), "{wrong:?}");
    let fitting = results.iter().filter(|one| one.is_to_fit() && !one.has_caution()).count();
    assert!(fitting * 5 >= results.len() && stalls.len() * 10 >= results.len(), "{tally:?}");
}
