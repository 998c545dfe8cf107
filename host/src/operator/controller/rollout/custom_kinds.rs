//! Watches the custom kinds that some policy asks the controller to follow.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kube::api::ApiResource;
use serde_json::Value;
use tokio::task::JoinSet;

use super::cached_workload::CachedWorkload;
use crate::cluster::Cluster;
use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CallBudget;
use crate::policy::lookups::{Lookups, visible};
use crate::policy::{ExpressionError, PlacedExpression, Policy, PolicySet, Variables};
use crate::workload::health::{Health, has_seen_generation};

/// For a CRD that is not installed yet.
const RETRY: Duration = Duration::from_secs(5);

/// What each policy says of a kind's health. `None` stands for Argo's own word.
type HealthRules = Vec<Option<Arc<PlacedExpression>>>;

struct FollowedKind {
    /// The sources of the rules that the cache was filled by.
    sources: Vec<Option<String>>,
    resource: Arc<OnceLock<ApiResource>>,
    cache: Arc<WatchCache<CachedWorkload>>,
    _task: JoinSet<()>,
}

/// By group and kind.
#[derive(Default)]
pub struct CustomKinds(BTreeMap<(String, String), FollowedKind>);

fn by_expression(healthy: &PlacedExpression, object: &Value) -> Health {
    if has_seen_generation(object) == Some(false) {
        return Health::Rolling("its controller has not seen the change".to_owned());
    }
    let (mut seen, lookups) = (visible(object.clone()), Lookups::default());
    seen["metadata"]["generation"] = object["metadata"]["generation"].clone();
    match healthy.holds(&Variables::of_object(&seen, &lookups), CallBudget::Full, &mut Vec::new()) {
        Ok(true) => Health::Settled,
        Err(ExpressionError::Failed(fault)) => Health::Rolling(fault.cause),
        _ => Health::Rolling(format!("{} is false", healthy.name())),
    }
}

impl FollowedKind {
    fn start(
        cluster: &Cluster,
        (group, kind): (String, String),
        rules: HealthRules,
        signal: &ChangeSignal,
    ) -> Self {
        let sources = sources(&rules);
        let (resource, cache, mut task) =
            (Arc::<OnceLock<_>>::default(), Arc::new(WatchCache::optional()), JoinSet::new());
        let health = move |object: &Value| {
            let by_rule = |rule: &Option<Arc<PlacedExpression>>| match rule {
                Some(healthy) => by_expression(healthy, object),
                None => Health::of_own_argo_rollout(object),
            };
            rules.iter().map(by_rule).reduce(Health::worse).unwrap_or(Health::Settled)
        };
        let owned = (cluster.clone(), resource.clone(), cache.clone(), signal.clone());
        task.spawn(async move {
            let (cluster, resource, cache, signal) = owned;
            let served = loop {
                match cluster.preferred(&group, &kind).await {
                    Ok(Some(served)) => break resource.get_or_init(|| served).clone(),
                    Ok(None) => cache.replace_all(BTreeMap::new(), &signal),
                    Err(error) => tracing::warn!(group, %error, "cannot look up a custom kind"),
                }
                tokio::time::sleep(RETRY).await;
            };
            let keep = move |object| CachedWorkload::of_custom(object, &health);
            cache.watch(&cluster, served, watch_cache::config(), &signal, keep).await;
        });
        Self { sources, resource, cache, _task: task }
    }
}

fn sources(rules: &HealthRules) -> Vec<Option<String>> {
    rules.iter().map(|rule| Some(rule.as_ref()?.expression.source.clone())).collect()
}

impl CustomKinds {
    pub fn follow(&mut self, cluster: &Cluster, policies: &PolicySet, signal: &ChangeSignal) {
        let mut wanted = BTreeMap::<_, HealthRules>::new();
        for (group, kind, healthy) in policies.of(PolicyKind::Pod).flat_map(Policy::followed_kinds)
        {
            wanted.entry((group.to_owned(), kind.to_owned())).or_default().push(healthy.cloned());
        }
        self.0.retain(|name, followed| {
            wanted.get(name).is_some_and(|rules| sources(rules) == followed.sources)
        });
        for (name, rules) in wanted {
            self.0
                .entry(name.clone())
                .or_insert_with(|| FollowedKind::start(cluster, name, rules, signal));
        }
    }

    pub fn caches(&self) -> impl Iterator<Item = (&ApiResource, &Arc<WatchCache<CachedWorkload>>)> {
        self.0.values().filter_map(|followed| Some((followed.resource.get()?, &followed.cache)))
    }

    fn of(&self, policy: &Policy) -> impl Iterator<Item = (&(String, String), &FollowedKind)> {
        policy.followed_kinds().filter_map(|(group, kind, _)| {
            self.0.get_key_value(&(group.to_owned(), kind.to_owned()))
        })
    }

    pub fn are_listed(&self, policy: &Policy) -> bool {
        self.of(policy).all(|(_, followed)| followed.cache.is_synced())
    }

    /// For each of the policy's kinds that cannot be followed.
    pub fn warnings(&self, policy: &Policy) -> Vec<String> {
        let warning = |((group, kind), followed): (&(String, String), &FollowedKind)| {
            let Some(ApiResource { plural, .. }) = followed.resource.get() else {
                return Some(format!("the cluster serves no kind {kind} in {group}"));
            };
            (followed.cache.refusal() == Some(403)).then(|| {
                format!(
                    "podloom may not list {plural}; add {{group: {group}, resource: {plural}, paced: true}} \
                     to the chart's value webhook.extraWorkloads"
                )
            })
        };
        self.of(policy).filter_map(warning).collect()
    }
}
