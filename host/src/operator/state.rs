//! What the webhook, the loader and the controller share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use parking_lot::RwLock;
use serde_json::Value;

use super::ServeArgs;
use super::loader::Load;
use super::metrics::Metrics;
use super::mirror::{self, Bell, Mirror};
use super::webhook::Lanes;
use crate::catalog::Catalog;
use crate::chain::controller_of;
use crate::cluster::{ApiError, Cluster, Object, resources};
use crate::fit::{Fleet, NodeFacts};
use crate::inventory::Inventory;
use crate::manifest::Source;
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::model::read::Read;
use crate::model::types::{Namespace, Owner};
use crate::policy::{PolicySet, kinds};
use crate::problem::Result;
use crate::sandbox::World;

/// No real chain of owners is longer; a forged one may be a ring.
const MAX_OWNERS: usize = 4;

pub struct Shared {
    pub args: ServeArgs,
    pub catalog: Catalog,
    /// Absent when serving policy files.
    pub live: Option<Live>,
    pub bell: Bell,
    pub metrics: Metrics,
    pub lanes: Lanes,
    /// The policy documents of each world, pods first.
    documents: [Arc<Mirror<Arc<Value>>>; 2],
    /// Absent until the policies that existed at the start have loaded.
    pub policies: RwLock<Option<Arc<PolicySet>>>,
    /// How each policy's loading went, by kind and name.
    pub loads: RwLock<BTreeMap<(&'static str, String), Load>>,
    pub namespaces: Arc<Mirror<Arc<Namespace>>>,
    /// Absent until the classes and nodes have been listed.
    scenery: RwLock<Option<Scenery>>,
    pub has_certificate: AtomicBool,
    pub leads: AtomicBool,
    pub draining: AtomicBool,
}

#[derive(Clone, Default)]
pub struct Scenery {
    pub facts: Arc<ClusterFacts>,
    pub fleet: Arc<Fleet>,
}

/// The controller of an object, if it has one, with its uid.
type Parent = Option<Box<(Owner, String)>>;

pub struct Live {
    pub cluster: Cluster,
    pub username: String,
    pub namespace: String,
    pub excluded: Vec<String>,
    /// For each built-in kind that can own Pods, the parents of its objects, by uid.
    parents: Vec<(&'static kinds::Kind, Arc<Mirror<Parent>>)>,
}

impl Live {
    pub fn new(
        cluster: Cluster,
        username: String,
        namespace: String,
        excluded: Vec<String>,
    ) -> Self {
        let owning = kinds::BUILT_IN.iter().filter(|own| !own.kind.starts_with("Pod"));
        Self {
            cluster,
            username,
            namespace,
            excluded,
            parents: owning.map(|own| (own, Arc::default())).collect(),
        }
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|own| own == namespace)
    }

    /// An object's controllers, nearest first, and whether the last is a built-in workload with none.
    pub async fn owners(
        &self,
        object: &Value,
        namespace: &str,
    ) -> Result<(Vec<Owner>, bool), ApiError> {
        let (mut owners, mut next) =
            (Vec::new(), controller_of(object).map(|(owner, uid)| (owner, uid.to_owned())));
        while let Some((owner, uid)) = next.take().filter(|_| owners.len() < MAX_OWNERS) {
            let kind = kinds::built_in(&owner.api_version, &owner.kind);
            let cache =
                self.parents.iter().find(|(own, _)| kind.is_some_and(|kind| kind.kind == own.kind));
            let parent = match cache.map(|(kind, cache)| (kind, cache.read().get(&uid).cloned())) {
                Some((_, Some(parent))) => Some(parent.map(|own| *own)),
                Some((kind, None)) if crate::model::names::dns_subdomain(&owner.name).is_ok() => {
                    let found = self
                        .cluster
                        .get(&resources::workload(kind), Some(namespace), &owner.name)
                        .await?;
                    let found = found.filter(|own| own["metadata"]["uid"] == uid);
                    found.map(|own| controller_of(&own).map(|(owner, uid)| (owner, uid.to_owned())))
                }
                _ => None,
            };
            owners.push(owner);
            match parent {
                Some(None) => return Ok((owners, true)),
                parent => next = parent.flatten(),
            }
        }
        Ok((owners, false))
    }
}

impl Shared {
    pub fn new(args: ServeArgs, catalog: Catalog, live: Option<Live>) -> Result<Self> {
        let shared = Self {
            has_certificate: AtomicBool::new(live.is_none() || args.no_webhook),
            leads: AtomicBool::new(live.is_none()),
            draining: AtomicBool::new(false),
            bell: Bell::new(()),
            metrics: Metrics::new(),
            lanes: Lanes::new()?,
            documents: Default::default(),
            policies: RwLock::default(),
            loads: RwLock::default(),
            namespaces: Arc::default(),
            scenery: RwLock::default(),
            args,
            catalog,
            live,
        };
        if shared.live.is_none() {
            let mut inventory = Inventory::default();
            for source in Source::open_all(&shared.args.context)? {
                source.each_document(|document| inventory.add_document(document))?;
            }
            shared.namespaces.replace_all(inventory.namespaces.into_iter().collect(), &shared.bell);
            *shared.scenery.write() =
                Some(Scenery { facts: inventory.facts, ..Default::default() });
        }
        Ok(shared)
    }

    pub fn documents(&self, world: World) -> &Arc<Mirror<Arc<Value>>> {
        &self.documents[usize::from(world == World::Node)]
    }

    /// All that an evaluation needs, or what is still missing.
    pub fn loaded(&self) -> Result<(Arc<PolicySet>, Scenery), &'static str> {
        let policies = self.policies.read().clone().ok_or("the policies are not loaded yet")?;
        let scenery = self.scenery.read().clone().filter(|_| self.namespaces.is_synced());
        Ok((policies, scenery.ok_or("namespaces, nodes and classes are not listed yet")?))
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        self.loaded()?;
        match (self.draining.load(SeqCst), self.has_certificate.load(SeqCst)) {
            (true, _) => Err("draining"),
            (_, false) => Err("the API server does not trust a certificate yet"),
            _ => Ok(()),
        }
    }

    /// From the cache, or from the API server for one that was created a moment ago.
    pub async fn namespace(&self, name: &str) -> Result<Arc<Namespace>, ApiError> {
        if let Some(known) = self.namespaces.read().get(name) {
            return Ok(known.clone());
        }
        let mut found = None;
        if let Some(live) =
            self.live.as_ref().filter(|_| crate::model::names::dns_subdomain(name).is_ok())
        {
            found = live.cluster.get(&resources::namespaces(), None, name).await?;
        }
        let unknown = || Namespace { name: name.to_owned(), ..Default::default() };
        Ok(Arc::new(found.and_then(|own| Namespace::read(&own).ok()).unwrap_or_else(unknown)))
    }
}

/// Starts the watches that every replica keeps.
pub fn follow_cluster(shared: &Arc<Shared>) {
    let Some(Live { cluster, parents, .. }) = &shared.live else { return };
    let bell = &shared.bell;
    for world in [World::Pod, World::Node] {
        let keep = |mut own: Value| {
            own["metadata"]["managedFields"] = Value::Null;
            Some(Arc::new(own))
        };
        tokio::spawn(shared.documents(world).watch(
            cluster,
            resources::policies(world),
            mirror::config(),
            bell,
            keep,
        ));
    }
    let keep = |own: Value| Namespace::read(&own).ok().map(Arc::new);
    tokio::spawn(shared.namespaces.watch(
        cluster,
        resources::namespaces(),
        mirror::config(),
        bell,
        keep,
    ));
    for (kind, cache) in parents.iter().filter(|_| !shared.args.no_webhook) {
        let api = kube::Api::<PartialObjectMeta<Object>>::all_with(
            cluster.client.clone(),
            &resources::workload(kind),
        );
        let events = watcher(api, mirror::config()).boxed();
        let parent = |own: PartialObjectMeta<Object>| {
            let reference = own
                .metadata
                .owner_references
                .into_iter()
                .flatten()
                .find(|own| own.controller == Some(true));
            Some(reference.map(|own| {
                Box::new((
                    Owner { api_version: own.api_version, kind: own.kind, name: own.name },
                    own.uid,
                ))
            }))
        };
        let uid = |own: &PartialObjectMeta<Object>| own.uid().unwrap_or_default();
        // Nothing waits for this cache, so it has a bell of its own.
        tokio::spawn(cache.clone().follow(
            kind.plural.to_owned(),
            events,
            Bell::new(()),
            uid,
            parent,
        ));
    }
    tokio::spawn(keep_scenery(shared.clone()));
}

async fn keep_scenery(shared: Arc<Shared>) {
    let Some(Live { cluster, namespace, .. }) = &shared.live else { return };
    let bell = Bell::new(());
    let mut rung = bell.subscribe();
    let (nodes, runtimes, priorities) =
        (Arc::new(Mirror::default()), Arc::new(Mirror::default()), Arc::new(Mirror::default()));
    tokio::spawn(nodes.watch(cluster, resources::nodes(), mirror::config(), &bell, |own| {
        NodeFacts::read(&own).ok()
    }));
    tokio::spawn(runtimes.watch(
        cluster,
        resources::runtime_classes(),
        mirror::config(),
        &bell,
        |own| RuntimeClass::read(&own).ok(),
    ));
    tokio::spawn(priorities.watch(
        cluster,
        resources::priority_classes(),
        mirror::config(),
        &bell,
        |own| Some(own["globalDefault"] == true),
    ));

    let (mut drops_pod_resources, mut probes) =
        (false, tokio::time::interval(Duration::from_secs(600)));
    probes.tick().await;
    let mut probe = true;
    loop {
        // Asked again now and then, since a cluster upgrade can change the answer.
        if probe {
            match cluster.drops_pod_resources(&[namespace]).await {
                Ok(drops) => drops_pod_resources = drops,
                Err(error) => {
                    tracing::warn!(%error, drops_pod_resources, "cannot tell whether pod-level resources are kept")
                }
            }
        }
        if nodes.is_synced() && runtimes.is_synced() && priorities.is_synced() {
            let facts = ClusterFacts {
                runtime_classes: runtimes.read().clone(),
                priority_classes: priorities.read().clone(),
                drops_pod_resources,
            };
            let fleet = tokio::task::block_in_place(|| Arc::new(Fleet::new(nodes.read().values())));
            let mut scenery = shared.scenery.write();
            // The controller evaluates everything again when the facts are a new value.
            let unchanged =
                scenery.as_ref().map(|own| own.facts.clone()).filter(|own| **own == facts);
            *scenery = Some(Scenery { facts: unchanged.unwrap_or_else(|| Arc::new(facts)), fleet });
            shared.bell.send_replace(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        probe = tokio::select! {
            _ = rung.changed() => false,
            _ = probes.tick() => true,
        };
    }
}
