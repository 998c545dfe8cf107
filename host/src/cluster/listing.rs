//! Fills a snapshot from a cluster, once.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::{ApiResource, ListParams};
use serde_json::{Value, json};

use super::client::Cluster;
use super::error::ApiError;
use super::resources;
use crate::model::names;
use crate::plugin::PolicyKind;
use crate::snapshot::node_pools::PoolKind;
use crate::snapshot::pods::SharedPodParts;
use crate::snapshot::usage::{AUTOSCALER_NAMESPACE, AUTOSCALER_STATUS, UsageEntry, UsagePart};
use crate::snapshot::{ClusterSnapshot, SnapshotEntry};
use crate::support::error::{ErrorKind, Problem, Result};
use crate::workload::ObjectView;
use crate::workload::kinds::{self, KindRegistry};

/// A kind of object that a snapshot holds.
#[derive(Clone, Copy, PartialEq)]
pub enum SnapshotPart {
    Nodes,
    Namespaces,
    RuntimeClasses,
    PriorityClasses,
    Pools(PoolKind),
    DeviceClasses,
}

#[derive(PartialEq)]
enum Listed {
    All,
    OwnNamespace,
    Nothing,
}

impl SnapshotPart {
    pub const ALL: [Self; 10] = [
        Self::Nodes,
        Self::Namespaces,
        Self::RuntimeClasses,
        Self::PriorityClasses,
        Self::Pools(PoolKind::NodePool),
        Self::Pools(PoolKind::Ec2NodeClass),
        Self::Pools(PoolKind::AutoModeNodeClass),
        Self::Pools(PoolKind::ComputeClass),
        Self::Pools(PoolKind::DaemonSet),
        Self::DeviceClasses,
    ];

    pub fn plural(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Namespaces => "namespaces",
            Self::RuntimeClasses => "runtimeclasses",
            Self::PriorityClasses => "priorityclasses",
            Self::Pools(kind) => kind.names()[2],
            Self::DeviceClasses => "deviceclasses",
        }
    }

    /// For a kind that many clusters lack, and that podloom can do without: its plural.
    pub(super) fn optional(self) -> Option<&'static str> {
        matches!(self, Self::Pools(_) | Self::DeviceClasses).then(|| self.plural())
    }

    /// The API server has validated the object, so it always reads.
    pub(super) fn entry(self, view: ObjectView) -> Option<SnapshotEntry> {
        match self {
            Self::Pools(_) => SnapshotEntry::of_pools(view).ok()?,
            _ => SnapshotEntry::read(view).ok()?,
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Nodes => resources::nodes(),
            Self::Namespaces => resources::namespaces(),
            Self::RuntimeClasses => resources::runtime_classes(),
            Self::PriorityClasses => resources::priority_classes(),
            Self::Pools(kind) => {
                let [api_version, kind, plural] = kind.names();
                resources::of(api_version, kind, plural)
            }
            Self::DeviceClasses => {
                resources::of("resource.k8s.io/v1", "DeviceClass", "deviceclasses")
            }
        }
    }
}

impl Cluster {
    async fn list_explained(&self, resource: &ApiResource, visit: impl FnMut(Value)) -> Result<()> {
        let listed = self.list(resource, visit).await;
        listed.map_err(|error| error.explain(format_args!("list {}", resource.plural)))
    }

    /// False if it may not be listed. A kind that is not served has no objects.
    pub async fn list_if_allowed(
        &self,
        resource: &ApiResource,
        visit: impl FnMut(Value),
    ) -> Result<bool> {
        allowed(self.list(resource, visit).await, resource)
    }

    /// Lists all namespaces' objects if that is allowed, and else those of `own`.
    async fn list_or_own(
        &self,
        resource: &ApiResource,
        own: Option<&str>,
        mut visit: impl FnMut(Value),
    ) -> Result<Listed> {
        if self.list_if_allowed(resource, &mut visit).await? {
            return Ok(Listed::All);
        }
        let Some(own) = own else { return Ok(Listed::Nothing) };
        let read = self.list_in(resource, Some(own), ListParams::default(), visit).await;
        Ok(if allowed(read, resource)? { Listed::OwnNamespace } else { Listed::Nothing })
    }

    /// For a user who may have rights in only the namespace `own`, what may not be listed is noted and is no error.
    pub async fn read_parts(
        &self,
        own: Option<&str>,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        for part in SnapshotPart::ALL {
            match self.read_part(part, snapshot).await {
                Err(problem) if own.is_none() || problem.kind != ErrorKind::Forbidden => {
                    return Err(problem);
                }
                Err(_)
                    if part == SnapshotPart::Namespaces
                        && self.read_namespace(own.unwrap_or(""), snapshot).await.is_ok() => {}
                Err(_) => Arc::make_mut(&mut snapshot.usage).forbidden.push(part.plural()),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    pub async fn read_part(
        &self,
        part: SnapshotPart,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        let add = |object| {
            let view = ObjectView::of(&object);
            part.entry(view)
                .into_iter()
                .for_each(|one| snapshot.insert(view.name().to_owned(), one));
        };
        let Some(plural) = part.optional() else {
            return self.list_explained(&part.resource(), add).await;
        };
        if !self.list_if_allowed(&part.resource(), add).await? {
            Arc::make_mut(&mut snapshot.usage).forbidden.push(plural);
        }
        Ok(())
    }

    /// What may not be listed is noted in the usage, and is no error. It then tries the namespace `own`.
    pub async fn read_usage(
        &self,
        shapes: &SharedPodParts,
        own: Option<&str>,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        let usage = Arc::make_mut(&mut snapshot.usage);
        usage.is_listed = true;
        for part in UsagePart::ALL {
            let resource = resources::of_usage(part);
            let mut add = |object: Value| {
                let view = ObjectView::of(&object);
                if let Ok(Some(entry)) = UsageEntry::read(view, shapes) {
                    usage.insert(view.namespace().unwrap_or(""), view.name(), entry);
                }
            };
            let listed = if part == UsagePart::Autoscaler {
                let status =
                    self.get(&resource, Some(AUTOSCALER_NAMESPACE), AUTOSCALER_STATUS).await;
                let read = status.map(|status| status.into_iter().for_each(&mut add));
                if allowed(read, &resource)? { Listed::All } else { Listed::Nothing }
            } else {
                self.list_or_own(&resource, own.filter(|_| part.is_namespaced()), add).await?
            };
            usage.forbidden.extend((listed == Listed::Nothing).then(|| part.plural()));
            usage.lacks_other_pods |= listed == Listed::OwnNamespace && part == UsagePart::Pods;
        }
        Ok(())
    }

    /// Adds one namespace, if it exists. That needs no right to list them all.
    pub async fn read_namespace(
        &self,
        name: &str,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<(), ApiError> {
        if names::dns_subdomain(name).is_ok()
            && let Some(namespace) = self.get(&resources::namespaces(), None, name).await?
        {
            let _ = snapshot.add(ObjectView::of(&namespace));
        }
        Ok(())
    }

    /// The documents of the SchedulingPolicies. There are none where the CRD is not installed.
    pub async fn read_policies(&self) -> Result<Vec<Value>> {
        let (resource, mut policies) = (resources::policies(PolicyKind::Pod), Vec::new());
        match self.list_explained(&resource, |object| policies.push(object)).await {
            Err(problem) if problem.kind != ErrorKind::NotFound => Err(problem),
            _ => Ok(policies),
        }
    }

    /// Visits each workload whose template can change. With a namespace to fall back on, a kind that may not be listed
    /// is no error, and it returns the plurals of those.
    pub async fn read_workloads(
        &self,
        kinds: &KindRegistry,
        own: Option<&str>,
        mut visit: impl FnMut(Value),
    ) -> Result<Vec<String>> {
        let mut all: Vec<_> = kinds::updatable().map(resources::workload).collect();
        for (group, kind) in kinds.custom().collect::<BTreeSet<_>>() {
            let served = self.preferred(group, kind).await;
            all.extend(served.map_err(|error| error.explain(format_args!("look up {group}")))?);
        }
        let mut forbidden = Vec::new();
        for resource in &all {
            if own.is_none() {
                self.list_explained(resource, &mut visit).await?;
            } else if self.list_or_own(resource, own, &mut visit).await? == Listed::Nothing {
                forbidden.push(resource.plural.clone());
            }
        }
        match own.filter(|_| forbidden.len() == all.len()) {
            Some(own) => Err(Problem::new(
                ErrorKind::Forbidden,
                format!("you may list no workloads in the namespace `{own}`"),
            )
            .hint("check its name, and use credentials that have this permission")),
            None => Ok(forbidden),
        }
    }

    /// Finds whether the API server drops pod-level resources, which it does silently, by a dry run in the
    /// first of the namespaces that allows one.
    pub async fn read_features(
        &self,
        namespaces: &[&str],
        snapshot: &mut ClusterSnapshot,
    ) -> Result<(), ApiError> {
        let mut refusal = ApiError { code: 0, message: "no namespace to try it in".to_owned() };
        let resource = resources::of("v1", "PodTemplate", "podtemplates");
        for namespace in namespaces {
            match self.create(&resource, pod_resources_probe(namespace), true).await {
                Ok(stored) => {
                    let drops = stored["template"]["spec"]["resources"].is_null();
                    if snapshot.facts.drops_pod_resources != drops {
                        Arc::make_mut(&mut snapshot.facts).drops_pod_resources = drops;
                    }
                    return Ok(());
                }
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

fn allowed(read: Result<(), ApiError>, resource: &ApiResource) -> Result<bool> {
    match read {
        Ok(()) | Err(ApiError { code: 404, .. }) => Ok(true),
        Err(ApiError { code: 403, .. }) => Ok(false),
        Err(error) => Err(error.explain(format_args!("list {}", resource.plural))),
    }
}

fn pod_resources_probe(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"generateName": "podloom-probe-", "namespace": namespace},
        "template": {"spec": {
            "resources": {"requests": {"cpu": "1"}},
            "containers": [{"name": "probe", "image": "none"}],
        }},
    })
}
