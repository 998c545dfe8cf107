//! The watches that every replica keeps, which fill the shared state.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::ApiResource;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::live::{Live, Parent};
use super::{Scenery, Shared};
use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{Cluster, Object, resources};
use crate::engine::fit::{NodeFacts, NodeIndex};
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::model::read::Read;
use crate::model::types::{Namespace, Owner};
use crate::plugin::sandbox::PolicyKind;
use crate::workload::kinds;

pub fn follow_cluster(shared: &Arc<Shared>) {
    let Some(Live { cluster, parents, .. }) = &shared.live else { return };
    let signal = &shared.signal;
    for policy_kind in [PolicyKind::Pod, PolicyKind::Node] {
        follow(
            shared.documents(policy_kind),
            cluster,
            resources::policies(policy_kind),
            signal,
            |mut policy| {
                policy["metadata"]["managedFields"] = Value::Null;
                Some(Arc::new(policy))
            },
        );
    }
    follow(&shared.namespaces, cluster, resources::namespaces(), signal, |namespace| {
        Namespace::read(&namespace).ok().map(Arc::new)
    });
    if !shared.args.no_webhook {
        for (kind, cache) in parents {
            follow_parents(cache, cluster, kind);
        }
    }
    tokio::spawn(keep_scenery(shared.clone()));
}

fn follow<T: PartialEq + Send + Sync + 'static>(
    cache: &Arc<WatchCache<T>>,
    cluster: &Cluster,
    resource: ApiResource,
    signal: &ChangeSignal,
    project: fn(Value) -> Option<T>,
) {
    tokio::spawn(cache.watch(cluster, resource, watch_cache::config(), signal, project));
}

fn follow_parents(cache: &Arc<WatchCache<Parent>>, cluster: &Cluster, kind: &kinds::WorkloadKind) {
    type Metadata = PartialObjectMeta<Object>;
    let api = Api::<Metadata>::all_with(cluster.client.clone(), &resources::workload(kind));
    let events = watcher(api, watch_cache::config()).boxed();
    let parent = |object: Metadata| {
        let mut references = object.metadata.owner_references.into_iter().flatten();
        let controller = references.find(|reference| reference.controller == Some(true));
        Some(controller.map(|reference| {
            let owner = Owner {
                api_version: reference.api_version,
                kind: reference.kind,
                name: reference.name,
            };
            Box::new((owner, reference.uid))
        }))
    };
    let uid = |object: &Metadata| object.uid().unwrap_or_default();
    // Nothing waits for this cache, so it has a bell of its own.
    tokio::spawn(cache.clone().follow(
        kind.plural.to_owned(),
        events,
        ChangeSignal::new(()),
        uid,
        parent,
    ));
}

async fn keep_scenery(shared: Arc<Shared>) {
    let Some(Live { cluster, namespace, .. }) = &shared.live else { return };
    let signal = ChangeSignal::new(());
    let mut changes = signal.subscribe();
    let nodes = Arc::new(WatchCache::default());
    let runtimes = Arc::new(WatchCache::default());
    let priorities = Arc::new(WatchCache::default());
    follow(&nodes, cluster, resources::nodes(), &signal, |node| NodeFacts::read(&node).ok());
    follow(&runtimes, cluster, resources::runtime_classes(), &signal, |class| {
        RuntimeClass::read(&class).ok()
    });
    follow(&priorities, cluster, resources::priority_classes(), &signal, |class| {
        Some(class["globalDefault"] == true)
    });

    let mut drops_pod_resources = false;
    let mut probes = tokio::time::interval(Duration::from_secs(600));
    probes.tick().await;
    let mut probe = true;
    loop {
        // Asked again now and then, since a cluster upgrade can change the answer.
        if probe {
            match cluster.drops_pod_resources(&[namespace]).await {
                Ok(drops) => drops_pod_resources = drops,
                Err(error) => {
                    tracing::warn!(
                        %error,
                        drops_pod_resources,
                        "cannot tell whether pod-level resources are kept"
                    );
                }
            }
        }
        if nodes.is_synced() && runtimes.is_synced() && priorities.is_synced() {
            let facts = ClusterFacts {
                runtime_classes: runtimes.read().clone(),
                priority_classes: priorities.read().clone(),
                drops_pod_resources,
            };
            let node_index =
                tokio::task::block_in_place(|| Arc::new(NodeIndex::new(nodes.read().values())));
            let mut scenery = shared.scenery.write();
            // The controller evaluates everything again when the facts are a new value.
            let unchanged = scenery
                .as_ref()
                .map(|earlier| earlier.facts.clone())
                .filter(|earlier| **earlier == facts);
            *scenery =
                Some(Scenery { facts: unchanged.unwrap_or_else(|| Arc::new(facts)), node_index });
            shared.signal.send_replace(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        probe = tokio::select! {
            _ = changes.changed() => false,
            _ = probes.tick() => true,
        };
    }
}
