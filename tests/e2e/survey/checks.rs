//! For each check, what it finds and what it must leave alone.

use super::{app, nodes, survey, with};
use crate::plan::fixtures::{budget, in_zone};
use crate::support::*;

const SPREAD: [&str; 2] = ["a1", "b1"];
const ROLLING: &str = "{metadata: {generation: 2}, status: {observedGeneration: 2, replicas: 3, updatedReplicas: 1, availableReplicas: 2}}";
const REFUSED: &str = "{phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no luck}]}";

fn web(nodes: &[&str], spec: &str) -> Vec<Value> {
    app("Deployment", "web", nodes, spec)
}

/// Each finding as its check, its workload's name and all that it says.
#[track_caller]
fn findings(context: &[&[Value]]) -> Vec<String> {
    let report = survey("-o json", context).json();
    let say = |found: &Value| {
        ["check", "name", "message", "nextStep"].map(|key| found[key].as_str().unwrap()).join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(say).collect()
}

#[track_caller]
fn finds(check: &str, context: &[&[Value]], words: &[&str]) {
    let all = findings(context);
    mentions(
        all.iter()
            .find(|found| found.starts_with(&format!("{check} ")))
            .unwrap_or_else(|| panic!("no {check} in {all:#?}")),
        words,
    );
}

#[track_caller]
fn spares(check: &str, context: &[&[Value]]) {
    let all = findings(context);
    assert!(!all.iter().any(|found| found.starts_with(&format!("{check} "))), "{all:#?}");
}

/// Takes the node away from the first Pod.
fn waiting(mut objects: Vec<Value>, status: &str) -> Vec<Value> {
    objects[0]["spec"].as_object_mut().unwrap().remove("nodeName");
    objects[0]["status"] = yaml(status);
    objects
}

fn labelled(mut nodes: Vec<Value>, names: &[&str], patch: &str) -> Vec<Value> {
    let picked =
        nodes.iter_mut().filter(|node| names.iter().any(|name| node["metadata"]["name"] == *name));
    picked.for_each(|node| json_patch::merge(node, &yaml(patch)));
    nodes
}

#[test]
fn sound_workloads_get_no_finding() {
    let agent =
        app("DaemonSet", "agent", &["a1", "a2", "b1", "b2"], "tolerations: [{operator: Exists}]");
    let nightly = [workload(
        "CronJob",
        "nightly",
        "{containers: [{name: a, resources: {requests: {cpu: 1, memory: 1Gi}}}]}",
    )];
    let idle = [replicated("Deployment", "idle", 0)];
    let (db, budget) =
        (app("StatefulSet", "db", &["a2"], ""), [budget("web", "web", "maxUnavailable: 1")]);
    let output = survey(
        "--fail-on warning",
        &[&nodes(), &web(&SPREAD, ""), &budget, &db, &agent, &nightly, &idle],
    );
    assert_eq!(output.ok(), "Surveyed 5 workloads with 7 pods on 4 nodes: no findings.\n");
}

#[test]
fn pending() {
    let stuck = waiting(web(&SPREAD, "nodeSelector: {pool: aa}"), REFUSED);
    let all = findings(&[&nodes(), &stuck]);
    assert_eq!(all.len(), 1, "{all:#?}");
    mentions(&all[0], &["pending web 1 pod waits", "4 lack pool=aa", "set pool to a"]);
    finds(
        "pending",
        &[&nodes(), &waiting(web(&SPREAD, ""), REFUSED)],
        &["the scheduler says: no luck"],
    );
    finds(
        "pending",
        &[&nodes(), &waiting(web(&SPREAD, "schedulerName: other"), "{phase: Pending}")],
        &["`other` has said nothing"],
    );
    finds("pending", &[&nodes(), &with(stuck, ROLLING)], &["lack pool=aa"]);

    spares("pending", &[&nodes(), &waiting(web(&SPREAD, ""), "{phase: Pending}")]);
    spares("pending", &[&nodes(), &with(waiting(web(&["a1", "a1", "b1"], ""), REFUSED), ROLLING)]);
}

#[test]
fn cannot_reschedule() {
    let tainted =
        labelled(nodes(), &["a1", "a2"], "{spec: {taints: [{key: new, effect: NoSchedule}]}}");
    finds(
        "cannotReschedule",
        &[&tainted, &web(&["a1"], "nodeSelector: {pool: a}")],
        &["untolerated taint new:NoSchedule", "tolerate"],
    );
    finds(
        "cannotReschedule",
        &[&nodes(), &web(&SPREAD, "runtimeClassName: gone")],
        &["RuntimeClass `gone` does not exist"],
    );
    let full = app(
        "Deployment",
        "big",
        &["b1", "b2"],
        "containers: [{name: a, resources: {requests: {cpu: 8, memory: 1Gi}}}]",
    );
    finds(
        "cannotReschedule",
        &[&tainted, &full, &web(&["a1"], "")],
        &["web", "less than 1 cpu free"],
    );
    finds(
        "cannotReschedule",
        &[&nodes(), &web(&SPREAD, ""), &[workload("CronJob", "c", "{nodeSelector: {pool: z}}")]],
        &["its next Job"],
    );

    spares("cannotReschedule", &[&tainted, &web(&["a1"], "")]);
    spares("cannotReschedule", &[&nodes(), &full]);
}

#[test]
fn cannot_roll_out() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}]}}";
    finds(
        "cannotRollOut",
        &[&nodes(), &web(&SPREAD, apart)],
        &["no new pod would start", "anti-affinity", "maxUnavailable: 1"],
    );
    let stops_first =
        with(web(&SPREAD, apart), "{spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}}");
    spares("cannotRollOut", &[&nodes(), &stops_first]);
}

#[test]
fn blocks_drain() {
    let with_budget = |spec: &str| [web(&SPREAD, ""), vec![budget("b", "web", spec)]].concat();
    finds("blocksDrain", &[&nodes(), &with_budget("minAvailable: 2")], &["`b` wants 2 available"]);
    finds("blocksDrain", &[&nodes(), &with_budget("maxUnavailable: 0%")], &[]);
    finds(
        "blocksDrain",
        &[&nodes(), &with_budget("minAvailable: 1"), &[budget("c", "web", "minAvailable: 1")]],
        &["`b` and `c`"],
    );

    let mut unwell = with_budget("minAvailable: 1");
    unwell[0]["status"] = yaml("{conditions: [{type: Ready, status: 'False'}]}");
    unwell.last_mut().unwrap()["status"] = json!({"disruptionsAllowed": 0});
    spares("blocksDrain", &[&nodes(), &unwell]);
    let mut shared = budget("all", "web", "minAvailable: 2");
    shared["spec"]["selector"] = json!({});
    spares(
        "blocksDrain",
        &[&nodes(), &web(&SPREAD, ""), &app("Deployment", "api", &["a1"], ""), &[shared]],
    );
}

#[test]
fn one_node() {
    finds(
        "oneNode",
        &[&nodes(), &web(&["a1", "a1"], "")],
        &["all 2 of its replicas run on the node `a1`"],
    );
    spares("oneNode", &[&nodes(), &web(&["a1", "a1", "a2"], "")]);
    spares("oneNode", &[&nodes(), &web(&["a1"], "")]);
    spares(
        "oneNode",
        &[&nodes(), &web(&["a1", "a1"], "nodeSelector: {kubernetes.io/hostname: a1}")],
    );
    spares("oneNode", &[&nodes(), &with(web(&["a1", "a1"], ""), ROLLING)]);
}

#[test]
fn one_zone() {
    finds(
        "oneZone",
        &[&nodes(), &web(&["a1", "a2"], "")],
        &["in the zone a", "add a topology spread"],
    );
    let spread = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]";
    finds("oneZone", &[&nodes(), &web(&["a1", "a2"], spread)], &["restart it"]);
    spares("oneZone", &[&nodes(), &web(&["a1", "b1", "a2"], "")]);
    spares("oneZone", &[&nodes(), &web(&["a1", "a2"], "nodeSelector: {pool: a}")]);
    spares("oneZone", &[&nodes()[..2], &web(&["a1", "a2"], "")]);
}

#[test]
fn zone_loss() {
    finds(
        "zoneLoss",
        &[&nodes(), &web(&["a1"], "nodeSelector: {pool: a}")],
        &["without the zone a", "in another zone"],
    );
    let small = [in_zone("a1", 3, "a"), in_zone("b1", 3, "b")];
    finds(
        "zoneLoss",
        &[&small, &web(&["a1", "a1", "b1", "b1"], "")],
        &["less than 1 cpu free", "the loss of b"],
    );
    spares("zoneLoss", &[&small, &web(&SPREAD, "")]);
    spares("zoneLoss", &[&nodes()[..2], &web(&["a1", "a2"], "")]);
}

#[test]
fn all_on_spot() {
    let spot =
        labelled(nodes(), &SPREAD, "{metadata: {labels: {karpenter.sh/capacity-type: spot}}}");
    finds("allOnSpot", &[&spot, &web(&SPREAD, "")], &["all 2 of its replicas run on spot nodes"]);
    spares("allOnSpot", &[&spot, &web(&["a1", "b2"], "")]);
    spares(
        "allOnSpot",
        &[
            &spot,
            &app("DaemonSet", "agent", &SPREAD, "nodeSelector: {karpenter.sh/capacity-type: spot}"),
        ],
    );
}

#[test]
fn tolerates_everything() {
    finds(
        "toleratesEverything",
        &[&nodes(), &web(&SPREAD, "tolerations: [{operator: Exists}]")],
        &[],
    );
    spares(
        "toleratesEverything",
        &[&nodes(), &web(&SPREAD, "tolerations: [{key: gpu, operator: Exists}]")],
    );
    spares(
        "toleratesEverything",
        &[&nodes(), &app("DaemonSet", "agent", &SPREAD, "tolerations: [{operator: Exists}]")],
    );
}

#[test]
fn holds_accelerator() {
    let gpus = labelled(nodes(), &["a1"], "{status: {allocatable: {nvidia.com/gpu: '2'}}}");
    finds("holdsAccelerator", &[&gpus, &web(&SPREAD, "")], &["1 pod on nodes with GPUs"]);
    spares(
        "holdsAccelerator",
        &[
            &gpus,
            &web(&["a1"], "containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]"),
        ],
    );
    spares(
        "holdsAccelerator",
        &[&gpus, &web(&["a2", "b1"], ""), &app("DaemonSet", "agent", &SPREAD, "")],
    );
}

#[test]
fn no_requests() {
    let asking = |resources: &str| {
        web(&SPREAD, &format!("containers: [{{name: a, resources: {resources}}}]"))
    };
    finds("noRequests", &[&nodes(), &asking("{}")], &["no cpu and no memory"]);
    finds("noRequests", &[&nodes(), &asking("{requests: {cpu: 1}}")], &["requests no memory,"]);
    spares("noRequests", &[&nodes(), &asking("{limits: {cpu: 1, memory: 1Gi}}")]);
    let defaults = "{apiVersion: v1, kind: LimitRange, metadata: {name: d}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1, memory: 1Gi}}]}}";
    spares("noRequests", &[&nodes(), &asking("{}"), &[yaml(defaults)]]);
}

#[test]
fn out_of_policy() {
    let tolerate = |more: &str| {
        [policy(
            "tolerate",
            &format!("{{mutators: [{{plugin: tolerations, config: {{taints: [x]}}}}], {more}}}"),
        )]
    };
    finds(
        "outOfPolicy",
        &[&nodes(), &web(&SPREAD, ""), &tolerate("")],
        &["policy `tolerate`", "tolerations: + x", "deploy it again"],
    );
    finds(
        "outOfPolicy",
        &[&nodes(), &web(&SPREAD, ""), &tolerate("mode: Audit")],
        &["then enforce it"],
    );
    let guard = [policy("guard", "{mutators: [{plugin: guardrails, config: {tolerations: []}}]}")];
    let tolerant = web(&SPREAD, "tolerations: [{key: x, operator: Exists}]");
    finds("outOfPolicy", &[&nodes(), &tolerant, &guard], &["it would be denied"]);
    for (name, owners) in [
        ("bare", json!(null)),
        ("import", yaml("[{apiVersion: batch/v1, kind: Job, name: import, controller: true}]")),
    ] {
        let mut pod = web(&["a1"], "").remove(0);
        pod["metadata"] = json!({"name": "bare", "ownerReferences": owners});
        finds(
            "outOfPolicy",
            &[&nodes(), &tolerant, &tolerate(""), &[pod]],
            &[name, "make it again"],
        );
    }
    spares("outOfPolicy", &[&nodes(), &tolerant, &tolerate("")]);
    spares("outOfPolicy", &[&nodes(), &web(&SPREAD, ""), &tolerate("match: {names: [other]}")]);
}

#[test]
fn an_annotation_silences_a_check_for_its_workload() {
    let skipping = |list: &str| {
        with(
            web(&["a1", "a1"], ""),
            &format!("{{metadata: {{annotations: {{podloom.dev/skip-checks: '{list}'}}}}}}"),
        )
    };
    let other = app("Deployment", "other", &["a1", "a2"], "");
    let text = survey("", &[&nodes(), &skipping("oneNode, oneZone"), &other]).ok();
    mentions(
        &text,
        &[
            "warning oneZone: Deployment default/other",
            "0 errors and 1 warning, with 2 more silenced",
        ],
    );
    mentions(
        &survey("", &[&nodes(), &skipping("onezone")]).stderr,
        &["names no check `onezone`; did you mean `oneZone`?"],
    );
}

#[test]
fn with_no_pods_or_no_nodes_it_says_which_checks_could_not_run() {
    let alone = [
        web(&SPREAD, "containers: [{name: a}]").pop().unwrap(),
        budget("b", "web", "minAvailable: 2"),
    ];
    let text = survey("", &[&nodes(), &alone]).ok();
    mentions(
        &text,
        &[
            "blocksDrain: Deployment",
            "noRequests: Deployment",
            "Not run, since there are no Pods to go by: pending, cannotReschedule, oneNode, oneZone, zoneLoss, allOnSpot, holdsAccelerator.",
        ],
    );
    mentions(
        &survey("", &[&alone]).ok(),
        &["1 error and 1 warning", "there are no Nodes to go by: cannotRollOut."],
    );
}

#[test]
fn it_fails_only_on_what_it_is_told_to() {
    let (warned, broken) = (web(&["a1", "a2"], ""), web(&SPREAD, "nodeSelector: {pool: z}"));
    let code = |flags: &str, workload: &[Value]| survey(flags, &[&nodes(), workload]).code;
    assert_eq!(
        [
            code("", &broken),
            code("--fail-on error", &warned),
            code("--fail-on error --exclude-namespace default", &broken)
        ],
        [0; 3]
    );
    assert_eq!(
        [
            code("--fail-on error", &broken),
            code("--fail-on warning", &warned),
            code("--fail-on warning", &broken)
        ],
        [1; 3]
    );
    survey("-n defalt", &[&nodes(), &warned])
        .fails(2, &["there is no namespace `defalt`", "did you mean `default`?"]);
}
