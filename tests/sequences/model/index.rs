//! The leader's view of the workloads and their Pods, made by the controller's own code from the store's log.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::super::super::cached_workload::CachedWorkload;
use super::super::super::pass_facts::PassFacts;
use super::super::super::tracked_workload::{PolicyChange, TrackedWorkload};
use super::api_server::is_workload;
use super::replica::{Replica, owners_of};
use super::store::{NAMESPACE, Store};
use crate::engine::assess::{Hold, ProposedStep, RunningWorkload, StepChecker};
use crate::engine::rollout::{FitQuery, JobEnding, PodSyncs, WorkloadPods, Workloads, pod_sync};
use crate::policy::{PolicyId, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::{PodFacts, SharedPodParts};
use crate::snapshot::usage::ClusterUsage;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::ownership::{OwnerChain, controller_of};
use crate::workload::running_pod::{self, PodState};
use crate::workload::{ObjectView, WorkloadKey};

/// With the versions of the Pods and the nodes that it was made from.
pub type Checker = Option<(StepChecker, [u64; 2])>;

struct IndexedPod {
    object: Arc<Value>,
    state: PodState,
    chain: OwnerChain,
    workload: Option<WorkloadKey>,
    /// Absent until it has been evaluated with the present policies.
    syncs: Option<Arc<PodSyncs>>,
}

#[derive(Default)]
pub struct Index {
    /// How much of the store's log has been read.
    read: usize,
    policies: Arc<PolicySet>,
    tracked: BTreeMap<WorkloadKey, TrackedWorkload>,
    /// By name.
    pods: BTreeMap<String, IndexedPod>,
    pub pods_version: u64,
    /// What the Pods that were admitted alike come to with the present policies.
    forms: HashMap<String, Arc<PodSyncs>>,
    with_slots: Vec<WorkloadKey>,
    pub workloads: Workloads,
}

impl Index {
    /// Reads the latest version of each object that has changed.
    pub fn follow(&mut self, store: &Store, replica: &Replica) {
        let news = &store.log[std::mem::replace(&mut self.read, store.log.len())..];
        for address in BTreeSet::from_iter(news.iter().map(|event| &event.address)) {
            let object = store.get(address);
            match address.kind {
                "Pod" => self.follow_pod(
                    store,
                    &address.name,
                    object.filter(|pod| running_pod::is_live(pod)),
                ),
                kind if is_workload(kind) => {
                    let key = WorkloadKey::new(kind, NAMESPACE, &address.name);
                    let namespace = replica.snapshot.namespace(NAMESPACE);
                    match object
                        .and_then(|object| CachedWorkload::of_built_in(Value::clone(object)))
                    {
                        Some(cached) => match self.tracked.get_mut(&key) {
                            Some(tracked) => {
                                tracked.follow_object(&cached, &namespace, &self.policies)
                            }
                            None => {
                                _ = self.tracked.insert(
                                    key,
                                    TrackedWorkload::new(cached, namespace, &self.policies),
                                )
                            }
                        },
                        None => _ = (self.tracked.remove(&key), self.workloads.remove(&key)),
                    }
                }
                _ => {}
            }
        }
        if news.iter().any(|event| matches!(event.address.kind, "Job" | "CronJob")) {
            for (key, tracked) in self.tracked.iter_mut().filter(|(key, _)| key.kind() == "CronJob")
            {
                let jobs = store.all("Job").filter(|job| {
                    controller_of(job).is_some_and(|(owner, _)| owner.name == key.name())
                });
                tracked.last_job =
                    jobs.filter_map(|job| JobEnding::of(job)).max_by_key(|ending| ending.created);
                tracked.is_changed = true;
            }
        }
    }

    fn follow_pod(&mut self, store: &Store, name: &str, pod: Option<&Arc<Value>>) {
        self.pods_version += 1;
        let earlier = self.pods.remove(name);
        let mut changed = Vec::from_iter(earlier.as_ref().and_then(|pod| pod.workload.clone()));
        if let Some(pod) = pod {
            let (state, chain) = (PodState::of(pod).unwrap(), owners_of(store, pod));
            let syncs = earlier
                .filter(|of| of.state.uid == state.uid && of.chain == chain)
                .and_then(|of| of.syncs);
            let workload = chain.workload(NAMESPACE);
            changed.extend(workload.clone());
            self.pods.insert(
                name.to_owned(),
                IndexedPod { object: pod.clone(), state, chain, workload, syncs },
            );
        }
        changed.iter().for_each(|key| self.touch(key));
    }

    fn touch(&mut self, key: &WorkloadKey) {
        if let Some(tracked) = self.tracked.get_mut(key) {
            tracked.is_changed = true;
        }
    }

    /// Evaluates whatever is outdated.
    pub fn refresh(&mut self, replica: &Replica, with_slots: Vec<WorkloadKey>) {
        let policies = &replica.policies.serving;
        if !Arc::ptr_eq(policies, &self.policies) {
            let change = PolicyChange::between(&self.policies, policies);
            self.tracked
                .values_mut()
                .for_each(|tracked| tracked.follow_policies(&change, policies));
            self.pods.values_mut().for_each(|pod| pod.syncs = None);
            self.forms.clear();
            self.policies = policies.clone();
        }
        if with_slots != self.with_slots {
            let earlier = std::mem::replace(&mut self.with_slots, with_slots.clone());
            earlier.iter().chain(&with_slots).for_each(|key| self.touch(key));
        }
        for pod in self.pods.values_mut().filter(|pod| pod.syncs.is_none()) {
            let IndexedPod { object, chain, .. } = &*pod;
            if chain.inherits && policies.on_pods(true).next().is_none() {
                pod.syncs = Some([].into());
                continue;
            }
            let admitted = running_pod::as_admitted(object);
            let evaluate = || {
                pod_sync::of_pod(
                    policies,
                    &admitted,
                    &replica.context(object, Some(chain)),
                    chain.inherits,
                )
                .into()
            };
            pod.syncs = Some(
                self.forms
                    .entry(format!("{} {admitted}", chain.inherits))
                    .or_insert_with(evaluate)
                    .clone(),
            );
        }
        for (key, tracked) in &mut self.tracked {
            if !tracked.outdated.is_empty() {
                let pass = PassFacts::of(&replica.snapshot.facts);
                let object = tracked.object(&pass);
                tracked
                    .outdated
                    .clone()
                    .into_iter()
                    .for_each(|id| tracked.evaluate(id, policies, &object, &pass));
            }
            if std::mem::take(&mut tracked.is_changed) {
                let mut pods = WorkloadPods::default();
                for (name, pod) in
                    self.pods.iter().filter(|(_, pod)| pod.workload.as_ref() == Some(key))
                {
                    pods.add(name, &pod.state, pod.syncs.as_ref(), self.with_slots.contains(key));
                }
                self.workloads.insert(
                    key.clone(),
                    tracked.state(&replica.snapshot).with_pods(pods.into(), policies),
                );
            }
        }
    }

    pub fn is_listed(&self) -> bool {
        self.read > 0
    }

    /// Until the next refresh.
    pub fn note_diagnosis(&mut self, key: &WorkloadKey, diagnosis: Diagnosis) {
        if let Some(state) = self.workloads.get_mut(key).filter(|state| state.health.is_unwell()) {
            state.diagnosis = Some(diagnosis.into());
            self.touch(key);
        }
    }

    fn with_step<T>(
        &self,
        replica: &Replica,
        key: &WorkloadKey,
        due: &[PolicyId],
        ask: impl FnOnce(&ProposedStep) -> T,
    ) -> Option<T> {
        let tracked = self.tracked.get(key)?;
        let (object, context) = tracked.object(&PassFacts::of(&replica.snapshot.facts));
        let workload = RunningWorkload {
            view: ObjectView::of(&object),
            rollout: tracked.cached.rollout.as_deref(),
            referrers: &[],
        };
        let due: Vec<_> = due.iter().map(|id| self.policies.at(*id)).collect();
        Some(ask(&ProposedStep {
            policies: &self.policies,
            due: &due,
            workload,
            context: &context,
            kept: &[],
        }))
    }

    pub fn holds(
        &self,
        replica: &Replica,
        checker: &mut Checker,
        query: &FitQuery,
    ) -> Option<Vec<Hold>> {
        let versions = [self.pods_version, replica.nodes_version];
        checker.take_if(|(_, made)| *made != versions);
        let (checker, _) = checker.get_or_insert_with(|| {
            let (mut usage, shared) =
                (ClusterUsage { is_listed: true, ..Default::default() }, SharedPodParts::default());
            let facts = self
                .pods
                .values()
                .filter_map(|pod| PodFacts::read(ObjectView::of(&pod.object), &shared).unwrap());
            facts.for_each(|pod| usage.add_pod(pod));
            let snapshot = ClusterSnapshot {
                usage: usage.into(),
                ..ClusterSnapshot::clone(&replica.snapshot)
            };
            (StepChecker::new(snapshot), versions)
        });
        let in_flight = query.in_flight.iter().filter_map(|(key, ids)| {
            self.with_step(replica, key, ids, |step| checker.in_flight(step))
        });
        let in_flight: Vec<_> = in_flight.collect();
        self.with_step(replica, query.workload, query.policies, |step| {
            checker.holds(&ProposedStep { kept: query.kept, ..*step }, &Vec::from_iter(&in_flight))
        })
    }
}
