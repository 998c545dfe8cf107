//! One workload's states, and which of them a change outdates.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::cached_workload::CachedWorkload;
use super::pass_facts::PassFacts;
use crate::engine::rollout::dependencies::{ClassDependencies, FactsChange};
use crate::engine::rollout::sync_state::{PolicySync, PolicySyncs, SyncState, UNRELATED};
use crate::engine::rollout::{EditRoute, JobEnding, WorkloadState};
use crate::engine::write::Record;
use crate::model::types::Namespace;
use crate::plugin::PolicyKind;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicyId, PolicySet, labels_of};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::FactName;
use crate::snapshot::pods::stable_hash;
use crate::workload::health::{ArgoStatus, Health};
use crate::workload::ownership::stated_owners;
use crate::workload::{EvalContext, ObjectView, kinds};

/// What tells, without the workload's text, which policies can have to do with it.
#[derive(Default)]
struct MatchFacts {
    name: String,
    /// Those that its templates have, and those that they have with some of the recorded edits undone.
    labels: Vec<(String, String)>,
    /// The policies that have edits on record.
    recorded: Vec<String>,
    /// Where its templates are hangs on the policies.
    is_custom: bool,
}

/// How a set of policies relates to the one before it.
pub struct PolicyChange {
    /// For each earlier id, the one that the same revision has now.
    moved: Vec<Option<PolicyId>>,
    is_new: Vec<bool>,
}

pub struct TrackedWorkload {
    pub cached: CachedWorkload,
    pub referrers: Vec<ArgoStatus>,
    pub last_job: Option<JobEnding>,
    pub namespace: Arc<Namespace>,
    pub epoch: u64,
    /// Going by its template alone.
    pub syncs: PolicySyncs,
    /// The policies that it has yet to be evaluated for.
    pub outdated: Vec<PolicyId>,
    /// Whether the rollout has yet to be told of a change.
    pub is_changed: bool,
    /// What its last evaluation lacked.
    pub missed: Vec<FactName>,
    facts: MatchFacts,
    /// Of the policies that can have to do with it.
    candidates_hash: u64,
    classes: ClassDependencies,
    evaluated_at: Instant,
}

impl MatchFacts {
    fn of(text: &str, policies: &PolicySet) -> Self {
        let object: Value = serde_json::from_str(text).unwrap_or_default();
        let view = ObjectView::of(&object);
        let mut facts = Self {
            name: stated_owners(&object)
                .pop()
                .map_or_else(|| view.name().to_owned(), |owner| owner.name),
            is_custom: kinds::built_in(view.api_version, view.kind).is_none(),
            ..Self::default()
        };
        for template in
            view.template_paths(policies.kinds()).iter().filter_map(|path| path.get(&object))
        {
            facts.labels.extend(
                labels_of(template).map(|(name, value)| (name.to_owned(), value.to_owned())),
            );
        }
        for entry in Record::all_edits(&object) {
            if let (Some("labels"), Some(name)) = (entry.path.key_at(1), entry.path.key_at(2)) {
                let values = [entry.change.old(), entry.change.written()].into_iter().flatten();
                facts.labels.extend(
                    values.filter_map(|value| Some((name.to_owned(), value.as_str()?.to_owned()))),
                );
            }
            if !facts.recorded.contains(&entry.policy) {
                facts.recorded.push(entry.policy);
            }
        }
        facts
    }
}

impl PolicyChange {
    pub fn between(old: &PolicySet, new: &PolicySet) -> Self {
        let find = |policy: &Policy, set: &PolicySet| {
            set.id_of(&policy.name).filter(|id| set.at(*id).revision == policy.revision)
        };
        Self {
            moved: old.of(PolicyKind::Pod).map(|policy| find(policy, new)).collect(),
            is_new: new.of(PolicyKind::Pod).map(|policy| find(policy, old).is_none()).collect(),
        }
    }
}

impl TrackedWorkload {
    pub fn new(cached: CachedWorkload, namespace: Arc<Namespace>, policies: &PolicySet) -> Self {
        let mut tracked = Self {
            cached,
            namespace,
            referrers: Vec::new(),
            last_job: None,
            epoch: 0,
            syncs: PolicySyncs::default(),
            outdated: Vec::new(),
            is_changed: true,
            missed: Vec::new(),
            facts: MatchFacts::default(),
            candidates_hash: 0,
            classes: ClassDependencies::default(),
            evaluated_at: Instant::now(),
        };
        tracked.outdate_all(policies);
        tracked
    }

    /// The workload as far as it is cached, with its context.
    pub fn object(&self, pass: &PassFacts) -> (Value, EvalContext) {
        let object = serde_json::from_str(&self.cached.text).unwrap_or_default();
        let (cluster, facts) = (pass.cluster.clone(), pass.source.clone());
        let (namespace, owners) = (self.namespace.clone(), stated_owners(&object));
        (object, EvalContext { namespace, cluster, owners, owner_metadata: None, facts })
    }

    /// The policies that can have to do with it, and whether those differ from the last time.
    fn candidates(&mut self, policies: &PolicySet) -> (Vec<PolicyId>, bool) {
        let MatchFacts { name, labels, recorded, .. } = &self.facts;
        let labels = labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut ids = policies.candidates(&self.namespace, name, labels);
        ids.extend(recorded.iter().filter_map(|name| policies.id_of(name)));
        ids.sort_unstable();
        ids.dedup();
        let hash = ids
            .iter()
            .map(|id| policies.at(*id))
            .fold(0, |hash, policy| stable_hash((hash, &policy.name, &policy.revision)));
        (ids, std::mem::replace(&mut self.candidates_hash, hash) != hash)
    }

    fn outdate_all(&mut self, policies: &PolicySet) {
        (self.syncs, self.outdated, self.classes) = Default::default();
        self.is_changed = true;
        if !self.is_foreign() {
            self.facts = MatchFacts::of(&self.cached.text, policies);
            self.outdated = self.candidates(policies).0;
        }
    }

    pub fn follow_object(
        &mut self,
        cached: &CachedWorkload,
        namespace: &Arc<Namespace>,
        policies: &PolicySet,
    ) {
        let is_relabelled = !Arc::ptr_eq(&self.namespace, namespace)
            || (policies.kinds().reads.workload_metadata
                && self.cached.metadata_hash != cached.metadata_hash);
        if is_relabelled || self.cached != *cached {
            let is_rewritten = self.cached.text != cached.text;
            (self.cached, self.namespace, self.is_changed) =
                (cached.clone(), namespace.clone(), true);
            self.epoch += u64::from(is_relabelled);
            if is_relabelled || is_rewritten {
                self.outdate_all(policies);
            }
        }
    }

    pub fn follow_facts(&mut self, change: &FactsChange, policies: &PolicySet) {
        if change.affects(&self.cached.text, &self.classes) {
            self.outdate_all(policies);
        }
    }

    pub fn follow_policies(&mut self, change: &PolicyChange, policies: &PolicySet) {
        self.is_changed = true;
        if self.is_foreign() {
            return;
        } else if self.facts.is_custom {
            self.facts = MatchFacts::of(&self.cached.text, policies);
        }
        self.syncs.relocate(|id| change.moved[id]);
        let (candidates, has_others) = self.candidates(policies);
        // What a step comes to hangs on the other policies, which may take over an edit or follow from it. One
        // that changes a label may bring any of them in.
        let pending = self.syncs.iter().filter(|(id, sync)| {
            let is_open = sync.state.is_pending()
                || matches!(sync.state, SyncState::Failed(Reason::Denied, _));
            is_open && (has_others || policies.at(*id).may_edit_labels())
        });
        let mut outdated: Vec<_> =
            self.outdated.iter().filter_map(|id| change.moved[*id]).collect();
        outdated.extend(
            candidates.into_iter().filter(|id| change.is_new[*id]).chain(pending.map(|(id, _)| id)),
        );
        outdated.sort_unstable();
        outdated.dedup();
        self.outdated = outdated;
    }

    /// `object` is the workload's [own](Self::object). If that lacks a fact, all stays as it was.
    pub fn evaluate(
        &mut self,
        id: PolicyId,
        policies: &PolicySet,
        (object, context): &(Value, EvalContext),
        pass: &PassFacts,
    ) {
        let (policy, view) = (policies.at(id), ObjectView::of(object));
        let state = pass.attempt(|| match policy.follows(view.api_version, view.kind) {
            true => PolicySync::of(policies, policy, object, context, &mut self.classes),
            false => UNRELATED.clone(),
        });
        let Ok(state) = state.map_err(|missed| self.missed = missed) else { return };
        self.missed = Vec::new();
        self.syncs.set(id, state);
        self.outdated.retain(|other| *other != id);
        (self.is_changed, self.evaluated_at) = (true, Instant::now());
    }

    /// The policies whose result may change by itself: a plugin has failed, or a fact is not on record yet.
    pub fn unsettled(&self) -> impl Iterator<Item = PolicyId> {
        self.syncs.iter().filter(|(_, sync)| sync.is_unsettled()).map(|(id, _)| id)
    }

    /// Only its Pods then concern podloom.
    fn is_foreign(&self) -> bool {
        self.cached.facts.reach == EditRoute::Pods
    }

    /// Going by the object alone.
    pub fn state(&self, snapshot: &ClusterSnapshot) -> WorkloadState {
        let CachedWorkload { facts, health, .. } = &self.cached;
        let of_referrers =
            self.referrers.iter().map(|status| Health::of_argo_rollout(status, facts.generation));
        WorkloadState {
            priority: snapshot.priority(&facts.priority_class).value,
            syncs: self.syncs.clone(),
            outdated: self.outdated.clone(),
            epoch: self.epoch,
            last_job: self.last_job.clone(),
            ..WorkloadState::new(facts.clone(), of_referrers.fold(health.clone(), Health::worse))
        }
    }

    pub fn last_evaluated(&self) -> Instant {
        self.evaluated_at
    }
}
