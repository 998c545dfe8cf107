//! Finds a Pod's owners, from a cache of every workload's controller.

use std::sync::Arc;

use futures::StreamExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::client::Cluster;
use super::error::ApiError;
use super::object::Object;
use super::resources;
use super::watch_cache::{self, ChangeSignal, WatchCache};
use crate::model::names;
use crate::model::types::Owner;
use crate::workload::kinds::{self, WorkloadKind};
use crate::workload::ownership::{OwnerChain, controller_of};

/// No real chain of owners is longer; a forged one may be a ring.
const MAX_OWNERS: usize = 4;

type Metadata = PartialObjectMeta<Object>;
/// The controller of an object, if it has one, with its uid.
type Parent = Option<Box<(Owner, String)>>;

pub struct OwnerCache {
    cluster: Cluster,
    /// For each built-in kind that can own Pods, the parents of its objects, by uid.
    parents: Vec<(&'static WorkloadKind, Arc<WatchCache<Parent>>)>,
}

fn parent_of(object: &Value) -> Parent {
    controller_of(object).map(|(owner, uid)| Box::new((owner, uid.to_owned())))
}

impl OwnerCache {
    pub fn start(cluster: &Cluster) -> Self {
        let follow = |kind: &'static WorkloadKind| {
            let cache = Arc::new(WatchCache::default());
            let api = Api::<Metadata>::all_with(cluster.client.clone(), &resources::workload(kind));
            let events = watcher(api, watch_cache::config()).boxed();
            let parent = |object: Metadata| {
                let references = object.metadata.owner_references;
                Some(parent_of(&serde_json::json!({"metadata": {"ownerReferences": references}})))
            };
            let uid = |object: &Metadata| object.uid().unwrap_or_default();
            // Nothing waits for this cache, so it has a signal of its own.
            tokio::spawn(cache.clone().follow(
                kind.plural.to_owned(),
                events,
                ChangeSignal::new(()),
                uid,
                parent,
            ));
            (kind, cache)
        };
        let owning = kinds::BUILT_IN.iter().filter(|kind| kind.pod_controller.is_some());
        Self { cluster: cluster.clone(), parents: owning.map(follow).collect() }
    }

    pub async fn chain_of(&self, pod: &Value, namespace: &str) -> Result<OwnerChain, ApiError> {
        let mut owners = Vec::new();
        let mut next = parent_of(pod);
        while let Some(parent) = next
            && owners.len() < MAX_OWNERS
        {
            let (owner, uid) = *parent;
            let above = self.look_up(&owner, &uid, namespace).await?;
            owners.push(owner);
            match above {
                Some(None) => return Ok(OwnerChain { owners, inherits: true }),
                above => next = above.flatten(),
            }
        }
        Ok(OwnerChain { owners, inherits: false })
    }

    /// An owner's parent in turn. `None` when the owner is not a built-in workload that exists.
    async fn look_up(
        &self,
        owner: &Owner,
        uid: &str,
        namespace: &str,
    ) -> Result<Option<Parent>, ApiError> {
        let Some(kind) = kinds::built_in(&owner.api_version, &owner.kind) else { return Ok(None) };
        let Some((_, cache)) = self.parents.iter().find(|(cached, _)| cached.kind == kind.kind)
        else {
            return Ok(None);
        };
        let cached = cache.read().get(uid).cloned();
        if cached.is_some() || names::dns_subdomain(&owner.name).is_err() {
            return Ok(cached);
        }
        let resource = resources::workload(kind);
        let found = self.cluster.get(&resource, Some(namespace), &owner.name).await?;
        Ok(found.filter(|object| object["metadata"]["uid"] == uid).as_ref().map(parent_of))
    }
}
