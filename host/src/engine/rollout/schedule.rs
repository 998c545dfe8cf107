//! Picks the next steps for all policies at once, so that a workload gets its due edits in one restart.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::fit_check::{CheckRound, FitAnswer, FitCheck, FitPurpose, FitQuery};
use super::memory::Readiness;
use super::slots::failed_with_edit;
use super::state::{PodState, PolicyRollout, WorkloadState, Workloads};
use crate::engine::rollout::sync_state::SyncState;
use crate::engine::write::MAX_STEP_POLICIES;
use crate::policy::status::{InFlight, Reason};
use crate::support::time::written;

/// Steps that restart nothing need no slot, and go this many to a pass.
const FREE_STEPS: usize = 10;
/// How many workloads are checked for `target: Pods` policies in one pass.
const STATUS_CHECKS: usize = 50;

/// An edit to make once the slots are stored.
#[derive(Debug, PartialEq)]
pub struct RolloutStep {
    pub workload: String,
    /// The places of its policies, in order.
    pub policies: Vec<usize>,
    pub keeps_template: bool,
    /// The Pod to evict, in place of an edit.
    pub victim: Option<PodState>,
}

struct Scheduler<'a, 'c, 'p> {
    rollouts: &'a mut [PolicyRollout<'p>],
    /// How many workloads may hold slots in the whole cluster.
    limit: usize,
    check: FitCheck<'c>,
    round: CheckRound,
    now: Timestamp,
    free_steps: usize,
    /// The workloads that hold a slot, and those of them that have not failed.
    in_flight: BTreeSet<String>,
    rolling: BTreeSet<String>,
}

/// Brings each rollout's slots up to date, and returns the steps to take. `rollouts` are in the order of
/// their places.
pub fn pace<'a>(
    rollouts: &mut [PolicyRollout<'a>],
    workloads: &'a Workloads,
    limit: usize,
    (check, round): (FitCheck, CheckRound),
    now: Timestamp,
) -> Vec<RolloutStep> {
    for (key, workload) in workloads {
        workload
            .sync_states
            .iter()
            .for_each(|(place, _)| rollouts[place].related.push((key, workload)));
    }
    let reprieved = rollouts.iter().flat_map(PolicyRollout::reprieved).collect();
    let slot_count = |rollouts: &[PolicyRollout]| {
        rollouts.iter().map(|rollout| rollout.slots.len()).sum::<usize>()
    };
    let slots_before = slot_count(rollouts);
    for rollout in rollouts.iter_mut().filter(|rollout| !rollout.awaits_listing) {
        rollout.follow_slots(workloads, &reprieved, now);
    }
    // A rollout that has ended may have made room, and a held workload keeps its place in the order.
    if slot_count(rollouts) < slots_before {
        rollouts.iter_mut().for_each(|rollout| rollout.memory.doubt_blockages());
    }
    let slots = || rollouts.iter().flat_map(|rollout| &rollout.slots);
    let in_flight: BTreeSet<_> = slots().map(|slot| slot.workload.clone()).collect();
    let rolling =
        slots().filter(|slot| !slot.has_failed()).map(|slot| slot.workload.clone()).collect();
    // A workload that is unwell already would only halt the rollout for the others.
    // Nor may those that are refused again and again keep the rest from their turn.
    let mut queue: Vec<_> = workloads
        .iter()
        .filter(|(_, workload)| {
            workload.is_evaluated() && pending_under(rollouts, workload).next().is_some()
        })
        .collect();
    queue.sort_by_cached_key(|(key, workload)| {
        let was_refused =
            pending_under(rollouts, workload).any(|rollout| rollout.memory.was_refused(key));
        (!in_flight.contains(*key), was_refused, workload.health.is_unwell())
    });
    let mut scheduler = Scheduler {
        rollouts,
        limit,
        check,
        round,
        now,
        free_steps: FREE_STEPS,
        in_flight,
        rolling,
    };
    let steps =
        queue.into_iter().filter_map(|(key, workload)| scheduler.step_for(key, workload)).collect();
    scheduler.check_pod_policies();
    steps
}

/// The Paced policies that have something to do to a workload.
fn pending_under<'r, 'p>(
    rollouts: &'r [PolicyRollout<'p>],
    workload: &'r WorkloadState,
) -> impl Iterator<Item = &'r PolicyRollout<'p>> {
    let pending = workload.sync_states.iter().filter(|(_, state)| state.is_pending());
    pending.map(|(place, _)| &rollouts[place]).filter(|rollout| rollout.policy.is_paced())
}

impl Scheduler<'_, '_, '_> {
    /// The places of the policies that have something to do to the workload, and may do it.
    fn due(&self, key: &str, workload: &WorkloadState) -> Vec<usize> {
        let may_pass =
            |rollout: &PolicyRollout| match (rollout.sync_state(workload), rollout.slot(key)) {
                (SyncState::Pending { changes_template: false, .. }, _) => true,
                // Each eviction is a start of its own, unless it mends a failure.
                (state, Some(slot)) if slot.recovering || !state.needs_eviction() => true,
                _ => rollout.brake(key, workload).is_none(),
            };
        let is_due = |rollout: &&PolicyRollout| {
            // Those that are well go first, and may not all be known yet.
            let awaits_count =
                rollout.is_counting && workload.health.is_unwell() && rollout.slot(key).is_none();
            !rollout.awaits_listing
                && !awaits_count
                && rollout.readiness == Readiness::Ready
                && !rollout.memory.has_given_up(key, workload.epoch, self.now)
                && rollout.slot(key).map_or(!rollout.is_halted(), |slot| !failed_with_edit(slot))
                && may_pass(rollout)
        };
        pending_under(self.rollouts, workload).filter(is_due).map(|rollout| rollout.place).collect()
    }

    fn step_for(&mut self, key: &str, workload: &WorkloadState) -> Option<RolloutStep> {
        let mut due = self.due(key, workload);
        if due.is_empty()
            || due.iter().any(|place| self.rollouts[*place].memory.is_cooling(key, self.now))
        {
            return None;
        }
        let step = |policies, keeps_template| RolloutStep {
            workload: key.to_owned(),
            policies,
            keeps_template,
            victim: None,
        };
        let only_records = |place: &&usize| {
            matches!(
                workload.sync_states[**place],
                SyncState::Pending { changes_template: false, .. }
            )
        };
        // One policy at a time, since two that each leave the template alone might not together.
        if let Some(place) = due.iter().find(only_records) {
            self.free_steps = self.free_steps.checked_sub(1)?;
            return Some(step(vec![*place], true));
        }
        // A new template replaces all the Pods anyway, so evictions wait for that.
        let evicts = |place: &usize| workload.sync_states[*place].needs_eviction();
        let has_evicted =
            |place: &&usize| evicts(place) && self.rollouts[**place].slot(key).is_some();
        if let Some(place) =
            due.iter().find(has_evicted).or(due.first().filter(|_| due.iter().all(evicts)))
        {
            return self.eviction_for(key, workload, *place);
        }
        due.retain(|place| !evicts(place));
        let restarts = self.rollouts[due[0]].restarts(workload);
        let has_slot = |place: &usize| self.rollouts[*place].slot(key).is_some();
        if due.iter().any(has_slot) {
            // It is to restart anyway, and waits for no other policy.
            due.retain(|place| has_slot(place) || self.rollouts[*place].has_room());
            due.sort_by_key(|place| !has_slot(place));
        } else if !(if restarts {
            self.may_start(key, workload, &due)
        } else {
            self.free_steps > 0
        }) {
            return None;
        }
        due.truncate(MAX_STEP_POLICIES);
        due.sort_unstable();
        let chosen = self.that_fit(key, due)?;
        match restarts {
            true => chosen.iter().for_each(|place| self.take_slot(*place, key)),
            false => self.free_steps = self.free_steps.saturating_sub(1),
        }
        Some(step(chosen, false))
    }

    /// For one policy, although the new Pod gets the edits of all.
    fn eviction_for(
        &mut self,
        key: &str,
        workload: &WorkloadState,
        place: usize,
    ) -> Option<RolloutStep> {
        let victim = self.rollouts[place].next_victim(key, workload)?;
        // A replica that has not loaded this revision yet would give the new Pod the old edits.
        let PolicyRollout { memory, readiness, .. } = &self.rollouts[place];
        if memory.is_gathering(*readiness, self.now)
            || (self.rollouts[place].slot(key).is_none()
                && !self.may_start(key, workload, &[place]))
        {
            return None;
        }
        let policies = self.that_fit(key, vec![place])?;
        self.take_slot(place, key);
        self.rollouts[place].note_victim(key, workload, victim, self.now);
        Some(RolloutStep {
            workload: key.to_owned(),
            policies,
            keeps_template: true,
            victim: Some(victim.clone()),
        })
    }

    /// A workload waits until all of its due policies have room.
    fn may_start(&mut self, key: &str, workload: &WorkloadState, due: &[usize]) -> bool {
        let is_awaited = |rollout: &PolicyRollout| {
            rollout.memory.is_gathering(rollout.readiness, self.now)
                || (rollout.is_counting && rollout.awaits_listing)
        };
        if !due.iter().all(|place| self.rollouts[*place].has_room())
            || self.rolling.contains(key)
            || pending_under(self.rollouts, workload).any(is_awaited)
        {
            return false;
        }
        // Failed workloads count, or each bad policy would break some. But they must not block an undo.
        let is_undo = due.iter().any(|place| self.rollouts[*place].policy.retiring);
        let counted = if is_undo { &self.rolling } else { &self.in_flight };
        let has_room = counted.len() < self.limit || counted.contains(key);
        due.iter().for_each(|place| self.rollouts[*place].awaits_cluster |= !has_room);
        has_room
    }

    /// All of the policies if the pods fit with all their edits, which may hang on each other. Otherwise
    /// as many as can be added one by one. The rest are held.
    fn that_fit(&mut self, key: &str, due: Vec<usize>) -> Option<Vec<usize>> {
        let round = self.round;
        if due.iter().all(|place| self.rollouts[*place].memory.is_known_to_hold(key, round)) {
            return None;
        }
        let (checked, unchecked): (Vec<_>, Vec<_>) =
            due.iter().partition(|place| self.rollouts[**place].policy.spec.rollout.check_fit);
        let purpose =
            if self.in_flight.contains(key) { FitPurpose::Correction } else { FitPurpose::Step };
        let all_fit =
            checked.is_empty() || (due.len() > 1 && self.ask(key, &due, purpose)?.is_none());
        let mut chosen = Vec::new();
        for place in checked {
            chosen.push(place);
            let hold = if all_fit { None } else { self.ask(key, &chosen, purpose)? };
            if hold.is_some() {
                chosen.pop();
            }
            self.rollouts[place].memory.note_fit(key, hold, round);
        }
        chosen.extend(unchecked);
        chosen.sort_unstable();
        (!chosen.is_empty()).then_some(chosen)
    }

    /// The hold, if there is one. `None` while that is not known.
    fn ask(
        &mut self,
        key: &str,
        policies: &[usize],
        purpose: FitPurpose,
    ) -> Option<Option<(Reason, String)>> {
        let with_policies = |other: &String| {
            let holding = self.rollouts.iter().filter(|rollout| rollout.slot(other).is_some());
            (other.clone(), holding.map(|rollout| rollout.place).collect())
        };
        let others =
            self.rolling.iter().filter(|other| *other != key && purpose == FitPurpose::Step);
        let in_flight: Vec<_> = others.map(with_policies).collect();
        match (self.check)(FitQuery { workload: key, policies, in_flight: &in_flight, purpose }) {
            FitAnswer::Fits => Some(None),
            FitAnswer::NotYetKnown => None,
            FitAnswer::Hold(reason, why) => Some(Some((reason, why))),
        }
    }

    /// Such a policy restarts nothing, but its status says whose Pods could not be replaced.
    fn check_pod_policies(&mut self) {
        let round = self.round;
        for place in 0..self.rollouts.len() {
            let rollout = &self.rollouts[place];
            let is_due = |(key, workload): &(&String, &WorkloadState)| {
                rollout.is_watched(workload)
                    && rollout.knows(workload)
                    && !rollout.memory.is_checked(key, round)
            };
            let watched = rollout.related.iter().copied().take_while(|_| rollout.checks_pods());
            for (key, _) in watched.filter(is_due).take(STATUS_CHECKS).collect::<Vec<_>>() {
                let Some(hold) = self.ask(key, &[place], FitPurpose::Status) else { return };
                self.rollouts[place].memory.note_fit(key, hold, round);
            }
        }
    }

    fn take_slot(&mut self, place: usize, key: &str) {
        let rollout = &mut self.rollouts[place];
        if rollout.slot(key).is_none() {
            let (workload, revision) = (key.to_owned(), rollout.policy.revision.clone());
            rollout.slots.push(InFlight {
                workload,
                revision,
                since: written(self.now),
                ..Default::default()
            });
            rollout.note_start(key);
            self.in_flight.insert(key.to_owned());
            self.rolling.insert(key.to_owned());
        }
    }
}
