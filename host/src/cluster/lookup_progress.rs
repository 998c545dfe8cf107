//! How far each lookup's watch and the loaded policies have come, so that a review can wait for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use kube::api::{ApiResource, ListParams};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use super::client::Cluster;
use super::error::ApiError;
use super::watch_cache::WatchCache;
use crate::policy::lookups::visible;
use crate::policy::spec::LookupSpec;
use crate::workload::ObjectView;

/// A lookup that has had no answer for this long counts as unreadable, so that a replica can become ready.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(5);
/// The watch may have passed what was listed, so the list is made again after this many pauses.
const PAUSES_FOR_A_LIST: usize = 40;
/// More objects than this are not listed for a review.
const MAX_LISTED: usize = 100;

/// What to ask the API server for.
#[derive(Clone)]
pub(super) struct LookupQuery {
    pub resource: ApiResource,
    pub is_namespaced: bool,
    pub namespace: Option<String>,
    pub params: ListParams,
}

pub(super) struct WatchedLookup {
    pub cache: Arc<WatchCache<Arc<Value>>>,
    pub query: Mutex<Option<LookupQuery>>,
    /// Why it cannot be read, while that is so.
    pub trouble: Mutex<Option<String>>,
    /// The cache's version that the loaded policies have.
    pub loaded: AtomicU64,
    since: Instant,
}

/// By the lookup as JSON, so that policies share a watch.
#[derive(Clone, Default)]
pub struct LookupProgress(pub(super) Arc<RwLock<HashMap<String, Arc<WatchedLookup>>>>);

impl WatchedLookup {
    pub fn new() -> Self {
        let (query, trouble, loaded) = Default::default();
        Self { cache: WatchCache::optional().into(), query, trouble, loaded, since: Instant::now() }
    }

    /// The cache's version, or why it cannot be read. Absent while neither is known.
    pub fn state(&self) -> Option<Result<u64, String>> {
        match self.trouble.lock().clone() {
            Some(why) => Some(Err(why)),
            None if self.cache.refusal().is_some() => None,
            None if self.cache.is_synced() => Some(Ok(self.cache.version())),
            None => (self.since.elapsed() > PATIENCE)
                .then(|| Err("the API server has not listed it yet".to_owned())),
        }
    }

    /// Returns once the cache has what the API server now has for a workload in this namespace.
    async fn follow_server(&self, cluster: &Cluster, namespace: &str) -> Result<(), ApiError> {
        let Some(query) = self.query.lock().clone() else { return Ok(()) };
        let namespace = query.namespace.as_deref().or(query.is_namespaced.then_some(namespace));
        let prefix = namespace.map(|name| format!("{name}/")).unwrap_or_default();
        let cached = || -> Vec<Arc<Value>> {
            let entries = self.cache.read();
            let within =
                entries.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
            within.take(MAX_LISTED + 1).map(|(_, object)| object.clone()).collect()
        };
        while cached().len() <= MAX_LISTED {
            let mut listed = BTreeMap::new();
            let add = |object: Value| {
                listed.insert(ObjectView::of(&object).name().to_owned(), Arc::new(visible(object)));
            };
            cluster.list_in(&query.resource, namespace, query.params.clone(), add).await?;
            for _ in 0..PAUSES_FOR_A_LIST {
                if cached().iter().eq(listed.values()) {
                    return Ok(());
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
        Ok(())
    }
}

impl LookupProgress {
    pub(super) fn get(&self, lookup: &LookupSpec) -> Option<Arc<WatchedLookup>> {
        self.0.read().get(&lookup.key()).cloned()
    }

    /// Whether the loaded policies have all that the watches have seen.
    pub fn is_loaded(&self) -> bool {
        self.0.read().values().all(|one| one.loaded.load(SeqCst) >= one.cache.version())
    }

    /// Returns once the loaded policies have what the lookup's watch has seen by now, or with a `cluster`, what
    /// its API server has now. It does not wait for a lookup that cannot be read.
    pub async fn catch_up(
        &self,
        lookup: &LookupSpec,
        namespace: &str,
        cluster: Option<&Cluster>,
    ) -> Result<(), ApiError> {
        let is_readable = |watched: &Arc<WatchedLookup>| matches!(watched.state(), Some(Ok(_)));
        let Some(watched) = self.get(lookup).filter(is_readable) else { return Ok(()) };
        if let Some(cluster) = cluster {
            watched.follow_server(cluster, namespace).await?;
        }
        let version = watched.cache.version();
        while watched.loaded.load(SeqCst) < version {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}
