//! The bundled plugins and the chain, through `podloom mutate`.

use crate::support::*;

#[test]
fn each_case_gives_its_fields_and_a_second_run_changes_nothing() {
    let files = [
        include_str!("../../fixtures/plugin-cases.yaml"),
        include_str!("../../fixtures/pod-cases.yaml"),
    ];
    for case in files.map(yaml).iter().flat_map(|cases| cases.as_array().unwrap()) {
        let (name, kind) = (&case["name"], case["kind"].as_str().unwrap_or("Deployment"));
        let mut object = workload(kind, "web", &case.get("spec").unwrap_or(&json!({})).to_string());
        let pointer = template_pointer(&object);
        json_patch::merge(
            &mut object.pointer_mut(pointer).unwrap()["metadata"],
            case.get("metadata").unwrap_or(&json!({})),
        );
        let context = case["context"].as_array().cloned().unwrap_or_default();
        let policy = policy("test", &json!({"mutators": case["mutators"]}).to_string()).to_string();
        let output =
            with_policy("mutate", &policy, list([object.clone()].into_iter().chain(context)));

        let words: Vec<_> = case["says"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|word| word.as_str().unwrap())
            .collect();
        assert_eq!(
            output.code,
            case["exit"].as_i64().unwrap_or(0) as i32,
            "{name}: {}",
            output.stderr
        );
        mentions(&output.stderr, &words);
        assert!(case["quiet"] != true || output.stderr.is_empty(), "{name}: {}", output.stderr);
        let Some(gives) = case["gives"].as_object() else { continue };
        let spec = object.pointer_mut(pointer).unwrap()["spec"].as_object_mut().unwrap();
        spec.extend(gives.clone());
        spec.retain(|_, value| !value.is_null());
        assert_eq!(pod_spec(&output.json()["items"][0]), pod_spec(&object), "{name}");
        assert_eq!(with_policy("mutate", &policy, &output.stdout).ok(), output.text(), "{name}");
    }
}

#[test]
fn each_plugins_own_cases_pass() {
    for cases in std::fs::read_dir(repository("tests/fixtures/cases")).unwrap() {
        let cases = cases.unwrap().path();
        podloom(["plugin", "test", "--plugin"])
            .arg(cases.file_stem().unwrap())
            .arg(&cases)
            .run()
            .ok();
    }
}

#[test]
fn metadata_spares_the_labels_that_a_selector_mentions() {
    let mut object = workload("Deployment", "web", "{}");
    object["spec"]["selector"]["matchExpressions"] =
        yaml("[{key: canary, operator: DoesNotExist}]");
    for config in [
        "{labels: {app: other}, override: true}",
        "{removeLabels: ['ap*']}",
        "{labels: {canary: a}}",
    ] {
        let policy = chain(&format!("{{plugin: metadata, config: {config}}}"));
        let output = with_policy("mutate", &policy, object.to_string());
        assert_eq!(output.json(), object);
        mentions(&output.stderr, &["is left as it is"]);
    }
}

#[test]
fn every_workload_kind_is_reached_and_owned_ones_are_left_alone() {
    let kinds = [
        "Pod",
        "PodTemplate",
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "CronJob",
    ];
    let mut objects = kinds.map(|kind| workload(kind, "web", "{}")).to_vec();
    for (version, kind) in
        [("argoproj.io/v1alpha1", "Rollout"), ("serving.knative.dev/v1", "Service")]
    {
        objects.push(workload(kind, "web", "{}"));
        objects.last_mut().unwrap()["apiVersion"] = version.into();
    }
    let output = with_policy("mutate", &chain(THREE_EDITS), list(objects)).json();
    assert!(
        output["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(|object| pod_spec(object)["runtimeClassName"] == "gvisor")
    );

    let [mut set, mut job, mut mirror] =
        ["ReplicaSet", "Job", "Pod"].map(|kind| workload(kind, "web", "{}"));
    set["metadata"]["ownerReferences"] = yaml("[{kind: Deployment, name: web, controller: true}]");
    job["metadata"]["ownerReferences"] = yaml("[{kind: CronJob, name: web, controller: true}]");
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "1"});
    let spared = list([set, job, mirror]);
    assert_eq!(with_policy("mutate", &chain(THREE_EDITS), &spared).ok(), spared);
}

#[test]
fn policies_run_by_order_then_name() {
    let class = |name: &str, order: i32| {
        policy(
            name,
            &format!(
                "{{order: {order}, mutators: [{{plugin: runtime-class, config: {{name: {name}}}}}]}}"
            ),
        )
    };
    let policies = list([class("a", 101), class("c", 100), class("b", 100)]);
    assert_eq!(
        with_policy("mutate", &policies, workload("Pod", "web", "{}").to_string()).json()["spec"]["runtimeClassName"],
        "b"
    );
}

#[test]
fn match_and_exclude_decide_or_say_that_they_cannot() {
    let mut pod = workload("Pod", "web", "{}");
    pod["metadata"]["labels"]["pod-template-hash"] = "1".into();
    pod["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]");
    let namespace =
        yaml("{apiVersion: v1, kind: Namespace, metadata: {name: agents-1, labels: {tier: low}}}");
    let run = |rules: &str, flags: &str, context: &[Value]| {
        let policy = policy("test", &format!("{{{rules}, mutators: [{THREE_EDITS}]}}")).to_string();
        with_policy(
            &format!("mutate --check {flags}"),
            &policy,
            list([&[pod.clone()], context].concat()),
        )
    };
    for (rules, matches) in [
        (
            "match: {kinds: [Deployment], namespaces: ['agents-*'], selector: {matchLabels: {app: web}}}",
            true,
        ),
        ("match: {kinds: [Pod]}", false),
        ("match: {namespaces: [agents]}", false),
        ("match: {namespaceSelector: {matchLabels: {tier: low}}}", true),
        (
            "exclude: {namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}}",
            false,
        ),
        ("exclude: {kinds: [Deployment], namespaces: [other]}", true),
        ("exclude: {}", true),
        ("exclude: {selector: {}, namespaceSelector: {matchLabels: {}}}", true),
        ("mode: Audit", false),
    ] {
        assert_eq!(
            run(rules, "-n agents-1", std::slice::from_ref(&namespace)).code,
            i32::from(matches),
            "{rules}"
        );
    }
    let by_label = "namespaceSelector: {matchLabels: {tier: low}}";
    run(&format!("match: {{{by_label}}}"), "-n agents-1", &[])
        .fails(2, &["namespace `agents-1`", "--context"]);
    run(&format!("match: {{kinds: [Job], {by_label}}}"), "-n agents-1", &[]).ok();
    mentions(&run("match: {namespaces: [a]}", "", &[]).stderr, &["taken to be in `default`"]);
    run("match: {namespaces: [a]}", "--require-namespace", &[]).fails(2, &["give it with -n"]);
    mentions(&run("mode: Audit", "", &[]).stderr, &["(audit) would set spec.runtimeClassName"]);
}

#[test]
fn affinity_is_added_to_at_most_128_terms() {
    let run = |terms: usize| {
        let terms = vec!["{matchExpressions: [{key: a, operator: Exists}]}"; terms].join(",");
        let spec = format!(
            "{{affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}}}"
        );
        with_policy(
            "mutate",
            &chain("{plugin: node-affinity, config: {required: [{key: b, operator: Exists}]}}"),
            workload("Pod", "p", &spec).to_string(),
        )
    };
    assert_eq!(run(128).ok().matches(r#""b""#).count(), 128);
    run(129).fails(1, &["node-affinity", "cap of 128"]);
}

#[test]
fn every_setting_of_every_plugin_is_in_the_reference() {
    let reference = std::fs::read_to_string(repository("docs/plugins.md")).unwrap();
    let listed = podloom(["plugin", "list", "-o", "json"]).run().json();
    assert_eq!(listed.as_array().unwrap().len(), 17);
    for plugin in listed.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()) {
        let section =
            reference.split("\n## ").find(|section| section.starts_with(plugin)).expect(plugin);
        let described = podloom(["plugin", "inspect", plugin, "-o", "json"]).run().json();
        described["settingsSchema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .for_each(|key| mentions(section, &[&format!("`{key}")]));
    }
    mentions(
        &podloom(["plugin", "inspect", "spread"]).run().ok(),
        &["topology-spread", "string, required", "Preferred|Required"],
    );
}

#[test]
fn siblings_get_the_same_selector_whatever_their_operator_numbers_them_by() {
    let keys = [
        "spark-exec-id",
        "cnpg.io/instanceRole",
        "training.kubeflow.org/replica-index",
        "strimzi.io/pod-name",
        "example.com/member",
    ];
    let pods = keys.iter().flat_map(|key| {
        ["db-1", "db-2"].map(|name| {
            let mut pod = workload("Pod", name, "{}");
            let value = if key.starts_with("example.com") { name } else { &name[3..] };
            pod["metadata"]["labels"] = json!({"app": "db", *key: value});
            pod["metadata"]["ownerReferences"] =
                yaml("[{apiVersion: a.io/v1, kind: A, name: db, controller: true}]");
            pod
        })
    });
    let output =
        with_policy("mutate", &chain("{plugin: spread, config: {topologyKey: zone}}"), list(pods));
    for pod in output.json()["items"].as_array().unwrap() {
        let selector = &pod["spec"]["topologySpreadConstraints"][0]["labelSelector"];
        assert_eq!(*selector, yaml("matchLabels: {app: db}"), "{pod}");
    }
    assert_eq!(output.stderr, "");
}

#[test]
fn a_pod_level_limit_caps_the_containers_in_an_explanation() {
    let container = |name| {
        format!(
            "{{name: {name}, resources: {{requests: {{memory: 100Mi}}, limits: {{memory: 1Gi}}}}}}"
        )
    };
    let spec = format!(
        "{{resources: {{limits: {{memory: 1Gi}}}}, containers: [{}, {}]}}",
        container("a"),
        container("b")
    );
    let pod = workload("Pod", "two", &spec).to_string();
    let text = with_policy("explain", &chain("{plugin: pod-resources}"), pod).ok();
    mentions(&text, &["effective limits: memory=1Gi", "limits memory=1Gi"]);
    assert!(!text.contains("2Gi"), "{text}");
}
