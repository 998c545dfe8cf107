//! Counts a policy's workloads into its status.

use jiff::Timestamp;

use super::state::{PolicyRollout, Workloads};
use crate::engine::rollout::sync_state::SyncState;
use crate::policy::spec::Target;
use crate::policy::status::{
    ConditionType, FailureEntry, InFlight, MAX_LISTED, OutOfLine, PolicyStatus, Reason,
};
use crate::support::text::{clip, count, one_line};
use crate::support::time::written;
use crate::workload::health::Health;

impl PolicyRollout<'_> {
    /// Fills in the slots, the counts, the failures, and the conditions Halted, Held and Progressing.
    pub fn tally(
        &self,
        workloads: &Workloads,
        old: &PolicyStatus,
        status: &mut PolicyStatus,
        now: Timestamp,
    ) {
        let entry = |key: &String, reason, message: &str| FailureEntry {
            object: key.clone(),
            reason,
            message: one_line(message),
        };
        let (mut halted, mut held, mut others) = (Vec::new(), Vec::new(), Vec::new());
        // For each workload that the controller has yet to reach, what keeps it from starting.
        let mut brakes = Vec::new();
        let failed_slots = self
            .slots
            .iter()
            .filter(|slot| slot.has_failed() && workloads.contains_key(&slot.workload));
        halted.extend(
            failed_slots.map(|slot| entry(&slot.workload, Reason::RolloutHalted, &slot.failure)),
        );
        halted.sort_by(|a: &FailureEntry, b| a.object.cmp(&b.object));
        for (key, workload) in self.related.iter().copied() {
            let state = self.sync_state(workload);
            status.matched += usize::from(state.is_matched());
            if self.slot(key).is_some_and(InFlight::has_failed) {
                continue;
            }
            match state {
                SyncState::Unrelated => {}
                SyncState::UpToDate { .. } => {
                    match self.memory.misfit(key).filter(|_| self.is_watched(workload)) {
                        Some((reason, why)) => held.push(entry(key, reason, why)),
                        None => status.up_to_date += 1,
                    }
                }
                SyncState::Failed(reason, message) => others.push(entry(key, *reason, message)),
                SyncState::Pending { change, .. } | SyncState::PodsOutOfLine { change, .. } => {
                    if let Some((reason, why)) = self.memory.hold(key, workload.epoch, now) {
                        held.push(entry(key, reason, why));
                        continue;
                    }
                    status.pending += 1;
                    brakes.extend(state.is_pending().then(|| self.brake(key, workload)));
                    if status.out_of_line.len() < MAX_LISTED {
                        let change =
                            if change.is_empty() { "only its record would change" } else { change };
                        status
                            .out_of_line
                            .push(OutOfLine { workload: key.clone(), change: one_line(change) });
                    }
                }
            }
        }
        status.failed = halted.len() + held.len() + others.len();
        self.tally_slots(workloads, old, status, now);
        let (is_held, reason, message) = self.held_condition(&held);
        status.set_condition(old, (ConditionType::Held, is_held), (reason, &message), now);
        let is_stalled = held.iter().any(|entry| {
            workloads
                .get(&entry.object)
                .is_some_and(|workload| self.sync_state(workload).is_pending())
        });
        let (reason, message) = self.progress(status, &brakes, is_stalled);
        status.set_condition(
            old,
            (ConditionType::Progressing, reason == Reason::RollingOut),
            (reason, &message),
            now,
        );
        status.failures = halted.into_iter().chain(held).chain(others).take(MAX_LISTED).collect();
    }

    /// The old status with only its slots, its canaries and the condition Halted brought up to date, for a policy
    /// that is still counting.
    pub fn with_slots(
        &self,
        workloads: &Workloads,
        old: &PolicyStatus,
        now: Timestamp,
    ) -> PolicyStatus {
        let mut status = old.clone();
        self.tally_slots(workloads, old, &mut status, now);
        if let Some(earlier) =
            old.conditions.iter().position(|condition| condition.r#type == ConditionType::Halted)
        {
            status.conditions.swap_remove(earlier);
        }
        status
    }

    fn tally_slots(
        &self,
        workloads: &Workloads,
        old: &PolicyStatus,
        status: &mut PolicyStatus,
        now: Timestamp,
    ) {
        let with_detail = |slot: &InFlight| {
            let detail = match workloads.get(&slot.workload).map(|workload| &workload.health) {
                Some(Health::Rolling(detail) | Health::Failed(detail)) if !slot.has_failed() => {
                    one_line(detail)
                }
                _ => String::new(),
            };
            InFlight { detail, ..slot.clone() }
        };
        status.in_flight = self.slots.iter().map(with_detail).collect();
        status.in_flight_summary = match &self.slots[..] {
            [] => "none".to_owned(),
            [only] => only.workload.clone(),
            [first, rest @ ..] => format!("{} +{}", first.workload, rest.len()),
        };
        status.canaries.clone_from(&self.steering.canaries);
        let (is_halted, reason, message) = self.halted_condition();
        status.set_condition(old, (ConditionType::Halted, is_halted), (reason, &message), now);
    }

    /// `is_stalled` says that a workload is held which the controller would otherwise take.
    fn progress(
        &self,
        status: &PolicyStatus,
        brakes: &[Option<Reason>],
        is_stalled: bool,
    ) -> (Reason, String) {
        let (policy, waiting) = (self.policy, count(status.pending, "workload"));
        let name = &policy.name;
        let is_left_to_owners =
            !policy.is_paced() || (!policy.evicts() && brakes.is_empty() && self.slots.is_empty());
        let brake = [Reason::Paused, Reason::OutsideWindow, Reason::AwaitingApproval]
            .into_iter()
            .find(|reason| brakes.contains(&Some(*reason)));
        match (brake, self.steering.closed_until) {
            _ if self.is_halted() => {
                (Reason::RolloutHalted, "the condition Halted says why".to_owned())
            }
            _ if is_left_to_owners && status.pending > 0 => (
                Reason::NotPaced,
                match policy.spec.target {
                    _ if policy.audits() => format!("enforced, it would change {waiting}"),
                    Target::Templates => format!("{waiting} will change at the next deploy"),
                    Target::Pods => format!("{waiting} will change as Pods are replaced"),
                },
            ),
            _ if !self.slots.is_empty() || brakes.contains(&None) => {
                (Reason::RollingOut, String::new())
            }
            (Some(reason @ Reason::Paused), _) => {
                (reason, format!("{waiting} to go; `podloom rollout resume {name}` goes on"))
            }
            (Some(reason @ Reason::OutsideWindow), Some(time)) => {
                (reason, format!("{waiting} to go; the next window opens at {}", written(time)))
            }
            (Some(reason), _) => {
                (reason, format!("{waiting} to go; `podloom rollout approve {name}` goes on"))
            }
            _ if is_stalled => (
                Reason::Stalled,
                "all that is left is held; the condition Held says why".to_owned(),
            ),
            _ if status.pending > 0 => {
                (Reason::Complete, format!("the controller leaves the Pods of {waiting} alone"))
            }
            _ => (Reason::Complete, String::new()),
        }
    }

    fn halted_condition(&self) -> (bool, Reason, String) {
        let Some(slot) = self.slots.iter().find(|slot| slot.has_failed()) else {
            return (false, Reason::NotHalted, String::new());
        };
        let advice = match (self.policy.retiring, slot.workload.starts_with("StatefulSet/")) {
            (true, _) => "mend the workload, or set rollout.existing to Never to end the undo",
            (false, true) => "correct or delete the policy, then delete the pod that is stuck",
            (false, false) => "correct or delete the policy to go on",
        };
        (
            true,
            Reason::RolloutHalted,
            format!("{}: {}; {advice}", slot.workload, clip(&slot.failure, 700)),
        )
    }

    fn held_condition(&self, held: &[FailureEntry]) -> (bool, Reason, String) {
        let state = if self.checks_pods() && !self.policy.evicts() {
            "could not replace a Pod"
        } else {
            "held"
        };
        match held.first() {
            Some(FailureEntry { object, reason, message }) => (
                true,
                *reason,
                format!("{} {state}, such as {object}: {message}", count(held.len(), "workload")),
            ),
            None if self.awaits_cluster => {
                let why = "the cluster has as many workloads in flight as --max-in-flight allows";
                (false, Reason::ClusterLimit, why.to_owned())
            }
            None => (false, Reason::NoneHeld, String::new()),
        }
    }
}
