//! Where each workload stands with each policy. A workload is evaluated again only when it, its
//! namespace, the policies or the classes change.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ApiResource;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{Cluster, resources};
use crate::engine::impact::Outlook;
use crate::engine::impact::sync_state::{SyncState, advance, sync_state};
use crate::engine::undo::condensed;
use crate::model::pod::ClusterFacts;
use crate::model::types::Namespace;
use crate::operator::installation::Installation;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CallBudget;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::health::Health;
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, ObjectView, kinds};

/// A failure that may have been a passing one is looked at again after this long.
const RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
struct Tracked {
    /// The [condensed] object as JSON text, which is a tenth of its size when parsed.
    text: Arc<str>,
    health: Health,
}

pub struct IndexedWorkload {
    text: Arc<str>,
    namespace: Arc<Namespace>,
    pub health: Health,
    /// For each pod policy, in their order.
    pub sync_states: Vec<SyncState>,
    /// Changes when the namespace does, which explains a workload that is pending again.
    pub epoch: u64,
    at: Instant,
}

pub struct WorkloadIndex {
    caches: Vec<(ApiResource, Arc<WatchCache<Tracked>>)>,
    _watches: JoinSet<()>,
    pub policies: Arc<PolicySet>,
    pub snapshot: Arc<ClusterSnapshot>,
    /// By KIND/NAMESPACE/NAME.
    pub workloads: BTreeMap<String, IndexedWorkload>,
}

/// What a refresh evaluates against, and how that relates to the last one.
struct Basis<'a> {
    policies: &'a PolicySet,
    facts: &'a Arc<ClusterFacts>,
    /// For each pod policy, its place in the earlier standings, if what is there still holds.
    places: Vec<Option<usize>>,
    unchanged: bool,
}

impl IndexedWorkload {
    fn new(
        Tracked { text, health }: Tracked,
        namespace: Arc<Namespace>,
        earlier: Option<Self>,
        basis: &Basis,
    ) -> Self {
        let epoch = earlier.as_ref().map_or(0, |earlier| {
            earlier.epoch + u64::from(!Arc::ptr_eq(&earlier.namespace, &namespace))
        });
        let earlier = earlier.filter(|earlier| {
            earlier.text == text && earlier.epoch == epoch && !earlier.is_due_for_retry()
        });
        let at = earlier.as_ref().map_or_else(Instant::now, |earlier| earlier.at);
        let mut indexed = Self { text, namespace, health, sync_states: Vec::new(), epoch, at };
        indexed.sync_states = match earlier {
            Some(earlier) if basis.unchanged => earlier.sync_states,
            Some(earlier) => indexed.evaluate(basis, &earlier.sync_states),
            None => indexed.evaluate(basis, &[]),
        };
        indexed
    }

    fn is_due_for_retry(&self) -> bool {
        let has_failed =
            |sync_state| matches!(sync_state, &SyncState::Failed(Reason::PluginFailed, _));
        self.sync_states.iter().any(has_failed) && self.at.elapsed() > RETRY
    }

    /// Its standing with each policy, taken from `earlier` where that still holds.
    fn evaluate(&self, basis: &Basis, earlier: &[SyncState]) -> Vec<SyncState> {
        let object = LazyCell::new(|| self.object());
        let context = self.context(basis.facts);
        let with_policy = |(policy, place): (&Policy, &Option<usize>)| {
            let known = place.and_then(|place| earlier.get(place)).cloned();
            known.unwrap_or_else(|| sync_state(basis.policies, policy, &object, &context))
        };
        basis.policies.of(PolicyKind::Pod).zip(&basis.places).map(with_policy).collect()
    }

    pub fn object(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn context(&self, facts: &Arc<ClusterFacts>) -> EvalContext {
        EvalContext {
            namespace: self.namespace.clone(),
            cluster: facts.clone(),
            owners: Vec::new(),
        }
    }
}

impl WorkloadIndex {
    pub fn start(cluster: &Cluster, signal: &ChangeSignal) -> Self {
        let track = |object: Value| {
            let view = ObjectView::of(&object);
            let ours = Ownership::of(view).is_top_level() && !view.is_being_deleted();
            ours.then(|| Tracked {
                health: Health::of(&object),
                text: condensed(object).to_string().into(),
            })
        };
        let mut watches = JoinSet::new();
        let mut caches = Vec::new();
        for resource in kinds::updatable().map(resources::workload) {
            let cache = Arc::new(WatchCache::default());
            watches.spawn(cache.watch(
                cluster,
                resource.clone(),
                watch_cache::config(),
                signal,
                track,
            ));
            caches.push((resource, cache));
        }
        Self {
            caches,
            _watches: watches,
            policies: Arc::default(),
            snapshot: Arc::default(),
            workloads: BTreeMap::new(),
        }
    }

    pub fn resource(&self, object: &Value) -> Option<&ApiResource> {
        self.caches
            .iter()
            .map(|(resource, _)| resource)
            .find(|resource| resource.kind == ObjectView::of(object).kind)
    }

    /// False while a cache is still being filled.
    pub fn refresh(
        &mut self,
        policies: Arc<PolicySet>,
        snapshot: Arc<ClusterSnapshot>,
        installation: &Installation,
    ) -> bool {
        if !self.caches.iter().all(|(_, cache)| cache.is_synced()) {
            return false;
        }
        let basis = self.basis(&policies, &snapshot.facts);
        let mut workloads = BTreeMap::new();
        for (resource, cache) in &self.caches {
            let entries: Vec<_> = cache
                .read()
                .iter()
                .map(|(key, tracked)| (format!("{}/{key}", resource.kind), tracked.clone()))
                .collect();
            for (key, tracked) in entries {
                let name = key.split('/').nth(1).unwrap_or("");
                let namespace = snapshot.namespaces.get(name).cloned();
                let Some(namespace) = namespace.filter(|_| !installation.excludes(name)) else {
                    continue;
                };
                let earlier = self.workloads.remove(&key);
                workloads.insert(key, IndexedWorkload::new(tracked, namespace, earlier, &basis));
            }
        }
        self.policies = policies;
        self.snapshot = snapshot;
        self.workloads = workloads;
        true
    }

    fn basis<'a>(&self, policies: &'a Arc<PolicySet>, facts: &'a Arc<ClusterFacts>) -> Basis<'a> {
        let same_facts = Arc::ptr_eq(facts, &self.snapshot.facts);
        // A policy's standing does not depend on the others', so each keeps what was found for it.
        let place_before = |policy: &Policy| {
            self.policies
                .of(PolicyKind::Pod)
                .position(|earlier| earlier.revision == policy.revision)
        };
        let places = policies
            .of(PolicyKind::Pod)
            .map(|policy| place_before(policy).filter(|_| same_facts))
            .collect();
        let unchanged = same_facts && Arc::ptr_eq(policies, &self.policies);
        Basis { policies, facts, places, unchanged }
    }

    /// Why advancing a policy would leave this workload's pods with nowhere to run, if it would.
    pub fn stranding(&self, policy: &Policy, workload: &IndexedWorkload) -> Option<String> {
        let object = workload.object();
        let context = workload.context(&self.snapshot.facts);
        let decision = advance(&self.policies, policy, &object, &context, true).ok()?;
        let current =
            ObjectView::of(&object).templates(self.policies.kinds(), &context).ok()??.pop()?;
        let (nodes, befores) = (self.snapshot.node_index(), (Some(&current), None));
        Outlook::of(&self.policies, nodes, decision.edited.first()?, befores, CallBudget::Full)
            .warning()
    }
}
