//! Where each workload stands with each policy, kept in step with the caches.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::ApiResource;
use serde_json::Value;
use tokio::task::JoinSet;

use super::cached_workload::CachedWorkload;
use super::custom_kinds::CustomKinds;
use super::evaluator::{Evaluator, Slot};
use super::pod_index::{PodIndex, PodSummary};
use super::tracked_workload::{PolicyChange, TrackedWorkload};
use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{Cluster, resources};
use crate::engine::assess::RunningWorkload;
use crate::engine::rollout::dependencies::FactsChange;
use crate::engine::rollout::pod_sync::PodSync;
use crate::engine::rollout::sync_state::SyncState;
use crate::engine::rollout::{WorkloadPods, WorkloadState, Workloads};
use crate::operator::controller::context::ControllerContext;
use crate::plugin::PolicyKind;
use crate::policy::spec::Target;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::health::{ArgoStatus, Health};
use crate::workload::{EvalContext, ObjectView, kinds};

#[derive(Default)]
pub struct WorkloadIndex {
    caches: Vec<(ApiResource, Arc<WatchCache<CachedWorkload>>)>,
    argo_rollouts: Arc<WatchCache<ArgoStatus>>,
    watches: JoinSet<()>,
    /// The sum of the caches' versions when they were last read.
    read_version: Option<u64>,
    tracked: BTreeMap<String, Box<TrackedWorkload>>,
    evaluator: Evaluator,
    pub custom_kinds: CustomKinds,
    pub pods: Option<PodIndex>,
    /// By the policy's place: whether all is listed that its rollout goes by, and whether some of that has yet
    /// to be evaluated.
    pub listed: Vec<bool>,
    pub counting: Vec<bool>,
    pub policies: Arc<PolicySet>,
    pub snapshot: Arc<ClusterSnapshot>,
    /// Moves on whenever the nodes change.
    pub nodes_version: u64,
    pub workloads: Workloads,
}

impl WorkloadIndex {
    pub fn start(cluster: &Cluster, changes: &ChangeSignal) -> Self {
        let mut index = Self { argo_rollouts: Arc::new(WatchCache::optional()), ..Self::default() };
        for resource in kinds::updatable().map(resources::workload) {
            let cache = Arc::new(WatchCache::default());
            index.watches.spawn(cache.watch(
                cluster,
                resource.clone(),
                watch_cache::config(),
                changes,
                CachedWorkload::of_built_in,
            ));
            index.caches.push((resource, cache));
        }
        let (resource, keep) = (resources::argo_rollouts(), |rollout| ArgoStatus::of(&rollout));
        index.watches.spawn(index.argo_rollouts.watch(
            cluster,
            resource,
            watch_cache::config(),
            changes,
            keep,
        ));
        index
    }

    /// The workload as far as it is cached, with its context.
    pub fn object(&self, key: &str) -> Option<(Value, EvalContext)> {
        Some(self.tracked.get(key)?.object(&self.snapshot.facts))
    }

    /// `view` is of the workload's [object](Self::object).
    pub fn running<'a>(&'a self, key: &str, view: ObjectView<'a>) -> RunningWorkload<'a> {
        let found = self.tracked.get(key);
        let rollout = found.and_then(|found| found.cached.rollout.as_deref());
        RunningWorkload { view, rollout, referrers: found.map_or(&[], |found| &found.referrers) }
    }

    /// Until the next refresh.
    pub fn refine_health(&mut self, key: &str, refine: impl FnOnce(Health) -> Health) {
        if let Some((state, tracked)) = self.workloads.get_mut(key).zip(self.tracked.get_mut(key)) {
            (state.health, tracked.is_changed) = (refine(state.health.clone()), true);
        }
    }

    fn all_caches(&self) -> impl Iterator<Item = (&ApiResource, &Arc<WatchCache<CachedWorkload>>)> {
        self.caches
            .iter()
            .map(|(resource, cache)| (resource, cache))
            .chain(self.custom_kinds.caches())
    }

    pub fn resource(&self, view: ObjectView) -> Option<&ApiResource> {
        let mut all = self.all_caches().map(|(resource, _)| resource);
        all.find(|resource| resource.kind == view.kind && resource.api_version == view.api_version)
    }

    fn is_listed_for(&self, policy: &Policy) -> bool {
        let has_pods = policy.spec.target != Target::Pods
            || self.pods.as_ref().is_none_or(PodIndex::is_listed);
        has_pods && self.custom_kinds.are_listed(policy)
    }

    /// False while the cache of a built-in kind is still being filled. The workloads of `slots` are evaluated first.
    pub fn refresh(
        &mut self,
        (policies, snapshot): (Arc<PolicySet>, Arc<ClusterSnapshot>),
        slots: &[Slot],
        context: &ControllerContext,
    ) -> bool {
        if !(self.caches.iter().all(|(_, cache)| cache.is_synced())
            && self.argo_rollouts.is_synced())
        {
            return false;
        }
        self.follow_policies(policies, context);
        self.follow_snapshot(snapshot);
        let has_new_pods = self.follow_pods(slots, context);
        // Taken before the caches are read, so that a kind never counts as listed on an earlier reading.
        self.listed =
            self.policies.of(PolicyKind::Pod).map(|policy| self.is_listed_for(policy)).collect();
        self.read_caches(context);
        self.evaluator.run(&mut self.tracked, (&self.policies, &self.snapshot.facts), slots);

        let counts_pods = self.pods.as_ref().is_some_and(PodIndex::is_behind);
        let on_pods =
            self.policies.of(PolicyKind::Pod).map(|policy| policy.spec.target == Target::Pods);
        self.counting = on_pods.map(|is_on_pods| is_on_pods && counts_pods).collect();
        for (key, tracked) in &mut self.tracked {
            tracked.outdated.iter().for_each(|place| self.counting[*place] = true);
            if std::mem::take(&mut tracked.is_changed) || has_new_pods {
                let mut state = state_of(tracked);
                if let Some(pods) = &self.pods {
                    let none = PodSummary::default();
                    add_pods(
                        &mut state,
                        &tracked.cached,
                        pods.summaries.get(key.as_str()).unwrap_or(&none),
                        &self.policies,
                    );
                }
                self.workloads.insert(key.clone(), state);
            }
        }
        true
    }

    fn follow_policies(&mut self, policies: Arc<PolicySet>, context: &ControllerContext) {
        if !Arc::ptr_eq(&policies, &self.policies) {
            let change = PolicyChange::between(&self.policies, &policies);
            self.tracked
                .values_mut()
                .for_each(|tracked| tracked.follow_policies(&change, &policies));
            self.custom_kinds.follow(&context.installation.cluster, &policies, &context.changes);
            (self.policies, self.read_version) = (policies, None);
        }
    }

    fn follow_snapshot(&mut self, snapshot: Arc<ClusterSnapshot>) {
        let change = FactsChange::between(&self.snapshot.facts, &snapshot.facts);
        if !change.is_none() {
            self.tracked
                .values_mut()
                .for_each(|tracked| tracked.follow_facts(&change, &self.policies));
        }
        if !Arc::ptr_eq(&snapshot.namespaces, &self.snapshot.namespaces) {
            self.read_version = None;
        }
        self.nodes_version += u64::from(!Arc::ptr_eq(&snapshot.nodes, &self.snapshot.nodes));
        self.snapshot = snapshot;
    }

    /// Whether the Pods have been counted anew.
    fn follow_pods(&mut self, slots: &[Slot], context: &ControllerContext) -> bool {
        let has_policy =
            self.policies.of(PolicyKind::Pod).any(|policy| policy.spec.target == Target::Pods);
        let Some(webhook) = context.webhook.as_ref().filter(|_| has_policy) else {
            return self.pods.take().is_some();
        };
        let start = || PodIndex::start(&context.installation.cluster, context.installation.clone());
        self.pods.get_or_insert_with(start).refresh(
            (&self.policies, &self.snapshot),
            &webhook.owners,
            slots,
        )
    }

    fn read_caches(&mut self, context: &ControllerContext) {
        let version = self.all_caches().map(|(_, cache)| cache.version()).sum::<u64>()
            + self.argo_rollouts.version();
        if self.read_version.replace(version) == Some(version) {
            return;
        }
        let mut referrers = BTreeMap::<_, Vec<_>>::new();
        for status in self.argo_rollouts.read().values() {
            referrers.entry(status.workload.clone()).or_default().push(status.clone());
        }
        let (mut earlier, mut current) = (std::mem::take(&mut self.tracked), Vec::new());
        for (resource, cache) in self.all_caches() {
            let kind = kinds::key_name(&resource.api_version, &resource.kind);
            for (key, cached) in cache.read().iter() {
                let name = key.split('/').next().unwrap_or("");
                let namespace = self
                    .snapshot
                    .namespaces
                    .get(name)
                    .filter(|_| !context.installation.excludes(name));
                let Some(namespace) = namespace else { continue };
                let key = [&*kind, "/", key].concat();
                let start = || {
                    TrackedWorkload::new(cached.clone(), namespace.clone(), &self.policies).into()
                };
                let mut tracked = earlier.remove(&key).unwrap_or_else(start);
                tracked.follow_object(cached, namespace, &self.policies);
                let referrers = referrers.remove(&key).unwrap_or_default();
                tracked.is_changed |= referrers != tracked.referrers;
                tracked.referrers = referrers;
                current.push((key, tracked));
            }
        }
        earlier.keys().for_each(|gone| _ = self.workloads.remove(gone));
        self.tracked = current.into_iter().collect();
    }
}

/// Going by its template alone.
fn state_of(
    TrackedWorkload { cached, referrers, epoch, states, outdated, .. }: &TrackedWorkload,
) -> WorkloadState {
    let of_referrers =
        referrers.iter().map(|status| Health::of_argo_rollout(status, cached.generation));
    WorkloadState {
        health: of_referrers.fold(cached.health.clone(), Health::worse),
        sync_states: states.clone(),
        outdated: outdated.clone(),
        epoch: *epoch,
        has_undated_status: cached.has_undated_status,
        pods: None,
    }
}

/// Has the workload's state go by its Pods.
fn add_pods(
    state: &mut WorkloadState,
    cached: &CachedWorkload,
    summary: &PodSummary,
    policies: &PolicySet,
) {
    state.pods = Some(WorkloadPods {
        wanted: cached.rollout.as_ref().map_or(0, |rollout| rollout.replicas as usize),
        live: summary.live,
        ready: summary.ready,
        is_outdated: summary.is_outdated,
        to_evict: summary.to_evict.clone().unwrap_or_default(),
    });
    for (place, sync) in &summary.worst {
        let policy = policies.at(*place);
        let evicts =
            cached.is_evictable && summary.to_evict.iter().any(|all| all.contains_key(place));
        let replacement = match sync {
            _ if !matches!(
                state.sync_states[*place],
                SyncState::UpToDate { .. } | SyncState::Unrelated
            ) =>
            {
                continue;
            }
            // An undo does not wait for Pods that it will never replace.
            _ if policy.retiring && !(policy.evicts() && cached.is_evictable) => continue,
            PodSync::UpToDate => SyncState::UpToDate { has_edits: true },
            PodSync::OutOfLine { matched, change } => {
                SyncState::PodsOutOfLine { matched: *matched, evicts, change: change.clone() }
            }
            PodSync::Refused { is_denial, why } => {
                let reason = if *is_denial { Reason::Denied } else { Reason::PluginFailed };
                SyncState::Failed(reason, format!("a new Pod would be refused: {why}").into())
            }
        };
        state.sync_states.set(*place, replacement);
    }
}
