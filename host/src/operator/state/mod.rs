//! What the webhook, the loader and the controller share.

mod live;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use serde_json::Value;

pub use live::Live;
pub use watches::follow_cluster;

use super::args::ServeArgs;
use super::loader::Load;
use super::metrics::Metrics;
use super::webhook::SlowPool;
use crate::cluster::watch_cache::{ChangeSignal, WatchCache};
use crate::cluster::{ApiError, resources};
use crate::engine::fit::NodeIndex;
use crate::manifest::Source;
use crate::model::names;
use crate::model::pod::ClusterFacts;
use crate::model::read::Read;
use crate::model::types::Namespace;
use crate::plugin::catalog::Catalog;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::PolicySet;
use crate::snapshot::cluster::Inventory;
use crate::support::error::Result;

pub struct Shared {
    pub args: ServeArgs,
    pub catalog: Catalog,
    /// Absent when serving policy files.
    pub live: Option<Live>,
    pub signal: ChangeSignal,
    pub metrics: Metrics,
    pub slow_pool: SlowPool,
    /// The policy documents of each world, pods first.
    documents: [Arc<WatchCache<Arc<Value>>>; 2],
    /// Absent until the policies that existed at the start have loaded.
    pub policies: RwLock<Option<Arc<PolicySet>>>,
    /// How each policy's loading went, by kind and name.
    pub loads: RwLock<BTreeMap<(&'static str, String), Load>>,
    pub namespaces: Arc<WatchCache<Arc<Namespace>>>,
    /// Absent until the classes and nodes have been listed.
    scenery: RwLock<Option<Scenery>>,
    pub has_certificate: AtomicBool,
    pub leads: AtomicBool,
    pub draining: AtomicBool,
}

#[derive(Clone, Default)]
pub struct Scenery {
    pub facts: Arc<ClusterFacts>,
    pub node_index: Arc<NodeIndex>,
}

impl Shared {
    pub fn new(args: ServeArgs, catalog: Catalog, live: Option<Live>) -> Result<Self> {
        let shared = Self {
            has_certificate: AtomicBool::new(live.is_none() || args.no_webhook),
            leads: AtomicBool::new(live.is_none()),
            draining: AtomicBool::new(false),
            signal: ChangeSignal::new(()),
            metrics: Metrics::new(),
            slow_pool: SlowPool::new()?,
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
            shared
                .namespaces
                .replace_all(inventory.namespaces.into_iter().collect(), &shared.signal);
            *shared.scenery.write() =
                Some(Scenery { facts: inventory.facts, ..Default::default() });
        }
        Ok(shared)
    }

    pub fn documents(&self, policy_kind: PolicyKind) -> &Arc<WatchCache<Arc<Value>>> {
        &self.documents[usize::from(policy_kind == PolicyKind::Node)]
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
        if let Some(live) = &self.live
            && names::dns_subdomain(name).is_ok()
        {
            found = live.cluster.get(&resources::namespaces(), None, name).await?;
        }
        let unknown = || Namespace { name: name.to_owned(), ..Default::default() };
        Ok(Arc::new(found.and_then(|object| Namespace::read(&object).ok()).unwrap_or_else(unknown)))
    }
}
