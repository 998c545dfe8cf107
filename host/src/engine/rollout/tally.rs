//! Writes a rollout, and the counts of its workloads, into a policy's status.

use std::time::Duration;

use jiff::Timestamp;

use super::condition::WorkloadCondition;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::{EditRoute, Workloads};
use crate::engine::assess::Hold;
use crate::policy::rollout_status::{EditsDigest, Fingerprints, InFlight, Phase};
use crate::policy::spec::Target;
use crate::policy::status::{
    ConditionType, FailureEntry, MAX_LISTED, OutOfLine, PolicyStatus, Reason,
};
use crate::support::text::{clip, count, one_line};
use crate::support::time::written;
use crate::workload::WorkloadKey;

fn entry(key: &WorkloadKey, reason: Reason, message: &str) -> FailureEntry {
    FailureEntry { object: key.to_string(), reason, message: one_line(message) }
}

#[derive(Default)]
struct Tally {
    held: Vec<FailureEntry>,
    others: Vec<FailureEntry>,
    /// For each workload that the controller has yet to reach, what keeps it from starting.
    brakes: Vec<Option<Reason>>,
    /// Whether a workload is held that the controller would otherwise take.
    is_stalled: bool,
    blocked: Fingerprints,
    deferred: usize,
    /// Those whose Pods are deferred for a fact that may have changed.
    drifted: usize,
    /// How many have an image that is not known, and the first of them.
    unknown_images: Option<(usize, String)>,
}

impl PolicyRollout<'_> {
    /// Fills in the rollout, the counts, the failures, and the conditions Halted, Held and Progressing.
    pub fn tally(&self, workloads: &Workloads, status: &mut PolicyStatus) {
        let (old, mut tally) = (self.stored.status, self.count(status));
        let failed = self
            .slots
            .values()
            .filter(|slot| slot.phase.has_failed() && workloads.contains_key(&slot.workload));
        let reason = |slot: &InFlight| {
            if slot.phase.halts() { Reason::RolloutHalted } else { Reason::FailedAfterDeploy }
        };
        let mut failed: Vec<_> =
            failed.map(|slot| entry(&slot.workload, reason(slot), &slot.failure)).collect();
        failed.sort_by_key(|entry| entry.reason);
        status.failed = failed.len() + tally.held.len() + tally.others.len();
        self.store(workloads, status);
        let (pod_edits, lacks_room) = self.pod_edits(workloads);
        status.pod_edits = pod_edits;
        if let Some(rollout) = &mut status.rollout {
            (rollout.blocked, rollout.lacks_pod_edits) =
                (std::mem::take(&mut tally.blocked), lacks_room);
        }
        status.warnings.extend(lacks_room.then(|| {
            "its status has no room for the edits of all workloads' Pods, so the gate does not hold the rest".to_owned()
        }));
        status.warnings.extend((tally.deferred > 0).then(|| {
            let workloads = count(tally.deferred, "workload");
            format!("this version of podloom gives {workloads} other edits, at the next deploy; `podloom plan` lists them")
        }));
        status.warnings.extend((tally.drifted > 0).then(|| {
            let workloads = count(tally.drifted, "workload");
            format!("{workloads} will get other edits as Pods are replaced; a change in replicas, images or nodes evicts none")
        }));
        status.warnings.extend(tally.unknown_images.as_ref().map(|(workloads, first)| {
            format!("an image is not known for {}, such as {first}", count(*workloads, "workload"))
        }));
        let (reason, message) = self.held_condition(&tally);
        status.set_condition(
            old,
            ConditionType::Held,
            !tally.held.is_empty(),
            reason,
            &message,
            self.now,
        );
        let (reason, message) = self.progress(status, &tally);
        status.set_condition(
            old,
            ConditionType::Progressing,
            reason == Reason::RollingOut,
            reason,
            &message,
            self.now,
        );
        status.failures =
            failed.into_iter().chain(tally.held).chain(tally.others).take(MAX_LISTED).collect();
    }

    fn count(&self, status: &mut PolicyStatus) -> Tally {
        let mut tally = Tally::default();
        for (key, workload) in self.related.iter().copied() {
            let (state, is_pending) = (&self.sync(workload).state, self.is_pending(key, workload));
            if workload.facts.reach == EditRoute::Never {
                if *state != SyncState::UpToDate && state.is_matched() {
                    status.unreached += 1;
                    status
                        .unreached_workloads
                        .extend((status.unreached <= MAX_LISTED).then(|| key.clone()));
                }
                continue;
            }
            status.matched += usize::from(state.is_matched());
            if let Some(why) = &self.sync(workload).unknown_image {
                tally
                    .unknown_images
                    .get_or_insert_with(|| (0, format!("{key}: {}", one_line(why))))
                    .0 += 1;
            }
            let hold = match is_pending && self.policy.is_paced() {
                true => self.hold(key, workload),
                false => {
                    self.memory.misfit(key).filter(|_| self.checks_pods(workload)).map(Hold::from)
                }
            };
            match (state, hold) {
                _ if self.slots.get(key).is_some_and(|slot| slot.phase.has_failed()) => {}
                (SyncState::Unrelated, _) => {}
                (SyncState::Failed(reason @ Reason::Unchecked, message), _) => {
                    tally.held.push(entry(key, *reason, message));
                    tally.is_stalled = true;
                }
                (SyncState::Failed(reason, message), _) => {
                    tally.others.push(entry(key, *reason, message))
                }
                (_, Some(Hold { reason, why })) if !self.is_on_its_way(key, reason) => {
                    tally.held.push(entry(key, reason, &why));
                    tally.is_stalled |= is_pending;
                    let is_blocked =
                        is_pending && matches!(reason, Reason::WouldBlock | Reason::Unchecked);
                    tally
                        .blocked
                        .0
                        .extend(is_blocked.then(|| Fingerprints::of(key, EditsDigest::NONE)));
                }
                (SyncState::UpToDate, _) => status.up_to_date += 1,
                _ if self.is_deferred(key, workload) => {
                    status.up_to_date += 1;
                    match self.edits_pods(workload) && self.sync(workload).is_provisional {
                        true => tally.drifted += 1,
                        false => tally.deferred += 1,
                    }
                }
                (
                    SyncState::Pending { change, .. } | SyncState::PodsOutOfLine { change, .. },
                    _,
                ) => {
                    status.pending += 1;
                    tally.brakes.extend(is_pending.then(|| self.brake(key, workload)));
                    if status.out_of_line.len() < MAX_LISTED {
                        let change =
                            if change.is_empty() { "only its record would change" } else { change };
                        status.out_of_line.push(OutOfLine {
                            workload: key.to_string(),
                            change: one_line(change),
                        });
                    }
                }
            }
        }
        tally
    }

    /// One that is getting well after a failure is not held for being unhealthy.
    fn is_on_its_way(&self, key: &WorkloadKey, reason: Reason) -> bool {
        reason == Reason::Unhealthy && self.holds_room(key)
    }

    /// The old status with only its rollout and the condition Halted brought up to date, for a policy that is still
    /// counting.
    pub fn with_slots(&self, workloads: &Workloads) -> PolicyStatus {
        let mut status = self.stored.status.clone();
        let earlier = status
            .conditions
            .iter()
            .position(|condition| condition.r#type == ConditionType::Halted);
        self.store(workloads, &mut status);
        if let Some(earlier) = earlier {
            status.conditions.swap_remove(earlier);
        }
        status
    }

    fn detail(&self, slot: &InFlight, workloads: &Workloads) -> String {
        let Some(workload) = workloads.get(&slot.workload) else {
            return "it has been deleted".to_owned();
        };
        let soak = Duration::from_secs(self.policy.spec.rollout.soak_seconds.into());
        match (slot.phase, self.condition(slot, workload)) {
            (Phase::Soaking, _) => {
                format!(
                    "it soaks until {}",
                    written(slot.since.parse::<Timestamp>().unwrap_or(self.now) + soak)
                )
            }
            (Phase::Reverting, _) => "it is being put back".to_owned(),
            (Phase::Reverted, WorkloadCondition::Unwell(_) | WorkloadCondition::Failed(_)) => {
                "it was put back, and is not healthy".to_owned()
            }
            (Phase::Reverted, _) => "it was put back".to_owned(),
            (Phase::Kept, _) => "it has the edits still".to_owned(),
            (Phase::Broken, _) => String::new(),
            (_, WorkloadCondition::Unwell(detail) | WorkloadCondition::Failed(detail)) => {
                one_line(&detail)
            }
            _ => String::new(),
        }
    }

    fn store(&self, workloads: &Workloads, status: &mut PolicyStatus) {
        let slots = self
            .slots
            .values()
            .map(|slot| InFlight { detail: self.detail(slot, workloads), ..slot.clone() });
        (status.watched, status.in_flight) = slots.partition(|slot| slot.phase.is_watched());
        status.in_flight_summary = match &status.in_flight[..] {
            [] => "none".to_owned(),
            [only] => only.workload.to_string(),
            [first, rest @ ..] => format!("{} +{}", first.workload, rest.len()),
        };
        status.canaries.clone_from(&self.canaries);
        status.rollout = Some(self.state.clone()).filter(|state| !state.version.is_empty());
        let (reason, message) = match status.in_flight.iter().find(|slot| slot.phase.halts()) {
            None => (Reason::NotHalted, String::new()),
            Some(InFlight { workload, failure, detail, .. }) => {
                let advice = match self.policy.retiring {
                    true => "set rollout.existing to Never to end the undo",
                    false => "correct or delete the policy",
                };
                let retry = format!("or run `podloom rollout retry {}`", self.policy.name);
                (
                    Reason::RolloutHalted,
                    format!("{workload}: {}; {detail}; {advice}, {retry}", clip(failure, 600)),
                )
            }
        };
        status.set_condition(
            self.stored.status,
            ConditionType::Halted,
            self.is_halted,
            reason,
            &message,
            self.now,
        );
    }

    fn progress(&self, status: &PolicyStatus, tally: &Tally) -> (Reason, String) {
        let (policy, brakes, waiting) =
            (self.policy, &tally.brakes, count(status.pending, "workload"));
        let name = &policy.name;
        let in_phase = |phase| self.slots.values().filter(move |slot| slot.phase == phase);
        let is_left_to_owners = !policy.is_paced()
            || (!policy.evicts() && brakes.is_empty() && status.in_flight.is_empty());
        // A correction keeps its turn while it is held, and the others wait for it.
        let is_held = |slot: &&InFlight| {
            slot.phase == Phase::Starting
                && tally.held.iter().any(|entry| entry.object == slot.workload.as_str())
        };
        let held_turns = status.in_flight.iter().filter(is_held).count();
        let is_moving = status.in_flight.len() > held_turns
            || (held_turns == 0 && brakes.contains(&None))
            || in_phase(Phase::Editing).next().is_some();
        let has_next = self.has_next_on_trial || (self.state.soaked && !brakes.is_empty());
        let steering = [Reason::Paused, Reason::OutsideWindow, Reason::AwaitingApproval];
        let broken = in_phase(Phase::Broken).count();
        match (
            steering.into_iter().find(|reason| brakes.contains(&Some(*reason))),
            self.closed_until,
        ) {
            _ if self.is_halted => {
                (Reason::RolloutHalted, "the condition Halted says why".to_owned())
            }
            _ if is_moving && !is_left_to_owners => {
                let soaking = status.in_flight.iter().find(|slot| slot.phase == Phase::Soaking);
                (
                    Reason::RollingOut,
                    soaking
                        .map(|slot| format!("{} is on trial: {}", slot.workload, slot.detail))
                        .unwrap_or_default(),
                )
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
            _ if broken > 0 => (
                Reason::WorkloadsFailed,
                format!(
                    "{} failed after taking its edits; status.failures says why",
                    count(broken, "workload")
                ),
            ),
            _ if is_left_to_owners && status.pending > 0 => (
                Reason::NotPaced,
                match policy.spec.target {
                    _ if policy.audits() => format!("enforced, it would change {waiting}"),
                    Target::Templates if !policy.is_paced() => {
                        format!("{waiting} will change at the next deploy")
                    }
                    _ => format!("{waiting} will change as Pods are replaced"),
                },
            ),
            _ if held_turns > 0 || (tally.is_stalled && !has_next) => (
                Reason::Stalled,
                "what is left is held, or waits for that; the condition Held says why".to_owned(),
            ),
            _ if !brakes.is_empty()
                || !status.in_flight.is_empty()
                || in_phase(Phase::Deploying).next().is_some() =>
            {
                (Reason::RollingOut, String::new())
            }
            _ if status.pending > 0 => {
                (Reason::Complete, format!("the controller leaves the Pods of {waiting} alone"))
            }
            _ if status.unreached > 0 => (
                Reason::Complete,
                match status.unreached {
                    1 => "1 bare Pod or Job lacks its edits until it is made again".to_owned(),
                    many => {
                        format!("{many} bare Pods or Jobs lack its edits until they are made again")
                    }
                },
            ),
            _ => (Reason::Complete, String::new()),
        }
    }

    fn held_condition(&self, tally: &Tally) -> (Reason, String) {
        let state = if self.policy.edits_templates() || self.policy.evicts() {
            "held"
        } else {
            "could not replace a Pod"
        };
        match tally.held.first() {
            Some(FailureEntry { object, reason, message }) => (
                *reason,
                format!(
                    "{} {state}, such as {object}: {message}",
                    count(tally.held.len(), "workload")
                ),
            ),
            None if self.awaits_cluster => (
                Reason::ClusterLimit,
                "the cluster has as many workloads in flight as --max-in-flight allows".to_owned(),
            ),
            None => (Reason::NoneHeld, String::new()),
        }
    }
}
