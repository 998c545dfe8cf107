//! A verdict is no better than what was checked, and its advice works.

use super::claims::{ANY_GPU, device_template, object, slice};
use super::fixtures::{RESTART, TO_SMALL, pools, rows, rows_of, running, says, sized, sized_node};
use super::plan;
use crate::support::*;

#[test]
fn what_is_not_modelled_decides_only_where_pods_must_move() {
    let cases = [
        ("spec: {schedulingGroup: {podGroupName: a}}", "gang scheduling that `schedulingGroup`"),
        ("metadata: {labels: {scheduling.x-k8s.io/pod-group: a}}", "gang scheduling"),
        ("spec: {schedulerName: volcano}", "the scheduler `volcano`"),
        ("spec: {numaPolicy: strict}", "field `numaPolicy`"),
        ("spec: {tolerations: [{key: a, expression: b}]}", "field `expression` in `tolerations`"),
        (
            "spec: {volumes: [{name: a, awsElasticBlockStore: {volumeID: a}}]}",
            "`awsElasticBlockStore` disk",
        ),
        (
            "spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]}",
            "volume of claim `a`",
        ),
        ("spec: {resourceClaims: [{name: a, resourceClaimName: a}]}", "devices were not counted"),
    ];
    for (fields, words) in cases {
        let template = format!("template: {{{fields}}}");
        let [away, there] = [("away", "large"), ("there", "small")]
            .map(|(name, node)| running("Deployment", name, &[node], &template));
        let found = rows(
            TO_SMALL,
            &[&pools(9), &away, &there, &[sized("Deployment", "unseen", 1, &template)]],
        );
        says(&found[0], "unknown", &["takes it off nodes where it runs", words]);
        says(&found[1], "fits", &[words]);
        says(&found[2], "unknown", &[words]);
    }
}

#[test]
fn a_rollout_that_is_too_large_to_play_is_unknown() {
    let of_size = |replicas| {
        rows(RESTART, &[&[sized_node("one", 1), sized("Deployment", "web", replicas, "")]])
    };
    says(&of_size(10_000)[0], "blocked", &[]);
    says(&of_size(10_001)[0], "unknown", &["too large"]);
    let huge =
        [sized("StatefulSet", "db", u32::MAX, "volumeClaimTemplates: [{metadata: {name: data}}]")];
    says(&rows(RESTART, &[&pools(1), &huge])[0], "unknown", &["too large"]);
}

#[test]
fn a_pod_that_is_being_resized_takes_the_most_that_it_may_have() {
    let beside = |wanted: u32, allocated: u32, actual: u32, reason: &str| {
        let mut other = running("Job", "other", &["small"], "").remove(0);
        other["spec"]["containers"][0]["resources"]["requests"]["cpu"] = wanted.into();
        other["status"] = json!({
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            "containerStatuses": [{"name": "app", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}],
        });
        // A long list is read by other code than a short one.
        let filler = (0..3000)
            .map(|number| object("v1 Namespace", &format!("n{number}"), "status: {phase: Active}"));
        let filler: Vec<_> = filler.filter(|_| allocated > wanted).collect();
        rows(
            TO_SMALL,
            &[&pools(4), &[other], &filler, &running("Deployment", "web", &["large"], "")],
        )
        .remove(0)
    };
    for (wanted, allocated, actual) in [(4, 1, 1), (1, 4, 1), (1, 1, 4)] {
        says(&beside(wanted, allocated, actual, "Deferred"), "blocked", &["less than 1 cpu free"]);
    }
    assert_eq!(beside(4, 1, 1, "Infeasible"), "fits");
}

#[test]
fn a_pod_with_two_budgets_cannot_be_evicted() {
    let budget = |name| {
        object(
            "policy/v1 PodDisruptionBudget",
            name,
            "spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}",
        )
    };
    let (web, mut budgets) =
        (running("Deployment", "web", &["large"; 3], ""), ["a", "b"].map(budget));
    let mut evicting = paced(TO_SMALL, "existing: Evict");
    evicting["spec"]["target"] = "Pods".into();
    says(
        &rows_of(&evicting, &[&pools(9), &web, &budgets])[0],
        "blocked",
        &["`a` and `b` both select"],
    );
    assert_eq!(rows_of(&evicting, &[&pools(9), &web, &budgets[..1]]), ["fits"]);
    assert_eq!(rows(TO_SMALL, &[&pools(9), &web, &budgets]), ["fits"]);
    // YAML reads the name `y` so.
    budgets[1]["metadata"]["name"] = true.into();
    let found = plan(&evicting.to_string(), [&pools(9)[..], &web, &budgets].concat(), "");
    mentions(&found.text(), &["BLOCKED"]);
    mentions(&found.stderr, &["PodDisruptionBudget's name is read as true"]);
}

#[test]
fn gke_wants_a_quota_for_a_system_priority_class() {
    let critical = "{plugin: priority-class, config: {name: system-node-critical}}";
    let quota = |namespace: &str| {
        let scope = "{scopeName: PriorityClass, operator: In, values: [system-node-critical]}";
        let spec =
            format!("spec: {{hard: {{pods: 1G}}, scopeSelector: {{matchExpressions: [{scope}]}}}}");
        let mut quota = object("v1 ResourceQuota", "gcp-critical-pods", &spec);
        quota["metadata"]["namespace"] = namespace.into();
        [quota]
    };
    let (gke, web) = (
        [node("a", "{cloud.google.com/gke-nodepool: a}", "[]")],
        running("Deployment", "web", &["a"], ""),
    );
    says(
        &rows(critical, &[&gke, &web, &quota("kube-system")])[0],
        "blocked",
        &["GKE admits", "`priority-class`"],
    );
    says(&rows(critical, &[&gke, &web])[0], "unknown", &["the quotas are not known"]);
    assert_eq!(rows(critical, &[&gke, &web, &quota("kube-system"), &quota("default")]), ["fits"]);
    assert_eq!(rows(critical, &[&[node("a", "{}", "[]")], &web]), ["fits"]);
}

#[test]
fn a_stateful_set_that_recreates_stops_all_its_pods_first() {
    let db = running("StatefulSet", "db", &["large"; 3], "updateStrategy: {type: Recreate}");
    says(&rows(RESTART, &[&pools(1), &db])[0], "fits", &["downtime: its strategy is Recreate"]);
}

fn next_step(mutators: &str, context: &[&[Value]]) -> String {
    let output = plan(&paced(mutators, "").to_string(), context.concat(), "-o json");
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    report["workloads"][0]["nextStep"].as_str().unwrap().to_owned()
}

#[test]
fn advice_has_been_tried_and_leaves_the_owners_values_alone() {
    let select = |labels: &str| format!("{{plugin: node-selector, config: {{labels: {labels}}}}}");
    let nodes = [
        node("old", "{zarch: amd64}", "[]"),
        node("new", "{zarch: arm64, pool: spot}", "[{key: spot, effect: NoSchedule}]"),
    ];
    let [pinned, free] =
        ["{nodeSelector: {zarch: amd64}}", "{}"].map(|spec| [workload("Deployment", "web", spec)]);
    assert_eq!(
        next_step(&select("{zarch: arm64, pool: spot}"), &[&nodes, &pinned]),
        "leave this workload out of the policy"
    );
    assert_eq!(
        next_step(&select("{pool: spott}"), &[&nodes, &free]),
        "set pool to spot, and tolerate spot:NoSchedule, as the plugin `tolerations` can"
    );

    let web = running("Deployment", "web", &["large"; 3], "");
    assert_eq!(
        next_step(TO_SMALL, &[&pools(2), &web]),
        "add nodes (set rollout.poolsGrow if the pool grows by itself), or leave this workload out of the policy"
    );
    let larger = "{plugin: container-resources, config: {requests: {cpu: '9'}, override: true}}";
    assert!(
        next_step(larger, &[&pools(2), &web]).starts_with("lower its cpu request, or add nodes")
    );
    // No added node is the one that it names.
    let to_host = select("{kubernetes.io/hostname: small}");
    assert_eq!(next_step(&to_host, &[&pools(2), &web]), "leave this workload out of the policy");
}

fn why(target: &str, context: &[&[Value]]) -> Output {
    Scratch::new().podloom(&format!("why {target} --context -")).feed(list(context.concat()))
}

/// A Pod that the scheduler has refused.
fn refused(spec: &str) -> [Value; 1] {
    let mut pod = workload("Pod", "web", spec);
    pod["status"] = yaml(
        "{phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: 0/2 nodes}]}",
    );
    [pod]
}

#[test]
fn why_offers_no_node_that_the_scheduler_has_refused() {
    let pod = refused("{schedulerName: other}");
    let said = why("pod/web", &[&pools(1), &pod]).ok();
    mentions(
        &said,
        &[
            "podloom finds no reason for that refusal on 2 nodes",
            "not checked: the scheduler `other`",
        ],
    );
    assert!(!said.contains("would take it") && !said.contains("smallest change"), "{said}");

    let claim = [object("v1 PersistentVolumeClaim", "data", "status: {phase: Pending}")];
    let pod = refused("{volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]}");
    let said = why("pod/web", &[&pools(1), &claim, &pod]).ok();
    mentions(
        &said,
        &[
            "2 cannot meet the claim `data`, which nothing will bind",
            "create a volume for the claim",
        ],
    );

    let pod = refused(
        "{nodeSelector: {pool: small}, resourceClaims: [{name: a, resourceClaimTemplateName: gpu}]}",
    );
    let said =
        why("pod/web", &[&pools(1), &[slice("large", &["big"])], &device_template(ANY_GPU), &pod])
            .ok();
    mentions(
        &said,
        &[
            "1 lacks the free devices of class gpu that claim `gpu` asks for: small",
            "remove pool=small",
        ],
    );
}

#[test]
fn why_lowers_a_request_to_an_amount_that_works() {
    let pod = refused(
        "{runtimeClassName: vm, overhead: {cpu: 1500m}, containers: [{name: a, resources: {requests: {cpu: 700m}}}]}",
    );
    let (class, node) = (
        [object("node.k8s.io/v1 RuntimeClass", "vm", "overhead: {podFixed: {cpu: 1500m}}")],
        [sized_node("a", 2)],
    );
    for known in [&class[..], &[]] {
        mentions(&why("pod/web", &[&node, known, &pod]).ok(), &["lower its cpu request to 500m"]);
    }
    let range =
        [object("v1 LimitRange", "a", "spec: {limits: [{type: Container, min: {cpu: 600m}}]}")];
    mentions(&why("pod/web", &[&node, &class, &range, &pod]).ok(), &["none to the pod would do"]);
}

#[test]
fn why_looks_ahead_for_a_workload_that_has_no_pod() {
    let of = |kind: &str, spec: &str| {
        why(&format!("{kind}/web"), &[&pools(1), &[workload(kind, "web", spec)]]).ok()
    };
    mentions(
        &of("CronJob", "{nodeSelector: {pool: gone}}"),
        &["Its next Job would fit no node", "2 lack pool=gone"],
    );
    mentions(
        &of("Deployment", "{priorityClassName: gone}"),
        &["Its next Pod would be refused: PriorityClass `gone`"],
    );
    assert!(!of("CronJob", "{nodeSelector: {pool: small}}").contains("Its next"));
}

#[test]
fn context_files_are_read_as_kubectl_reads_them() {
    let with = |kind: &str, patch: &str| {
        let budget = object("policy/v1 PodDisruptionBudget", "a", "");
        let mut context = [sized_node("one", 4), sized("Deployment", "web", 1, ""), budget];
        let patched = context.iter_mut().find(|object| object["kind"] == kind).unwrap();
        json_patch::merge(patched, &serde_json::from_str(patch).unwrap());
        context
    };
    says(
        &rows(RESTART, &[&with("Deployment", r#"{"spec": {"replicas": 30.0}}"#)])[0],
        "blocked",
        &["cpu free"],
    );
    let in_pod = |spec: &str| format!(r#"{{"spec": {{"template": {{"spec": {spec}}}}}}}"#);
    let cases = [
        ("Deployment", r#"{"spec": {"replicas": "30"}}"#, "spec.replicas"),
        ("Deployment", r#"{"spec": {"replicas": -1}}"#, "spec.replicas"),
        (
            "Deployment",
            r#"{"spec": {"strategy": {"rollingUpdate": {"maxSurge": "1"}}}}"#,
            "maxSurge",
        ),
        ("Deployment", &in_pod(r#"{"hostNetwork": "true"}"#), "spec.template.spec.hostNetwork"),
        (
            "Deployment",
            &in_pod(r#"{"containers": [{"resources": {"limits": {"memory": "1GB"}}}]}"#),
            "limits.memory",
        ),
        ("Deployment", &in_pod(r#"{"containers": [{"ports": [{"hostPort": "80"}]}]}"#), "hostPort"),
        ("Node", r#"{"spec": {"unschedulable": "true"}}"#, "spec.unschedulable"),
        ("PodDisruptionBudget", r#"{"spec": {"minAvailable": "2"}}"#, "spec.minAvailable"),
    ];
    for (kind, patch, field) in cases {
        plan(&chain(RESTART), with(kind, patch), "").fails(2, &[kind, field]);
        why("deploy/web", &[&with(kind, patch)]).fails(2, &[kind, field]);
    }

    let twice = [&with("Node", "{}")[..], &[sized_node("one", 9)]].concat();
    for output in [plan(&chain(RESTART), twice.clone(), ""), why("deploy/web", &[&twice])] {
        assert_eq!(output.code, 0);
        mentions(&output.stderr, &["the Node `one` more than once"]);
    }
}
