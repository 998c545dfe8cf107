//! One policy's rollout during one pass of the controller: at first as it is stored, and in the end as it is to be.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::memory::{Readiness, RolloutMemory};
use super::pods::AlikePods;
use super::sync_state::{PolicySync, SyncState};
use super::workload_state::{EditRoute, WorkloadState};
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase, RolloutStatus};
use crate::policy::status::PolicyStatus;
use crate::policy::{Policy, PolicyId};
use crate::workload::WorkloadKey;

#[derive(Clone, Copy)]
pub struct StoredRollout<'a> {
    /// The policy's metadata.
    pub metadata: &'a Value,
    pub status: &'a PolicyStatus,
    pub readiness: Readiness,
}

pub struct PolicyRollout<'a> {
    pub policy: &'a Policy,
    pub id: PolicyId,
    pub stored: StoredRollout<'a>,
    pub memory: RolloutMemory,
    /// The Pods that it edits, or a custom kind that it follows, are still being listed.
    pub awaits_listing: bool,
    /// Some workloads have yet to be evaluated for it. Its slots are followed, and its counts wait.
    pub is_counting: bool,
    pub slots: BTreeMap<WorkloadKey, InFlight>,
    /// The workloads that it is not unrelated to.
    pub related: Vec<(&'a WorkloadKey, &'a WorkloadState)>,
    pub(super) state: RolloutStatus,
    /// The workloads that were started before the approval. They outlast a change of the policy, or each change
    /// would let as many more through.
    pub(super) canaries: Vec<WorkloadKey>,
    pub(super) is_halted: bool,
    /// The workloads with a slot whose trouble, if they have any, is another policy's doing.
    pub(super) excused: BTreeSet<WorkloadKey>,
    pub(super) closed_until: Option<Timestamp>,
    /// It has room of its own, and the cluster has none.
    pub(super) awaits_cluster: bool,
    /// A workload is next in line for the trial, so no later one may join.
    pub(super) has_next_on_trial: bool,
    /// Some workload waits for edits, and not only for an undo.
    pub(super) has_edits_to_try: bool,
    pub(super) now: Timestamp,
}

impl StoredRollout<'_> {
    /// Whether its status is about an earlier generation.
    pub fn is_respecified(&self) -> bool {
        self.metadata["generation"] != self.status.observed_generation
    }

    pub(super) fn annotation(&self, name: &str) -> &str {
        self.metadata["annotations"][name].as_str().unwrap_or("")
    }
}

impl<'a> PolicyRollout<'a> {
    pub fn new(
        policy: &'a Policy,
        id: PolicyId,
        stored: StoredRollout<'a>,
        memory: RolloutMemory,
        now: Timestamp,
    ) -> Self {
        let slots = stored.status.in_flight.iter().chain(&stored.status.watched);
        Self {
            policy,
            id,
            stored,
            memory,
            awaits_listing: false,
            is_counting: false,
            slots: slots.map(|slot| (slot.workload.clone(), slot.clone())).collect(),
            related: Vec::new(),
            state: RolloutStatus::carried(stored.status.rollout.as_ref(), stored.is_respecified())
                .unwrap_or_default(),
            canaries: stored.status.canaries.clone(),
            is_halted: stored.status.is_halted(),
            excused: BTreeSet::new(),
            closed_until: policy.closed_until(now),
            awaits_cluster: false,
            has_next_on_trial: false,
            has_edits_to_try: false,
            now,
        }
    }

    pub fn sync<'w>(&self, workload: &'w WorkloadState) -> &'w PolicySync {
        &workload.syncs[self.id]
    }

    /// Whether its edits are in the workload's Pods, and not in the template.
    pub(super) fn edits_pods(&self, workload: &WorkloadState) -> bool {
        let edits_template =
            self.policy.edits_templates() && workload.facts.reach == EditRoute::Template;
        !(edits_template || matches!(self.sync(workload).state, SyncState::Pending { .. }))
    }

    pub(super) fn groups<'w>(&self, workload: &'w WorkloadState) -> &'w [AlikePods] {
        workload.pods.as_ref().map_or(&[], |pods| &pods.groups)
    }

    /// How its template stands with the policy, or else each group of its Pods.
    fn syncs<'w>(&self, workload: &'w WorkloadState) -> Vec<&'w PolicySync> {
        match self.edits_pods(workload) {
            true => self.groups(workload).iter().map(|group| group.sync(self.id)).collect(),
            false => vec![self.sync(workload)],
        }
    }

    /// Whether its template has these edits, or one of its Pods does.
    pub(super) fn has(&self, workload: &WorkloadState, edits: EditsDigest) -> bool {
        self.syncs(workload).iter().any(|sync| sync.has == edits)
    }

    /// Whether the policy would give it these edits now. `None` where that cannot be told.
    pub(super) fn wants(&self, workload: &WorkloadState, edits: EditsDigest) -> Option<bool> {
        self.syncs(workload)
            .iter()
            .filter_map(|sync| sync.wanted)
            .map(|wanted| wanted == edits)
            .max()
    }

    pub(super) fn knows(&self, workload: &WorkloadState) -> bool {
        !(workload.outdated.contains(&self.id)
            || (self.edits_pods(workload) && workload.has_outdated_pods()))
    }

    /// Whether only an upgrade of podloom, or for Pods a fact that changes by itself, has put it out of line.
    pub(super) fn is_deferred(&self, key: &WorkloadKey, workload: &WorkloadState) -> bool {
        self.sync(workload).wanted.is_some_and(|wanted| self.state.deferred.contains(key, wanted))
    }

    /// Whether the controller has a step to take, were the policy Paced.
    pub(super) fn is_pending(&self, key: &WorkloadKey, workload: &WorkloadState) -> bool {
        self.sync(workload).state.is_pending() && !self.is_deferred(key, workload)
    }

    pub fn may_have_pending(&self) -> bool {
        self.is_counting
            || self.related.iter().any(|(key, workload)| self.is_pending(key, workload))
    }

    /// Whether the next pass may have something to do although nothing changes.
    pub fn is_at_rest(&self) -> bool {
        let is_under_way = self.policy.is_paced() && self.may_have_pending();
        !is_under_way && self.slots.values().all(|slot| slot.phase == Phase::Watching)
    }

    /// Whether it edits this workload's Pods without evicting them, and wants to know if they would not fit.
    pub(super) fn checks_pods(&self, workload: &WorkloadState) -> bool {
        let Policy { spec, retiring, .. } = self.policy;
        spec.rollout.check_fit
            && !(self.policy.edits_templates() || self.policy.audits() || *retiring)
            && workload.facts.reach != EditRoute::Never
            && matches!(
                self.sync(workload).state,
                SyncState::UpToDate | SyncState::PodsOutOfLine { evicts: false, matched: true, .. }
            )
    }
}
