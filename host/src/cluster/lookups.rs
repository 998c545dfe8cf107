//! Reads the objects of policies' lookups from a cluster: once for a command, and from a watch in the operator.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use kube::api::ListParams;
use kube::discovery::Scope;
use serde_json::Value;
use tokio::task::JoinSet;

use super::client::Cluster;
use super::lookup_progress::{LookupProgress, LookupQuery, WatchedLookup};
use super::watch_cache::{self, ChangeSignal};
use crate::policy::PolicySet;
use crate::policy::lookups::visible;
use crate::policy::spec::LookupSpec;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::selector::Selector;
use crate::support::error::{Problem, Result};
use crate::support::text::near_match;

const RETRY: Duration = Duration::from_secs(3);

pub struct LookupWatches {
    cluster: Cluster,
    signal: ChangeSignal,
    progress: LookupProgress,
    tasks: HashMap<String, JoinSet<()>>,
    /// The watches that the loader's pass has asked about, each with the first version that it was given.
    used: HashMap<String, u64>,
}

pub fn label_query(selector: &Selector) -> String {
    let rules = selector.0.iter().map(|rule| match rule.operator.as_str() {
        "Exists" => rule.key.clone(),
        "DoesNotExist" => format!("!{}", rule.key),
        operator => format!("{} {} ({})", rule.key, operator.to_lowercase(), rule.values.join(",")),
    });
    rules.collect::<Vec<_>>().join(",")
}

impl Cluster {
    async fn query(&self, lookup: &LookupSpec) -> Result<LookupQuery> {
        let (api_version, kind) = (lookup.api_version(), &lookup.kind);
        let group = self
            .group_version(api_version)
            .await
            .map_err(|error| error.explain(format_args!("look up {api_version}")))?;
        let served = group.map(|group| group.recommended_resources()).unwrap_or_default();
        let Some((resource, traits)) = served.iter().find(|(resource, _)| resource.kind == *kind)
        else {
            let near = near_match(kind, served.iter().map(|(resource, _)| resource.kind.as_str()));
            let near = near.map(|near| format!(" (did you mean {near}?)")).unwrap_or_default();
            return Err(Problem::input(format!(
                "the cluster serves no kind {kind} in {api_version}{near}"
            )));
        };
        let params = ListParams {
            field_selector: lookup.name.as_ref().map(|name| format!("metadata.name={name}")),
            label_selector: lookup
                .selector
                .as_ref()
                .map(|selector| label_query(&Selector::new(selector))),
            ..ListParams::default()
        };
        let is_namespaced = traits.scope == Scope::Namespaced;
        let namespace = lookup.namespace.clone().filter(|_| is_namespaced);
        Ok(LookupQuery { resource: resource.clone(), is_namespaced, namespace, params })
    }

    pub async fn read_lookups(
        &self,
        policies: &PolicySet,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        for lookup in policies.lookups() {
            let LookupQuery { resource, namespace, params, .. } = self.query(lookup).await?;
            let add = |object| snapshot.looked_up.push(visible(object).into());
            let listed = self.list_in(&resource, namespace.as_deref(), params, add).await;
            listed.map_err(|error| {
                error.explain(format_args!("list {} for a lookup", resource.plural))
            })?;
        }
        snapshot.has_all_lookups = true;
        Ok(())
    }
}

/// Watches until the API server refuses, and says why.
async fn watch(
    cluster: &Cluster,
    lookup: &LookupSpec,
    watched: &WatchedLookup,
    signal: &ChangeSignal,
) -> String {
    let WatchedLookup { cache, trouble, .. } = watched;
    let query = match cluster.query(lookup).await {
        Ok(query) => query,
        Err(problem) => return problem.message,
    };
    *watched.query.lock() = Some(query.clone());
    let LookupQuery { resource, namespace, params, .. } = query;
    let mut config = watch_cache::config();
    (config.field_selector, config.label_selector) = (params.field_selector, params.label_selector);
    let (group, plural, before) =
        (resource.group.clone(), resource.plural.clone(), cache.version());
    cache.forget_refusal();
    let watching =
        cache.watch_in(cluster, resource, namespace.as_deref(), config, signal, |object| {
            Some(visible(object).into())
        });
    let refused = async {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            match cache.refusal() {
                Some(status) => return status,
                None if cache.version() != before => *trouble.lock() = None,
                None => {}
            }
        }
    };
    match tokio::select! { status = refused => status, () = watching => 0 } {
        403 => format!(
            "podloom may not list and watch {plural}; add {{group: \"{group}\", resource: {plural}}} to the chart's value `lookups`"
        ),
        _ => format!("the cluster no longer serves {plural}"),
    }
}

impl LookupWatches {
    pub fn new(cluster: &Cluster, signal: &ChangeSignal, progress: LookupProgress) -> Self {
        let (tasks, used) = Default::default();
        Self { cluster: cluster.clone(), signal: signal.clone(), progress, tasks, used }
    }

    fn start(&mut self, lookup: &LookupSpec) -> Arc<WatchedLookup> {
        let watched = Arc::new(WatchedLookup::new());
        self.progress.0.write().insert(lookup.key(), watched.clone());
        let (cluster, signal, shared) =
            (self.cluster.clone(), self.signal.clone(), watched.clone());
        let (task, lookup) = (self.tasks.entry(lookup.key()).or_default(), lookup.clone());
        task.spawn(async move {
            loop {
                let why = watch(&cluster, &lookup, &shared, &signal).await;
                *shared.trouble.lock() = Some(why);
                tokio::time::sleep(RETRY).await;
            }
        });
        watched
    }

    /// Starts the watch if need be. The text changes with what [`Self::objects`] gives, and is absent until
    /// the first listing has ended.
    pub fn version(&mut self, lookup: &LookupSpec) -> Option<String> {
        let watched = self.progress.get(lookup).unwrap_or_else(|| self.start(lookup));
        self.used.entry(lookup.key()).or_insert(watched.cache.version());
        watched.state().map(|state| state.map_or_else(|why| why, |version| version.to_string()))
    }

    pub fn objects(&self, lookup: &LookupSpec) -> Result<Vec<Arc<Value>>, String> {
        let watched = self.progress.get(lookup).ok_or("it is not watched")?;
        let objects = watched.cache.read().values().cloned().collect();
        // Afterwards, since a refusal empties the cache.
        watched.state().ok_or("it is still being listed")?.map(|_| objects)
    }

    /// Notes that the policies which the pass loaded now serve, and ends the watches that it did not ask about.
    pub fn end_pass(&mut self) {
        let used = std::mem::take(&mut self.used);
        self.tasks.retain(|key, _| used.contains_key(key));
        self.progress.0.write().retain(|key, watched| {
            watched.loaded.store(used.get(key).copied().unwrap_or(u64::MAX), SeqCst);
            used.contains_key(key)
        });
    }
}
