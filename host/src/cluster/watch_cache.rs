//! A watch cache that keeps only what podloom needs of each object.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event};
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::watch;

use super::Cluster;
use super::object::Object;
use crate::support::error::causes;
use crate::support::memory::Burst;
use crate::support::text::clip;
use crate::workload::template::Workload;

/// A page is held whole, and a parsed workload with its managedFields takes some 100 KB.
const PAGE: u32 = 25;
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Rung whenever anything changes that a loop may be waiting for.
pub type Bell = watch::Sender<()>;

pub struct Mirror<T> {
    entries: RwLock<BTreeMap<String, T>>,
    synced: AtomicBool,
    version: AtomicU64,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self {
            entries: RwLock::default(),
            synced: AtomicBool::new(false),
            version: AtomicU64::new(0),
        }
    }
}

pub fn config() -> watcher::Config {
    watcher::Config::default().page_size(PAGE)
}

/// `namespace/name`, or the name of a cluster-scoped object.
fn key(object: &Object) -> String {
    let named = Workload::of(&object.value);
    match named.namespace() {
        Some(namespace) => format!("{namespace}/{}", named.name()),
        None => named.name().to_owned(),
    }
}

fn is_unknown_kind(error: &watcher::Error) -> bool {
    let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error else { return false };
    status.code == 404
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    pub fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, T>> {
        self.entries.read()
    }

    pub fn is_synced(&self) -> bool {
        self.synced.load(SeqCst)
    }

    /// Moves on whenever an entry changes.
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    fn changed(&self, bell: &Bell) {
        self.version.fetch_add(1, SeqCst);
        bell.send_replace(());
    }

    pub fn replace_all(&self, entries: BTreeMap<String, T>, bell: &Bell) {
        *self.entries.write() = entries;
        self.synced.store(true, SeqCst);
        self.changed(bell);
    }

    fn put(&self, key: String, value: Option<T>, bell: &Bell) {
        let mut entries = self.entries.write();
        if entries.get(&key) == value.as_ref() {
            return;
        }
        match value {
            Some(value) => entries.insert(key, value),
            None => entries.remove(&key),
        };
        drop(entries);
        self.changed(bell);
    }

    /// Mirrors every object of a kind that `project` keeps something of. Never ends.
    pub fn watch(
        self: &Arc<Self>,
        cluster: &Cluster,
        resource: ApiResource,
        config: watcher::Config,
        bell: &Bell,
        project: fn(Value) -> Option<T>,
    ) -> impl Future<Output = ()> + Send + use<T> {
        let events = watcher::watcher(cluster.api(&resource, None), config).boxed();
        let what = resource.plural.clone();
        self.clone().follow(what, events, bell.clone(), key, move |object: Object| {
            project(object.typed(&resource))
        })
    }

    pub async fn follow<K>(
        self: Arc<Self>,
        what: String,
        mut events: impl Stream<Item = watcher::Result<Event<K>>> + Unpin,
        bell: Bell,
        key: fn(&K) -> String,
        project: impl Fn(K) -> Option<T>,
    ) {
        let mut listed = HashSet::new();
        let mut pause = Duration::ZERO;
        let mut last_error = String::new();
        let mut burst = None;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    burst.get_or_insert_with(Burst::begin);
                    listed.insert(key(&object));
                    self.put(key(&object), project(object), &bell);
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    self.entries.write().retain(|key, _| listed.contains(key));
                    self.synced.store(true, SeqCst);
                    self.changed(&bell);
                    pause = Duration::ZERO;
                    last_error.clear();
                    burst = None;
                }
                Ok(Event::Apply(object)) => self.put(key(&object), project(object), &bell),
                Ok(Event::Delete(object)) => self.put(key(&object), None, &bell),
                Err(error) => {
                    // A CRD that is not installed has no objects; the watch goes on in case it appears.
                    if is_unknown_kind(&error) {
                        self.replace_all(BTreeMap::new(), &bell);
                    }
                    let error = clip(&causes(&error), 400).into_owned();
                    if error != last_error {
                        tracing::warn!(resource = what, error, "cannot watch; trying again");
                    }
                    pause = (pause * 2).clamp(Duration::from_millis(200), LONGEST_PAUSE);
                    last_error = error;
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }
}
