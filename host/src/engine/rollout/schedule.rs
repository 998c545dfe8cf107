//! Picks the next steps for all policies at once, so that a workload gets its due edits in one restart.

use std::collections::{BTreeMap, BTreeSet};

use super::fit_check::{CheckRound, FitCheck, FitPurpose, FitQuery};
use super::follow::culprits;
use super::memory::Readiness;
use super::pods::ListedPod;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::{WorkloadState, Workloads};
use crate::engine::assess::Hold;
use crate::engine::write::{KeptEdits, MAX_STEP_POLICIES, StepKind};
use crate::policy::PolicyId;
use crate::policy::rollout_status::{EditsDigest, Phase};
use crate::policy::status::Reason;
use crate::workload::WorkloadKey;

/// Steps that restart nothing need no room, and go this many to a pass.
const FREE_STEPS: usize = 10;
/// How many workloads are checked for `target: Pods` policies in one pass.
const STATUS_CHECKS: usize = 50;

/// To be taken once the statuses of its policies are stored.
#[derive(Debug)]
pub struct RolloutStep {
    pub workload: WorkloadKey,
    /// In their order.
    pub policies: Vec<PolicyId>,
    pub action: StepAction,
}

#[derive(Debug)]
pub enum StepAction {
    Edit(StepKind),
    Evict(ListedPod),
}

struct Scheduler<'a, 'c, 'p> {
    rollouts: &'a mut [PolicyRollout<'p>],
    /// How many workloads may take room in the whole cluster.
    limit: usize,
    check: FitCheck<'c>,
    round: CheckRound,
    free_steps: usize,
    /// The workloads that take room, and those of them that have not failed.
    in_flight: BTreeSet<WorkloadKey>,
    rolling: BTreeSet<WorkloadKey>,
}

/// Brings each rollout up to date, and returns the steps to take. There is a rollout for each policy, in order.
pub fn pace<'a>(
    rollouts: &mut [PolicyRollout<'a>],
    workloads: &'a Workloads,
    limit: usize,
    check: FitCheck,
    round: CheckRound,
) -> Vec<RolloutStep> {
    for (key, workload) in workloads {
        workload.syncs.iter().for_each(|(id, _)| rollouts[id].related.push((key, workload)));
    }
    let taking_room = |rollouts: &[PolicyRollout], is_counted: fn(Phase) -> bool| -> BTreeSet<_> {
        let slots = rollouts.iter().flat_map(|rollout| rollout.slots.values());
        slots
            .filter(|slot| slot.phase.takes_room() && is_counted(slot.phase))
            .map(|slot| slot.workload.clone())
            .collect()
    };
    let (before, culprits) = (taking_room(rollouts, |_| true), culprits(rollouts, workloads));

    for rollout in rollouts.iter_mut().filter(|rollout| !rollout.awaits_listing) {
        rollout.review_edits();
        rollout.follow(workloads, &culprits);
    }
    let (in_flight, rolling) =
        (taking_room(rollouts, |_| true), taking_room(rollouts, |phase| !phase.halts()));
    // A rollout that has ended may have made room, and a held workload keeps its place in the order.
    if !before.is_subset(&in_flight) {
        rollouts.iter_mut().for_each(|rollout| rollout.memory.doubt_blockages());
    }

    let mut steps = mends(rollouts, workloads);
    let mut queue: Vec<_> = workloads
        .iter()
        .filter(|(key, workload)| {
            workload.is_evaluated() && pending_under(rollouts, key, workload).next().is_some()
        })
        .collect();
    queue.sort_by_cached_key(|(key, workload)| {
        let pending: Vec<_> = pending_under(rollouts, key, workload).collect();
        rank(&pending, key, workload, in_flight.contains(*key))
    });
    let mut scheduler =
        Scheduler { rollouts, limit, check, round, free_steps: FREE_STEPS, in_flight, rolling };
    for (key, workload) in queue {
        if !steps.iter().any(|step| step.workload == *key) {
            steps.extend(scheduler.step_for(key, workload));
        }
        scheduler.keep_place_in_trials(key, workload);
    }
    scheduler.check_pod_policies();
    rollouts
        .iter_mut()
        .filter(|rollout| !rollout.awaits_listing)
        .for_each(PolicyRollout::conclude_trial);
    steps
}

/// The lower it is, the sooner the workload has its turn. `pending` are the rollouts that have yet to reach it.
pub(super) fn rank(
    pending: &[&PolicyRollout],
    key: &WorkloadKey,
    workload: &WorkloadState,
    is_in_flight: bool,
) -> impl Ord + use<> {
    let any = |test: &dyn Fn(&PolicyRollout) -> bool| pending.iter().any(|rollout| test(rollout));
    let is_urgent = is_in_flight || any(&|rollout| rollout.is_urgent_undo(workload));
    // Some of its Pods have the edits, so it is where they are being tried.
    let has_begun = any(&|rollout| {
        rollout
            .sync(workload)
            .wanted
            .is_some_and(|edits| edits != EditsDigest::NONE && rollout.has(workload, edits))
    });
    let is_first =
        any(&|rollout| rollout.state.try_first.contains(key) || rollout.canaries.contains(key));
    // Those that are refused again and again must not keep the rest from their turn.
    let was_refused = any(&|rollout| rollout.memory.was_refused(key));
    let is_selected = any(&|rollout| rollout.sync(workload).is_selected);
    (!is_urgent, !has_begun, !is_first, was_refused, !is_selected, workload.risk())
}

/// The Paced policies that have something to do to a workload.
fn pending_under<'r, 'p>(
    rollouts: &'r [PolicyRollout<'p>],
    key: &'r WorkloadKey,
    workload: &'r WorkloadState,
) -> impl Iterator<Item = &'r PolicyRollout<'p>> {
    let related = workload.syncs.iter().map(|(id, _)| &rollouts[id]);
    related.filter(move |rollout| rollout.policy.is_paced() && rollout.is_pending(key, workload))
}

/// The steps that put failed workloads back. They bring no changed edits, so they pass no gate.
fn mends(rollouts: &mut [PolicyRollout], workloads: &Workloads) -> Vec<RolloutStep> {
    let mut steps = BTreeMap::<WorkloadKey, RolloutStep>::new();
    for rollout in rollouts.iter_mut().filter(|rollout| !rollout.awaits_listing) {
        let mending = rollout.slots.values().filter(|slot| {
            slot.recovering || matches!(slot.phase, Phase::Reverting | Phase::Recovering)
        });
        for slot in mending.cloned().collect::<Vec<_>>() {
            let (key, memory) = (&slot.workload, &rollout.memory);
            let Some(workload) = workloads.get(key).filter(|workload| rollout.knows(workload))
            else {
                continue;
            };
            let (is_reverting, edits_pods) =
                (slot.phase == Phase::Reverting, rollout.edits_pods(workload));
            let has_edits = slot.edits.is_some_and(|edits| rollout.has(workload, edits));
            let action = if memory.is_cooling(key, rollout.now)
                || memory.has_given_up(key, workload.epoch, rollout.now)
            {
                continue;
            } else if is_reverting && has_edits && !edits_pods {
                StepAction::Edit(StepKind::Revert)
            } else if let Some(pod) = rollout.next_victim(&slot, workload)
                && (is_reverting || !(edits_pods || slot.phase == Phase::Starting))
            {
                rollout.slots.insert(key.clone(), rollout.evicting(&slot, workload, pod));
                StepAction::Evict(pod.clone())
            } else {
                continue;
            };
            let is_edit = matches!(action, StepAction::Edit(_));
            let step = steps.entry(key.clone()).or_insert(RolloutStep {
                workload: key.clone(),
                policies: Vec::new(),
                action,
            });
            let is_shared = is_edit
                && matches!(step.action, StepAction::Edit(_))
                && step.policies.len() < MAX_STEP_POLICIES;
            if step.policies.is_empty() || is_shared {
                step.policies.push(rollout.id);
            }
        }
    }
    steps.into_values().collect()
}

impl Scheduler<'_, '_, '_> {
    fn step_for(&mut self, key: &WorkloadKey, workload: &WorkloadState) -> Option<RolloutStep> {
        let due = pending_under(self.rollouts, key, workload)
            .filter(|rollout| rollout.is_due(key, workload));
        let mut due: Vec<_> = due.map(|rollout| rollout.id).collect();
        if due.is_empty()
            || due
                .iter()
                .any(|id| self.rollouts[*id].memory.is_cooling(key, self.rollouts[*id].now))
        {
            return None;
        }
        let step = |policies, kind| RolloutStep {
            workload: key.clone(),
            policies,
            action: StepAction::Edit(kind),
        };
        let only_records = |id: &&PolicyId| {
            matches!(workload.syncs[**id].state, SyncState::Pending { changes_template: false, .. })
        };
        // One policy at a time, since two that each leave the template alone might not together.
        if let Some(id) = due.iter().find(only_records) {
            self.free_steps = self.free_steps.checked_sub(1)?;
            return Some(step(vec![*id], StepKind::Record));
        }
        // A new template replaces all the Pods anyway, so evictions wait for that.
        let evicts = |id: &PolicyId| workload.syncs[*id].state.needs_eviction();
        let holds_room = |id: &PolicyId| self.rollouts[*id].holds_room(key);
        if let Some(id) = due.iter().find(|id| evicts(id) && holds_room(id)) {
            return self.eviction_for(key, workload, &[*id]);
        }
        let evicting: Vec<_> = due.iter().copied().filter(evicts).collect();
        if evicting == due {
            return self.eviction_for(key, workload, &evicting);
        }
        due.retain(|id| !evicts(id));
        let restarts = self.rollouts[due[0]].restarts(workload);
        if due.iter().any(holds_room) {
            // It is to restart anyway, and waits for no other policy.
            due.retain(|id| self.rollouts[*id].has_room_for(key));
            due.sort_by_key(|id| !holds_room(id));
        } else if !(if restarts {
            self.may_start(key, workload, &due)
        } else {
            self.free_steps > 0
        }) {
            return None;
        }
        due.truncate(MAX_STEP_POLICIES);
        due.sort_unstable();
        let Some(chosen) = self.that_fit(key, workload, due.clone()) else {
            // No new template is coming while it is held.
            let is_held = due.iter().all(|id| self.rollouts[*id].memory.misfit(key).is_some());
            return is_held.then(|| self.eviction_for(key, workload, &evicting))?;
        };
        self.free_steps = self.free_steps.saturating_sub(usize::from(!restarts));
        chosen.iter().for_each(|id| self.start(*id, key, workload));
        Some(step(chosen, StepKind::Advance))
    }

    /// For the first of these policies that may go ahead, although the new Pod gets the edits of all whose gate is
    /// open.
    fn eviction_for(
        &mut self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        due: &[PolicyId],
    ) -> Option<RolloutStep> {
        for id in due {
            let step = self.eviction_under(key, workload, *id);
            if step.is_some() || self.rollouts[*id].holds_room(key) {
                return step;
            }
        }
        None
    }

    fn eviction_under(
        &mut self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        id: PolicyId,
    ) -> Option<RolloutStep> {
        let rollout = &self.rollouts[id];
        if rollout.memory.is_ahead_of(key, workload) {
            return None;
        }
        let is_next = |slot| rollout.next_victim(slot, workload).is_some();
        let is_ready = match rollout.slots.get(key).filter(|slot| slot.phase.takes_room()) {
            Some(slot) => {
                is_next(slot)
                    || slot.edits.and_then(|edits| rollout.wants(workload, edits)) == Some(false)
                    || !matches!(slot.phase, Phase::Starting | Phase::RollingOut)
            }
            None => self.may_start(key, workload, &[id]),
        };
        let policies = is_ready.then(|| self.that_fit(key, workload, vec![id]))??;
        self.start(id, key, workload);
        let rollout = &mut self.rollouts[id];
        let victim = rollout.next_victim(&rollout.slots[key], workload)?;
        rollout.slots.insert(key.clone(), rollout.evicting(&rollout.slots[key], workload, victim));
        Some(RolloutStep {
            workload: key.clone(),
            policies,
            action: StepAction::Evict(victim.clone()),
        })
    }

    /// A workload waits until all of its due policies have room.
    fn may_start(&mut self, key: &WorkloadKey, workload: &WorkloadState, due: &[PolicyId]) -> bool {
        let is_awaited = |rollout: &PolicyRollout| {
            let readiness = rollout.stored.readiness;
            let is_unreviewed = rollout.state.revision != rollout.policy.revision
                && readiness != Readiness::NotReady;
            rollout.memory.is_gathering(readiness, rollout.now)
                || (rollout.is_counting && is_unreviewed)
        };
        if !due.iter().all(|id| self.rollouts[*id].has_room_for(key))
            || self.rolling.contains(key)
            || pending_under(self.rollouts, key, workload).any(is_awaited)
        {
            return false;
        }
        // Workloads that stay broken count, or each bad policy would break some. But they must not block an undo.
        let is_undo = due.iter().any(|id| self.rollouts[*id].policy.retiring);
        let counted = if is_undo { &self.rolling } else { &self.in_flight };
        let has_room = counted.len() < self.limit || counted.contains(key);
        due.iter().for_each(|id| self.rollouts[*id].awaits_cluster |= !has_room);
        has_room
    }

    /// All of the policies if nothing holds the workload with all their edits, which may hang on each other.
    /// Otherwise as many as can be added one by one.
    fn that_fit(
        &mut self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        due: Vec<PolicyId>,
    ) -> Option<Vec<PolicyId>> {
        let round = self.round;
        if due.iter().all(|id| self.rollouts[*id].memory.is_known_to_hold(key, round)) {
            return None;
        }
        let purpose =
            if self.in_flight.contains(key) { FitPurpose::Correction } else { FitPurpose::Step };
        let together = self.ask(key, &due, purpose)?;
        let all_fit =
            due.iter().all(|id| self.rollouts[*id].first_hold(key, workload, &together).is_none());
        let mut chosen = Vec::new();
        for id in due.iter().copied() {
            chosen.push(id);
            let findings = if all_fit || chosen == due {
                together.clone()
            } else {
                self.ask(key, &chosen, purpose)?
            };
            let hold = self.rollouts[id].first_hold(key, workload, &findings);
            if hold.is_some() {
                chosen.pop();
            }
            self.rollouts[id].memory.note_fit(key, hold, round);
        }
        (!chosen.is_empty()).then_some(chosen)
    }

    fn ask(
        &mut self,
        key: &WorkloadKey,
        policies: &[PolicyId],
        purpose: FitPurpose,
    ) -> Option<Vec<Hold>> {
        let with_policies = |other: &WorkloadKey| {
            let holding = self.rollouts.iter().filter(|rollout| rollout.holds_room(other));
            (other.clone(), holding.map(|rollout| rollout.id).collect())
        };
        let others =
            self.rolling.iter().filter(|other| *other != key && purpose == FitPurpose::Step);
        let in_flight: Vec<_> = others.map(with_policies).collect();
        let query = FitQuery { workload: key, policies, in_flight: &in_flight, kept: &[], purpose };
        let mut findings = (self.check)(query)?;
        // As at admission, a new Pod goes without the edits of another policy that would keep it from running.
        if findings.iter().any(|hold| matches!(hold.reason, Reason::Denied | Reason::WouldStrand)) {
            let others = self.rollouts.iter().filter(|other| !policies.contains(&other.id));
            let listed: Vec<_> = others
                .filter_map(|other| Some((other.policy, other.holdable_edits(key)?)))
                .collect();
            let kept =
                Vec::from_iter(listed.iter().map(|(policy, edits)| KeptEdits { policy, edits }));
            if !kept.is_empty() {
                findings = (self.check)(FitQuery { kept: &kept, ..query })?;
            }
        }
        findings.retain(|hold| match hold.reason {
            Reason::Downtime | Reason::DisruptionBudget => purpose == FitPurpose::Step,
            Reason::WouldBlock => purpose != FitPurpose::Correction,
            _ => true,
        });
        Some(findings)
    }

    /// A trial takes its workloads in order, so one that only has to wait is not overtaken.
    fn keep_place_in_trials(&mut self, key: &WorkloadKey, workload: &WorkloadState) {
        let is_next = |rollout: &&PolicyRollout| {
            !rollout.has_next_on_trial
                && rollout.has_trial_seat_for(workload)
                && !rollout.state.on_trial.contains(key)
                && rollout.hold(key, workload).is_none()
        };
        let ids: Vec<_> = pending_under(self.rollouts, key, workload)
            .filter(is_next)
            .map(|rollout| rollout.id)
            .collect();
        ids.into_iter().for_each(|id| self.rollouts[id].has_next_on_trial = true);
    }

    /// Such a policy restarts nothing, but its status says whose Pods could not be replaced.
    fn check_pod_policies(&mut self) {
        let round = self.round;
        let on_pods = self.rollouts.iter().filter(|rollout| !rollout.policy.edits_templates());
        for id in on_pods.map(|rollout| rollout.id).collect::<Vec<_>>() {
            let rollout = &self.rollouts[id];
            let is_due = |(key, workload): &(&WorkloadKey, &WorkloadState)| {
                rollout.checks_pods(workload)
                    && rollout.knows(workload)
                    && !rollout.memory.is_checked(key, round)
            };
            for (key, _) in rollout
                .related
                .iter()
                .copied()
                .filter(is_due)
                .take(STATUS_CHECKS)
                .collect::<Vec<_>>()
            {
                let Some(findings) = self.ask(key, &[id], FitPurpose::Status) else { return };
                self.rollouts[id].memory.note_fit(key, findings.into_iter().next(), round);
            }
        }
    }

    fn start(&mut self, id: PolicyId, key: &WorkloadKey, workload: &WorkloadState) {
        self.rollouts[id].start(key, workload);
        if self.rollouts[id].holds_room(key) {
            self.in_flight.insert(key.clone());
            self.rolling.insert(key.clone());
        }
    }
}
