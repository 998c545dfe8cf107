//! When a workload gives up its slot, and when it halts the rollout.

use std::time::Duration;

use jiff::Timestamp;

use super::state::{PolicyRollout, WorkloadState, Workloads};
use crate::engine::impact::sync_state::SyncState;
use crate::policy::status::InFlight;
use crate::support::text::one_line;
use crate::support::time::{age, written};
use crate::workload::health::Health;

/// Starts the failure of a workload that could not be edited at all. That says nothing against the edit.
const NOT_EDITED: &str = "it is not edited after";
/// A workload's conditions may still be about its previous template.
const GRACE: Duration = Duration::from_secs(3);

/// Whether the workload failed once it had been edited. Only evidence, or a changed policy, ends that.
pub fn failed_with_edit(slot: &InFlight) -> bool {
    slot.has_failed() && !slot.failure.starts_with(NOT_EDITED)
}

impl PolicyRollout<'_> {
    pub(super) fn follow_slots(&mut self, workloads: &Workloads, now: Timestamp) {
        let place = self.place;
        let is_pending = |key: &str| {
            workloads.get(key).is_some_and(|workload| workload.sync_states[place].is_pending())
        };
        self.memory.forget_done(is_pending, now);
        let is_stripped = |slot: &&InFlight| match slot.has_failed() {
            true => self.memory.stripped.contains(&slot.workload),
            false => workloads.get(&slot.workload).is_some_and(|workload| {
                workload.sync_states[place] == SyncState::UpToDate { has_edits: false }
            }),
        };
        self.memory.stripped =
            self.slots.iter().filter(is_stripped).map(|slot| slot.workload.clone()).collect();
        let paced = self.slots.iter().filter(|_| self.policy.is_paced());
        self.slots = paced
            .filter_map(|slot| self.follow(slot, workloads.get(&slot.workload), now))
            .collect();
    }

    /// A slot's next state, or `None` when it is free again.
    fn follow(
        &self,
        slot: &InFlight,
        workload: Option<&WorkloadState>,
        now: Timestamp,
    ) -> Option<InFlight> {
        let is_pending = workload.is_some_and(|workload| self.sync_state(workload).is_pending());
        // An upgrade of podloom may change the revision and no edit, which must not end a halt.
        let is_changed =
            slot.revision != self.policy.revision && (self.is_respecified || is_pending);
        let mut next = InFlight { revision: self.policy.revision.clone(), ..slot.clone() };
        if is_changed {
            // The clock starts again, and the workload keeps its slot, so it goes first.
            next.recovering |= slot.has_failed();
            (next.since, next.failure) = (written(now), String::new());
        }
        let Some(workload) = workload else {
            // Deleting a broken workload shows nothing about the edit.
            return failed_with_edit(&next).then_some(next);
        };
        let state = self.sync_state(workload);
        if failed_with_edit(&next) {
            // Nor does pausing it, scaling it to zero, or taking the edit off it.
            let is_as_edited = match state {
                SyncState::UpToDate { has_edits } => {
                    *has_edits || self.memory.stripped.contains(&slot.workload)
                }
                other => *other == SyncState::Unrelated,
            };
            let is_proof = workload.health == Health::Settled && is_as_edited;
            if let (false, Health::Rolling(_) | Health::Failed(_)) = (is_pending, &workload.health)
            {
                next.failure = self.failure(&next, &workload.health, now).unwrap_or(next.failure);
            }
            return (!is_proof).then_some(next);
        }
        // Nothing more can be done for one that is back as its owner had it, or is denied now. One that still
        // has the edits keeps its slot, or any change to the policy would pass them on to the next.
        if next.recovering && !is_pending && *state != (SyncState::UpToDate { has_edits: true }) {
            return None;
        }
        let is_held = is_pending && self.memory.hold(&slot.workload, workload.epoch, now).is_some();
        next.failure = match &workload.health {
            Health::Idle(_) if is_pending => return None,
            _ if is_pending && !is_held => self.overdue(&next, now).map(|seconds| {
                let cause =
                    self.memory.last_cause(&slot.workload).unwrap_or("the policy is not Ready");
                one_line(&format!("{NOT_EDITED} {seconds} s: {cause}"))
            }),
            Health::Settled => return None,
            _ if is_held && next.recovering => return None,
            health => self.failure(&next, health, now),
        }
        .unwrap_or_default();
        Some(next)
    }

    /// The policy's timeout, if it has passed.
    fn overdue(&self, slot: &InFlight, now: Timestamp) -> Option<u32> {
        let seconds = self.policy.spec.rollout.timeout_seconds;
        (age(&slot.since, now) > Duration::from_secs(seconds.into())).then_some(seconds)
    }

    fn failure(&self, slot: &InFlight, health: &Health, now: Timestamp) -> Option<String> {
        let detail = match health {
            Health::Settled => return None,
            Health::Failed(why) if age(&slot.since, now) > GRACE => return Some(one_line(why)),
            Health::Failed(detail) | Health::Rolling(detail) => detail.as_str(),
            Health::Idle(why) => why,
        };
        Some(one_line(&format!("it is not healthy after {} s: {detail}", self.overdue(slot, now)?)))
    }
}
