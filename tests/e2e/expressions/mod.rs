//! Conditions, computed settings and lookups, in the commands that work on files.

mod differential;
mod in_cluster;

use crate::support::server::{Server, review};
use crate::support::*;

const POOL_BY_TEAM: &str = r#"{
  lookups: {pools: {kind: ConfigMap, namespace: platform, name: pools}},
  mutators: [{
    plugin: node-selector,
    when: "'team' in namespaceObject.metadata.labels",
    config: {override: true, labels: {managed: 'yes'}},
    computed: {labels: {pool: "lookups.pools.data[namespaceObject.metadata.labels.team]"}}}]}"#;

fn namespace(name: &str, labels: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {labels}}}}}"
    ))
}

fn config_map(namespace: &str, name: &str, data: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": yaml(data)})
}

fn run(line: &str, spec: &str, context: &[Value], object: &Value) -> Output {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", policy("rules", spec).to_string());
    scratch.write("context.json", list(context.to_vec()));
    let flag = if context.is_empty() { "" } else { "--context context.json" };
    scratch.podloom(&format!("{line} -p policy.yaml {flag}")).feed(object.to_string())
}

fn selector(output: Output) -> Value {
    pod_spec(&output.json())["nodeSelector"].clone()
}

#[test]
fn a_looked_up_pool_is_set_in_every_way_in_and_explained() {
    let context =
        [namespace("default", "{team: ml}"), config_map("platform", "pools", "{ml: gpu}")];
    let (web, wanted) =
        (workload("Deployment", "web", "{}"), json!({"managed": "yes", "pool": "gpu"}));
    assert_eq!(selector(run("mutate", POOL_BY_TEAM, &context, &web)), wanted);
    let no_team = [namespace("default", "{}")];
    assert_eq!(selector(run("mutate", POOL_BY_TEAM, &no_team, &web)), Value::Null);

    let explained = run("explain -o json", POOL_BY_TEAM, &context, &web).json();
    let expressions = explained["workloads"][0]["templates"][0]["expressions"].as_array().unwrap();
    assert_eq!(
        json!(expressions.iter().map(|one| [&one["field"], &one["value"]]).collect::<Vec<_>>()),
        json!([["mutators[0].when", true], ["mutators[0].computed.labels.pool", "gpu"]])
    );
    mentions(
        &run("explain", POOL_BY_TEAM, &no_team, &web).ok(),
        &["'team' in namespaceObject", "mutators[0].when: false"],
    );

    let cluster =
        [&context[..], &[node("a", "{pool: gpu, managed: 'yes'}", "[]"), web.clone()]].concat();
    mentions(
        &run("plan", POOL_BY_TEAM, &cluster, &Value::Null).ok(),
        &["nodeSelector.pool: (none) → gpu"],
    );

    let items = [std::slice::from_ref(&web), &context[..]].concat();
    let resources = json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items, "functionConfig": policy("rules", POOL_BY_TEAM)});
    let answer = yaml(&podloom([""; 0]).feed(resources.to_string()).ok());
    assert_eq!(pod_spec(&answer["items"][0])["nodeSelector"], wanted);

    let scratch = Scratch::new();
    scratch.write("context.json", list(context));
    let server = Server::start(
        scratch,
        &policy("rules", POOL_BY_TEAM).to_string(),
        "--context context.json",
    );
    assert_eq!(server.answer(&review(&workload("Pod", "web", "{}")))["patch"][0]["value"], wanted);
}

#[test]
fn what_cannot_be_read_or_computed_is_an_error_that_follows_on_error() {
    let (web, team) = (workload("Deployment", "web", "{}"), namespace("default", "{team: ml}"));
    let with = |data: &str| [team.clone(), config_map("platform", "pools", data)];
    let place = "mutators[0].computed.labels.pool";
    run("mutate", POOL_BY_TEAM, &[], &web).fails(2, &["namespace's labels", "--context"]);
    run("mutate", POOL_BY_TEAM, &with("{web: a}"), &web).fails(1, &[place, "no key `ml`"]);
    run("mutate", POOL_BY_TEAM, &with("{ml: 'a b'}"), &web).fails(1, &[place, "refuses", "a b"]);
    run("mutate", POOL_BY_TEAM, std::slice::from_ref(&team), &web)
        .fails(1, &[place, "no such object"]);

    let skipping = POOL_BY_TEAM.replace("plugin:", "onError: Skip, plugin:");
    let skipped = run("mutate", &skipping, &with("{web: a}"), &web);
    mentions(&skipped.stderr, &["is skipped", place]);
    assert_eq!(selector(skipped), Value::Null);

    // With no objects at hand, a lookup must not pass for one that finds nothing.
    let if_listed = "{lookups: {it: {kind: ConfigMap, name: it}}, match: {when: 'lookups.it != null'}, mutators: [{plugin: scheduler, config: {name: a}}]}";
    run("mutate", if_listed, &[], &web)
        .fails(1, &["match.when", "lookup `it` cannot be read", "--context"]);
    let no_truth = "mutators: [{plugin: scheduler, config: {name: a}, when: workload.kind}]";
    run("mutate", no_truth, &[], &web).fails(1, &["must give true or false", "\"Deployment\""]);
}

#[test]
fn a_denial_is_explained_with_what_led_to_it_beside_the_other_workloads() {
    let spec = "mutators: [{plugin: node-selector, computed: {labels: {pool: workload.metadata.name}}}, \
                {plugin: guardrails, config: {nodeLabels: {pool: [web]}}}]";
    let both = yaml(&list(["gpu", "web"].map(|name| workload("Deployment", name, "{}"))));
    run("explain", spec, &[], &both).fails(1, &["pool=gpu", "--keep-going"]);
    let text = run("explain --keep-going", spec, &[], &both);
    assert_eq!(text.code, 1);
    mentions(&text.stderr, &["error: ", "the node selector pool=gpu"]);
    mentions(&text.text(), &["refused, so those edits do not count", "labels.pool: \"gpu\""]);

    let report = yaml(&run("explain --keep-going -o json", spec, &[], &both).text());
    let [denied, admitted] = [0, 1].map(|place| &report["workloads"][place]["templates"][0]);
    mentions(denied["refused"].as_str().unwrap(), &["`guardrails`", "pool=gpu"]);
    assert_eq!((&denied["edits"][0]["new"], &denied["warnings"]), (&json!("gpu"), &json!([])));
    assert_eq!((&admitted["edits"][0]["new"], &admitted["refused"]), (&json!("web"), &Value::Null));
}

#[test]
fn a_pod_that_comes_without_the_owner_that_a_policy_reads_brings_a_warning() {
    let spec =
        |when| format!("mutators: [{{plugin: scheduler, when: \"{when}\", config: {{name: a}}}}]");
    let (reads_owner, owner) =
        (spec("'team' in workload.metadata.labels"), workload("StatefulSet", "db", "{}"));
    let mut pod = workload("Pod", "db-0", "{}");
    pod["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]");
    mentions(&run("mutate", &reads_owner, &[], &pod).stderr, &["StatefulSet `db`", "--context"]);
    assert_eq!(run("mutate", &reads_owner, &[owner], &pod).stderr, "");
    assert_eq!(run("mutate", &spec("'team' in pod.metadata.labels"), &[], &pod).stderr, "");
}

#[test]
fn a_mistake_in_a_rule_is_refused_when_the_policy_loads() {
    let mutator = |fields: &str| format!("mutators: [{{plugin: node-selector, {fields}}}]");
    let cases: [(String, &[&str]); 9] = [
        (
            "match: {when: 'reqests.cpu'}".into(),
            &["policy.yaml:1", "spec.match.when", "column 1", "`requests`"],
        ),
        ("exclude: {when: '(1 +'}".into(), &["spec.exclude.when", "column 5"]),
        (mutator("computed: {label: {a: \"'b'\"}}"), &["computed.label", "`labels`"]),
        (mutator("computed: {labels: {a: gpu}}"), &["computed.labels.a", "no variable `gpu`"]),
        (
            mutator("config: {labels: {a: 'b c'}}, computed: {labels: {d: workload.kind}}"),
            &["config.labels.a"],
        ),
        (
            "lookups: {a: {kind: Secret, name: a}}".into(),
            &["spec.lookups.a.kind", "Secrets cannot"],
        ),
        ("lookups: {a: {kind: Configmap}}".into(), &["spec.lookups.a.kind", "`ConfigMap`"]),
        ("lookups: {a: {kind: Deployment}}".into(), &["no kind `Deployment`", "`apiVersion`"]),
        ("lookups: {a: {kind: ConfigMap, nmae: a}}".into(), &["`name`"]),
    ];
    for (spec, words) in cases {
        run("mutate", &spec, &[], &workload("Pod", "a", "{}")).fails(2, words);
    }
}

#[test]
fn computed_settings_merge_over_config_and_see_earlier_edits() {
    let spec = r#"{
      lookups: {own: {kind: ConfigMap, selector: {matchLabels: {placement: 'yes'}}}},
      mutators: [
        {plugin: runtime-class, computed: {name: "workload.metadata.annotations.runtime"}},
        {plugin: node-selector, config: {labels: {kept: a, unset: b, plain: workload.kind}}, computed: {labels:
          "{'runtime': pod.spec.runtimeClassName, 'unset': pod.metadata.labels.?none, 'maps': lookups.own.map(m, m.metadata.name).join('.')}"}}]}"#;
    let mut web = workload("Deployment", "web", "{}");
    web["metadata"]["annotations"] = json!({"runtime": "kata"});
    let context = [("default", "b"), ("default", "a"), ("other", "c")].map(|(namespace, name)| {
        let mut labelled = config_map(namespace, name, "{}");
        labelled["metadata"]["labels"] = json!({"placement": "yes"});
        labelled
    });
    assert_eq!(
        selector(run(
            "mutate",
            spec,
            &[&context[..], &[config_map("default", "d", "{}")]].concat(),
            &web
        )),
        json!({"kept": "a", "unset": "b", "plain": "workload.kind", "runtime": "kata", "maps": "a.b"})
    );
}

#[test]
fn an_expression_reaches_no_env_command_or_volume_contents() {
    let spec = "{lookups: {all: {apiVersion: apps/v1, kind: Deployment}}, match: {when: 'true'}, \
        mutators: [{plugin: scheduler, onError: Skip, computed: {name: '[pod, workload, lookups.all[0].spec.template.spec.containers]'}}]}";
    let container = "{name: a, image: a, command: [hidden], args: [hidden], env: [{name: A, value: hidden}], ports: [{containerPort: 80}]}";
    let mut web = workload(
        "Deployment",
        "web",
        &format!(
            "{{containers: [{container}], volumes: [{{name: v, secret: {{secretName: hidden}}}}]}}"
        ),
    );
    web["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "hidden"});
    let explained = run("explain -o json", spec, &[web.clone()], &web).json();
    let seen = &explained["workloads"][0]["templates"][0]["expressions"][1]["value"];
    assert_eq!(seen[0]["spec"]["volumes"], json!([{"name": "v", "secret": {}}]));
    assert_eq!(seen[0]["spec"]["containers"][0]["ports"][0]["containerPort"], 80);
    assert!(!seen.to_string().contains("hidden"), "{seen}");
}

#[test]
fn a_node_policy_reads_the_node() {
    let mut gate = policy(
        "gate",
        r#"{
      match: {when: "'nvidia.com/gpu' in node.status.allocatable"}, exclude: {names: ['test-*']},
      mutators: [{plugin: node-gate, config: {autoTaintNewNodes: true, prerequisites: {conditions: [DriverReady]}},
                  computed: {taint: "'example.com/' + node.metadata.labels.pool + ':NoSchedule'"}}]}"#,
    );
    gate["kind"] = "NodePolicy".into();
    let nodes = ["a", "test-a", "plain"].map(|name| {
        let mut node = node(name, "{pool: gpu}", "[]");
        if name != "plain" {
            node["status"]["allocatable"]["nvidia.com/gpu"] = "1".into();
        }
        node
    });
    let edited = with_policy("mutate", &gate.to_string(), list(nodes)).json();
    let keys = [0, 1, 2].map(|place| &edited["items"][place]["spec"]["taints"][0]["key"]);
    assert_eq!(json!(keys), json!(["example.com/gpu", null, null]));
}

#[test]
fn a_null_key_hides_no_volume_type_and_the_old_name_of_a_service_account_counts() {
    let condition =
        "pod.spec.volumes.exists(v, has(v.hostPath)) && pod.spec.serviceAccountName == 'old'";
    let spec = format!(
        "mutators: [{{plugin: node-selector, when: \"{condition}\", config: {{labels: {{a: b}}}}}}]"
    );
    let own = "{serviceAccount: old, volumes: [{name: v, emptyDir: null, hostPath: {path: /}}]}";
    for kind in ["Deployment", "Pod"] {
        assert_eq!(
            selector(run("mutate", &spec, &[], &workload(kind, "web", own))),
            json!({"a": "b"})
        );
    }
}

#[test]
fn the_items_of_a_large_typed_list_are_looked_up() {
    let items: Vec<_> = (0..6000)
        .map(|index| json!({"metadata": {"name": format!("c{index}"), "namespace": "default"}}))
        .collect();
    let spec = "{lookups: {all: {kind: ConfigMap, namespace: default}}, \
                mutators: [{plugin: node-selector, computed: {labels: {count: string(size(lookups.all))}}}]}";
    let scratch = Scratch::new();
    scratch.write("policy.yaml", policy("rules", spec).to_string());
    scratch.write(
        "context.json",
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": items}).to_string(),
    );
    let output = scratch
        .podloom("mutate -p policy.yaml --context context.json")
        .feed(workload("Pod", "web", "{}").to_string());
    assert_eq!(selector(output), json!({"count": "6000"}));
}
