//! Fills a snapshot from a cluster, once.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ApiResource;
use serde_json::{Value, json};

use super::client::Cluster;
use super::error::ApiError;
use super::resources;
use crate::model::names;
use crate::plugin::PolicyKind;
use crate::snapshot::{ClusterSnapshot, StoredWorkload};
use crate::support::error::{ErrorKind, Result};
use crate::workload::ObjectView;
use crate::workload::kinds::{self, KindRegistry};

/// A kind of object that a snapshot holds.
#[derive(Clone, Copy, PartialEq)]
pub enum SnapshotPart {
    Nodes,
    Namespaces,
    RuntimeClasses,
    PriorityClasses,
}

impl SnapshotPart {
    pub const ALL: [Self; 4] =
        [Self::Nodes, Self::Namespaces, Self::RuntimeClasses, Self::PriorityClasses];

    pub(super) fn resource(self) -> ApiResource {
        match self {
            Self::Nodes => resources::nodes(),
            Self::Namespaces => resources::namespaces(),
            Self::RuntimeClasses => resources::runtime_classes(),
            Self::PriorityClasses => resources::priority_classes(),
        }
    }
}

impl Cluster {
    async fn list_explained(&self, resource: &ApiResource, visit: impl FnMut(Value)) -> Result<()> {
        let listed = self.list(resource, visit).await;
        listed.map_err(|error| error.explain(format_args!("list {}", resource.plural)))
    }

    pub async fn read_part(
        &self,
        part: SnapshotPart,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        // The API server has validated these, so they always read.
        self.list_explained(&part.resource(), |object| _ = snapshot.add(ObjectView::of(&object)))
            .await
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

    /// There are none where the CRD is not installed.
    pub async fn read_policies(&self, snapshot: &mut ClusterSnapshot) -> Result<()> {
        let resource = resources::policies(PolicyKind::Pod);
        match self.list_explained(&resource, |object| snapshot.policies.push(object)).await {
            Err(problem) if problem.kind != ErrorKind::NotFound => Err(problem),
            _ => Ok(()),
        }
    }

    /// Adds what `keep` makes of each workload whose template can change.
    pub async fn read_workloads(
        &self,
        kinds: &KindRegistry,
        keep: impl Fn(Value) -> Option<StoredWorkload>,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        let mut all: Vec<_> = kinds::updatable().map(resources::workload).collect();
        for (group, kind) in kinds.custom().collect::<BTreeSet<_>>() {
            let served = self.preferred(group, kind).await;
            all.extend(served.map_err(|error| error.explain(format_args!("look up {group}")))?);
        }
        for resource in all {
            self.list_explained(&resource, |object| snapshot.workloads.extend(keep(object)))
                .await?;
        }
        Ok(())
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
