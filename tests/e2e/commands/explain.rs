//! `podloom explain`, `podloom diff`, and the generated aids.

use std::process::Command;

use crate::support::*;

fn class(name: &str, extra: &str) -> Value {
    policy(
        name,
        &format!("mutators: [{{plugin: runtime-class, config: {{name: {name}, {extra}}}}}]"),
    )
}

#[test]
fn the_json_has_every_edit_fight_miss_and_footprint() {
    let budget =
        policy("d", "mutators: [{plugin: pod-resources, config: {default: {requests: {cpu: 2}}}}]");
    let policies = list([
        class("a", "override: true"),
        class("b", "override: true"),
        class("c", ""),
        budget,
        policy("e", "match: {kinds: [Job]}"),
    ]);
    let mut web = workload(
        "Deployment",
        "web",
        "{runtimeClassName: own, containers: [{name: a, resources: {requests: {cpu: 500m}}}]}",
    );
    web["spec"]["replicas"] = 3.into();
    let expected = yaml("
apiVersion: podloom.dev/v1alpha1
kind: Explanation
workloads:
- {file: <stdin>, line: 1, kind: Deployment, namespace: null, name: web, leftAlone: null, templates: [{
    path: spec.template,
    expressions: [],
    edits: [
      {field: &f spec.template.spec.runtimeClassName, action: set, old: own, new: a, reason: the configured class, policy: a, plugin: runtime-class, audit: false},
      {field: *f, action: set, old: a, new: b, reason: the configured class, policy: b, plugin: runtime-class, audit: false},
      {field: spec.template.spec.resources.requests.cpu, action: set, old: null, new: '2', reason: the default budget, policy: d, plugin: pod-resources, audit: false}],
    kept: [{field: *f, action: keep, old: b, new: c, reason: the field has a value, policy: c, plugin: runtime-class, audit: false}],
    conflicts: [
      {field: *f, winner: &b {policy: b, plugin: runtime-class, audit: false}, loser: {policy: a, plugin: runtime-class, audit: false}},
      {field: *f, winner: *b, loser: {policy: c, plugin: runtime-class, audit: false}}],
    unmatched: [{policy: e, reason: its kind is not in match.kinds (Job)}],
    notes: [{text: 'effective requests: cpu=2; effective limits: none', policy: d, plugin: pod-resources, audit: false}],
    warnings: [],
    refused: null,
    settles: true,
    footprint: {
      replicas: 3,
      before: {perPod: {requests: {cpu: 500m}, limits: {}}, total: {requests: {cpu: 1500m}, limits: {}}, qosClass: Burstable},
      after: {perPod: {requests: {cpu: '2'}, limits: {}}, total: {requests: {cpu: '6'}, limits: {}}, qosClass: Burstable}}}]}
");
    assert_eq!(with_policy("explain -o json", &policies, web.to_string()).json(), expected);
    let words = [
        r#"~ spec.template.spec.runtimeClassName: "a" (was "own")"#,
        "wins against policy a",
        "policy e does not match",
        "3 pods in all: requests cpu=1500m -> cpu=6",
    ];
    mentions(&with_policy("explain", &policies, web.to_string()).ok(), &words);
}

#[test]
fn a_chain_that_does_not_settle_is_called_out() {
    let policy = chain(
        "{plugin: pod-resources, config: {fromContainers: {}}}, {plugin: container-resources, config: {requests: {cpu: 1}}}",
    );
    mentions(
        &with_policy("explain", &policy, workload("Pod", "web", "{}").to_string()).ok(),
        &["does not settle"],
    );
}

#[test]
fn a_diff_applies_and_is_coloured_only_where_that_is_wanted() {
    let scratch = Scratch::new();
    let app = std::fs::read_to_string(repository("examples/app.yaml")).unwrap();
    scratch.write(
        "app.yaml",
        [app.as_str(), &app, app.split("---").next().unwrap().trim_end()].join("---\n"),
    );
    scratch.write("policy.yaml", chain(THREE_EDITS));
    let (diff, mutated) = (
        scratch.podloom("diff -p policy.yaml app.yaml").run().ok(),
        scratch.podloom("mutate -p policy.yaml app.yaml").run().ok(),
    );
    assert!(!diff.contains('\u{1b}'));

    let on_terminal = |setting: &str| {
        let line = format!("{setting} TERM=xterm {PODLOOM} diff -p policy.yaml app.yaml");
        Command::new("python3")
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", "sh", "-c", &line])
            .current_dir(scratch.root())
            .run()
            .ok()
    };
    mentions(&on_terminal("NO_COLOR="), &["\u{1b}[32m+      runtimeClassName: gvisor"]);
    assert!(!on_terminal("NO_COLOR=1").contains('\u{1b}'));

    Command::new("git").args(["apply", "-p0"]).current_dir(scratch.root()).feed(diff).ok();
    assert_eq!(scratch.read("app.yaml"), mutated);
    assert_eq!(scratch.podloom("diff -p policy.yaml app.yaml").run().ok(), "");
}

#[test]
fn the_schema_knows_plugin_settings_and_completions_know_flags() {
    let schema = podloom(["schema"]).run().json();
    let mutators = &schema["allOf"][0]["then"]["properties"]["spec"]["properties"]["mutators"]["items"]
        ["allOf"];
    let spread = mutators
        .as_array()
        .unwrap()
        .iter()
        .find(|rule| rule["if"]["properties"]["plugin"]["const"] == "spread")
        .unwrap();
    assert_eq!(spread["then"]["properties"]["config"]["required"], json!(["topologyKey"]));
    for shell in ["bash", "zsh", "fish"] {
        mentions(&podloom(["completions", shell]).run().ok(), &["plugin-dir", "explain"]);
    }
}
