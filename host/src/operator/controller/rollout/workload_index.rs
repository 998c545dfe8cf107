//! Where each workload stands with each policy, kept in step with the caches.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ApiResource;
use serde_json::Value;
use tokio::task::JoinSet;

use super::cached_workload::CachedWorkload;
use super::custom_kinds::CustomKinds;
use super::evaluator::{Evaluator, Slot};
use super::pass_facts::PassFacts;
use super::pod_index::PodIndex;
use super::tracked_workload::{PolicyChange, TrackedWorkload};
use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{Cluster, resources};
use crate::engine::assess::RunningWorkload;
use crate::engine::rollout::dependencies::FactsChange;
use crate::engine::rollout::{EditRoute, JobEnding, WorkloadState, Workloads};
use crate::operator::controller::context::ControllerContext;
use crate::plugin::PolicyKind;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::health::ArgoStatus;
use crate::workload::ownership::controller_of;
use crate::workload::{EvalContext, ObjectView, WorkloadKey, kinds};

/// How long a custom resource is remembered after its last Pod, which it may be about to replace.
const OWNER_LASTS: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct WorkloadIndex {
    caches: Vec<(ApiResource, Arc<WatchCache<CachedWorkload>>)>,
    argo_rollouts: Arc<WatchCache<ArgoStatus>>,
    /// The Jobs that have ended, each with its CronJob.
    jobs: Arc<WatchCache<(WorkloadKey, JobEnding)>>,
    watches: JoinSet<()>,
    /// The sum of the caches' versions when they were last read.
    read_version: Option<u64>,
    tracked: BTreeMap<WorkloadKey, Box<TrackedWorkload>>,
    /// What only its Pods tell of, with when it last had one.
    untracked: HashMap<WorkloadKey, Instant>,
    evaluator: Evaluator,
    pub custom_kinds: CustomKinds,
    pub pods: Option<PodIndex>,
    /// For each policy: whether all is listed that its rollout goes by, and whether some of that has yet
    /// to be evaluated.
    pub listed: Vec<bool>,
    pub counting: Vec<bool>,
    pub policies: Arc<PolicySet>,
    pub snapshot: Arc<ClusterSnapshot>,
    pub facts: PassFacts,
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
        let keep = |job: Value| {
            let (owner, _) = controller_of(&job).filter(|(owner, _)| owner.kind == "CronJob")?;
            Some((
                WorkloadKey::new(&owner.kind, ObjectView::of(&job).namespace()?, &owner.name),
                JobEnding::of(&job)?,
            ))
        };
        let resource = resources::of("batch/v1", "Job", "jobs");
        index.watches.spawn(index.jobs.watch(
            cluster,
            resource,
            watch_cache::config(),
            changes,
            keep,
        ));
        index
    }

    /// The workload as far as it is cached, with its context.
    pub fn object(&self, key: &WorkloadKey) -> Option<(Value, EvalContext)> {
        Some(self.tracked.get(key)?.object(&self.facts))
    }

    /// Whether it is known as an object, and not only by its Pods.
    pub fn tracks(&self, key: &WorkloadKey) -> bool {
        self.tracked.contains_key(key)
    }

    /// `view` is of the workload's [object](Self::object).
    pub fn running<'a>(&'a self, key: &WorkloadKey, view: ObjectView<'a>) -> RunningWorkload<'a> {
        let found = self.tracked.get(key);
        let rollout = found.and_then(|found| found.cached.rollout.as_deref());
        RunningWorkload { view, rollout, referrers: found.map_or(&[], |found| &found.referrers) }
    }

    /// Until the next refresh.
    pub fn note_diagnosis(&mut self, key: &WorkloadKey, diagnosis: &Diagnosis) {
        if let Some((state, tracked)) = self.workloads.get_mut(key).zip(self.tracked.get_mut(key)) {
            (state.diagnosis, tracked.is_changed) = (Some(diagnosis.clone().into()), true);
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
        self.pods.as_ref().is_none_or(PodIndex::is_listed) && self.custom_kinds.are_listed(policy)
    }

    /// False while the cache of a built-in kind is still being filled. The workloads of `slots` are evaluated first.
    pub fn refresh(
        &mut self,
        policies: Arc<PolicySet>,
        snapshot: Arc<ClusterSnapshot>,
        slots: &[Slot],
        context: &ControllerContext,
    ) -> bool {
        if !(self.caches.iter().all(|(_, cache)| cache.is_synced())
            && self.argo_rollouts.is_synced()
            && self.jobs.is_synced())
        {
            return false;
        }
        let has_new_policies = !Arc::ptr_eq(&policies, &self.policies);
        self.follow_policies(policies, context);
        self.follow_snapshot(snapshot);
        self.facts = PassFacts::new(&self.snapshot, &context.facts);
        let has_new_pods = self.follow_pods(slots, context);
        // Taken before the caches are read, so that a kind never counts as listed on an earlier reading.
        self.listed =
            self.policies.of(PolicyKind::Pod).map(|policy| self.is_listed_for(policy)).collect();
        self.read_caches(context);
        self.evaluator.run(&mut self.tracked, &self.policies, &self.facts, slots);
        self.facts.fetch_missed();

        let is_behind = |policy| self.pods.as_ref().is_some_and(|pods| pods.is_behind(policy));
        self.counting = self.policies.of(PolicyKind::Pod).map(is_behind).collect();
        let no_pods = Arc::default();
        for (key, tracked) in &mut self.tracked {
            tracked.outdated.iter().for_each(|id| self.counting[*id] = true);
            if std::mem::take(&mut tracked.is_changed) || has_new_pods {
                let mut state = tracked.state(&self.snapshot);
                if let Some(pods) = &self.pods {
                    state = state.with_pods(
                        pods.summaries.get(key).unwrap_or(&no_pods).clone(),
                        &self.policies,
                    );
                }
                self.workloads.insert(key.clone(), state);
            }
        }
        if has_new_pods || has_new_policies {
            self.follow_untracked();
        }
        true
    }

    fn follow_untracked(&mut self) {
        let (no_summaries, no_pods) = (HashMap::new(), Arc::default());
        let summaries = self.pods.as_ref().map_or(&no_summaries, |pods| &pods.summaries);
        // An owner of a kind that is watched is only missing for a moment.
        let is_untracked =
            |key: &&WorkloadKey| kinds::updatable().all(|kind| kind.kind != key.kind());
        self.untracked
            .extend(summaries.keys().filter(is_untracked).map(|key| (key.clone(), Instant::now())));
        self.untracked.retain(|key, seen| {
            let (state, pods) = (WorkloadState::of_owner(key), summaries.get(key));
            let stays = pods.is_some()
                || (state.facts.reach == EditRoute::Pods && seen.elapsed() < OWNER_LASTS);
            match stays {
                _ if self.tracked.contains_key(key) => return false,
                true => self.workloads.insert(
                    key.clone(),
                    state.with_pods(pods.unwrap_or(&no_pods).clone(), &self.policies),
                ),
                false => self.workloads.remove(key),
            };
            stays
        });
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
        let has_policy = self.policies.of(PolicyKind::Pod).next().is_some();
        let Some(webhook) = context.webhook.as_ref().filter(|_| has_policy) else {
            return self.pods.take().is_some();
        };
        let start = || PodIndex::start(&context.installation.cluster, context.installation.clone());
        self.pods.get_or_insert_with(start).refresh(
            &self.policies,
            &self.snapshot,
            &self.facts,
            &webhook.owners,
            slots,
        )
    }

    fn read_caches(&mut self, context: &ControllerContext) {
        let version = self.all_caches().map(|(_, cache)| cache.version()).sum::<u64>()
            + self.argo_rollouts.version()
            + self.jobs.version();
        if self.read_version.replace(version) == Some(version) {
            return;
        }
        let mut referrers = BTreeMap::<_, Vec<_>>::new();
        for status in self.argo_rollouts.read().values() {
            referrers.entry(status.workload.clone()).or_default().push(status.clone());
        }
        let mut endings: Vec<_> = self.jobs.read().values().cloned().collect();
        endings.sort_by_key(|(_, ending)| ending.created);
        let mut last_jobs: HashMap<_, _> = endings.into_iter().collect();
        let (mut earlier, mut current) = (std::mem::take(&mut self.tracked), Vec::new());
        for (resource, cache) in self.all_caches() {
            let kind = kinds::key_name(&resource.api_version, &resource.kind);
            for (key, cached) in cache.read().iter() {
                let (name, workload) = key.split_once('/').unwrap_or_default();
                let namespace = self
                    .snapshot
                    .namespaces
                    .get(name)
                    .filter(|_| !context.installation.excludes(name));
                let Some(namespace) = namespace else { continue };
                let key = WorkloadKey::new(&kind, name, workload);
                let start = || {
                    TrackedWorkload::new(cached.clone(), namespace.clone(), &self.policies).into()
                };
                let mut tracked = earlier.remove(&key).unwrap_or_else(start);
                tracked.follow_object(cached, namespace, &self.policies);
                let referrers = referrers.remove(key.as_str()).unwrap_or_default();
                let last_job = last_jobs.remove(&key);
                tracked.is_changed |=
                    referrers != tracked.referrers || last_job != tracked.last_job;
                (tracked.referrers, tracked.last_job) = (referrers, last_job);
                current.push((key, tracked));
            }
        }
        earlier.keys().for_each(|gone| _ = self.workloads.remove(gone));
        self.tracked = current.into_iter().collect();
    }
}
