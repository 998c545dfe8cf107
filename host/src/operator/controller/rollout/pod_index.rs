//! Which running Pods have the edits of the policies with `target: Pods`. Pods are watched only while there
//! is such a policy, and the replicas of a workload are evaluated once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::evaluator::Slot;
use super::slices::{RETRY, Retries, for_one_slice};
use crate::cluster::{Cluster, OwnerCache, PodWatch};
use crate::engine::rollout::PodState;
use crate::engine::rollout::dependencies::FactsChange;
use crate::engine::rollout::pod_sync::{self, PodSync};
use crate::model::types::Namespace;
use crate::operator::installation::Installation;
use crate::plugin::PolicyKind;
use crate::policy::status::PodCounts;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::stable_hash;
use crate::support::interner::Interner;
use crate::workload::ownership::{OwnerChain, Ownership, is_built_in};
use crate::workload::pod_form::PodForm;
use crate::workload::{EvalContext, ObjectView, workload_key};

/// Pods are counted again only after this many times the time that the last count took.
const REST_FACTOR: u32 = 5;

/// By the policy's place.
type PodSyncs = [(usize, PodSync)];

struct EvaluatedForm {
    namespace: Arc<Namespace>,
    owners_hash: u64,
    /// The key of the highest built-in workload above it.
    workload: Option<Arc<str>>,
    /// Absent until it has been evaluated.
    syncs: Option<Arc<PodSyncs>>,
    at: Instant,
}

/// One workload's live Pods.
#[derive(Default)]
pub struct PodSummary {
    pub live: usize,
    pub ready: usize,
    /// Some have yet to be evaluated.
    pub is_outdated: bool,
    /// For each policy, how the Pod stands that is furthest from it.
    pub worst: Box<PodSyncs>,
    pub to_evict: Option<Arc<BTreeMap<usize, Vec<PodState>>>>,
}

/// What the results were worked out from: the versions of the Pods and of their owners, and the rest.
type CountBasis = ((u64, u64), Arc<PolicySet>, Arc<ClusterSnapshot>);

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
    retries: Retries,
    /// By the workload's key.
    pub summaries: HashMap<Arc<str>, PodSummary>,
    /// By the policy's place.
    pub counts: BTreeMap<usize, PodCounts>,
}

/// Of what an evaluation reads.
fn owners_hash(chain: &OwnerChain) -> u64 {
    let owners = chain.owners.iter().map(|owner| (&owner.api_version, &owner.kind, &owner.name));
    stable_hash((owners.collect::<Vec<_>>(), chain.inherits, &chain.metadata))
}

impl EvaluatedForm {
    fn new(form: &PodForm, namespace: Arc<Namespace>, chain: &OwnerChain) -> Self {
        let highest = chain.owners.iter().rfind(|owner| is_built_in(owner));
        let workload =
            highest.map(|owner| workload_key(&owner.kind, form.namespace(), &owner.name).into());
        Self {
            namespace,
            owners_hash: owners_hash(chain),
            workload,
            syncs: None,
            at: Instant::now(),
        }
    }

    fn has_failed(&self) -> bool {
        self.syncs
            .as_deref()
            .unwrap_or_default()
            .iter()
            .any(|(_, sync)| matches!(sync, PodSync::Refused { is_denial: false, .. }))
    }
}

fn distance(sync: &PodSync) -> u8 {
    match sync {
        PodSync::UpToDate => 0,
        PodSync::OutOfLine { .. } => 1,
        PodSync::Refused { .. } => 2,
    }
}

impl PodSummary {
    fn note(&mut self, place: usize, sync: &PodSync) {
        match self.worst.iter_mut().find(|(other, _)| *other == place) {
            Some((_, worst)) if distance(sync) > distance(worst) => *worst = sync.clone(),
            Some(_) => {}
            None => self.worst = [&*self.worst, &[(place, sync.clone())]].concat().into(),
        }
    }

    /// The unready ones go first.
    fn add_to_evict(&mut self, place: usize, pod: PodState) {
        let list = Arc::make_mut(self.to_evict.get_or_insert_default()).entry(place).or_default();
        let at =
            if pod.is_ready { list.len() } else { list.partition_point(|other| !other.is_ready) };
        list.insert(at, pod);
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
            retries: Retries::default(),
            summaries: HashMap::new(),
            counts: BTreeMap::new(),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.basis.is_some()
    }

    /// Whether some Pods have yet to be evaluated.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Says whether it has counted anew. The Pods of `slots` are evaluated first.
    pub fn refresh(
        &mut self,
        (policies, snapshot): (&Arc<PolicySet>, &Arc<ClusterSnapshot>),
        owners: &OwnerCache,
        slots: &[Slot],
    ) -> bool {
        let started = Instant::now();
        let revisions = |set: &PolicySet| {
            set.of(PolicyKind::Pod).map(|policy| policy.revision.clone()).collect::<Vec<_>>()
        };
        let basis = self.basis.as_ref().filter(|(_, earlier, known)| {
            (Arc::ptr_eq(earlier, policies) || revisions(earlier) == revisions(policies))
                && FactsChange::between(&known.facts, &snapshot.facts).is_none()
        });
        let is_forbidden = self.watch.cache.is_forbidden();
        if !std::mem::replace(&mut self.was_forbidden, is_forbidden) && is_forbidden {
            tracing::warn!(
                "Pods may not be listed, so those with a policy's edits are not counted"
            );
        }
        let versions = self.watch.cache.synced_version().zip(owners.version());
        let Some(versions) = versions.filter(|_| !is_forbidden) else { return false };
        match basis {
            Some((counted, _, known)) => {
                let is_current = *counted == versions
                    && Arc::ptr_eq(&known.namespaces, &snapshot.namespaces)
                    && self.counted_at.elapsed() < RETRY;
                if !self.is_behind && (is_current || started < self.rested_at) {
                    return false;
                }
            }
            None => self.forms.clear(),
        }
        self.gather_forms(snapshot, owners);
        self.evaluate(policies, snapshot, owners, slots);
        let evaluated_at = Instant::now();
        self.count(&policies.of(PolicyKind::Pod).collect::<Vec<_>>());
        self.basis = Some((versions, policies.clone(), snapshot.clone()));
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
        snapshot: &ClusterSnapshot,
        owners: &OwnerCache,
        slots: &[Slot],
    ) {
        let evaluate = |(form, evaluated): (&Arc<PodForm>, &mut EvaluatedForm)| {
            let chain = owners.cached_chain(form.controller());
            let context = EvalContext {
                namespace: evaluated.namespace.clone(),
                cluster: snapshot.facts.clone(),
                owner_metadata: chain.workload_metadata(),
                owners: chain.owners,
            };
            let pod = self.watch.forms.admitted(form);
            let syncs = pod_sync::of_pod(policies, &pod, &context, chain.inherits);
            (evaluated.syncs, evaluated.at) =
                (Some(self.results.share(syncs.into())), Instant::now());
        };
        let mut outdated: Vec<_> =
            self.forms.iter_mut().filter(|(_, form)| form.syncs.is_none()).collect();
        outdated.sort_by_cached_key(|(_, form)| {
            !slots.iter().any(|(key, _)| form.workload.as_deref() == Some(key))
        });
        for_one_slice(outdated, evaluate);
        self.is_behind = self.forms.values().any(|form| form.syncs.is_none());
        let failed = self.forms.iter_mut().filter(|(_, form)| form.has_failed());
        self.retries.run(failed.map(|entry| (entry.1.at, entry)), evaluate);
    }

    /// A Pod that has come since the evaluation is left for the next count, and until then is missed.
    fn count(&mut self, policies: &[&Policy]) {
        (self.summaries, self.counts) = Default::default();
        for (key, pod) in self.watch.cache.read().iter() {
            let Some(pod) = &pod.evaluated else { continue };
            let Some(EvaluatedForm { workload, syncs, .. }) = self.forms.get(&pod.form) else {
                continue;
            };
            let (is_outdated, syncs) = (syncs.is_none(), syncs.as_deref().unwrap_or_default());
            for (place, sync) in syncs {
                let counts = self.counts.entry(*place).or_default();
                counts.matched +=
                    usize::from(!matches!(sync, PodSync::OutOfLine { matched: false, .. }));
                counts.up_to_date += usize::from(*sync == PodSync::UpToDate);
            }
            let Some(workload) = workload else { continue };
            let summary = self.summaries.entry(workload.clone()).or_default();
            summary.is_outdated |= is_outdated;
            summary.live += 1;
            summary.ready += usize::from(pod.is_ready);
            let is_of_job = || pod.form.controller().is_some_and(|(owner, _)| owner.kind == "Job");
            for (place, sync) in syncs {
                summary.note(*place, sync);
                if matches!(sync, PodSync::OutOfLine { .. })
                    && policies[*place].evicts()
                    && !is_of_job()
                {
                    let name = key.split_once('/').map_or("", |(_, name)| name).to_owned();
                    let pod = PodState { name, uid: pod.uid.to_string(), is_ready: pod.is_ready };
                    summary.add_to_evict(*place, pod);
                }
            }
        }
    }
}
