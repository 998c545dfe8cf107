//! A cache of every workload's controller: it finds a Pod's owners, and the workloads whose Pods the
//! webhook must see.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::client::Cluster;
use super::error::ApiError;
use super::object::Object;
use super::resources;
use super::watch_cache::{self, ChangeSignal, WatchCache};
use crate::engine::write::Record;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::names;
use crate::model::pod::details::WorkloadMetadata;
use crate::model::types::Owner;
use crate::workload::kinds::{self, WorkloadKind};
use crate::workload::ownership::{
    ForeignWorkload, MAX_OWNERS, OwnerChain, controller_of, is_built_in,
};
use crate::workload::{ObjectView, running_pod};

type Metadata = PartialObjectMeta<Object>;
/// The controller of an object, if it has one, with its uid.
type Parent = Option<Box<(Owner, String)>>;

/// What is kept of one workload. Most have only its parent or its metadata.
#[derive(Clone, PartialEq)]
struct CachedOwner {
    parent: Parent,
    /// As JSON text. Absent where a built-in workload controls it.
    metadata: Option<Arc<str>>,
    /// Absent for a Job, whose Pods no rollout follows.
    created: Option<Timestamp>,
    foreign: Option<Box<ForeignWorkload>>,
    /// Its namespace, and the pod-level amounts that podloom wrote in its template.
    sized: Option<Box<(String, Vec<Path>)>>,
}

pub struct OwnerCache {
    cluster: Cluster,
    /// For each built-in kind that can own Pods, its objects by uid.
    caches: Vec<(&'static WorkloadKind, Arc<WatchCache<CachedOwner>>)>,
}

impl CachedOwner {
    fn of(kind: &'static WorkloadKind, object: &Value) -> Self {
        let namespace = ObjectView::of(object).namespace().unwrap_or("");
        let parent = parent_of(object);
        let record = object["metadata"]["annotations"][RECORD_ANNOTATION]
            .as_str()
            .filter(|_| parent.is_none());
        let sized = record.map(Record::pod_level_paths).filter(|paths| !paths.is_empty());
        let is_highest = parent.as_ref().is_none_or(|parent| !is_built_in(&parent.0));
        Self {
            metadata: is_highest.then(|| {
                json!({"metadata": WorkloadMetadata::of(object).to_json()}).to_string().into()
            }),
            parent,
            created: (kind.kind != "Job").then(|| running_pod::created(object)),
            foreign: ForeignWorkload::of(kind, namespace, object).map(Box::new),
            sized: sized.map(|paths| Box::new((namespace.to_owned(), paths))),
        }
    }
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
            let keep = move |mut object: Metadata| {
                object.metadata.managed_fields = None;
                Some(CachedOwner::of(kind, &json!({"metadata": object.metadata})))
            };
            let uid = |object: &Metadata| object.uid().unwrap_or_default();
            // Nothing waits for this cache, so it has a signal of its own.
            tokio::spawn(cache.clone().follow(
                kind.plural.to_owned(),
                events,
                ChangeSignal::new(()),
                uid,
                keep,
            ));
            (kind, cache)
        };
        let owning = kinds::BUILT_IN.iter().filter(|kind| kind.pod_controller.is_some());
        Self { cluster: cluster.clone(), caches: owning.map(follow).collect() }
    }

    /// Moves on whenever a workload's entry changes. Absent until all are listed.
    pub fn version(&self) -> Option<u64> {
        self.caches.iter().map(|(_, cache)| cache.synced_version()).sum()
    }

    fn collect<T, All: FromIterator<T>>(&self, pick: impl Fn(&CachedOwner) -> Option<T>) -> All {
        let of_kind = |(_, cache): &(_, Arc<WatchCache<_>>)| {
            cache.read().values().filter_map(&pick).collect::<Vec<_>>()
        };
        self.caches.iter().flat_map(of_kind).collect()
    }

    pub fn foreign_workloads(&self) -> Vec<ForeignWorkload> {
        self.collect(|cached| cached.foreign.as_deref().cloned())
    }

    /// Those with a template in which podloom wrote pod-level resources.
    pub fn sized_namespaces(&self) -> BTreeSet<String> {
        self.collect(|cached| Some(cached.sized.as_ref()?.0.clone()))
    }

    pub async fn chain_of(&self, pod: &Value, namespace: &str) -> Result<OwnerChain, ApiError> {
        self.chain_from(parent_of(pod), Some(namespace)).await
    }

    /// From a Pod's controller and its uid on, as far as the cache has it.
    pub fn cached_chain(&self, controller: Option<(Owner, String)>) -> OwnerChain {
        let chain = self.chain_from(controller.map(Box::new), None).now_or_never();
        chain.and_then(Result::ok).unwrap_or_default()
    }

    /// With a `namespace`, the API server is asked for an owner that the cache lacks.
    async fn chain_from(
        &self,
        mut next: Parent,
        namespace: Option<&str>,
    ) -> Result<OwnerChain, ApiError> {
        let (mut owners, mut metadata, mut created) = (Vec::new(), None, None);
        while let Some(parent) = next
            && owners.len() < MAX_OWNERS
        {
            let (owner, uid) = *parent;
            let above = self.look_up(&owner, &uid, namespace).await?;
            owners.push(owner);
            metadata = above.as_ref().and_then(|above| above.metadata.clone()).or(metadata);
            created = above.as_ref().map_or(created, |above| above.created);
            match above {
                Some(CachedOwner { parent: None, sized, .. }) => {
                    let sized = sized.map(|sized| sized.1).unwrap_or_default();
                    return Ok(OwnerChain { owners, inherits: true, sized, metadata, created });
                }
                above => next = above.and_then(|above| above.parent),
            }
        }
        Ok(OwnerChain { owners, metadata, created, ..OwnerChain::default() })
    }

    /// `None` when the owner is not a built-in workload that exists.
    async fn look_up(
        &self,
        owner: &Owner,
        uid: &str,
        namespace: Option<&str>,
    ) -> Result<Option<CachedOwner>, ApiError> {
        let Some(kind) = kinds::built_in(&owner.api_version, &owner.kind) else { return Ok(None) };
        let Some((_, cache)) = self.caches.iter().find(|(cached, _)| cached.kind == kind.kind)
        else {
            return Ok(None);
        };
        let cached = cache.read().get(uid).cloned();
        if cached.is_some() || namespace.is_none() || names::dns_subdomain(&owner.name).is_err() {
            return Ok(cached);
        }
        let resource = resources::workload(kind);
        let found = self.cluster.get(&resource, namespace, &owner.name).await?;
        Ok(found
            .filter(|object| object["metadata"]["uid"] == uid)
            .map(|object| CachedOwner::of(kind, &object)))
    }
}
