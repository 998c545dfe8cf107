//! The registry of workload kinds: where each keeps its pod templates, and how it rolls a change out.

use serde_json::Value;

use super::patterns::Pattern;
use crate::model::edit::Path;

/// What a kind does when its template changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnChange {
    /// The API server refuses the change.
    Refuse,
    /// Its pods stay, and only later ones differ.
    KeepPods,
    /// It replaces its replicas.
    ReplaceReplicas,
    /// It replaces the pod on each of its nodes.
    ReplaceDaemons,
}

#[derive(Debug, PartialEq)]
pub struct WorkloadKind {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub template: &'static [&'static str],
    pub on_change: OnChange,
    /// The kind that its Pods name as their controller, where kube-controller-manager makes them.
    pub pod_controller: Option<&'static str>,
}

const fn kind(
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    on_change: OnChange,
) -> WorkloadKind {
    let template = &["spec", "template"];
    WorkloadKind { group, kind, plural, template, on_change, pod_controller: Some(kind) }
}

/// Kubernetes' own kinds, all at version v1.
pub const BUILT_IN: &[WorkloadKind] = &[
    WorkloadKind {
        template: &[],
        pod_controller: None,
        ..kind("", "Pod", "pods", OnChange::Refuse)
    },
    WorkloadKind {
        template: &["template"],
        pod_controller: None,
        ..kind("", "PodTemplate", "podtemplates", OnChange::KeepPods)
    },
    kind("", "ReplicationController", "replicationcontrollers", OnChange::KeepPods),
    WorkloadKind {
        pod_controller: Some("ReplicaSet"),
        ..kind("apps", "Deployment", "deployments", OnChange::ReplaceReplicas)
    },
    kind("apps", "StatefulSet", "statefulsets", OnChange::ReplaceReplicas),
    kind("apps", "DaemonSet", "daemonsets", OnChange::ReplaceDaemons),
    kind("apps", "ReplicaSet", "replicasets", OnChange::KeepPods),
    kind("batch", "Job", "jobs", OnChange::Refuse),
    WorkloadKind {
        template: &["spec", "jobTemplate", "spec", "template"],
        pod_controller: Some("Job"),
        ..kind("batch", "CronJob", "cronjobs", OnChange::KeepPods)
    },
];

pub const ARGO: &str = "argoproj.io";
pub const KNATIVE: &str = "serving.knative.dev";

/// Custom kinds that need no entry in a policy's `spec.workloads`.
pub const WELL_KNOWN: &[WorkloadKind] = &[
    WorkloadKind {
        pod_controller: None,
        ..kind(ARGO, "Rollout", "rollouts", OnChange::ReplaceReplicas)
    },
    WorkloadKind {
        pod_controller: None,
        ..kind(KNATIVE, "Service", "services", OnChange::ReplaceReplicas)
    },
];

pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn built_in(api_version: &str, kind: &str) -> Option<&'static WorkloadKind> {
    // Old manifests say `extensions/v1beta1`, or plain `v1`, for what is in `apps` now.
    let group = group(api_version);
    BUILT_IN.iter().find(|entry| {
        entry.kind == kind && (entry.group == group || matches!(group, "" | "extensions"))
    })
}

/// A kind that every policy knows.
pub fn known(api_version: &str, kind: &str) -> Option<&'static WorkloadKind> {
    built_in(api_version, kind).or_else(|| {
        WELL_KNOWN.iter().find(|entry| entry.kind == kind && entry.group == group(api_version))
    })
}

/// The kinds that every policy knows, and that have `spec.replicas`.
pub const SCALED: [&str; 5] =
    ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout"];

pub fn is_scaled(api_version: &str, kind: &str) -> bool {
    SCALED.contains(&kind) && known(api_version, kind).is_some()
}

/// A kind as a workload's key names it. A custom kind that shares its name with a built-in one has its group too.
pub fn key_name(api_version: &str, kind: &str) -> String {
    match (built_in(api_version, kind), built_in("v1", kind)) {
        (None, Some(_)) => format!("{kind}.{}", group(api_version)),
        _ => kind.to_owned(),
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().chain(WELL_KNOWN).map(|entry| entry.kind)
}

/// The built-in kinds whose template can be changed after they are created.
pub fn updatable() -> impl Iterator<Item = &'static WorkloadKind> {
    BUILT_IN.iter().filter(|entry| entry.on_change != OnChange::Refuse)
}

/// A custom kind is taken to replace its replicas.
pub fn on_change(api_version: &str, kind: &str) -> OnChange {
    known(api_version, kind).map_or(OnChange::ReplaceReplicas, |entry| entry.on_change)
}

/// The kind and name of the workload whose template an Argo Rollout uses in place of one of its own.
pub fn workload_ref<'a>(
    api_version: &str,
    kind: &str,
    object: &'a Value,
) -> Option<(&'a str, &'a str)> {
    let reference = (kind == "Rollout" && known(api_version, kind).is_some())
        .then(|| &object["spec"]["workloadRef"])?;
    reference["kind"].as_str().zip(reference["name"].as_str())
}

/// A wildcard also meets what is no template, while a plain path to such a thing is a mistake to report.
pub(super) fn template_places(pattern: &Pattern, object: &Value) -> Vec<Path> {
    let is_exact = !pattern.has_wildcard();
    pattern.expand(object, |value| is_exact || value["spec"].is_object())
}

/// A custom kind, as one policy names it.
#[derive(Clone)]
pub struct DeclaredKind {
    pub policy: String,
    pub group: String,
    pub kind: String,
    pub patterns: Vec<Pattern>,
    /// Its bare pod specs, with the fields that each accepts.
    pub pod_specs: Vec<(Pattern, Vec<String>)>,
}

/// Where a template is in its object.
pub struct TemplatePath {
    pub path: Path,
    /// The policies that name it, unless every policy knows it.
    pub declared_by: Option<Vec<String>>,
}

/// The kinds above, with those that a set of policies declares.
#[derive(Clone, Default)]
pub struct KindRegistry {
    pub declared: Vec<DeclaredKind>,
    pub reads: ExtraReads,
}

/// What some policy reads of a workload beyond its view. No review pays for it otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExtraReads {
    pub workload_metadata: bool,
    pub pod_details: bool,
    pub replicas: bool,
    pub platforms: bool,
    pub fit: bool,
}

impl ExtraReads {
    /// Whether any of it changes by itself.
    pub fn has_facts(self) -> bool {
        self.replicas || self.platforms || self.fit
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            workload_metadata: self.workload_metadata || other.workload_metadata,
            pod_details: self.pod_details || other.pod_details,
            replicas: self.replicas || other.replicas,
            platforms: self.platforms || other.platforms,
            fit: self.fit || other.fit,
        }
    }
}

impl KindRegistry {
    pub(super) fn declared(
        &self,
        api_version: &str,
        kind: &str,
    ) -> impl Iterator<Item = &DeclaredKind> {
        self.declared
            .iter()
            .filter(move |custom| custom.kind == kind && custom.group == group(api_version))
    }

    pub fn is_workload(&self, api_version: &str, kind: &str) -> bool {
        known(api_version, kind).is_some()
            || self.declared(api_version, kind).any(|custom| !custom.patterns.is_empty())
    }

    /// The group and kind of each custom workload.
    pub fn custom(&self) -> impl Iterator<Item = (&str, &str)> {
        let declared = self
            .declared
            .iter()
            .filter(|custom| !custom.patterns.is_empty())
            .map(|custom| (custom.group.as_str(), custom.kind.as_str()));
        declared.chain(WELL_KNOWN.iter().map(|entry| (entry.group, entry.kind)))
    }

    pub fn template_paths(
        &self,
        api_version: &str,
        kind: &str,
        object: &Value,
    ) -> Vec<TemplatePath> {
        let usual =
            known(api_version, kind).filter(|_| workload_ref(api_version, kind, object).is_none());
        let usual = usual.map(|entry| Path::of(entry.template));
        let mut found = Vec::from_iter(usual.map(|path| TemplatePath { path, declared_by: None }));
        for DeclaredKind { policy, patterns, .. } in self.declared(api_version, kind) {
            for path in patterns.iter().flat_map(|pattern| template_places(pattern, object)) {
                match found.iter_mut().find(|seen| seen.path == path) {
                    Some(TemplatePath { declared_by: Some(names), .. }) => {
                        names.push(policy.clone())
                    }
                    Some(_) => {}
                    None => {
                        found.push(TemplatePath { path, declared_by: Some(vec![policy.clone()]) })
                    }
                }
            }
        }
        found
    }
}
