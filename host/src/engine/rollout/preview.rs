//! What the controller would do with the workloads of a plan: in which order, which on trial, and which not at all.
//! It asks the controller's own rollouts, as each workload's turn comes.

use std::collections::HashMap;

use jiff::Timestamp;
use rayon::prelude::*;
use serde_json::Value;

use super::dependencies::ClassDependencies;
use super::memory::{Readiness, RolloutMemory};
use super::pod_sync;
use super::pods::WorkloadPods;
use super::policy_rollout::{PolicyRollout, StoredRollout};
use super::schedule::rank;
use super::sync_state::{PolicySync, SyncState, UNRELATED};
use super::workload_state::{WorkloadFacts, WorkloadState};
use crate::engine::assess::{Hold, PlannedStep, StoredWorkload, WorkloadId};
use crate::model::types::Owner;
use crate::policy::rollout_status::RolloutStatus;
use crate::policy::status::PolicyStatus;
use crate::policy::{Policy, PolicyId, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::health::{ArgoStatus, Health};
use crate::workload::{EvalContext, ObjectView, WorkloadKey};

pub struct RolloutPreview<'a> {
    policies: &'a PolicySet,
    rollouts: Vec<PolicyRollout<'a>>,
    /// Those that some rollout follows.
    workloads: HashMap<WorkloadId, (&'a WorkloadKey, WorkloadState)>,
}

pub struct QueuedWorkload<'a> {
    pub id: WorkloadId,
    pub stored: &'a StoredWorkload,
    /// The policies under which only an upgrade of podloom has put it out of line.
    pub deferred: Vec<PolicyId>,
}

impl<'a> RolloutPreview<'a> {
    /// `paced` are the policies to roll out, each with its stored status. A halt is taken to have ended.
    pub fn new(
        policies: &'a PolicySet,
        paced: impl Iterator<Item = (PolicyId, &'a PolicyStatus)>,
    ) -> Self {
        let rollout = |(id, status)| {
            let (policy, now) = (policies.at(id), Timestamp::UNIX_EPOCH);
            let stored =
                StoredRollout { metadata: &Value::Null, status, readiness: Readiness::Ready };
            let memory = RolloutMemory::recall(None, policy, status, true, now);
            let mut rollout = PolicyRollout::new(policy, id, stored, memory, now);
            rollout.is_halted = false;
            if rollout.state.revision != policy.revision {
                let revision = policy.revision.clone();
                rollout.state = RolloutStatus { revision, ..rollout.state };
                rollout.begin_trial();
            }
            rollout
        };
        Self { policies, rollouts: paced.map(rollout).collect(), workloads: HashMap::new() }
    }

    /// The workloads in the controller's order, and then those that it does not follow.
    pub fn queue(
        &mut self,
        workloads: &'a [StoredWorkload],
        referrers: &HashMap<String, Vec<ArgoStatus>>,
        snapshot: &ClusterSnapshot,
    ) -> Vec<QueuedWorkload<'a>> {
        let state_of = |stored: &StoredWorkload| {
            let referrers = referrers.get(stored.key.as_str()).map_or(&[][..], Vec::as_slice);
            self.state_of(stored, referrers, snapshot)
        };
        let states: Vec<_> = workloads.par_iter().map(state_of).collect();
        let mut ranked = Vec::with_capacity(workloads.len());
        for ((id, stored), state) in WorkloadId::with_each(workloads).zip(states) {
            let (key, rollouts) = (&stored.key, self.rollouts.iter());
            let is_in_flight = rollouts.clone().any(|rollout| rollout.holds_room(key));
            let rank = state.as_ref().map(|state| {
                let pending = rollouts.clone().filter(|rollout| rollout.is_pending(key, state));
                rank(&pending.collect::<Vec<_>>(), key, state, is_in_flight)
            });
            let is_deferred = |rollout: &&PolicyRollout| {
                state.as_ref().is_some_and(|state| rollout.is_deferred(key, state))
            };
            let deferred = rollouts.filter(is_deferred).map(|rollout| rollout.id).collect();
            ranked.push(((rank.is_none(), rank, key), QueuedWorkload { id, stored, deferred }));
            self.workloads.extend(state.map(|state| (id, (key, state))));
        }
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        ranked.into_iter().map(|(_, queued)| queued).collect()
    }

    /// A policy is evaluated here only where the result can move the workload in the order.
    fn state_of(
        &self,
        stored: &StoredWorkload,
        referrers: &[ArgoStatus],
        snapshot: &ClusterSnapshot,
    ) -> Option<WorkloadState> {
        let follows =
            |one: &&PolicyRollout| one.policy.follows(&stored.api_version, stored.key.kind());
        let rollouts = self.rollouts.iter().filter(follows);
        rollouts.clone().next()?;
        let object = stored.object();
        let facts = WorkloadFacts::of(&object, stored.rollout.as_deref());
        // In a file, a Rollout need not have a status.
        let of_referrers = referrers.iter().map(|status| match snapshot.usage.is_listed {
            true => Health::of_argo_rollout(status, stored.generation),
            false => Health::Settled,
        });
        let mut state = WorkloadState {
            priority: snapshot.priority(&facts.priority_class).value,
            ..WorkloadState::new(facts, of_referrers.fold(stored.health.clone(), Health::worse))
        };
        for PolicyRollout { policy, id, state: status, canaries, .. } in rollouts {
            if state.illness().is_some()
                || policy.spec.rollout.canary_selector.is_some()
                || !status.deferred.0.is_empty()
                || status.try_first.iter().chain(canaries).any(|key| *key == stored.key)
            {
                let context = snapshot.context(ObjectView::of(&object), "default");
                state.syncs.set(*id, self.sync(policy, &object, context));
            }
        }
        Some(state)
    }

    /// A plan keeps no Pod whole, so a policy on Pods is asked about one that has none of its edits yet.
    fn sync(&self, policy: &Policy, object: &Value, mut context: EvalContext) -> PolicySync {
        let (policies, view) = (self.policies, ObjectView::of(object));
        let sync =
            PolicySync::of(policies, policy, object, &context, &mut ClassDependencies::default());
        let templates =
            view.templates(policies.kinds(), &context).ok().flatten().unwrap_or_default();
        let pod = templates.first().and_then(|template| template.path.get(object));
        let Some(pod) = pod.filter(|_| !policy.edits_templates()) else { return sync };
        let (api_version, kind, name) =
            (view.api_version.into(), view.kind.into(), view.name().into());
        context.owners = vec![Owner { api_version, kind, name }];
        let mut of_pod = pod_sync::of_pod(policies, pod, &context, true).into_iter();
        match of_pod.find(|(id, _)| policies.at(*id).name == policy.name) {
            Some((_, found)) => PolicySync { is_selected: sync.is_selected, ..found },
            None => sync,
        }
    }

    /// Which policy's gate would be closed to the step when its turn comes, and why.
    pub fn hold(
        &mut self,
        id: WorkloadId,
        step: &PlannedStep,
        findings: &[Hold],
    ) -> Option<(&'a Policy, Hold)> {
        let (key, workload) = self.workloads.get_mut(&id)?;
        workload.pods = step.protected.as_ref().map(|pod| {
            let (ready, protected) = (workload.facts.replicas, Some(pod.clone()));
            WorkloadPods { live: ready, ready, protected, ..Default::default() }.into()
        });
        for id in &step.policies {
            if !workload.syncs[*id].state.is_pending() {
                let (matched, change) = (true, "".into());
                let state = match step.evicts {
                    true => SyncState::PodsOutOfLine { matched, evicts: true, change },
                    false => SyncState::Pending { matched, changes_template: true, change },
                };
                workload.syncs.set(*id, PolicySync { state, wanted: None, ..UNRELATED.clone() });
            }
        }
        let mut due = self.rollouts.iter().filter(|rollout| step.policies.contains(&rollout.id));
        due.find_map(|rollout| {
            let all = [&rollout.plain_findings(key, workload), findings].concat();
            Some((rollout.policy, rollout.first_hold(key, workload, &all)?))
        })
    }

    /// Takes a step that nothing [holds](Self::hold), and says whether its workload is on trial.
    pub fn start(&mut self, id: WorkloadId, step: &PlannedStep) -> bool {
        let Some((key, workload)) = self.workloads.get(&id) else { return false };
        let mut is_on_trial = false;
        for rollout in self.rollouts.iter_mut().filter(|one| step.policies.contains(&one.id)) {
            if rollout.has_trial_seat_for(workload) && !rollout.state.on_trial.contains(key) {
                rollout.state.on_trial.push(WorkloadKey::clone(key));
            }
            is_on_trial |= rollout.is_soaking_due() && rollout.state.on_trial.contains(key);
        }
        is_on_trial
    }
}
