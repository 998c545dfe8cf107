//! Keeps a snapshot current, from watches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::client::Cluster;
use super::listing::SnapshotPart;
use super::live_usage::UsageCaches;
use super::watch_cache::{self, ChangeSignal, WatchCache};
use crate::snapshot::usage::UsagePart;
use crate::snapshot::{ClusterSnapshot, SnapshotEntry};
use crate::support::latest::Latest;
use crate::support::own_thread::on_own_thread;
use crate::workload::ObjectView;

/// A cluster upgrade can change what the API server keeps.
const FEATURES_LAST: Duration = Duration::from_secs(600);
/// Indexing thousands of nodes is slow, and they change all the time.
const NODES_LAST: Duration = Duration::from_millis(100);
/// Between rebuilds, so that a burst of changes costs one.
const PAUSE: Duration = Duration::from_millis(10);

struct WatchedPart {
    part: SnapshotPart,
    cache: Arc<WatchCache<SnapshotEntry>>,
    /// The cache's version that the snapshot shows.
    shown: u64,
}

/// The snapshot is first set when everything has been listed. `namespace` is podloom's own.
pub fn follow_snapshot(
    cluster: &Cluster,
    namespace: &str,
    signal: &ChangeSignal,
) -> Latest<ClusterSnapshot> {
    let latest = Latest::default();
    let keeping = keep(cluster.clone(), namespace.to_owned(), latest.clone(), signal.clone());
    tokio::spawn(on_own_thread(keeping));
    latest
}

async fn keep(
    cluster: Cluster,
    namespace: String,
    latest: Latest<ClusterSnapshot>,
    signal: ChangeSignal,
) {
    let own_signal = ChangeSignal::new(());
    let mut changes = own_signal.subscribe();
    let mut parts = SnapshotPart::ALL.map(|part| {
        let cache = Arc::new(if part.optional().is_some() {
            WatchCache::optional()
        } else {
            WatchCache::default()
        });
        let entry = move |object: Value| part.entry(ObjectView::of(&object));
        tokio::spawn(cache.watch(
            &cluster,
            part.resource(),
            watch_cache::config(),
            &own_signal,
            entry,
        ));
        WatchedPart { part, cache, shown: 0 }
    });
    // Admission needs these to tell what a template's Pods are like, and whether pools grow.
    let usage =
        UsageCaches::start(&cluster, [UsagePart::LimitRanges, UsagePart::Autoscaler], &own_signal);
    let (mut snapshot, mut usage_shown) = (ClusterSnapshot::default(), None);
    let (mut probed, mut indexed) = (None::<Instant>, None::<Instant>);
    loop {
        let mut is_changed = probed.is_none_or(|at| at.elapsed() >= FEATURES_LAST);
        if is_changed {
            if let Err(error) = cluster.read_features(&[&namespace], &mut snapshot).await {
                tracing::warn!(%error, "cannot tell whether pod-level resources are kept");
            }
            probed = Some(Instant::now());
        }
        let mut patience = FEATURES_LAST;
        if let Some(version) = usage.version()
            && parts.iter().all(|watched| watched.cache.is_synced())
        {
            if usage_shown.replace(version) != Some(version) {
                (snapshot.usage, is_changed) = (usage.usage().into(), true);
            }
            for watched in
                parts.iter_mut().filter(|watched| watched.cache.version() != watched.shown)
            {
                if watched.part == SnapshotPart::Nodes {
                    if indexed.is_some_and(|at| at.elapsed() < NODES_LAST) {
                        patience = NODES_LAST;
                        continue;
                    }
                    indexed = Some(Instant::now());
                }
                watched.refill(&mut snapshot);
                is_changed = true;
            }
            if is_changed {
                latest.set(snapshot.clone());
                signal.send_replace(());
            }
        }
        tokio::time::sleep(PAUSE).await;
        let _ = tokio::time::timeout(patience, changes.changed()).await;
    }
}

impl WatchedPart {
    fn refill(&mut self, snapshot: &mut ClusterSnapshot) {
        self.shown = self.cache.version();
        let facts = snapshot.facts.clone();
        match self.part {
            SnapshotPart::Nodes => snapshot.change_nodes().by_name.clear(),
            SnapshotPart::Pools(kind) => snapshot.change_nodes().pools.clear(kind),
            SnapshotPart::DeviceClasses => snapshot.change_nodes().devices.clear(),
            SnapshotPart::Namespaces => snapshot.namespaces = Arc::default(),
            SnapshotPart::RuntimeClasses => {
                Arc::make_mut(&mut snapshot.facts).runtime_classes.clear()
            }
            SnapshotPart::PriorityClasses => {
                snapshot.priorities = Arc::default();
                Arc::make_mut(&mut snapshot.facts).priority_classes.clear()
            }
        }
        for (name, entry) in self.cache.read().iter() {
            snapshot.insert(name.clone(), entry.clone());
        }
        // The controller evaluates everything again when the facts are a new value.
        if snapshot.facts == facts {
            snapshot.facts = facts;
        }
        // Here, so that no review has to wait for it.
        snapshot.node_index();
    }
}
