//! `podloom plan`: which workloads it lists, and whom it blames.

mod agreement;
mod as_operator;
mod claims;
mod controller;
pub mod fixtures;
mod generate;
mod generate_claims;
mod pools;
mod real_drains;
mod real_karpenter;
mod real_rollouts;
mod real_scheduler;
mod reports;
mod rollouts;
mod turns;
mod verdicts;
mod what_if;

use crate::support::*;

fn plan(policy: &str, context: impl IntoIterator<Item = Value>, flags: &str) -> Output {
    with_policy(&format!("plan --context - {flags}"), policy, list(context))
}

fn fleet() -> Vec<Value> {
    let general = (0..9).map(|index| node(&format!("general-{index}"), "{pool: general}", "[]"));
    general
        .chain((0..3).map(|index| {
            node(&format!("gpu-{index}"), "{pool: gpu}", "[{key: gpu, effect: NoSchedule}]")
        }))
        .collect()
}

fn with_fleet(workload: Value) -> Vec<Value> {
    fleet().into_iter().chain([workload]).collect()
}

const TO_GPU: &str =
    "{plugin: node-selector, config: {labels: {pool: gpu}, daemonSetLabels: {pool: general}}}";

#[test]
fn a_stranded_workload_has_its_reason_and_its_plugin() {
    let mut web = workload("Deployment", "web", "{}");
    web["spec"]["replicas"] = 4.into();
    let stranded = plan(&chain(TO_GPU), with_fleet(web.clone()), "");
    assert_eq!(stranded.code, 1);
    let reason = "0 of 12 nodes: 9 lack pool=gpu, 3 have the untolerated taint gpu:NoSchedule";
    mentions(
        &stranded.text(),
        &[
            reason,
            "plugin `node-selector`",
            "9 → 0",
            "4 pods would restart",
            "next step: tolerate gpu:NoSchedule",
            "nodeSelector.pool: (none) → gpu",
        ],
    );

    let tolerant = chain(&format!("{TO_GPU}, {{plugin: tolerations, config: {{taints: [gpu]}}}}"));
    let report = plan(&tolerant, with_fleet(web), "-o json").json();
    assert_eq!(
        ["nodes", "workloads", "changed", "restarts", "restartsNow", "stranded", "blocked"]
            .map(|key| &report["summary"][key]),
        [12, 1, 1, 4, 0, 0, 0]
    );
    assert_eq!(
        json!([report["workloads"][0]["eligibleBefore"], report["workloads"][0]["eligibleAfter"]]),
        json!([9, 3])
    );
}

#[test]
fn only_a_new_stranding_fails_the_plan() {
    let lost = workload("Deployment", "lost", "{nodeSelector: {zone: nowhere}}");
    let harmless = chain("{plugin: node-selector, config: {labels: {pool: general}}}");
    mentions(&plan(&harmless, with_fleet(lost.clone()), "").ok(), &["already stranded"]);
    let worse = plan(&chain(TO_GPU), with_fleet(lost), "");
    mentions(&worse.text(), &["STRANDED", "with that mended it would still fit 0 of 12 nodes"]);
    let everywhere = workload("DaemonSet", "agent", "{tolerations: [{operator: Exists}]}");
    mentions(&plan(&chain(TO_GPU), with_fleet(everywhere), "").ok(), &["12 → 9", "loses nodes"]);
}

#[test]
fn missing_classes_and_a_class_that_strands_a_daemon_set_are_found() {
    let class = |plugin: &str| chain(&format!("{{plugin: {plugin}, config: {{name: fast}}}}"));
    for (plugin, kind) in [("runtime-class", "RuntimeClass"), ("priority-class", "PriorityClass")] {
        let found = plan(&class(plugin), with_fleet(workload("Deployment", "web", "{}")), "");
        assert_eq!(found.code, 1);
        mentions(&found.text(), &[&format!("{kind} `fast` does not exist")]);
    }
    let mut context =
        with_fleet(workload("DaemonSet", "agent", "{tolerations: [{operator: Exists}]}"));
    context.push(yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: fast}, scheduling: {nodeSelector: {pool: gpu}}}"));
    let found = plan(&class("runtime-class"), context, "");
    assert_eq!(found.code, 1);
    mentions(&found.text(), &["9 of its Pods would stay Pending"]);
}

#[test]
fn what_is_unknown_never_counts_as_fitting() {
    plan(&chain(TO_GPU), [workload("Deployment", "web", "{}")], "")
        .fails(2, &["no node", "unknown"]);
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(TO_GPU));
    let closed = format!(
        "{{clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{}'}}}}], contexts: [{{name: c, context: {{cluster: c}}}}], current-context: c}}",
        free_port()
    );
    scratch.write("kubeconfig", closed);
    scratch
        .podloom("plan -p policy.yaml --kubeconfig kubeconfig")
        .run()
        .fails(2, &["cannot reach the cluster"]);
}

#[test]
fn a_given_policy_replaces_its_installed_namesake() {
    let installed = policy(
        "test",
        "{target: Pods, mutators: [{plugin: tolerations, config: {taints: [gpu]}}]}",
    );
    let other = policy(
        "other",
        "{target: Pods, mutators: [{plugin: node-selector, config: {labels: {pool: gpu}}}]}",
    );
    let context =
        with_fleet(workload("Deployment", "web", "{}")).into_iter().chain([installed, other]);
    let found = plan(&chain(""), context, "");
    assert_eq!(found.code, 1);
    mentions(&found.text(), &["3 → 0", "0 pods would restart"]);
}

#[test]
fn a_workload_with_several_templates_counts_once() {
    let spec = format!(
        "{{workloads: [{{group: ray.io, kind: RayCluster, templatePaths: ['spec.groups[*].template']}}], mutators: [{TO_GPU}]}}"
    );
    let group = json!({"replicas": 2, "template": {"spec": {"containers": [{"name": "a"}]}}});
    let ray = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "r"}, "spec": {"groups": [group, group, group]}});
    let found = plan(&policy("test", &spec).to_string(), with_fleet(ray), "");
    mentions(
        &found.text(),
        &["1 of 1 workload would change and 6 pods would restart at the next deploy; 1 stranded"],
    );
}

#[test]
fn the_cause_is_the_plugin_behind_the_reason() {
    let classes = chain(
        "{plugin: runtime-class, config: {name: a}}, {plugin: priority-class, config: {name: b}}",
    );
    let found = plan(&classes, with_fleet(workload("Deployment", "web", "{}")), "");
    mentions(
        &found.text(),
        &["PriorityClass `b` does not exist; caused by policy `test`, plugin `priority-class`"],
    );

    // Each of these fits alone. The installed one runs last, but is not what is new.
    let mut installed = policy(
        "works",
        &format!(
            "{{target: Pods, mutators: [{}]}}",
            "{plugin: node-selector, config: {labels: {pool: general}}}"
        ),
    );
    installed["spec"]["order"] = 200.into();
    let zoned = node("zoned", "{pool: other, zone: z}", "[]");
    let context =
        with_fleet(workload("Deployment", "web", "{}")).into_iter().chain([installed, zoned]);
    let found = plan(&chain("{plugin: node-selector, config: {labels: {zone: z}}}"), context, "");
    mentions(&found.text(), &["caused by policy `test`"]);
}

#[test]
fn what_other_policies_have_yet_to_do_is_no_part_of_a_plan() {
    let pending = policy("pending", &format!("mutators: [{TO_GPU}]"));
    let context = with_fleet(workload("Deployment", "web", "{}")).into_iter().chain([pending]);
    let elsewhere =
        policy("test", &format!("{{match: {{namespaces: [other]}}, mutators: [{TO_GPU}]}}"));
    mentions(&plan(&elsewhere.to_string(), context, "").ok(), &["0 of 1 workload would change"]);
}

#[test]
fn a_paced_policy_is_planned_on_its_own_and_then_with_the_others() {
    let select = |labels: &str| format!("{{plugin: node-selector, config: {{labels: {labels}}}}}");
    let after = |waiting: &str, given: &str| {
        let installed = policy("earlier", &format!("mutators: [{}]", select(waiting)));
        let context =
            with_fleet(workload("Deployment", "web", "{}")).into_iter().chain([installed]);
        plan(&paced(&select(given), "").to_string(), context, "").text()
    };
    // `earlier` would fill the key first, but has not reached the workload.
    mentions(&after("{pool: general}", "{pool: general}"), &["1 pod would restart; 0 stranded"]);
    mentions(
        &after("{pool: general}", "{pool: typo}"),
        &["1 stranded", "caused by policy `paced`"],
    );
    mentions(
        &after("{zone: none}", "{pool: general}"),
        &["1 stranded", "caused by policy `earlier`"],
    );
}

#[test]
fn node_rules_on_record_are_planned_as_admission_treats_them() {
    let rule = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let requiring = |name: &str, mode: &str, rule: Value| {
        let mutator = json!({"plugin": "node-affinity", "config": {"required": [rule]}});
        policy(name, &format!("{{mode: {mode}, mutators: [{mutator}]}}"))
    };
    let (zone, arch) = (rule("zone", "1"), rule("arch", "amd"));
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let mut web = workload("Deployment", "web", "{}");
    web["spec"]["template"]["spec"]["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"] =
        json!([{"matchExpressions": [zone, arch]}]);
    let entry = |policy: &str, below: Value, added: Value| {
        let mut path = json!(["spec", "affinity", "nodeAffinity", required, "nodeSelectorTerms"]);
        path.as_array_mut().unwrap().extend(below.as_array().unwrap().clone());
        json!({"policy": policy, "plugin": "node-affinity", "template": ["spec", "template"], "path": path, "change": {"add": added}})
    };
    let edits = [
        entry("a", json!([]), json!({"matchExpressions": [zone]})),
        entry("b", json!([0, "matchExpressions"]), arch.clone()),
    ];
    web["metadata"]["annotations"]["podloom.dev/record"] =
        json!({"version": 1, "revisions": [{"templates": [], "edits": edits}]}).to_string().into();
    let context = |mode_of_b: &str| {
        [
            node("one", "{zone: '1', arch: amd}", "[]"),
            node("two", "{zone: '2', arch: amd}", "[]"),
            web.clone(),
            requiring("a", "Enforce", zone.clone()),
            requiring("b", mode_of_b, arch.clone()),
        ]
    };
    let moved =
        plan(&requiring("a", "Enforce", rule("zone", "2")).to_string(), context("Audit"), "");
    mentions(&moved.ok(), &["1 pod would restart at the next deploy; 0 stranded"]);
    let stranded =
        plan(&requiring("c", "Enforce", rule("arch", "arm")).to_string(), context("Enforce"), "");
    mentions(&stranded.text(), &["caused by policy `c`"]);
}
