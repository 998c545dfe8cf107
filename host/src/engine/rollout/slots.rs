//! When a workload gives up its slot, and when it halts the rollout.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::state::{PolicyRollout, WorkloadState, Workloads};
use crate::engine::rollout::sync_state::SyncState;
use crate::policy::status::InFlight;
use crate::support::text::one_line;
use crate::support::time::{age, written};
use crate::workload::health::Health;

/// Starts the failure of a workload that could not be edited at all. That says nothing against the edit.
const NOT_EDITED: &str = "it is not edited after";
/// A workload's conditions may still be about its previous template.
const GRACE: Duration = Duration::from_secs(3);

/// How long an operator that dates no status has to show that an edit has started a rollout.
const UNDATED_LAG: Duration = Duration::from_secs(15);

const ROLLED_BACK: &str = "it has been rolled back, after this failure: ";
pub(super) const GONE: &str = "it has been deleted, after this failure: ";

pub(super) fn noting(what_became: &str, failure: &str) -> String {
    one_line(&format!(
        "{what_became}{}",
        failure.trim_start_matches(ROLLED_BACK).trim_start_matches(GONE)
    ))
}

/// Whether the workload failed once it had been edited. Only evidence, or a changed policy, ends that.
pub fn failed_with_edit(slot: &InFlight) -> bool {
    slot.has_failed() && !slot.failure.starts_with(NOT_EDITED)
}

impl PolicyRollout<'_> {
    /// The workloads that failed under a version of the policy that has now been changed or deleted.
    pub(super) fn reprieved(&self) -> impl Iterator<Item = String> {
        let is_reprieved = |slot: &&InFlight| {
            slot.has_failed() && self.is_respecified && slot.revision != self.policy.revision
        };
        self.slots.iter().filter(is_reprieved).map(|slot| slot.workload.clone())
    }

    /// `reprieved` are those of all policies.
    pub(super) fn follow_slots(
        &mut self,
        workloads: &Workloads,
        reprieved: &BTreeSet<String>,
        now: Timestamp,
    ) {
        let place = self.place;
        let is_pending = |key: &str| {
            workloads.get(key).is_some_and(|workload| workload.sync_states[place].is_pending())
        };
        let checks_pods = self.checks_pods();
        let is_watched = |key: &str| {
            checks_pods
                && workloads
                    .get(key)
                    .is_some_and(|workload| workload.sync_states[place].is_matched())
        };
        if !self.is_counting {
            self.memory.forget_done(is_pending, is_watched, now);
        }
        let is_stripped = |slot: &&InFlight| match slot.has_failed() {
            true => self.memory.stripped.contains(&slot.workload),
            false => workloads.get(&slot.workload).is_some_and(|workload| {
                workload.sync_states[place] == SyncState::UpToDate { has_edits: false }
            }),
        };
        self.memory.stripped =
            self.slots.iter().filter(is_stripped).map(|slot| slot.workload.clone()).collect();
        let next = |slot: &InFlight| match self.policy.is_paced() {
            _ if workloads.get(&slot.workload).is_some_and(|workload| !self.knows(workload)) => {
                Some(slot.clone())
            }
            true if self.policy.evicts() && !slot.evicting.is_empty() => {
                self.follow_eviction(slot, workloads.get(&slot.workload), now)
            }
            true => self.follow(
                slot,
                workloads.get(&slot.workload),
                reprieved.contains(&slot.workload),
                now,
            ),
            false => self.outlast_pacing(slot, workloads.get(&slot.workload)?),
        };
        self.slots = self.slots.iter().filter_map(next).collect();
        self.renew_canaries(workloads);
        // An undo with nothing left to do has nothing to spread to.
        if self.policy.retiring && !self.may_have_pending() {
            self.slots.retain(|slot| workloads.contains_key(&slot.workload));
        }
    }

    /// Ending the pacing must not hand the same edit to every deploy. So a halt stays while the workload is
    /// broken and the policy still wants what broke it.
    fn outlast_pacing(&self, slot: &InFlight, workload: &WorkloadState) -> Option<InFlight> {
        let is_wanted = !self.policy.audits()
            && *self.sync_state(workload) == SyncState::UpToDate { has_edits: true };
        let stays = failed_with_edit(slot) && is_wanted && workload.health != Health::Settled;
        stays.then(|| InFlight { revision: self.policy.revision.clone(), ..slot.clone() })
    }

    /// A slot's next state, or `None` when it is free again.
    fn follow(
        &self,
        slot: &InFlight,
        workload: Option<&WorkloadState>,
        is_reprieved: bool,
        now: Timestamp,
    ) -> Option<InFlight> {
        let is_pending = workload.is_some_and(|workload| self.sync_state(workload).is_pending());
        // An upgrade of podloom may change the revision and no edit, which must not end a halt.
        let is_changed =
            slot.revision != self.policy.revision && (self.is_respecified || is_pending);
        // A workload that was rolled back cannot recover by itself once another of its policies is corrected.
        let is_changed = is_changed || (is_reprieved && is_pending && slot.has_failed());
        let mut next = InFlight { revision: self.policy.revision.clone(), ..slot.clone() };
        if is_changed {
            // The clock starts again, and the workload keeps its slot, so it goes first.
            next.recovering |= slot.has_failed();
            (next.since, next.failure) = (written(now), String::new());
        }
        let Some(workload) = workload else {
            // Deleting a broken workload shows nothing about the edit.
            return failed_with_edit(&next)
                .then(|| InFlight { failure: noting(GONE, &next.failure), ..next });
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
            if is_pending {
                next.failure = noting(ROLLED_BACK, &next.failure);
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
            Health::Settled
                if workload.has_undated_status && age(&next.since, now) < UNDATED_LAG =>
            {
                None
            }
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

    pub(super) fn failure(
        &self,
        slot: &InFlight,
        health: &Health,
        now: Timestamp,
    ) -> Option<String> {
        let detail = match health {
            Health::Settled => return None,
            Health::Failed(why) if age(&slot.since, now) > GRACE => return Some(one_line(why)),
            Health::Failed(detail) | Health::Rolling(detail) => detail.as_str(),
            Health::Idle(why) => why,
        };
        Some(one_line(&format!("it is not healthy after {} s: {detail}", self.overdue(slot, now)?)))
    }
}
