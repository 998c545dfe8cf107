//! A watch cache that keeps only what podloom needs of each object.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::ResourceExt;
use kube::api::ApiResource;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, ExponentialBackoff};
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::watch;

use super::client::Cluster;
use super::object::UnparsedObject;
use crate::support::error::causes;
use crate::support::memory::AllocationBurst;
use crate::support::text::clip;

/// A page is held whole, and the allocator never quite gives back the room that it took.
const PAGE: u32 = 25;
/// A cluster has many more Pods than workloads.
const POD_PAGE: u32 = 50;
const OPTIONAL_PAUSE: Duration = Duration::from_secs(15);

/// Sent whenever anything changes that a loop may be waiting for.
pub type ChangeSignal = watch::Sender<()>;

pub struct WatchCache<T> {
    entries: RwLock<BTreeMap<String, T>>,
    synced: AtomicBool,
    version: AtomicU64,
    is_optional: bool,
    /// The status with which the API server last refused it, or zero.
    refusal: AtomicU16,
    /// It has been emptied since it may not be listed, and no listing has ended since.
    is_forbidden: AtomicBool,
}

impl<T> Default for WatchCache<T> {
    fn default() -> Self {
        Self {
            entries: RwLock::default(),
            synced: AtomicBool::new(false),
            version: AtomicU64::new(0),
            is_optional: false,
            refusal: AtomicU16::new(0),
            is_forbidden: AtomicBool::new(false),
        }
    }
}

pub fn config() -> watcher::Config {
    watcher::Config::default().page_size(PAGE)
}

pub fn pod_config() -> watcher::Config {
    config().page_size(POD_PAGE)
}

/// kube's default waits up to 30 s, for which policies would be out of date after an outage.
fn backoff() -> ExponentialBackoff {
    let delays = backon::ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
    delays.with_max_delay(Duration::from_secs(2)).with_jitter().without_max_times().into()
}

/// `namespace/name`, or the name of a cluster-scoped object.
fn key(object: &UnparsedObject) -> String {
    match object.namespace() {
        Some(namespace) => [namespace, object.name_any()].join("/"),
        None => object.name_any(),
    }
}

/// The HTTP status with which the API server refused to list.
fn list_status(error: &watcher::Error) -> Option<u16> {
    let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error else { return None };
    Some(status.code)
}

/// The same for a watch.
fn watch_status(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status)) => Some(status.code),
        watcher::Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

impl<T: PartialEq + Send + Sync + 'static> WatchCache<T> {
    /// For a kind that most clusters lack. It counts as empty while it is not served or may not be listed.
    pub fn optional() -> Self {
        Self { is_optional: true, ..Self::default() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, T>> {
        self.entries.read()
    }

    pub fn is_synced(&self) -> bool {
        self.synced.load(SeqCst)
    }

    /// 403 or 404, while the kind may not be read or is not served.
    pub fn refusal(&self) -> Option<u16> {
        Some(self.refusal.load(SeqCst)).filter(|status| *status != 0)
    }

    /// Whether it lacks objects because they may not be listed. An API server that is starting may refuse a
    /// watch too, which leaves the entries as they were.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden.load(SeqCst)
    }

    pub fn forget_refusal(&self) {
        self.refusal.store(0, SeqCst);
    }

    /// Moves on whenever an entry changes.
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    /// Absent until everything has been listed.
    pub fn synced_version(&self) -> Option<u64> {
        self.is_synced().then(|| self.version())
    }

    fn changed(&self, signal: &ChangeSignal) {
        self.version.fetch_add(1, SeqCst);
        signal.send_replace(());
    }

    pub fn replace_all(&self, entries: BTreeMap<String, T>, signal: &ChangeSignal) {
        *self.entries.write() = entries;
        self.synced.store(true, SeqCst);
        self.changed(signal);
    }

    fn put(&self, key: String, value: Option<T>, signal: &ChangeSignal) {
        let mut entries = self.entries.write();
        if entries.get(&key) == value.as_ref() {
            return;
        }
        match value {
            Some(value) => entries.insert(key, value),
            None => entries.remove(&key),
        };
        // Under the lock, so that whoever sees the entry sees its version too.
        self.changed(signal);
    }

    /// Keys that come in order leave each node of the map half empty, so it is built anew.
    fn end_listing(&self, gone: HashSet<String>) {
        let mut entries = self.entries.write();
        let listed = std::mem::take(&mut *entries).into_iter();
        *entries = listed.filter(|(key, _)| !gone.contains(key)).collect();
    }

    /// Caches every object of a kind that `project` keeps something of. Never ends.
    pub fn watch<P: Fn(Value) -> Option<T> + Send + Sync + 'static>(
        self: &Arc<Self>,
        cluster: &Cluster,
        resource: ApiResource,
        config: watcher::Config,
        signal: &ChangeSignal,
        project: P,
    ) -> impl Future<Output = ()> + Send + use<T, P> {
        self.watch_in(cluster, resource, None, config, signal, project)
    }

    /// The same, in one namespace or in all.
    pub fn watch_in<P: Fn(Value) -> Option<T> + Send + Sync + 'static>(
        self: &Arc<Self>,
        cluster: &Cluster,
        resource: ApiResource,
        namespace: Option<&str>,
        config: watcher::Config,
        signal: &ChangeSignal,
        project: P,
    ) -> impl Future<Output = ()> + Send + use<T, P> {
        let events = watcher::watcher(cluster.api_of(&resource, namespace), config).boxed();
        let what = resource.plural.clone();
        self.clone().follow(what, events, signal.clone(), key, move |object: UnparsedObject| {
            project(object.parse(&resource))
        })
    }

    pub async fn follow<K>(
        self: Arc<Self>,
        what: String,
        events: impl Stream<Item = watcher::Result<Event<K>>>,
        signal: ChangeSignal,
        key: fn(&K) -> String,
        project: impl Fn(K) -> Option<T>,
    ) {
        // What was cached before a listing, and has not turned up in it yet.
        let mut unlisted = HashSet::new();
        let mut events = std::pin::pin!(events.backoff(backoff()));
        let mut last_error = String::new();
        let mut burst = None;
        while let Some(event) = events.next().await {
            if matches!(event, Ok(Event::Apply(_) | Event::Delete(_))) {
                self.forget_refusal();
            }
            match event {
                Ok(Event::Init) => unlisted = self.read().keys().cloned().collect(),
                Ok(Event::InitApply(object)) => {
                    burst.get_or_insert_with(AllocationBurst::begin);
                    unlisted.remove(&key(&object));
                    self.put(key(&object), project(object), &signal);
                }
                Ok(Event::InitDone) => {
                    self.forget_refusal();
                    self.end_listing(std::mem::take(&mut unlisted));
                    self.is_forbidden.store(false, SeqCst);
                    self.synced.store(true, SeqCst);
                    self.changed(&signal);

                    last_error.clear();
                    burst = None;
                }
                Ok(Event::Apply(object)) => self.put(key(&object), project(object), &signal),
                Ok(Event::Delete(object)) => self.put(key(&object), None, &signal),
                Err(error) => {
                    // A CRD that is not installed has no objects; the watch goes on in case it appears.
                    let is_absent = matches!(
                        (list_status(&error), self.is_optional),
                        (Some(404), _) | (Some(403), true)
                    );
                    if let Some(status @ (403 | 404)) = list_status(&error).or(watch_status(&error))
                    {
                        self.refusal.store(status, SeqCst);
                    }
                    if is_absent {
                        self.is_forbidden.store(list_status(&error) == Some(403), SeqCst);
                    }
                    if is_absent && !(self.is_synced() && self.read().is_empty()) {
                        self.replace_all(BTreeMap::new(), &signal);
                    }
                    if is_absent && self.is_optional {
                        tokio::time::sleep(OPTIONAL_PAUSE).await;
                        continue;
                    }
                    let error = clip(&causes(&error), 400).into_owned();
                    if error != last_error {
                        tracing::warn!(resource = what, error, "cannot watch; trying again");
                    }

                    last_error = error;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Step = watcher::Result<Event<&'static str>>;

    async fn after(events: impl IntoIterator<Item = Step>) -> Arc<WatchCache<()>> {
        let (cache, events) = (Arc::new(WatchCache::optional()), futures::stream::iter(events));
        let (key, signal) = (|name: &&str| (*name).to_owned(), ChangeSignal::new(()));
        cache.clone().follow(String::new(), events, signal, key, |_| Some(())).await;
        cache
    }

    fn listing(names: &'static [&'static str]) -> impl Iterator<Item = Step> {
        let items = names.iter().copied().map(Event::InitApply);
        [Event::Init].into_iter().chain(items).chain([Event::InitDone]).map(Ok)
    }

    #[tokio::test]
    async fn a_second_listing_drops_what_has_gone() {
        let cache = after(listing(&["a", "b"]).chain(listing(&["b", "c"]))).await;
        assert_eq!(cache.read().keys().collect::<Vec<_>>(), ["b", "c"]);
    }

    #[tokio::test(start_paused = true)]
    async fn what_was_forbidden_stays_so_until_a_listing_has_ended() {
        let refused = || {
            let status = kube::core::Status { code: 403, ..Default::default() };
            [Err(watcher::Error::InitialListFailed(kube::Error::Api(status.into())))].into_iter()
        };
        assert!(after(refused().chain(listing(&["a", "b"]).take(2))).await.is_forbidden());
        assert!(!after(refused().chain(listing(&["a", "b"]))).await.is_forbidden());
    }

    #[tokio::test]
    async fn a_watch_that_is_refused_for_a_moment_leaves_nothing_forbidden() {
        let refused = || {
            let status = kube::core::Status { code: 403, ..Default::default() };
            listing(&["a"]).chain([Err(watcher::Error::WatchError(status.into()))])
        };
        assert!(!after(refused()).await.is_forbidden());
        let resumed = after(refused().chain([Ok(Event::Delete("a"))])).await;
        assert_eq!((resumed.refusal(), resumed.is_forbidden()), (None, false));
    }
}
