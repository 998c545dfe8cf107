//! Which of a workload's Pods are to go, and when. They go one at a time.

use std::time::Duration;

use super::pods::ListedPod;
use super::policy_rollout::PolicyRollout;
use super::sync_state::PolicySync;
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase};
use crate::support::time::{age, written};

/// Time for every replica to read the status, which decides what the new Pod gets. A stored time is up to a second
/// early.
const STATUS_LAG: Duration = Duration::from_millis(1500);

impl PolicyRollout<'_> {
    /// Whether a Pod has other edits than those to go back to, such as the ones before a correction.
    pub(super) fn has_unproven_edits(&self, slot: &InFlight, pod: &PolicySync) -> bool {
        pod.has != EditsDigest::NONE
            && slot.earlier_pod_edits.as_ref().is_some_and(|earlier| earlier != pod.traced_text())
    }

    pub(super) fn is_stray(&self, slot: &InFlight, pod: &ListedPod) -> bool {
        pod.state.trouble.is_some() && self.has_unproven_edits(slot, pod.sync(self.id))
    }

    pub(super) fn has_strays(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        workload.listed_pods().any(|pod| self.is_stray(slot, pod))
    }

    /// The unready ones first.
    pub(super) fn victims<'w>(
        &self,
        slot: &InFlight,
        workload: &'w WorkloadState,
    ) -> Vec<&'w ListedPod> {
        let (is_reverting, edits_pods) =
            (slot.phase == Phase::Reverting, self.edits_pods(workload));
        let is_mending = is_reverting || slot.recovering || slot.phase == Phase::Recovering;
        let must_go = |pod: &&ListedPod| match slot.phase {
            // A StatefulSet waits for ever for a pod of its old template that is not ready.
            _ if !edits_pods => {
                let revision = workload.facts.update_revision.flatten();
                is_mending
                    && !pod.state.is_ready
                    && revision.is_some_and(|new| new != pod.state.revision)
            }
            Phase::Reverting => {
                workload.facts.is_evictable
                    && (Some(pod.sync(self.id).has) == slot.edits || self.is_stray(slot, pod))
            }
            Phase::Starting | Phase::RollingOut => pod.sync(self.id).state.needs_eviction(),
            _ => false,
        };
        workload.listed_pods().filter(must_go).collect()
    }

    /// Whether the Pod that took an evicted one's place has to go too.
    pub(super) fn is_stuck(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        let victims = self.victims(slot, workload);
        self.edits_pods(workload)
            && victims.iter().all(|pod| pod.state.uid.to_string() != slot.evicting)
            && slot.pods_left.is_some_and(|left| victims.len() >= left)
    }

    /// The Pod that is to go now, unless the workload must first have a replacement ready.
    pub(super) fn next_victim<'w>(
        &self,
        slot: &InFlight,
        workload: &'w WorkloadState,
    ) -> Option<&'w ListedPod> {
        let (pods, victims) = (workload.pods.as_ref()?, self.victims(slot, workload));
        if !self.edits_pods(workload) {
            return victims.first().copied();
        }
        let unready = victims.iter().take_while(|pod| !pod.state.is_ready).count();
        // One that is not ready serves nobody, and may be waiting for just these edits.
        let may_go = match unready {
            0 => workload.has_all_pods() && !workload.health.is_unwell(),
            _ => {
                slot.phase == Phase::Reverting
                    || slot.recovering
                    || (pods.live >= workload.facts.replicas && pods.ready + unready == pods.live)
            }
        };
        // The cache may not show its eviction yet. To evict the same Pod again does no harm.
        match victims.iter().find(|pod| pod.state.uid.to_string() == slot.evicting) {
            Some(pod) => Some(*pod).filter(|pod| may_go || !pod.state.is_ready),
            None if slot.evicting.is_empty() && age(&slot.since, self.now) < STATUS_LAG => None,
            None => victims.first().copied().filter(|_| may_go && !self.is_stuck(slot, workload)),
        }
    }

    /// Each replacement has the whole timeout.
    pub(super) fn evicting(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
        pod: &ListedPod,
    ) -> InFlight {
        let evicting = pod.state.uid.to_string();
        if evicting == slot.evicting || !self.edits_pods(workload) {
            return slot.clone();
        }
        InFlight {
            phase: if slot.phase == Phase::Starting { Phase::RollingOut } else { slot.phase },
            pods_left: Some(self.victims(slot, workload).len()),
            since: written(self.now),
            evicting,
            ..slot.clone()
        }
    }
}
