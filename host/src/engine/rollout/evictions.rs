//! A slot of a policy with `existing: Evict`. Its workload's Pods go one at a time, and each has the whole
//! timeout for its replacement.

use jiff::Timestamp;

use super::slots::{GONE, noting};
use super::state::{PodState, PolicyRollout, WorkloadState};
use crate::policy::status::InFlight;
use crate::support::time::written;
use crate::workload::health::Health;

const STILL_OUT_OF_LINE: &str = "the Pod that replaced an evicted one lacks the edits too: \
    the webhook's selectors leave it out, or another webhook undoes them";

impl WorkloadState {
    /// Whether all the Pods that it wants are there and ready.
    fn is_whole(&self) -> bool {
        let has_all =
            self.pods.as_ref().is_none_or(|pods| pods.ready >= pods.wanted.max(pods.live));
        has_all && !self.health.is_unwell()
    }
}

impl PolicyRollout<'_> {
    fn to_evict<'w>(&self, workload: &'w WorkloadState) -> &'w [PodState] {
        workload
            .pods
            .as_ref()
            .and_then(|pods| pods.to_evict.get(&self.place))
            .map_or(&[], Vec::as_slice)
    }

    /// The Pod that is to go next, unless the workload must first have a replacement ready.
    pub(super) fn next_victim<'w>(
        &self,
        key: &str,
        workload: &'w WorkloadState,
    ) -> Option<&'w PodState> {
        let (pods, all) = (workload.pods.as_ref()?, self.to_evict(workload));
        let slot = self.slot(key);
        // The cache may not show its eviction yet. To evict the same Pod again does no harm.
        let current = slot.and_then(|slot| all.iter().find(|pod| pod.uid == slot.evicting));
        let unready = all.iter().take_while(|pod| !pod.is_ready).count();
        // One that is not ready serves nobody, and may be waiting for just these edits.
        let may_go = match unready {
            0 => workload.is_whole(),
            _ => pods.live >= pods.wanted && pods.ready + unready == pods.live,
        };
        let has_progressed =
            slot.and_then(|slot| slot.pods_left).is_none_or(|left| all.len() < left);
        match current {
            Some(pod) => Some(pod).filter(|pod| may_go || !pod.is_ready),
            None => all.first().filter(|_| may_go && has_progressed),
        }
    }

    pub(super) fn note_victim(
        &mut self,
        key: &str,
        workload: &WorkloadState,
        pod: &PodState,
        now: Timestamp,
    ) {
        let left = self.to_evict(workload).len();
        if let Some(slot) =
            self.slots.iter_mut().find(|slot| slot.workload == key && slot.evicting != pod.uid)
        {
            (slot.evicting, slot.pods_left, slot.since) =
                (pod.uid.clone(), Some(left), written(now));
        }
    }

    /// A slot's next state, or `None` when it is free again.
    pub(super) fn follow_eviction(
        &self,
        slot: &InFlight,
        workload: Option<&WorkloadState>,
        now: Timestamp,
    ) -> Option<InFlight> {
        let (key, mut next) =
            (&slot.workload, InFlight { revision: self.policy.revision.clone(), ..slot.clone() });
        let Some(workload) = workload else {
            let stays =
                next.has_failed() && !(self.is_respecified && slot.revision != next.revision);
            return stays.then(|| InFlight { failure: noting(GONE, &next.failure), ..next });
        };
        let all = self.to_evict(workload);
        let is_gone = all.iter().all(|pod| pod.uid != slot.evicting);
        if slot.revision != next.revision {
            // An upgrade of podloom changes the revision and no edit, which must not end a halt.
            if self.is_respecified || all.iter().any(|pod| !pod.is_ready) {
                next.recovering |= slot.has_failed();
                (next.since, next.failure) = (written(now), String::new());
            }
        }
        // Either may have put Pods out of line that were not, which is no lack of progress.
        if slot.revision != next.revision || self.memory.has_new_epoch(key, workload.epoch) {
            next.pods_left = next.pods_left.filter(|_| next.has_failed());
        }
        let is_stuck = is_gone && next.pods_left.is_some_and(|left| all.len() >= left);
        if is_stuck && !next.has_failed() {
            next.failure = STILL_OUT_OF_LINE.to_owned();
        }
        let has_pods = workload.pods.as_ref().is_some_and(|pods| pods.live > 0);
        // Scaling it to zero shows nothing about the edits.
        if next.has_failed() && (is_stuck || !workload.is_whole() || !has_pods) {
            return Some(next);
        }
        next.failure.clear();
        let is_held = self.memory.hold(key, workload.epoch, now).is_some();
        if workload.is_whole() {
            // Until the cache shows otherwise, a Pod that has just been evicted counts as whole.
            let is_leaving = !is_gone && self.memory.has_just_evicted(key, now);
            let is_braked = !next.recovering && self.brake(key, workload).is_some();
            return (is_leaving || !(all.is_empty() || is_held || is_braked)).then_some(next);
        }
        // Nothing more can be done for one whose Pods are as its owner had them.
        let is_undone = all.is_empty() && !self.sync_state(workload).is_matched();
        if next.recovering && (is_held || is_undone) {
            return None;
        }
        let health = match &workload.health {
            Health::Settled | Health::Idle(_) => {
                &Health::Rolling("not all of its Pods are ready".to_owned())
            }
            unwell => unwell,
        };
        // What is wrong with the Pods that a correction is about to replace says nothing of the correction.
        let health = match health {
            Health::Failed(why) if all.iter().any(|pod| !pod.is_ready) => {
                &Health::Rolling(why.clone())
            }
            other => other,
        };
        next.failure = self.failure(&next, health, now).unwrap_or_default();
        Some(next)
    }
}
