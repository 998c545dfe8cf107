use serde_json::{Value, json};

use super::kinds::{self, DeclaredKind, KindRegistry, OnChange};
use super::ownership::{OwnerChain, Ownership, exemption, stated_owners};
use super::patterns::Pattern;
use super::{EvalContext, Lookalikes, ObjectView, Template};
use crate::fuzz::fixtures::yaml;
use crate::model::edit::Path;
use crate::model::journal::EditError;

/// `kind` is such as `apps/v1 Deployment`.
fn object(kind: &str, fields: &str) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    yaml(&format!("{{apiVersion: {api_version}, kind: {kind}, {fields}}}"))
}

fn owned(kind: &str, owner: &str, labels: &str) -> Value {
    let reference = object(owner, "name: web-abc, controller: true");
    object(
        kind,
        &format!("metadata: {{labels: {{{labels}}}, ownerReferences: [{reference}]}}, spec: {{}}"),
    )
}

/// Two policies declare `a.io/v1 Widget`, and share one of its templates.
fn registry() -> KindRegistry {
    let declare = |policy: &str, patterns: &[&str]| DeclaredKind {
        policy: policy.into(),
        group: "a.io".into(),
        kind: "Widget".into(),
        patterns: patterns.iter().map(|pattern| pattern.parse().unwrap()).collect(),
        pod_specs: Vec::new(),
    };
    let declared =
        vec![declare("a", &["spec.head"]), declare("b", &["spec.head", "spec.workers[*]"])];
    KindRegistry { declared, ..KindRegistry::default() }
}

fn templates(object: &Value) -> Result<Option<Vec<Template>>, EditError> {
    let context = EvalContext { owners: stated_owners(object), ..Default::default() };
    ObjectView::of(object).templates(&registry(), &context)
}

fn listed(paths: &[Path]) -> String {
    paths.iter().map(Path::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_kind_is_known_by_its_group_and_name() {
    for (kind, expected) in [
        ("v1 Pod", Some(("", OnChange::Refuse))),
        ("v1 PodTemplate", Some(("template", OnChange::KeepPods))),
        ("apps/v1 DaemonSet", Some(("spec.template", OnChange::ReplaceDaemons))),
        ("apps/v1 ReplicaSet", Some(("spec.template", OnChange::KeepPods))),
        ("extensions/v1beta1 Deployment", Some(("spec.template", OnChange::ReplaceReplicas))),
        ("batch/v1 Job", Some(("spec.template", OnChange::Refuse))),
        ("batch/v1 CronJob", Some(("spec.jobTemplate.spec.template", OnChange::KeepPods))),
        ("serving.knative.dev/v1 Service", Some(("spec.template", OnChange::ReplaceReplicas))),
        ("a.io/v2 Widget", Some(("spec.head", OnChange::ReplaceReplicas))),
        ("v1 Service", None),
        ("batch.volcano.sh/v1alpha1 Job", None),
        ("b.io/v1 Widget", None),
    ] {
        let object = object(kind, "spec: {head: {}}");
        let view = ObjectView::of(&object);
        let paths = listed(&view.template_paths(&registry()));
        let found = (paths.as_str(), kinds::on_change(view.api_version, view.kind));
        let is_workload = registry().is_workload(view.api_version, view.kind);
        assert_eq!(is_workload.then_some(found), expected, "{kind}");
    }
}

#[test]
fn a_pattern_is_refused_or_stands_for_the_paths_that_exist() {
    let object = yaml("{list: [{t: 1}, {}, {t: 1}], map: {a: {t: 1}, b: {t: 1}}, a.b: [[1]]}");
    for (pattern, expected) in [
        ("map.a.t", Some("map.a.t")),
        ("list[*].t", Some("list[0].t list[2].t")),
        ("map.*.t", Some("map.a.t map.b.t")),
        ("map[*].t", Some("")),
        ("list.*.t", Some("")),
        ("missing", Some("")),
        (r#"["a.b"][*][*]"#, Some(r#"["a.b"][0][0]"#)),
        ("map.c?.d?", Some("map.c.d")),
        ("map.c?.d", Some("")),
        ("missing.c?", Some("")),
        ("map.a.t.c?", Some("")),
        (r#"map["a"#, None),
        ("list[0].t", None),
        ("map..t", None),
        ("", None),
    ] {
        let parsed = pattern.parse::<Pattern>().ok();
        assert!(parsed.iter().all(|parsed| parsed.to_string() == pattern), "{pattern}");
        let found = parsed.map(|parsed| listed(&parsed.expand(&object, |_| true)));
        assert_eq!(found.as_deref(), expected, "{pattern}");
    }
}

#[test]
fn what_seems_to_make_pods_gets_an_entry_for_the_places_that_can_be_read() {
    const POD: &str = "{spec: {containers: [{}]}}";
    for (kind, fields, expected) in [
        (
            "b.io/v1 B",
            &*format!("spec: {{head: {POD}, groups: [{{t: {POD}}}, {{t: text}}]}}, status: {POD}"),
            "templatePaths: ['spec.groups[*].t', spec.head]",
        ),
        (
            "b.io/v1 B",
            "spec: {a: {tolerations: [], resources: {}}, b: {priorityClassName: c}}",
            "podSpecs: [{path: spec.a, fields: [tolerations]}, {path: spec.b, fields: [priorityClassName]}]",
        ),
        (
            "b.io/v1 B",
            "spec: {containers: [{}]}",
            "podSpecs: [{path: spec, fields: [nodeSelector, tolerations, affinity]}]",
        ),
        (
            "sparkoperator.k8s.io/v1beta2 SparkApplication",
            "spec: {nodeSelector: {a: b}, driver: {}}",
            "podSpecs: [{path: spec, fields: [nodeSelector]}, {path: spec.driver, fields: [tolerations, affinity, schedulerName]}]",
        ),
        ("b.io/v1 B", "spec: {t: {spec: {containers: [{resources: {limits: {cpu: $CPU}}}]}}}", ""),
        ("b.io/v1 B", "spec: {nodeSelector: {matchLabels: {a: b}}, affinity: {sticky: true}}", ""),
        ("node.k8s.io/v1 RuntimeClass", "scheduling: {nodeSelector: {a: b}}", ""),
    ] {
        let object = object(kind, fields);
        let view = ObjectView::of(&object);
        let mut entry = Lookalikes::of(view).entry(view).map_or(json!({}), |one| one.to_value());
        entry.as_object_mut().unwrap().retain(|key, _| key != "group" && key != "kind");
        assert_eq!(entry, yaml(&format!("{{{expected}}}")), "{fields}");
    }
}

#[test]
fn a_document_is_partial_only_if_no_cluster_could_take_it() {
    const LABELS: &str = "metadata: {labels: {a: b}}";
    let spec = |beside: &str, template: &str, container: &str| {
        format!(
            "spec: {{{beside} template: {{spec: {{containers: [{{name: a, {container}}}]}}, {template}}}}}"
        )
    };
    for (kind, fields, expected) in [
        ("apps/v1 Deployment", spec("selector: {},", LABELS, ""), None),
        ("apps/v1 Deployment", spec("", LABELS, "image: a"), None),
        ("batch/v1 Job", spec("", "", "image: a"), None),
        ("v1 Pod", "spec: {}".into(), None),
        ("apps/v1 Deployment", spec("", "", "image: a"), Some("no selector and no pod labels")),
        ("apps/v1 StatefulSet", spec("", LABELS, ""), Some("no selector, and a container")),
        ("batch/v1 Job", spec("", "", ""), Some("no pod labels, and a container")),
        ("batch/v1 Job", "spec: {template: {spec: {}}}".into(), Some("no containers")),
        ("v1 Pod", "spec: {containers: [{name: a, $patch: delete}]}".into(), Some("`$patch`")),
    ] {
        let why = ObjectView::of(&object(kind, &fields)).why_partial();
        assert_eq!(why.is_some(), expected.is_some(), "{kind} {fields}");
        assert!(why.zip(expected).is_none_or(|(why, words)| why.contains(words)), "{fields}");
    }
}

#[test]
fn the_controller_decides_whose_template_it_is() {
    let mirror = "metadata: {annotations: {kubernetes.io/config.mirror: a}}";
    let merely_owned = "metadata: {ownerReferences: [{apiVersion: b.io/v1, kind: B, name: b}]}";
    for (object, expected, defers, is_exempt) in [
        (object("apps/v1 Deployment", merely_owned), "top level", false, false),
        (object("apps/v1 Deployment", mirror), "top level", false, false),
        (object("v1 Pod", mirror), "kubelet", true, true),
        (owned("apps/v1 ReplicaSet", "apps/v1 Deployment", ""), "built in", true, true),
        (owned("v1 Pod", "batch/v1 Job", ""), "built in", true, false),
        (owned("v1 Pod", "b.io/v1 Job", ""), "foreign", false, false),
        (owned("batch/v1 Job", "b.io/v1 B", ""), "foreign", false, true),
        (owned("apps/v1 StatefulSet", "a.io/v1 Widget", ""), "foreign", true, false),
    ] {
        let view = ObjectView::of(&object);
        let ownership = Ownership::of(view);
        let found = match ownership {
            Ownership::TopLevel => "top level",
            Ownership::BuiltIn(_) => "built in",
            Ownership::Foreign(_) => "foreign",
            Ownership::Kubelet => "kubelet",
        };
        assert_eq!(
            (found, ownership.defers(&registry()), exemption(view).is_some()),
            (expected, defers, is_exempt),
            "{object}"
        );
    }
}

#[test]
fn a_pod_counts_as_its_highest_workload_and_inherits_only_from_built_in_ones() {
    for (owner, labels, top, counts_as, inherits) in [
        ("apps/v1 ReplicaSet", "", "web-abc", "ReplicaSet", true),
        ("apps/v1 ReplicaSet", "pod-template-hash: abc", "web", "Deployment", true),
        ("apps/v1 ReplicaSet", "rollouts-pod-template-hash: abc", "web", "Rollout", false),
        ("apps/v1 StatefulSet", "pod-template-hash: abc", "web-abc", "StatefulSet", true),
        ("a.io/v1 Widget", "", "web-abc", "Pod", false),
        ("b.io/v1 DaemonSet", "", "web-abc", "DaemonSet", false),
        ("b.io/v1 B", "", "web-abc", "Pod", false),
    ] {
        let pod = owned("v1 Pod", owner, labels);
        let context = &templates(&pod).unwrap().unwrap()[0].context;
        assert_eq!(
            (&*context.owner.as_ref().unwrap().name, &*context.workload.kind),
            (top, counts_as),
            "{owner} {labels}"
        );
        assert_eq!(OwnerChain::stated(&pod).inherits, inherits, "{owner} {labels}");
    }
}

#[test]
fn a_missing_template_is_passed_over_and_a_malformed_one_refused() {
    for (kind, spec, expected) in [
        ("apps/v1 Deployment", "template: {spec: {}}", Ok(Some(1))),
        ("apps/v1 Deployment", "replicas: 2", Ok(Some(0))),
        ("apps/v1 Deployment", "template: {metadata: {}}", Ok(Some(0))),
        ("apps/v1 Deployment", "template: {spec: []}", Err(())),
        // The policy's path is wrong, which its author should hear.
        ("a.io/v1 Widget", "head: {containers: []}", Err(())),
        ("b.io/v1 B", "template: {spec: {}}", Ok(None)),
    ] {
        let found = templates(&object(kind, &format!("spec: {{{spec}}}")));
        assert_eq!(found.map(|all| all.map(|all| all.len())).map_err(drop), expected, "{spec}");
    }
}

#[test]
fn a_custom_template_is_known_only_to_the_policies_that_name_it() {
    let widget = object("a.io/v1 Widget", "spec: {head: {spec: {}}, workers: [{spec: {}}]}");
    let found = templates(&widget).unwrap().unwrap();
    let known =
        found.iter().map(|found| ["a", "b", "c"].map(|policy| found.field_rules(policy).is_some()));
    assert_eq!(Vec::from_iter(known), [[true, true, false], [false, true, false]]);
}

#[test]
fn a_view_hides_the_environment_and_writing_it_back_keeps_it() {
    let with = |more: &str| {
        let container = format!("{{name: app, env: [{{name: KEY, value: secret}}], {more}}}");
        object(
            "batch/v1 Job",
            &format!("spec: {{template: {{spec: {{containers: [{container}]}}}}}}"),
        )
    };
    let mut job = with("");
    let template = templates(&job).unwrap().unwrap().remove(0);
    assert_eq!(*template.view, yaml("spec: {containers: [{name: app}]}"));
    template.write_back(&mut job, &yaml("spec: {containers: [{name: app, resources: {a: b}}]}"));
    assert_eq!(job, with("resources: {a: b}"));
}
