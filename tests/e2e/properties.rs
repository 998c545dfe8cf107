//! Seeded checks over generated pods and chains of bundled plugins.

use fastrand::Rng;

use crate::support::cluster::Cluster;
use crate::support::*;

/// One mutator for each pod plugin.
pub const EVERY_PLUGIN: [&str; 11] = [
    "{plugin: runtime-class, config: {name: gvisor}}",
    "{plugin: tolerations, config: {taints: ['a=b:NoSchedule', c], tolerations: [{key: d, effect: NoExecute, tolerationSeconds: 30}]}}",
    "{plugin: node-selector, config: {labels: {pool: x, example.com/ssd: 'yes'}, daemonSetLabels: {os: linux}}}",
    "{plugin: container-resources, config: {requests: {cpu: 100m}, limits: {memory: 1Gi}}}",
    "{plugin: pod-resources, config: {fromContainers: {headroomPercent: 15}, default: {requests: {memory: 64Mi}, limits: {cpu: 3}}}}",
    "{plugin: machine-class, config: {default: m, classes: {m: {arch: arm64, nodeSelector: {pool: m}, tolerations: [{key: m, operator: Exists}]}}}}",
    "{plugin: namespace-placement, config: {nodeSelector: {tier: t}, defaultTolerations: [{key: t, operator: Exists}]}}",
    "{plugin: node-affinity, config: {required: [{key: spot, operator: DoesNotExist}], preferred: [{weight: 9, preference: {matchExpressions: [{key: z, operator: Exists}]}}]}}",
    "{plugin: spread, config: {topologyKey: zone, maxSkew: 2, antiAffinity: Preferred}}",
    "{plugin: priority-class, config: {name: batch}}",
    "{plugin: scheduler, config: {name: other, gates: [example.com/quota]}}",
];

/// The pod spec fields that each of those plugins' grants reach.
const REACH: [&[&str]; 11] = [
    &["runtimeClassName"],
    &["tolerations"],
    &["nodeSelector"],
    &["containers", "initContainers"],
    &["resources"],
    &["nodeSelector", "tolerations"],
    &["nodeSelector", "tolerations"],
    &["affinity"],
    &["topologySpreadConstraints", "affinity"],
    &["priorityClassName"],
    &["schedulerName", "schedulingGates"],
];

/// FUZZ_SCALE multiplies the rounds of every seeded test.
pub fn rounds(usual: usize) -> usize {
    usual * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

pub fn generated_workload(rng: &mut Rng, name: &str) -> Value {
    let term = "{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}, {matchExpressions: [{key: z, operator: In, values: [a]}]}]}}}";
    let preference = "{nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: z, operator: Exists}]}}]}}";
    let options: [(&str, &[&str]); 9] = [
        ("runtimeClassName", &["kata", "gvisor", "null"]),
        ("priorityClassName", &["high", "''"]),
        ("schedulerName", &["default-scheduler", "mine"]),
        (
            "tolerations",
            &[
                "null",
                "[]",
                "[{operator: Exists}]",
                "[{key: a, value: x, effect: NoSchedule}, {key: d, effect: NoExecute, tolerationSeconds: 5}]",
            ],
        ),
        ("nodeSelector", &["{}", "{pool: mine}", "{zone: a, kubernetes.io/arch: amd64}"]),
        ("affinity", &["{}", term, preference]),
        (
            "topologySpreadConstraints",
            &["[{topologyKey: zone, maxSkew: 5, whenUnsatisfiable: ScheduleAnyway}]"],
        ),
        ("resources", &["{}", "{requests: {cpu: 8}}", "{limits: {cpu: 16, memory: 32Gi}}"]),
        ("schedulingGates", &["[{name: own}]"]),
    ];
    let mut fields = Vec::new();
    for (key, values) in options {
        if rng.u8(..3) == 0 {
            fields.push(format!("{key}: {}", rng.choice(values).unwrap()));
        }
    }
    let mut container = |name: &str, extra: &str| {
        let resources = [
            "{}",
            "{requests: {cpu: 0.5}}",
            "{limits: {cpu: 2}}",
            "{requests: {memory: 2Gi}}",
            "{requests: {cpu: 1, memory: 1G}, limits: {cpu: 1, memory: 1G}}",
        ];
        format!(
            "{{name: {name}, image: a, env: [{{name: A, value: b}}], resources: {}{extra}}}",
            rng.choice(resources).unwrap()
        )
    };
    fields.push(format!("containers: [{}, {}]", container("a", ""), container("b", "")));
    fields.push(format!(
        "initContainers: [{}, {}]",
        container("side", ", restartPolicy: Always"),
        container("init", "")
    ));
    let kind =
        rng.choice(["Pod", "Deployment", "DaemonSet", "StatefulSet", "Job", "CronJob"]).unwrap();
    workload(kind, name, &format!("{{{}}}", fields.join(", ")))
}

/// The object without what these fields' grants reach.
fn beyond(object: &Value, reach: &[&str]) -> Value {
    let mut object = object.clone();
    let template = object.pointer_mut(template_pointer(&object.clone())).unwrap();
    if template["metadata"]["annotations"] == json!({"podloom.dev/bound-machine-class": "m"}) {
        template["metadata"].as_object_mut().unwrap().remove("annotations");
    }
    for field in reach {
        match template["spec"]
            .get_mut(field)
            .and_then(Value::as_array_mut)
            .filter(|_| field.ends_with("ontainers"))
        {
            Some(containers) => {
                containers.iter_mut().for_each(|own| own["resources"] = Value::Null)
            }
            None => template["spec"][field] = Value::Null,
        }
    }
    object
}

#[test]
fn chains_stay_within_their_grants_settle_or_say_so_and_are_accepted() {
    let (mut rng, mut sample, mut changed) = (Rng::with_seed(11), Vec::new(), 0);
    for round in 0..rounds(40) {
        let picks: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.usize(..EVERY_PLUGIN.len())).collect();
        let mutator = |index: &usize| {
            EVERY_PLUGIN[*index].replacen(
                "config: {",
                if rng.bool() { "config: {override: true, " } else { "config: {" },
                1,
            )
        };
        let policy = chain(&picks.iter().map(mutator).collect::<Vec<_>>().join(","));
        let reach: Vec<_> = picks.iter().flat_map(|index| REACH[*index]).copied().collect();
        let before: Vec<_> = (0..25)
            .map(|index| generated_workload(&mut rng, &format!("w{round}-{index}")))
            .collect();

        let once = with_policy("mutate", &policy, list(before.clone())).json();
        let twice = with_policy("mutate", &policy, once.to_string()).json();
        let explained = with_policy("explain -o json", &policy, list(before.clone())).json();
        for (index, before) in before.iter().enumerate() {
            let (once, twice) = (&once["items"][index], &twice["items"][index]);
            assert_eq!(beyond(once, &reach), beyond(before, &reach), "{policy}");
            assert_eq!(
                explained["workloads"][index]["templates"][0]["settles"],
                once == twice,
                "{policy}\n{once}\n{twice}"
            );
            assert!(once == twice || picks.len() > 1, "{policy}\n{once}\n{twice}");
            changed += usize::from(once != before);
            sample.extend((index < 8 && round < 40).then(|| once.clone()));
        }
    }
    assert!(changed > 800, "{changed}");

    let cluster = Cluster::start();
    let runtime = |name| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name});
    let priority = |name| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 1});
    cluster.apply([runtime("kata"), runtime("gvisor"), priority("high"), priority("batch")]);
    for object in sample {
        // As a Pod too, since the API server checks those more strictly than templates.
        let pod = json!({"metadata": object["metadata"], "spec": pod_spec(&object)});
        cluster.write(
            "POST",
            &format!("{}s?dryRun=All", object["kind"].as_str().unwrap().to_lowercase()),
            &object,
        );
        cluster.write("POST", "pods?dryRun=All", &pod);
    }
}
