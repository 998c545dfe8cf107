//! Makes every call that the SDK has for a pod, and writes what it read into annotations.

use podloom_sdk::prelude::*;
use podloom_sdk::{
    Attraction, Bound, NodePreference, NodeTerm, PodPreference, PodTerm, Requirement,
    SpreadConstraint, Toleration,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The value of everything that is set.
    name: String,
}

fn edit(pod: &mut Pod, name: &str) {
    let (why, replace) = ("a kept call", IfSet::overriding(true));
    pod.set_runtime_class(Some(name), IfSet::Keep, why);
    pod.set_priority_class(Some(name), replace, why);
    pod.set_scheduler_name(Some(name), IfSet::Replace, why);
    pod.remove_scheduling_gate("own", why);
    pod.add_scheduling_gate(name, why);
    for toleration in pod.tolerations() {
        pod.remove_toleration(&toleration, why);
    }
    let (key, operator) = (name.to_owned(), "Exists".to_owned());
    let rule = Requirement { key: key.clone(), operator: operator.clone(), values: Vec::new() };
    pod.add_toleration(&Toleration { key, operator, ..Default::default() }, why);
    pod.set_node_selector("pool", Some(name), IfSet::Keep, why);
    let own = Requirement { key: "own".into(), ..rule.clone() };
    pod.require_node(&own, why);
    pod.require_node(&rule, why);
    pod.remove_node_rule(&own, why);
    for own in pod.node_preferences() {
        pod.remove_node_preference(&own.preference, why);
    }
    for own in pod.required_pod_terms(Attraction::AntiAffinity) {
        pod.remove_pod_term(Attraction::AntiAffinity, &own, why);
    }
    for own in pod.pod_preferences(Attraction::Affinity) {
        pod.remove_pod_preference(Attraction::Affinity, &own.pod_affinity_term, why);
    }
    for own in pod.spread_constraints() {
        pod.remove_spread_constraint(&own.topology_key, &own.when_unsatisfiable, why);
    }
    let preference = NodeTerm { match_expressions: vec![rule], ..Default::default() };
    pod.prefer_node(&NodePreference { weight: 2, preference }, replace, why);
    let term =
        PodTerm { topology_key: name.into(), label_selector: pod.selector(), ..Default::default() };
    pod.require_pods(Attraction::AntiAffinity, &term, why);
    let preference = PodPreference { weight: 3, pod_affinity_term: term };
    pod.prefer_pods(Attraction::Affinity, &preference, replace, why);
    let constraint = SpreadConstraint {
        topology_key: name.into(),
        max_skew: 4,
        when_unsatisfiable: "ScheduleAnyway".into(),
        ..Default::default()
    };
    pod.add_spread_constraint(&constraint, replace, why);
    pod.clear_pod_resources(why);
    pod.set_pod_resource(Bound::Request, "cpu", Some("5"), replace, why);
    pod.set_container_resource("app", Bound::Limit, "memory", Some("2Gi"), replace, why);
    pod.set_label("kept/label", Some(name), replace, why);
}

fn read(pod: &Pod) -> Vec<(&'static str, String)> {
    let (workload, namespace) = (pod.workload(), pod.namespace());
    let containers: Vec<_> =
        pod.containers().into_iter().map(|one| (one.name, one.image, one.role)).collect();
    let amounts =
        [pod.pod_resources(), pod.aggregate_resources(), pod.effective_resources()].map(|all| {
            all.iter().map(|(_, name, amount)| format!("{name}={amount} ")).collect::<String>()
        });
    let counts = [
        pod.required_node_terms().len(),
        pod.node_preferences().len(),
        pod.required_pod_terms(Attraction::AntiAffinity).len(),
        pod.pod_preferences(Attraction::Affinity).len(),
        pod.spread_constraints().len(),
        pod.overhead().len(),
    ];
    let classes =
        (pod.runtime_class(), pod.priority_class(), pod.priority(), pod.preemption_policy());
    let placement = (pod.os(), pod.node_name(), pod.placement_is_fixed(), pod.node_selector());
    let owner = pod.owner().map(|owner| (owner.api_version, owner.kind, owner.name));
    let top = (pod.workload_kind(), pod.workload_labels(), pod.workload_annotations());
    let added = (pod.label_is_fixed("app"), pod.priority_class_is_default(), pod.added_tolerations().len());
    let attached = (pod.ports().len(), pod.volumes().len(), pod.host_namespaces());
    vec![
        ("top", format!("{top:?}")),
        ("added", format!("{added:?}")),
        ("attached", format!("{attached:?}")),
        ("workload", format!("{:?}", (workload.kind, workload.name, workload.is_pod, owner))),
        ("namespace", format!("{:?}", (namespace.name, namespace.known, namespace.labels))),
        ("metadata", format!("{:?}", (pod.labels(), pod.annotations()))),
        ("classes", format!("{classes:?}")),
        ("scheduler", format!("{:?}", (pod.scheduler_name(), pod.scheduling_gates()))),
        ("placement", format!("{placement:?} {counts:?}")),
        ("containers", format!("{containers:?}")),
        ("resources", format!("{:?}", (amounts, pod.pod_resources_supported(), pod.qos_class()))),
    ]
}

impl Mutator for Settings {
    const GRANTS: &[&str] = &[
        "runtime-class",
        "priority-class",
        "scheduler-name",
        "scheduling-gates",
        "tolerations",
        "remove-tolerations",
        "node-selector",
        "node-affinity",
        "pod-affinity",
        "topology-spread",
        "remove-node-affinity",
        "remove-pod-affinity",
        "remove-topology-spread",
        "pod-resources",
        "container-resources",
        "labels:kept/",
        "annotations:kept/",
    ];

    fn validate(&self) -> Result<(), InvalidSetting> {
        names::dns_subdomain(&self.name).at_key("name")
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        if pod.containers().is_empty() {
            return Err(Refusal::Denied("the pod has no container".into()));
        }
        edit(pod, &self.name);
        for (key, value) in read(pod) {
            pod.set_annotation(&format!("kept/{key}"), Some(&value), IfSet::Keep, "what was read");
        }
        pod.note("a note");
        pod.warn("a warning");
        Ok(())
    }
}

podloom_sdk::export!(Settings);

#[test]
fn it_runs_natively() {
    use podloom_sdk::testing::{Error, Fixture, json};

    let fixture = Fixture::workload("StatefulSet", json!({"nodeSelector": {"pool": "own"}}))
        .with_metadata(json!({"labels": {"app": "a"}}))
        .in_namespace(json!({"name": "team"}));
    let outcome = fixture.run::<Settings>(json!({"name": "kept"})).unwrap();
    assert!(outcome.changed);
    assert_eq!(outcome.spec["nodeSelector"], json!({"pool": "own"}));
    assert_eq!(outcome.metadata["labels"]["kept/label"], "kept");
    assert_eq!([outcome.notes, outcome.warnings], [["a note"], ["a warning"]]);

    let empty = Fixture::deployment(json!({"containers": []})).without_pod_resources_support();
    assert!(matches!(empty.run::<Settings>(json!({"name": "kept"})), Err(Error::Denied(_))));
}
