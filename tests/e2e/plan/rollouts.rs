//! What playing a rollout finds, for clusters that are given as files.

use super::fixtures::{
    RESTART, TO_SMALL, pools, rows, rows_with, running, says, sized, sized_node,
};
use super::plan;
use crate::support::*;

const APART: &str =
    "{plugin: spread, config: {topologyKey: kubernetes.io/hostname, antiAffinity: Required}}";

#[test]
fn a_pool_must_have_room_for_every_replica() {
    let web = running("Deployment", "web", &["large"; 3], "");
    let found = rows(&format!("{TO_SMALL}, {RESTART}"), &[&pools(2), &web]);
    says(
        &found[0],
        "blocked",
        &["only 2 of 3 new pods", "less than 1 cpu free", "plugin `node-selector`", "add nodes"],
    );
    says(&rows(TO_SMALL, &[&pools(3), &web])[0], "fits", &["leaves no room to surge"]);
    assert_eq!(rows(TO_SMALL, &[&pools(4), &web]), ["fits"]);

    let alone = [sized("Deployment", "web", 3, "")];
    says(&rows(TO_SMALL, &[&pools(2), &alone])[0], "blocked", &["the context has no Pods"]);
    says(&rows(TO_SMALL, &[&pools(3), &alone])[0], "fits", &["the context has no Pods"]);
    let other = running("Deployment", "other", &["large"], "");
    says(&rows(TO_SMALL, &[&pools(9), &alone, &other])[0], "fits", &["none of its Pods"]);
}

#[test]
fn two_workloads_are_not_promised_the_same_room() {
    let [a, b] = ["a", "b"].map(|name| running("Deployment", name, &["large"; 2], ""));
    let found = rows(TO_SMALL, &[&pools(3), &b, &a]);
    says(&found[0], "blocked", &["only 1 of 2"]);
    assert_eq!(found[1], "fits");
}

#[test]
fn a_blocked_workload_goes_on_once_a_later_one_has_left() {
    let big = "template: {spec: {containers: [{name: app, resources: {requests: {cpu: '3'}}}]}}";
    let (a, b) =
        (running("Deployment", "a", &["large"], ""), running("StatefulSet", "b", &["small"], big));
    let shrink = format!(
        "{TO_SMALL}, {{plugin: container-resources, config: {{requests: {{cpu: '1'}}, override: true}}}}"
    );
    let found = rows(&shrink, &[&pools(3), &a, &b]);
    assert_eq!(found.iter().filter(|row| row.starts_with("fits")).count(), 2, "{found:?}");
}

#[test]
fn each_strategy_frees_room_in_its_own_way() {
    let rolling = |limits: &str| format!("strategy: {{rollingUpdate: {{{limits}}}}}");
    let daemons = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    let cases: &[(&str, &str, &str, &str)] = &[
        ("Deployment", "", "blocked", "even with no edit"),
        ("Deployment", &rolling("maxUnavailable: 50%"), "fits", ""),
        ("Deployment", &rolling("maxSurge: 0, maxUnavailable: 0%"), "fits", ""),
        ("Deployment", &rolling("maxUnavailable: 100%"), "fits", "downtime"),
        ("Deployment", "strategy: {type: Recreate}", "fits", "downtime: its strategy is Recreate"),
        ("StatefulSet", "", "fits", ""),
        ("DaemonSet", "", "fits", ""),
        ("DaemonSet", daemons, "blocked", "Pending on 2 nodes"),
    ];
    let full = [sized_node("small1", 1), sized_node("small2", 1)];
    for (kind, more, verdict, words) in cases {
        let found = rows(RESTART, &[&full, &running(kind, "web", &["small1", "small2"], more)]);
        says(&found[0], verdict, &[words]);
        assert!(!words.is_empty() || found[0] == *verdict, "{found:?}");
    }
    let partitioned = |from: u32| {
        running(
            "StatefulSet",
            "db",
            &["large"; 3],
            &format!("updateStrategy: {{rollingUpdate: {{partition: {from}}}}}"),
        )
    };
    assert_eq!(rows(TO_SMALL, &[&pools(1), &partitioned(2)]), ["fits"]);
    says(&rows(TO_SMALL, &[&pools(1), &partitioned(1)])[0], "blocked", &[]);
}

#[test]
fn an_anti_affinity_must_leave_a_node_to_surge_to() {
    let nodes = |count| {
        (1..=count).map(|number| sized_node(&format!("small{number}"), 8)).collect::<Vec<_>>()
    };
    for replicas in [3, 5] {
        says(
            &rows(APART, &[&nodes(3), &[sized("Deployment", "web", replicas, "")]])[0],
            "blocked",
            &["anti-affinity", "plugin `spread`"],
        );
    }
    let web = running("Deployment", "web", &["small1", "small2", "small3"], "");
    assert_eq!(rows(APART, &[&nodes(4), &web]), ["fits"]);
    let elsewhere =
        [vec![sized_node("large", 8)], running("Deployment", "web", &["large"; 3], "")].concat();
    let found = rows(&format!("{TO_SMALL}, {APART}"), &[&nodes(3), &elsewhere]);
    says(
        &found[0],
        "blocked",
        &["could never surge again", "plugin `spread`", "maxUnavailable: 1"],
    );
}

#[test]
fn a_spread_counts_tainted_nodes_and_needs_its_key() {
    let spread = |key: &str| {
        format!(
            "{{plugin: spread, config: {{topologyKey: {key}, whenUnsatisfiable: DoNotSchedule}}}}"
        )
    };
    let mut context = vec![sized("Deployment", "web", 7, "")];
    context.extend(["w1", "w2", "w3"].map(|name| sized_node(name, 8)));
    says(&rows(&spread("kubernetes.io/hostname"), &[&context])[0], "fits", &[]);
    says(
        &rows(&spread("kubernetes.io/hostnames"), &[&context])[0],
        "stranded",
        &["did you mean kubernetes.io/hostname?"],
    );
    context.push(node(
        "control",
        "{kubernetes.io/hostname: control}",
        "[{key: control, effect: NoSchedule}]",
    ));
    says(
        &rows(&spread("kubernetes.io/hostname"), &[&context])[0],
        "blocked",
        &["3 would break its topology spread"],
    );
}

#[test]
fn it_is_tight_where_the_choice_of_node_decides() {
    // `b` fits only if `a` leaves one node whole.
    let big = "template: {spec: {containers: [{name: app, resources: {requests: {cpu: '2'}}}]}}, strategy: {type: Recreate}";
    let nodes = [sized_node("large", 16), sized_node("small1", 2), sized_node("small2", 1)];
    let (a, b) =
        (running("StatefulSet", "a", &["large"], ""), running("StatefulSet", "b", &["large"], big));
    mentions(&rows(TO_SMALL, &[&nodes, &a, &b])[1], &["it is tight"]);
}

#[test]
fn volumes_tie_their_pods() {
    let storage = documents(
        "
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {csi: {driver: a.io}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [large]}]}]}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-1}, spec: {volumeName: disk, accessModes: [ReadWriteOnce]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: single}, spec: {volumeName: disk, accessModes: [ReadWriteOncePod]}}
",
    );
    let db = running(
        "StatefulSet",
        "db",
        &["large"; 2],
        "volumeClaimTemplates: [{metadata: {name: data}}]",
    );
    says(
        &rows(TO_SMALL, &[&pools(9), &storage, &db])[0],
        "stranded",
        &["claim `data-db-1`, which needs pool In (large)"],
    );
    says(
        &rows(TO_SMALL, &[&pools(9), &db])[0],
        "unknown",
        &["not known where the volume of claim `data-db-0` is"],
    );
    let mounting = |claim: &str| {
        let volumes = format!(
            "template: {{spec: {{volumes: [{{name: a, persistentVolumeClaim: {{claimName: {claim}}}}}]}}}}"
        );
        rows(RESTART, &[&pools(9), &storage, &running("Deployment", "web", &["large"], &volumes)])
            .remove(0)
    };
    says(&mounting("single"), "blocked", &["ReadWriteOncePod", "Recreate"]);
    says(&mounting("data-db-1"), "fits", &[]);
}

#[test]
fn a_namespace_adds_to_pods_and_refuses_them() {
    let object = |kind: &str, spec: &str| {
        [yaml(&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: own}}, spec: {spec}}}"))]
    };
    let larger = "{plugin: container-resources, config: {requests: {cpu: '2'}, override: true}}";
    let web = running("Deployment", "web", &["large"; 2], "");
    let quota = |cpu: u32| object("ResourceQuota", &format!("{{hard: {{requests.cpu: {cpu}}}}}"));
    assert_eq!(rows(larger, &[&pools(1), &web, &quota(6)]), ["fits"]);
    says(
        &rows(larger, &[&pools(1), &web, &quota(4)])[0],
        "blocked",
        &["`own` allows 4 of requests.cpu", "`container-resources`"],
    );
    let range = object("LimitRange", "{limits: [{type: Container, max: {cpu: 1500m}}]}");
    says(
        &rows(larger, &[&pools(1), &web, &range])[0],
        "blocked",
        &["would refuse its Pods", "above its limit"],
    );

    let range = object("LimitRange", "{limits: [{type: Container, defaultRequest: {cpu: 100m}}]}");
    // A pod-level limit becomes the pod's request before the container gets its default.
    let capped = workload("Deployment", "capped", "{resources: {limits: {cpu: '2'}}}");
    says(&rows(TO_SMALL, &[&pools(1), &range, &[capped]])[0], "stranded", &["cpu"]);
    // To a policy that edits Pods, a default is a gap.
    let filling = policy(
        "pods",
        "{target: Pods, mutators: [{plugin: container-resources, config: {requests: {cpu: 2}}}]}",
    );
    let bare = plan(
        &filling.to_string(),
        [&pools(1)[..], &range, &[workload("Deployment", "bare", "{}")]].concat(),
        "-o json",
    );
    assert_eq!(
        bare.json()["workloads"][0]["changes"],
        json!([{"field": "containers[app].requests.cpu", "before": "100m", "after": "2"}])
    );
    let two = workload(
        "Deployment",
        "two",
        "{containers: [{name: a, resources: {requests: {cpu: 200m}}}, {name: logs}]}",
    );
    let sizing = chain("{plugin: pod-resources, config: {fromContainers: {headroomPercent: 10}}}");
    let row =
        &plan(&sizing, [&pools(1)[..], &range, &[two]].concat(), "-o json").json()["workloads"][0];
    assert_eq!(
        [&row["verdict"], &row["footprint"]["after"]["perPod"]["requests"]["cpu"]],
        ["fits", "300m"]
    );
}

#[test]
fn budgets_and_preemption_are_warned_of() {
    let budget = |limit: &str| {
        [yaml(&format!(
            "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {{selector: {{matchLabels: {{app: db}}}}, {limit}}}}}"
        ))]
    };
    let db = running("StatefulSet", "db", &["large"; 3], "");
    assert_eq!(rows(RESTART, &[&pools(1), &db, &budget("minAvailable: 2")]), ["fits"]);
    for limit in ["minAvailable: 70%", "maxUnavailable: 0"] {
        says(
            &rows(RESTART, &[&pools(1), &db, &budget(limit)])[0],
            "fits",
            &["PodDisruptionBudget `b`, with 2 available where it wants 3"],
        );
    }
    let class = |more: &str| {
        [yaml(&format!(
            "{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: high}}, value: 9, {more}}}"
        ))]
    };
    let batch = &running("Job", "batch", &["small"; 3], "")[..3];
    let urgent = format!("{TO_SMALL}, {{plugin: priority-class, config: {{name: high}}}}");
    says(
        &rows(&urgent, &[&pools(4), batch, &db, &class("")])[0],
        "fits",
        &["preempt 2 pods, starting with Job default/batch"],
    );
    says(
        &rows(&urgent, &[&pools(4), batch, &db, &class("preemptionPolicy: Never")])[0],
        "blocked",
        &[],
    );
}

#[test]
fn extended_resources_bring_tolerations_and_may_be_devices() {
    let mut gpu = node("gpu", "{pool: small}", "[{key: a.io/gpu, effect: NoSchedule}]");
    gpu["status"]["allocatable"]["a.io/gpu"] = "4".into();
    let infer = [workload(
        "Deployment",
        "infer",
        "{containers: [{name: a, resources: {limits: {a.io/gpu: 1}}}]}",
    )];
    says(&rows(TO_SMALL, &[&[gpu.clone()], &infer])[0], "fits", &["ExtendedResourceToleration"]);
    let typo = TO_SMALL.replace("small", "smal");
    says(&rows(&typo, &[&[gpu.clone()], &infer])[0], "stranded", &["did you mean pool=small?"]);

    gpu["metadata"]["labels"]["pool"] = "large".into();
    let nodes = [gpu, sized_node("small", 1)];
    says(&rows(TO_SMALL, &[&nodes, &infer])[0], "stranded", &["less than 1 a.io/gpu"]);
    let class = yaml(
        "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: a}, spec: {extendedResourceName: a.io/gpu}}",
    );
    says(&rows(TO_SMALL, &[&nodes, &infer, &[class]])[0], "unknown", &["devices", "not counted"]);
}

#[test]
fn a_lack_of_room_is_no_obstacle_in_a_pool_that_grows() {
    let web = running("Deployment", "web", &["large"; 5], "");
    let with = |more: &[Value]| rows(TO_SMALL, &[&web, &pools(2)[..1], more]).remove(0);
    let node_pool = |cpu: u32| {
        let spec = format!(
            "{{template: {{metadata: {{labels: {{pool: small}}}}}}, limits: {{cpu: {cpu}}}}}"
        );
        yaml(&format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: arm}}, spec: {spec}}}"
        ))
    };
    says(&with(&[node_pool(5)]), "needsNodes", &["NodePool `arm` grows for 5 pods"]);
    says(&with(&[node_pool(4)]), "blocked", &["NodePool `arm` would pass its cpu limit of 4"]);

    let declared = |most: &str| {
        let mut pool = sized_node("small", 2);
        pool["metadata"]["annotations"]["podloom.dev/max-nodes"] = most.into();
        [pool]
    };
    says(&with(&declared("3")), "needsNodes", &["the declared pool `small` grows by 3 nodes"]);
    let later = [declared("3").to_vec(), running("Deployment", "worker", &["large"], "")].concat();
    says(
        &rows(TO_SMALL, &[&web, &pools(2)[..1], &later])[1],
        "needsNodes",
        &["has grown for other workloads"],
    );
    says(&with(&declared("2")), "blocked", &["podloom.dev/max-nodes of 2"]);
    plan(&chain(TO_SMALL), declared("many"), "")
        .fails(2, &["expected a number of nodes, found `many`"]);

    let autoscaler = |status: &str| {
        let metadata = json!({"name": "cluster-autoscaler-status", "namespace": "kube-system"});
        with(&[
            sized_node("small", 2),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"status": status}}),
        ])
    };
    let in_yaml =
        "nodeGroups:\n- health:\n    cloudProviderTarget: 1\n    minSize: 1\n    maxSize: 3\n";
    says(&autoscaler(in_yaml), "needsNodes", &["grows by 2 nodes"]);
    says(
        &autoscaler("Health: Healthy (cloudProviderTarget=1 (minSize=1, maxSize=2))"),
        "blocked",
        &["at their largest"],
    );

    let growing = |mutators: &str, more: &[Value]| {
        rows_with("poolsGrow: true", mutators, &[&web, &pools(2), more]).remove(0)
    };
    says(&growing(TO_SMALL, &[]), "needsNodes", &[]);
    says(&growing(&format!("{TO_SMALL}, {APART}"), &[]), "needsNodes", &["grows by 4 nodes"]);
    let quota =
        yaml("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 3}}}");
    says(&growing(TO_SMALL, &[quota]), "blocked", &["ResourceQuota"]);
    let spent = yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system}, \
         data: {status: 'cloudProviderTarget=2 (minSize=1, maxSize=2)'}}",
    );
    says(&growing(TO_SMALL, &[spent]), "needsNodes", &[]);
}

#[test]
fn replicas_that_cannot_share_a_node_use_up_a_node_pools_limit_on_nodes() {
    let web = running("Deployment", "web", &["large"; 5], "");
    let with = |mutators: &str, nodes: u32| {
        let pool = yaml(&format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: arm}}, \
             spec: {{template: {{metadata: {{labels: {{pool: small}}}}}}, limits: {{nodes: {nodes}}}}}}}"
        ));
        rows(mutators, &[&web, &pools(2)[..1], &[pool]]).remove(0)
    };
    let apart = format!("{TO_SMALL}, {APART}");
    says(&with(TO_SMALL, 1), "needsNodes", &[]);
    says(&with(&apart, 5), "needsNodes", &[]);
    says(&with(&apart, 4), "blocked", &["would pass its nodes limit of 4"]);
}

#[test]
fn a_pod_is_tied_to_its_nodes_only_if_every_term_names_them() {
    let with = |terms: &str| {
        let required = format!(
            "requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}"
        );
        let more = format!("template: {{spec: {{affinity: {{nodeAffinity: {{{required}}}}}}}}}");
        let web = running("Deployment", "web", &["small"], &more);
        rows_with("poolsGrow: true", RESTART, &[&web, &[sized_node("small", 1)]]).remove(0)
    };
    let term = |key: &str| {
        format!("{{matchExpressions: [{{key: {key}, operator: In, values: [small]}}]}}")
    };
    let by_name = term("kubernetes.io/hostname");
    says(&with(&by_name), "blocked", &[]);
    says(&with(&format!("{by_name}, {}", term("pool"))), "needsNodes", &[]);
}

#[test]
fn pools_grow_for_a_policy_that_takes_its_edits_back_and_not_for_one_that_only_audits() {
    let (full, web) = (sized_node("small", 1), sized("Deployment", "web", 1, ""));
    let verdict = |policy: &Value, context: Vec<Value>| {
        let output = plan(&policy.to_string(), context, "-o json");
        yaml(&output.text())["workloads"][0]["verdict"].clone()
    };
    let mut audit = paced("{plugin: scheduler, config: {name: other}}", "poolsGrow: true");
    (audit["metadata"]["name"], audit["spec"]["mode"]) = ("audit".into(), "Audit".into());
    audit["spec"]["rollout"]["existing"] = "Never".into();
    assert_eq!(verdict(&paced(RESTART, ""), vec![full.clone(), web.clone(), audit]), "blocked");

    let mut edited = web;
    edited["spec"]["template"]["spec"]["schedulerName"] = "other".into();
    let edit = json!({
        "policy": "paced", "plugin": "scheduler", "template": ["spec", "template"],
        "path": ["spec", "schedulerName"], "change": {"set": {"old": "default-scheduler", "new": "other"}},
    });
    edited["metadata"]["annotations"]["podloom.dev/record"] =
        json!({"version": 1, "revisions": [{"templates": [], "edits": [edit]}]}).to_string().into();
    let mut narrowed = paced(RESTART, "poolsGrow: true");
    narrowed["spec"]["match"] = json!({"names": ["other"]});
    assert_eq!(verdict(&narrowed, vec![full, edited]), "needsNodes");
}
