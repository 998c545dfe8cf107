//! Kinds beyond Kubernetes' own: operators' resources, Knative and Argo Rollouts.

use crate::support::*;

const PLACE: &str = "{plugin: node-selector, config: {labels: {pool: a}}}, {plugin: tolerations, config: {taints: [a]}}";
const TOLERATIONS: &str = "tolerations: [{key: a, operator: Exists}]";

/// `kind` is such as `ray.io/v1 RayCluster`.
fn object(kind: &str, spec: &str) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": yaml(spec)})
}

fn owned_pod(owner: &str, labels: Value) -> Value {
    let mut reference = object(owner, "null");
    (reference["name"], reference["controller"]) = ("web-1".into(), true.into());
    let mut pod = workload("Pod", "web-1-a", "{}");
    (pod["metadata"]["ownerReferences"], pod["metadata"]["labels"]) = (json!([reference]), labels);
    pod
}

fn placing(rules: &str) -> Value {
    policy("test", &format!("{{mutators: [{PLACE}], {rules}}}"))
}

#[test]
fn every_hint_loads_and_reaches_the_object_that_it_is_for() {
    let both = format!("nodeSelector: {{pool: a}}, {TOLERATIONS}");
    let pod = |fields: &str| format!("{{spec: {{containers: [{{name: a}}], {fields}}}}}");
    // Each has `@` where the edits go, and then what they are.
    let cases = [
        (
            "ray.io/v1 RayCluster",
            format!("{{head: {0}, groups: [{{t: {0}}}, {{t: none}}]}}", pod("@")),
            &*both,
        ),
        ("a.io/v1 On", format!("{{'a.b/c': [[{}]]}}", pod("@")), &both),
        ("v1 DeploymentConfig", format!("{{template: {}}}", pod("@")), &both),
        (
            "monitoring.coreos.com/v1 Prometheus",
            "{resources: {requests: {memory: 400Mi}}, @}".into(),
            &both,
        ),
        (
            "kafka.strimzi.io/v1beta2 Kafka",
            "{kafka: {replicas: 3, @}}".into(),
            &format!("template: {{pod: {{{TOLERATIONS}}}}}"),
        ),
        ("postgresql.cnpg.io/v1 Cluster", "{affinity: {topologyKey: zone, @}}".into(), &both),
        (
            "sparkoperator.k8s.io/v1beta2 SparkApplication",
            "{driver: {@}, executor: {@}}".into(),
            &both,
        ),
        (
            "argoproj.io/v1alpha1 Workflow",
            "{templates: [{container: {image: a}}], @}".into(),
            &both,
        ),
        ("serving.kserve.io/v1beta1 InferenceService", "{predictor: {model: {}, @}}".into(), &both),
        ("kubevirt.io/v1 VirtualMachine", "{template: {spec: {domain: {}, @}}}".into(), &both),
        ("a.io/v1 Inline", "{server: {containers: [{name: a}], @}}".into(), &both),
    ];
    let before = list(cases.iter().map(|(kind, spec, _)| object(kind, &spec.replace('@', ""))));
    let warned = with_policy("mutate", &chain(PLACE), &before);
    assert_eq!((warned.ok(), warned.stderr.lines().count()), (before.clone(), cases.len()));

    let entries: Vec<_> =
        warned.stderr.lines().map(|line| line.split_once("spec.workloads: ").unwrap().1).collect();
    let declared = format!(
        "{{apiVersion: podloom.dev/v1alpha1, kind: SchedulingPolicy, metadata: {{name: a}}, spec: {{workloads: [{}], mutators: [{PLACE}]}}}}",
        entries.join(", ")
    );
    let edited = with_policy("mutate", &declared, &before);
    let after =
        list(cases.iter().map(|(kind, spec, edits)| object(kind, &spec.replace('@', edits))));
    assert_eq!(edited.json(), yaml(&after));
    // Strimzi has no node selector.
    assert_eq!(edited.stderr.lines().count(), 1, "{}", edited.stderr);
    mentions(&edited.stderr, &["Kafka web", "`nodeSelector` is not set"]);
    assert_eq!(with_policy("mutate", &declared, &edited.stdout).ok(), edited.text());
}

#[test]
fn no_entry_is_suggested_for_a_charts_values() {
    for (kind, spec) in [
        ("helm.toolkit.fluxcd.io/v2 HelmRelease", format!("{{values: {{{TOLERATIONS}}}}}")),
        (
            "argoproj.io/v1alpha1 Application",
            "{source: {helm: {valuesObject: {extra: [{spec: {containers: [{name: a}]}}]}}}}".into(),
        ),
    ] {
        let warned = with_policy("mutate", &chain(PLACE), object(kind, &spec).to_string());
        mentions(&warned.stderr, &["the chart's own defaults", "the operator", "rendered chart"]);
        assert!(!warned.stderr.contains("spec.workloads"), "{}", warned.stderr);
    }
}

#[test]
fn an_entry_covers_every_template_of_its_kind_and_one_that_is_left_out_is_named() {
    let pod = "{spec: {containers: [{name: a}]}}";
    let specs = [format!("{{head: {pod}}}"), format!("{{head: {pod}, workers: [{pod}]}}")];
    let jobs = list(specs.map(|spec| object("ray.io/v1 RayJob", &spec)));
    let entry = |paths: &str| {
        placing(&format!("workloads: [{{group: ray.io, kind: RayJob, templatePaths: [{paths}]}}]"))
    };
    let whole = "spec.head, \"spec.workers[*]\"";
    let unknown = with_policy("mutate", &chain(PLACE), &jobs).stderr;
    let suggested = |text: &str| yaml(text.split_once("spec.workloads: ").unwrap().1);
    let wanted = entry(whole)["spec"]["workloads"][0].take();
    assert_eq!(suggested(unknown.lines().next().unwrap()), wanted);

    let partial = with_policy("mutate", &entry("spec.head").to_string(), &jobs).stderr;
    mentions(&partial, &["spec.workers[*] looks like a pod template, and no entry covers it"]);
    assert_eq!(suggested(&partial), wanted);
    assert_eq!(with_policy("mutate", &entry(whole).to_string(), &jobs).stderr, "");
}

#[test]
fn each_policy_writes_only_the_fields_of_a_pod_spec_that_it_lists() {
    let declare = |name: &str, field: &str, mutators: &str| {
        let entry =
            format!("{{group: a.io, kind: A, podSpecs: [{{path: spec, fields: [{field}]}}]}}");
        policy(name, &format!("{{workloads: [{entry}], mutators: [{mutators}]}}"))
    };
    let sized =
        format!("{PLACE}, {{plugin: pod-resources, config: {{default: {{limits: {{cpu: 1}}}}}}}}");
    let policies = list([declare("a", "tolerations", &sized), declare("b", "nodeSelector", "")]);
    let input = object("a.io/v1 A", "{resources: {limits: {cpu: 9}}}").to_string();
    let expected = yaml(&format!("{{resources: {{limits: {{cpu: 9}}}}, {TOLERATIONS}}}"));
    assert_eq!(with_policy("mutate", &policies, &input).json()["spec"], expected);
    mentions(&with_policy("explain", &policies, &input).ok(), &["+ spec.tolerations:"]);
}

#[test]
fn what_a_pod_counts_as_depends_on_no_other_policy() {
    let ray = "workloads: [{group: ray.io, kind: RayCluster, templatePaths: [spec.head]}]";
    let pod = owned_pod("ray.io/v1 RayCluster", json!({})).to_string();
    for (rules, matches) in [
        ("match: {kinds: [Pod]}".to_owned(), true),
        ("exclude: {kinds: [Pod]}".to_owned(), false),
        (format!("match: {{kinds: [RayCluster]}}, {ray}"), true),
        (format!("match: {{kinds: [Pod]}}, {ray}"), false),
    ] {
        let policies = list([placing(&rules), policy("other", &format!("{{mode: Audit, {ray}}}"))]);
        assert_eq!(
            with_policy("mutate --check", &policies, &pod).code,
            i32::from(matches),
            "{rules}"
        );
    }
}

#[test]
fn a_policy_with_a_namespace_is_said_to_apply_everywhere() {
    let mut policy = placing("");
    policy["metadata"]["namespace"] = "shop".into();
    let output =
        with_policy("mutate", &policy.to_string(), workload("Pod", "web", "{}").to_string());
    assert_eq!(output.json()["spec"]["nodeSelector"]["pool"], "a");
    mentions(
        &output.stderr,
        &["policy.yaml:1", "applies everywhere", "match: {namespaces: [shop]}"],
    );
}

#[test]
fn knative_gets_no_field_that_it_never_allows_and_a_warning_of_its_flags() {
    let service = |fields: &str| {
        object(
            "serving.knative.dev/v1 Service",
            &format!("template: {{spec: {{containers: [{{image: a}}], {fields}}}}}"),
        )
    };
    let mutators = format!(
        "{PLACE}, {{plugin: pod-resources, config: {{default: {{requests: {{cpu: 1}}}}}}}}, {{plugin: scheduler, config: {{gates: [a]}}}}"
    );
    let output = with_policy("mutate", &chain(&mutators), service("").to_string());
    assert_eq!(output.json(), service(&format!("nodeSelector: {{pool: a}}, {TOLERATIONS}")));
    let words = [
        "kubernetes.podspec-nodeselector",
        "kubernetes.podspec-tolerations",
        "`resources` is not set",
        "`schedulingGates` is not set",
    ];
    mentions(&output.stderr, &words);
}

#[test]
fn a_knative_pod_counts_as_its_service_and_as_its_deployment() {
    let labels = json!({"pod-template-hash": "1", "serving.knative.dev/revision": "web"});
    let pod = owned_pod("apps/v1 ReplicaSet", labels).to_string();
    for (rules, matches) in [
        ("match: {kinds: [Service]}", true),
        ("match: {kinds: [Deployment]}", true),
        ("match: {kinds: [Deployment]}, exclude: {kinds: [Service]}", false),
    ] {
        let output = with_policy("mutate --check", &placing(rules).to_string(), &pod);
        assert_eq!(output.code, i32::from(matches), "{rules}");
    }
}

#[test]
fn a_rollout_by_reference_is_edited_through_the_workload_that_it_names() {
    let rollout = object(
        "argoproj.io/v1alpha1 Rollout",
        "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}",
    );
    let policy = placing("match: {kinds: [Rollout]}").to_string();
    let other = workload("Deployment", "other", "{}");
    let output = with_policy(
        "mutate",
        &policy,
        list([rollout.clone(), other.clone(), workload("Deployment", "web", "{}")]),
    );
    let edited =
        workload("Deployment", "web", &format!("{{nodeSelector: {{pool: a}}, {TOLERATIONS}}}"));
    assert_eq!(
        (output.json(), &*output.stderr),
        (yaml(&list([rollout.clone(), other, edited])), "")
    );

    let alone = with_policy("mutate", &policy, rollout.to_string());
    assert_eq!(alone.json(), rollout);
    mentions(&alone.stderr, &["template of Deployment `web`, which is not in the input"]);
}
