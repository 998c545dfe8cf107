//! What a person can do to keep a rollout from going on: a pause, a canary and windows.

use super::state::{PolicyRollout, Steering, WorkloadState, Workloads};
use crate::engine::rollout::sync_state::SyncState;
use crate::policy::status::Reason;
use crate::workload::health::Health;

impl PolicyRollout<'_> {
    /// Why the workload may not be started now.
    pub(super) fn brake(&self, key: &str, workload: &WorkloadState) -> Option<Reason> {
        let Steering { canaries, limit, closed_until, .. } = &self.steering;
        // One that restarts nothing shows nothing, so it cannot be a canary.
        let is_canary = |limit: usize| {
            canaries.iter().any(|canary| canary == key)
                || (canaries.len() < limit && self.restarts(workload))
        };
        match limit {
            _ if self.policy.spec.rollout.paused => Some(Reason::Paused),
            Some(limit) if !is_canary(*limit) => Some(Reason::AwaitingApproval),
            _ => closed_until.map(|_| Reason::OutsideWindow),
        }
    }

    pub(super) fn restarts(&self, workload: &WorkloadState) -> bool {
        !matches!(workload.health, Health::Idle(_)) || self.sync_state(workload).needs_eviction()
    }

    pub(super) fn note_start(&mut self, key: &str) {
        let Steering { canaries, limit, .. } = &mut self.steering;
        if limit.is_some_and(|limit| canaries.len() < limit)
            && !canaries.iter().any(|canary| canary == key)
        {
            canaries.push(key.to_owned());
        }
    }

    /// A rollout that has ended needs none, and a new revision may have nothing to do with an earlier one.
    pub(super) fn renew_canaries(&mut self, workloads: &Workloads) {
        if self.is_counting || self.steering.canaries.is_empty() {
            return;
        }
        let goes_on = !self.slots.is_empty() || self.may_have_pending();
        let (place, Steering { canaries, is_new_revision, .. }) = (self.place, &mut self.steering);
        let is_concerned = |key: &String| {
            workloads
                .get(key)
                .is_some_and(|workload| workload.sync_states[place] != SyncState::Unrelated)
        };

        canaries.retain(|key| goes_on && (!*is_new_revision || is_concerned(key)));
    }
}
