//! Which running Pods have their edits, and how each workload's Pods are doing. Pods are watched while there is a
//! policy, and the replicas of a workload are evaluated once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::evaluator::Slot;
use super::pass_facts::PassFacts;
use super::slices::{RETRY, Retries, for_one_slice};
use crate::cluster::{Cluster, OwnerCache, PodWatch};
use crate::engine::rollout::dependencies::FactsChange;
use crate::engine::rollout::pod_sync;
use crate::engine::rollout::sync_state::SyncState;
use crate::engine::rollout::{PodSyncs, WorkloadPods};
use crate::model::types::Namespace;
use crate::operator::installation::Installation;
use crate::plugin::PolicyKind;
use crate::policy::status::PodCounts;
use crate::policy::{Policy, PolicyId, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::FactName;
use crate::snapshot::pods::stable_hash;
use crate::support::interner::Interner;
use crate::workload::ownership::{OwnerChain, Ownership};
use crate::workload::pod_form::PodForm;
use crate::workload::{EvalContext, ObjectView, WorkloadKey};

/// Pods are counted again only after this many times the time that the last count took.
const REST_FACTOR: u32 = 5;

struct EvaluatedForm {
    namespace: Arc<Namespace>,
    owners_hash: u64,
    /// Absent for a Pod with no owner.
    workload: Option<WorkloadKey>,
    inherits: bool,
    /// Absent until it has been evaluated.
    syncs: Option<Arc<PodSyncs>>,
    at: Instant,
    /// What its last evaluation lacked.
    missed: Vec<FactName>,
}

/// What the results were worked out from.
struct CountBasis {
    /// Changes with the Pods, their owners and the workloads that have slots.
    version: u64,
    policies: Arc<PolicySet>,
    snapshot: Arc<ClusterSnapshot>,
}

pub struct PodIndex {
    pub watch: Arc<PodWatch>,
    forms: HashMap<Arc<PodForm>, EvaluatedForm>,
    /// Most forms come to one of a few results.
    results: Interner<PodSyncs>,
    was_forbidden: bool,
    basis: Option<CountBasis>,
    counted_at: Instant,
    rested_at: Instant,
    is_behind: bool,
    is_behind_on_foreign: bool,
    awaits_facts: bool,
    retries: Retries,
    pub summaries: HashMap<WorkloadKey, Arc<WorkloadPods>>,
    pub counts: BTreeMap<PolicyId, PodCounts>,
}

/// Of what an evaluation reads.
fn owners_hash(chain: &OwnerChain) -> u64 {
    let owners = chain.owners.iter().map(|owner| (&owner.api_version, &owner.kind, &owner.name));
    stable_hash((owners.collect::<Vec<_>>(), chain.inherits, &chain.metadata))
}

impl EvaluatedForm {
    fn new(form: &PodForm, namespace: Arc<Namespace>, chain: &OwnerChain) -> Self {
        Self {
            namespace,
            owners_hash: owners_hash(chain),
            workload: chain.workload(form.namespace()),
            inherits: chain.inherits,
            syncs: None,
            at: Instant::now(),
            missed: Vec::new(),
        }
    }

    fn is_unsettled(&self) -> bool {
        self.syncs.as_deref().unwrap_or_default().iter().any(|(_, sync)| sync.is_unsettled())
    }
}

impl PodIndex {
    pub fn start(cluster: &Cluster, installation: Arc<Installation>) -> Self {
        let is_evaluated = move |pod: ObjectView| {
            pod.namespace().is_some_and(|namespace| !installation.excludes(namespace))
                && Ownership::of(pod) != Ownership::Kubelet
        };
        Self {
            watch: PodWatch::start(cluster, is_evaluated),
            forms: HashMap::new(),
            results: Interner::default(),
            was_forbidden: false,
            basis: None,
            counted_at: Instant::now(),
            rested_at: Instant::now(),
            is_behind: false,
            is_behind_on_foreign: false,
            awaits_facts: false,
            retries: Retries::default(),
            summaries: HashMap::new(),
            counts: BTreeMap::new(),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.basis.is_some()
    }

    /// Whether some Pods that the policy may edit have yet to be evaluated.
    pub fn is_behind(&self, policy: &Policy) -> bool {
        self.is_behind && (self.is_behind_on_foreign || !policy.edits_templates())
    }

    /// Says whether it has counted anew. The Pods of `slots` are evaluated first.
    pub fn refresh(
        &mut self,
        policies: &Arc<PolicySet>,
        snapshot: &Arc<ClusterSnapshot>,
        facts: &PassFacts,
        owners: &OwnerCache,
        slots: &[Slot],
    ) -> bool {
        let started = Instant::now();
        let revisions = |set: &PolicySet| {
            set.of(PolicyKind::Pod).map(|policy| policy.revision.clone()).collect::<Vec<_>>()
        };
        let basis = self.basis.as_ref().filter(
            |CountBasis { policies: earlier, snapshot: known, .. }| {
                (Arc::ptr_eq(earlier, policies) || revisions(earlier) == revisions(policies))
                    && FactsChange::between(&known.facts, &snapshot.facts).is_none()
            },
        );
        let is_forbidden = self.watch.cache.is_forbidden();
        if !std::mem::replace(&mut self.was_forbidden, is_forbidden) && is_forbidden {
            tracing::warn!(
                "Pods may not be listed, so those with a policy's edits are not counted"
            );
        }
        let versions = self.watch.cache.synced_version().zip(owners.version());
        let Some(versions) = versions.filter(|_| !is_forbidden) else { return false };
        let version = stable_hash((versions, slots));
        match basis {
            Some(CountBasis { version: counted, snapshot: known, .. }) => {
                let is_current = *counted == version
                    && Arc::ptr_eq(&known.namespaces, &snapshot.namespaces)
                    && self.counted_at.elapsed() < RETRY
                    && !self.awaits_facts;
                if !self.is_behind && (is_current || started < self.rested_at) {
                    return false;
                }
            }
            None => self.forms.clear(),
        }
        self.gather_forms(snapshot, owners);
        self.evaluate(policies, facts, owners, slots);
        let evaluated_at = Instant::now();
        self.count(slots);
        self.basis =
            Some(CountBasis { version, policies: policies.clone(), snapshot: snapshot.clone() });
        (self.counted_at, self.rested_at) =
            (started, Instant::now() + evaluated_at.elapsed() * REST_FACTOR);
        true
    }

    fn gather_forms(&mut self, snapshot: &ClusterSnapshot, owners: &OwnerCache) {
        let pods = self.watch.cache.read();
        let evaluated = pods.values().filter_map(|pod| pod.evaluated.as_ref());
        let forms: Vec<_> = evaluated.map(|pod| pod.form.clone()).collect();
        drop(pods);
        let mut earlier = std::mem::take(&mut self.forms);
        for form in forms {
            let Some(namespace) = snapshot.namespaces.get(form.namespace()) else { continue };
            self.forms.entry(form).or_insert_with_key(|form| {
                let chain = owners.cached_chain(form.controller());
                let holds = |known: &EvaluatedForm| {
                    Arc::ptr_eq(&known.namespace, namespace)
                        && known.owners_hash == owners_hash(&chain)
                };
                let known = earlier.remove(form).filter(holds);
                known.unwrap_or_else(|| EvaluatedForm::new(form, namespace.clone(), &chain))
            });
        }
    }

    fn evaluate(
        &mut self,
        policies: &PolicySet,
        facts: &PassFacts,
        owners: &OwnerCache,
        slots: &[Slot],
    ) {
        // Most Pods inherit all their edits.
        if policies.on_pods(true).next().is_none() {
            let is_spared = |form: &&mut EvaluatedForm| {
                form.inherits && form.workload.as_ref().is_some_and(|key| key.kind() != "Job")
            };
            let none = self.results.share([].into());
            self.forms
                .values_mut()
                .filter(is_spared)
                .for_each(|form| form.syncs = Some(none.clone()));
        }
        let evaluate = |(form, evaluated): (&Arc<PodForm>, &mut EvaluatedForm)| {
            let chain = owners.cached_chain(form.controller());
            let context = EvalContext {
                namespace: evaluated.namespace.clone(),
                cluster: facts.cluster.clone(),
                owner_metadata: chain.workload_metadata(),
                owners: chain.owners,
                facts: facts.source.clone(),
            };
            let pod = self.watch.forms.admitted(form);
            match facts.attempt(|| pod_sync::of_pod(policies, &pod, &context, chain.inherits)) {
                Ok(syncs) => {
                    evaluated.syncs = Some(self.results.share(syncs.into()));
                    (evaluated.at, evaluated.missed) = (Instant::now(), Vec::new());
                }
                Err(missed) => evaluated.missed = missed,
            }
        };
        let mut outdated: Vec<_> = self
            .forms
            .iter_mut()
            .filter(|(_, form)| form.syncs.is_none() && !facts.awaits(&form.missed))
            .collect();
        outdated.sort_by_cached_key(|(_, form)| {
            !slots.iter().any(|(key, _)| form.workload.as_ref() == Some(key))
        });
        for_one_slice(outdated, evaluate);
        let mut left = self.forms.values().filter(|form| form.syncs.is_none()).peekable();
        self.is_behind = left.peek().is_some();
        self.is_behind_on_foreign = left.any(|form| !form.inherits);
        let failed = self
            .forms
            .iter_mut()
            .filter(|(_, form)| form.is_unsettled() && !facts.awaits(&form.missed));
        self.retries.run(failed.map(|entry| (entry.1.at, entry)), evaluate);
        self.awaits_facts = self.forms.values().any(|form| !form.missed.is_empty());
    }

    /// A Pod that has come since the evaluation is left for the next count, and until then is missed.
    fn count(&mut self, slots: &[Slot]) {
        let with_slot: HashSet<_> = slots.iter().map(|(key, _)| *key).collect();
        let mut summaries =
            HashMap::<WorkloadKey, WorkloadPods>::with_capacity(self.summaries.len());
        (self.summaries, self.counts) = Default::default();
        for (key, pod) in self.watch.cache.read().iter() {
            let Some(pod) = &pod.evaluated else { continue };
            let Some(EvaluatedForm { workload, syncs, .. }) = self.forms.get(&pod.form) else {
                continue;
            };
            for (id, sync) in syncs.as_deref().unwrap_or_default() {
                let counts = self.counts.entry(*id).or_default();
                counts.matched += usize::from(sync.state.is_matched());
                counts.up_to_date += usize::from(sync.state == SyncState::UpToDate);
            }
            let (namespace, name) = key.split_once('/').unwrap_or_default();
            let workload =
                workload.clone().unwrap_or_else(|| WorkloadKey::new("Pod", namespace, name));
            let has_slot = with_slot.contains(&workload);
            summaries.entry(workload).or_default().add(name, &pod.state, syncs.as_ref(), has_slot);
        }
        self.summaries = summaries.into_iter().map(|(key, pods)| (key, pods.into())).collect();
    }
}
