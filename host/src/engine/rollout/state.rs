//! What pacing works from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::memory::{Readiness, RolloutMemory};
use crate::engine::rollout::sync_state::{SyncState, SyncStates};
use crate::policy::Policy;
use crate::policy::spec::Target;
use crate::policy::status::{InFlight, PolicyStatus};
use crate::workload::health::Health;

#[derive(Clone, Debug)]
pub struct WorkloadState {
    pub health: Health,
    pub sync_states: SyncStates,
    /// The places of the policies that it has yet to be evaluated for. Their states mean nothing.
    pub outdated: Vec<usize>,
    /// Changes when its namespace or its own labels do, which explains a workload that is pending again.
    pub epoch: u64,
    /// Its status names no generation, so right after an edit it may still be about the old template.
    pub has_undated_status: bool,
    /// Only while some policy has `target: Pods`.
    pub pods: Option<WorkloadPods>,
}

/// A workload's Pods that are neither done nor on their way out.
#[derive(Clone, Debug, Default)]
pub struct WorkloadPods {
    pub wanted: usize,
    pub live: usize,
    pub ready: usize,
    /// Some have yet to be evaluated.
    pub is_outdated: bool,
    /// By the place of each policy that evicts: those that are out of line, the unready ones first.
    pub to_evict: Arc<BTreeMap<usize, Vec<PodState>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodState {
    pub name: String,
    pub uid: String,
    pub is_ready: bool,
}

/// By KIND/NAMESPACE/NAME.
pub type Workloads = BTreeMap<String, WorkloadState>;

/// One policy's rollout, during one pass.
pub struct PolicyRollout<'a> {
    pub policy: &'a Policy,
    /// The policy's place in each workload's `sync_states`.
    pub place: usize,
    /// At first as they are stored, and after the pass as they are to be.
    pub slots: Vec<InFlight>,
    /// Whether the stored slots were last looked at under an earlier generation of the policy.
    pub is_respecified: bool,
    pub readiness: Readiness,
    pub memory: RolloutMemory,
    pub steering: Steering,
    /// The Pods that it edits, or a custom kind that it follows, are still being listed.
    pub awaits_listing: bool,
    /// Some workloads have yet to be evaluated for it. Its slots are followed, and its counts wait.
    pub is_counting: bool,
    /// Set by the pass: the workloads that it is not unrelated to.
    pub related: Vec<(&'a String, &'a WorkloadState)>,
    /// Set by the pass: it has room of its own, and the cluster has none.
    pub awaits_cluster: bool,
}

#[derive(Default)]
pub struct Steering {
    /// The workloads that were started before the approval. They outlast a change of the policy, or each
    /// change would let as many more through.
    pub canaries: Vec<String>,
    /// How many there may be, while this revision is not approved.
    pub(super) limit: Option<usize>,
    pub closed_until: Option<Timestamp>,
    pub(super) is_new_revision: bool,
}

impl Steering {
    /// `approved` is the revision that the policy's annotation names.
    pub fn new(
        policy: &Policy,
        old: &PolicyStatus,
        approved: Option<&str>,
        now: Timestamp,
    ) -> Self {
        let canary = policy.spec.rollout.canary.filter(|_| approved != Some(&policy.revision));
        Self {
            canaries: old.canaries.clone(),
            // An outdated CRD drops the revision, and would drop the canaries too.
            limit: canary.map(|count| {
                if old.revision.is_empty() && old.observed_generation > 0 {
                    0
                } else {
                    count as usize
                }
            }),
            closed_until: policy.closed_until(now),
            is_new_revision: old.revision != policy.revision,
        }
    }
}

impl WorkloadState {
    pub(super) fn is_evaluated(&self) -> bool {
        self.outdated.is_empty() && !self.has_outdated_pods()
    }

    fn has_outdated_pods(&self) -> bool {
        self.pods.as_ref().is_some_and(|pods| pods.is_outdated)
    }
}

impl PolicyRollout<'_> {
    pub(super) fn knows(&self, workload: &WorkloadState) -> bool {
        !workload.outdated.contains(&self.place)
            && (self.policy.edits_templates() || !workload.has_outdated_pods())
    }

    /// Whether some workload is pending, or may turn out to be.
    pub fn may_have_pending(&self) -> bool {
        self.is_counting
            || self.related.iter().any(|(_, workload)| self.sync_state(workload).is_pending())
    }

    pub fn sync_state<'w>(&self, workload: &'w WorkloadState) -> &'w SyncState {
        &workload.sync_states[self.place]
    }

    pub fn slot(&self, key: &str) -> Option<&InFlight> {
        self.slots.iter().find(|slot| slot.workload == key)
    }

    /// Whether it edits Pods, and wants to know of those that would not fit.
    pub(super) fn checks_pods(&self) -> bool {
        let Policy { spec, retiring, .. } = self.policy;
        spec.target == Target::Pods
            && spec.rollout.check_fit
            && !(self.policy.audits() || *retiring)
    }

    /// Whether that goes for this workload's Pods.
    pub(super) fn is_watched(&self, workload: &WorkloadState) -> bool {
        self.checks_pods()
            && matches!(
                self.sync_state(workload),
                SyncState::UpToDate { .. }
                    | SyncState::PodsOutOfLine { evicts: false, matched: true, .. }
            )
    }

    pub fn is_halted(&self) -> bool {
        self.slots.iter().any(InFlight::has_failed)
    }

    pub fn has_room(&self) -> bool {
        self.slots.len() < self.policy.spec.rollout.max_in_flight as usize
    }
}
