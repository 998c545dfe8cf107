//! Whether a pod fits, as `plan` says and as the real API server and scheduler decide.

use std::collections::BTreeMap;

use super::TO_GPU;
use super::generate::{API_SERVER_FLAGS, Case, REQUIRED, classes, is_accounted, seed};
use super::generate_claims::{attach_limits, devices, local_volumes, one_volume, resizing};
use crate::support::cluster::{Cluster, path_of};
use crate::support::generate::rounds;
use crate::support::*;

const CASES_PER_CLUSTER: usize = 220;
/// What Kubernetes says for each filter. Each must have turned some pod away.
const REFUSALS: [&str; 19] = [
    "Insufficient cpu",
    "Insufficient memory",
    "Too many pods",
    "free ports",
    "match pod affinity rules",
    "match pod anti-affinity rules",
    "existing pods anti-affinity rules",
    "topology spread constraints",
    "missing required label",
    "PersistentVolume's node affinity",
    "find available persistent volumes",
    "unbound immediate",
    "persistentvolumeclaim \"data\" not found",
    "exceed max volume count",
    "cannot allocate all claims",
    "untolerated taint",
    "exceeded quota",
    "must specify",
    "usage per",
];
const APPS: [&str; 2] = ["CASE-x", "CASE-y"];

fn add_nodes(case: &mut Case) {
    for _ in 0..case.rng.usize(1..=4) {
        let zone = case.pick(&[
            "zone-CASE: a,",
            "zone-CASE: a,",
            "zone-CASE: b,",
            "zone-CASE: b,",
            "zone-CASE: c,",
            "",
        ]);
        let class = case.pick(&["class: 'yes',", "class: 'yes',", ""]);
        let legacy =
            case.pick(&["topology.kubernetes.io/zone: a,", "topology.kubernetes.io/zone: b,", ""]);
        let labels = format!("{zone} {class} {legacy} rank: '{}'", case.rng.u8(1..5));
        let room = json!({
            "cpu": case.pick(&["1", "1250m", "2", "4", "4"]),
            "memory": case.pick(&["2Gi", "4Gi"]),
            "pods": case.pick(&["2", "10", "10", "10"]),
            "example.com/gpu": case.pick(&["0", "1", "2"]),
        });
        let mut taints = Vec::new();
        for key in ["t1", "t2", "example.com/gpu"] {
            let effect = case.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.extend(
                case.one_in(9).then(|| json!({"key": key, "value": "v", "effect": effect})),
            );
        }
        let is_cordoned = case.one_in(20);
        taints.extend(
            is_cordoned.then(
                || json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}),
            ),
        );
        case.add_node(&labels, room)["spec"] =
            json!({"taints": taints, "unschedulable": is_cordoned});
    }
}

fn resources(case: &mut Case) -> Value {
    case.one_of(&[
        "{}",
        "{}",
        "{requests: {cpu: 250m}}",
        "{requests: {cpu: 250m, memory: 100Mi}, limits: {cpu: 750m}}",
        "{requests: {cpu: 500m, memory: 1Gi}}",
        "{limits: {cpu: '1'}}",
        "{requests: {memory: 1025Mi}}",
        "{limits: {example.com/gpu: 1}}",
    ])
}

fn labels(case: &mut Case) -> Value {
    let (app, version) = (case.pick(&APPS), case.pick(&["v1", "v2"]));
    case.value(&format!("{{app: {app}, version: {version}}}"))
}

fn port(case: &mut Case) -> Value {
    let more = case.pick(&["", "", "", "protocol: UDP", "hostIP: 10.0.0.1", "hostIP: 10.0.0.2"]);
    case.value(&format!("[{{containerPort: 80, hostPort: 80, {more}}}]"))
}

fn selector(case: &mut Case) -> Value {
    case.one_of(&[
        "{matchLabels: {app: CASE-x}}",
        "{matchLabels: {app: CASE-y}}",
        "{matchExpressions: [{key: app, operator: In, values: [CASE-x, CASE-y]}]}",
        "{matchExpressions: [{key: app, operator: NotIn, values: [CASE-x]}]}",
        "{matchExpressions: [{key: app, operator: Exists}]}",
        "{}",
    ])
}

fn pod_term(case: &mut Case) -> Value {
    let mut term = case.one_of(&[
        "{}",
        "{}",
        "{matchLabelKeys: [version]}",
        "{mismatchLabelKeys: [version]}",
        "{namespaces: [CASE-other]}",
        "{namespaceSelector: {matchLabels: {case: CASE}}}",
    ]);
    (term["topologyKey"], term["labelSelector"]) =
        (case.one_of(&["zone-CASE", "host-CASE"]), selector(case));
    term
}

fn add_running_pods(case: &mut Case) {
    case.add_global("v1 Namespace", "CASE-other", "{metadata: {labels: {case: CASE}}}");
    for number in 0..case.rng.usize(..=7) {
        let mut more = json!({"metadata": {"labels": labels(case)}, "spec": {}});
        if case.one_in(5) {
            more["metadata"]["namespace"] = case.value("CASE-other");
        }
        if case.one_in(5) {
            more["spec"]["affinity"]["podAntiAffinity"][REQUIRED] = json!([pod_term(case)]);
        }
        if case.one_in(3) {
            more["spec"]["priorityClassName"] = "high".into();
        }
        let (resources, ports) =
            (resources(case), if case.one_in(3) { port(case) } else { json!([]) });
        if case.one_in(6) {
            more["status"] = resizing(case, &resources);
        }
        let pod = case.add_running_pod(&format!("running-{number}"), resources);
        json_patch::merge(pod, &more);
        pod["spec"]["containers"][0]["ports"] = ports;
    }
}

fn add_limits(case: &mut Case) {
    if case.one_in(6) {
        let limit = case.pick(&[
            "type: Container, defaultRequest: {cpu: 600m}",
            "type: Container, default: {memory: 1Gi}",
            "type: Container, max: {cpu: 700m}",
            "type: Container, min: {cpu: 300m}",
            "type: Container, default: {cpu: 500m}, maxLimitRequestRatio: {cpu: 2}",
            "type: Pod, max: {cpu: 1500m}",
        ]);
        case.add("v1 LimitRange", "range", &format!("{{spec: {{limits: [{{{limit}}}]}}}}"));
    }
    if case.one_in(6) {
        let spec = case.pick(&[
            "hard: {pods: 3}",
            "hard: {requests.cpu: 1500m}",
            "hard: {limits.cpu: 2}",
            "hard: {memory: 2Gi}",
            "hard: {requests.example.com/gpu: 1}",
            "hard: {pods: 1}, scopes: [BestEffort]",
            "hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}",
        ]);
        case.add("v1 ResourceQuota", "quota", &format!("{{spec: {{{spec}}}}}"));
    }
}

fn node_term(case: &mut Case) -> Value {
    let rule = |case: &mut Case| {
        case.one_of(&[
            "{key: zone-CASE, operator: In, values: [a, c]}",
            "{key: zone-CASE, operator: NotIn, values: [b]}",
            "{key: class, operator: Exists}",
            "{key: class, operator: DoesNotExist}",
            "{key: rank, operator: Gt, values: ['1']}",
            "{key: rank, operator: Lt, values: ['4']}",
            "{key: zone-CASE, operator: Gt, values: ['1']}",
        ])
    };
    let operator = case.pick(&["In", "NotIn"]);
    let field = json!([{"key": "metadata.name", "operator": operator, "values": [case.nodes[0]]}]);
    json!({"matchExpressions": case.some(2, rule), "matchFields": case.one_in(3).then_some(field)})
}

fn spread(case: &mut Case, key: &str) -> Value {
    let constraint = case.one_of(&[
        "{}",
        "{}",
        "{minDomains: 3}",
        "{whenUnsatisfiable: ScheduleAnyway}",
        "{nodeAffinityPolicy: Ignore}",
        "{nodeTaintsPolicy: Honor}",
        "{matchLabelKeys: [version]}",
    ]);
    let mut whole = json!({
        "topologyKey": case.value(key), "maxSkew": case.pick(&[1, 1, 1, 2]), "labelSelector": selector(case),
        "whenUnsatisfiable": "DoNotSchedule",
    });
    json_patch::merge(&mut whole, &constraint);
    whole
}

/// The pod in question, which is not among the case's objects.
fn new_pod(case: &mut Case) -> Value {
    let mut spec = case.value("{nodeSelector: {case: CASE}}");
    let container = |case: &mut Case, name: String| json!({"name": name, "image": "a", "resources": resources(case)});
    spec["containers"] =
        (0..case.pick(&[1, 1, 2])).map(|i| container(case, format!("c{i}"))).collect();
    spec["initContainers"] =
        (0..case.pick(&[0, 0, 0, 1, 2])).map(|i| container(case, format!("i{i}"))).collect();
    for init in spec["initContainers"].as_array_mut().unwrap() {
        init["restartPolicy"] = json!(case.one_in(2).then_some("Always"));
    }
    spec["tolerations"] = case.some(2, |case| {
        case.one_of(&[
            "{key: t1, operator: Exists}",
            "{key: t2, value: v}",
            "{key: t1, value: w}",
            "{operator: Exists, effect: NoSchedule}",
            "{key: t2, operator: Exists, effect: NoExecute}",
        ])
    });
    let (mut volumes, mut has_devices) = (None::<fn(&mut Case) -> Value>, false);
    for _ in 0..case.rng.usize(1..=2) {
        match case.rng.u8(..18) {
            0 => {
                spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] =
                    json!([node_term(case), node_term(case)])
            }
            1 | 2 => {
                spec["affinity"]["podAffinity"][REQUIRED] =
                    (0..case.pick(&[1, 1, 2])).map(|_| pod_term(case)).collect()
            }
            3 | 4 => spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([pod_term(case)]),
            5 | 6 => spec["topologySpreadConstraints"] = json!([spread(case, "zone-CASE")]),
            7 | 8 => {
                spec["topologySpreadConstraints"] =
                    json!([spread(case, "host-CASE"), spread(case, "zone-CASE")])
            }
            9 | 10 => spec["containers"][0]["ports"] = port(case),
            11 | 12 => volumes = Some(one_volume),
            13 => volumes = Some(local_volumes),
            14 | 15 => volumes = Some(attach_limits),
            _ => has_devices = true,
        }
    }
    spec["volumes"] = volumes.map(|add| add(case)).into();
    spec["resourceClaims"] = has_devices.then(|| devices(case)).into();
    match case.rng.u8(..14) {
        0 => spec["runtimeClassName"] = "heavy".into(),
        1 => spec["resources"] = json!({"requests": {"cpu": "2"}}),
        2 => spec["resources"] = json!({"limits": {"cpu": "2"}}),
        3 | 4 => spec["priorityClassName"] = "high".into(),
        5 => spec["priorityClassName"] = "polite".into(),
        // With one node to go to, every rule decides.
        6..=9 => spec["nodeSelector"][format!("host-{}", case.name)] = case.nodes[0].clone().into(),
        _ => {}
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new", "namespace": case.name, "labels": labels(case)}, "spec": spec})
}

/// For each namespace's new pod: why it has no node, or nothing if it has one.
fn refusals_by_the_scheduler(cluster: &Cluster) -> BTreeMap<String, String> {
    let namespace = |object: &Value| object["metadata"]["namespace"].as_str().unwrap().to_owned();
    let claims = cluster.items("/api/v1/persistentvolumeclaims");
    // For such a claim the scheduler has picked a node, and waits for a volume that nothing here makes.
    let has_node = |claim: &&Value| {
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].is_string()
    };
    let pods = cluster.items("/api/v1/pods?fieldSelector=metadata.name=new");
    let decided = pods.iter().filter_map(|pod| {
        let condition = &pod["status"]["conditions"][0];
        // A pod that has preempted others has its node, though the scheduler may be slow to come back to it.
        let refusal =
            condition["message"].as_str().filter(|_| pod["status"]["nominatedNodeName"].is_null());
        condition["status"].is_string().then(|| (namespace(pod), refusal.unwrap_or("").to_owned()))
    });
    decided
        .chain(claims.iter().filter(has_node).map(|claim| (namespace(claim), String::new())))
        .collect()
}

/// Returns what Kubernetes said to each pod, which is nothing if it got a node.
fn compare(cluster: &Cluster, first: usize) -> Vec<String> {
    cluster.apply(classes());
    let cases: Vec<_> = (first..first + CASES_PER_CLUSTER)
        .map(|number| {
            let mut case = Case::new(format!("c{number}"), seed(number));
            add_nodes(&mut case);
            add_running_pods(&mut case);
            let pod = new_pod(&mut case);
            add_limits(&mut case);
            (case, pod)
        })
        .collect();
    std::thread::scope(|scope| {
        for part in cases.chunks(CASES_PER_CLUSTER / 4) {
            scope.spawn(|| part.iter().for_each(|(case, _)| case.create_in(cluster)));
        }
    });
    eventually(true, || is_accounted(cluster));

    cluster.scratch.write(
        "policy.yaml",
        chain("{plugin: tolerations, config: {taints: ['unrelated:NoExecute']}}"),
    );
    cluster.scratch.write("pods.json", list(cases.iter().map(|(_, pod)| pod.clone())));
    let output = cluster.podloom("plan -p policy.yaml --live --context pods.json -o json").run();
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let rows = report["workloads"].as_array().unwrap();
    assert_eq!(rows.len(), cases.len());

    let mut said = BTreeMap::new();
    for (case, pod) in &cases {
        let (status, answer) = cluster.try_create(pod);
        said.extend(
            (status != 201)
                .then(|| (case.name.clone(), answer["message"].as_str().unwrap().to_owned())),
        );
    }
    let mut differing = || {
        said.extend(refusals_by_the_scheduler(cluster));
        let pairs =
            cases.iter().zip(rows).map(|((case, pod), row)| (said.get(&case.name), case, pod, row));
        let differing = pairs
            .filter(|(said, .., row)| said.map(String::is_empty) != Some(row["verdict"] == "fits"));
        let describe = |(said, case, pod, row): (_, &Case, &Value, &Value)| {
            format!(
                "{}: Kubernetes says {said:?}, and plan {} {}, of {pod}",
                case.name, row["verdict"], row["reason"]
            )
        };
        differing.map(describe).take(5).collect::<Vec<_>>()
    };
    eventually([""; 0], &mut differing);
    // A pod that preempts is Pending for a moment first. The scheduler comes to this one after all of them.
    let last = path_of(&cluster.write(
        "POST",
        "pods",
        &workload("Pod", &format!("last-{first}"), "{nodeSelector: {pool: none}}"),
    ));
    eventually(json!("False"), || cluster.get(&last)["status"]["conditions"][0]["status"].clone());
    assert_eq!(differing(), [""; 0]);
    said.into_values().collect()
}

/// Lists are paged, a pool can be declared, and a missing permission is an error or is said on the row.
fn check_live_inputs(cluster: &Cluster) {
    (0..501).for_each(|index| {
        drop(cluster.write(
            "POST",
            "podtemplates",
            &workload("PodTemplate", &format!("t{index}"), "{}"),
        ))
    });
    cluster.scratch.write("policy.yaml", chain(TO_GPU));
    mentions(
        &cluster.podloom("plan -p policy.yaml").run().stderr,
        &["501 workloads would be stranded"],
    );
    cluster.scratch.write(
        "pool.yaml",
        "{apiVersion: v1, kind: Node, metadata: {name: pool, labels: {pool: gpu}}}",
    );
    let mut config = yaml(&cluster.scratch.read("cluster/kubeconfig"));
    config["users"][0]["user"]["as"] = "reviewer".into();
    cluster.scratch.write("weak", config.to_string());
    let as_reviewer =
        || cluster.podloom("plan -p policy.yaml --context pool.yaml --kubeconfig weak").run();
    as_reviewer().fails(2, &["cannot list nodes", "forbidden"]);
    cluster.create(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reviewer}, rules: [\
         {verbs: [list], apiGroups: [apps, batch, podloom.dev, node.k8s.io, scheduling.k8s.io], resources: ['*']}, \
         {verbs: [list], apiGroups: [''], resources: [nodes, namespaces, podtemplates, replicationcontrollers, limitranges]}]}",
    ));
    cluster
        .kubectl("create clusterrolebinding reviewer --clusterrole=reviewer --user=reviewer")
        .run()
        .ok();
    eventually(0, || as_reviewer().code);
    mentions(
        &as_reviewer().ok(),
        &[
            "501 in need of nodes",
            "the declared pool `pool` grows by 1 node",
            "  pods, resourcequotas, poddisruptionbudgets  ",
            "permission to list pods",
        ],
    );
}

#[test]
fn the_fit_check_agrees_with_the_real_scheduler() {
    let mut said = Vec::new();
    for round in 0..rounds(1) {
        let cluster = Cluster::with_flags(API_SERVER_FLAGS);
        said.extend(compare(&cluster, round * CASES_PER_CLUSTER));
        if round == 0 {
            check_live_inputs(&cluster);
        }
    }
    let times = |words: &str| said.iter().filter(|text| text.contains(words)).count();
    let placed = said.iter().filter(|text| text.is_empty()).count();
    println!(
        "{} pods agree, of which {placed} got a node: {:?}",
        said.len(),
        REFUSALS.map(|words| (words, times(words)))
    );
    assert!((said.len() / 5..said.len() * 4 / 5).contains(&placed));
    assert_eq!(REFUSALS.iter().find(|words| times(words) == 0), None);
}
