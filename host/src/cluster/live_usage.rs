//! Follows what is in use in a cluster, for as long as the value lives.

use std::sync::Arc;

use serde_json::Value;
use tokio::task::JoinSet;

use super::client::Cluster;
use super::live_pods::PodWatch;
use super::resources;
use super::watch_cache::{self, ChangeSignal, WatchCache};
use crate::snapshot::pods::SharedPodParts;
use crate::snapshot::usage::{
    AUTOSCALER_NAMESPACE, AUTOSCALER_STATUS, ClusterUsage, UsageEntry, UsagePart,
};
use crate::workload::ObjectView;

/// Some kinds of the usage. One that may not be listed counts as empty.
pub(super) struct UsageCaches {
    caches: Vec<(UsagePart, Arc<WatchCache<UsageEntry>>)>,
    _watches: JoinSet<()>,
}

pub struct UsageWatch {
    pods: Arc<PodWatch>,
    others: UsageCaches,
}

impl UsageCaches {
    pub fn start(
        cluster: &Cluster,
        parts: impl IntoIterator<Item = UsagePart>,
        signal: &ChangeSignal,
    ) -> Self {
        let shapes = Arc::new(SharedPodParts::default());
        let (mut caches, mut watches) = (Vec::new(), JoinSet::new());
        for part in parts {
            let config = watch_cache::config();
            let (config, namespace) = match part {
                UsagePart::Autoscaler => (
                    config.fields(&format!("metadata.name={AUTOSCALER_STATUS}")),
                    Some(AUTOSCALER_NAMESPACE),
                ),
                _ => (config, None),
            };
            let (cache, shapes) = (Arc::new(WatchCache::optional()), shapes.clone());
            let entry =
                move |object: Value| UsageEntry::read(ObjectView::of(&object), &shapes).ok()?;
            watches.spawn(cache.watch_in(
                cluster,
                resources::of_usage(part),
                namespace,
                config,
                signal,
                entry,
            ));
            caches.push((part, cache));
        }
        Self { caches, _watches: watches }
    }

    /// Moves on with every change. Absent until everything has been listed.
    pub fn version(&self) -> Option<u64> {
        self.caches.iter().map(|(_, cache)| cache.synced_version()).sum()
    }

    pub fn usage(&self) -> ClusterUsage {
        let mut usage = ClusterUsage::default();
        for (part, cache) in &self.caches {
            usage.forbidden.extend(cache.is_forbidden().then(|| part.plural()));
            for (key, entry) in cache.read().iter() {
                let (namespace, name) = key.split_once('/').unwrap_or(("", key));
                usage.insert(namespace, name, entry.clone());
            }
        }
        usage
    }
}

impl UsageWatch {
    pub fn start(cluster: &Cluster, pods: Arc<PodWatch>) -> Self {
        let parts = UsagePart::ALL.into_iter().filter(|part| *part != UsagePart::Pods);
        // The fit check reads these when it has a question, so nobody need wake for a change.
        Self { pods, others: UsageCaches::start(cluster, parts, &ChangeSignal::new(())) }
    }

    /// Moves on with every change. Absent until everything has been listed.
    pub fn version(&self) -> Option<u64> {
        Some(self.others.version()? + self.pods.cache.synced_version()?)
    }

    pub fn usage(&self) -> ClusterUsage {
        let mut usage = ClusterUsage { is_listed: true, ..self.others.usage() };
        usage.forbidden.extend(self.pods.cache.is_forbidden().then(|| UsagePart::Pods.plural()));
        let pods = self.pods.cache.read();
        usage.pods.reserve_exact(pods.len());
        pods.values().filter_map(|pod| pod.facts.clone()).for_each(|pod| usage.add_pod(pod));
        usage
    }
}
