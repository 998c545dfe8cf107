//! Whether the controller may give one workload its turn under one policy, and what that puts in the status.

use super::gate::{GateQuery, Occasion, PolicyGate, StepOccasion};
use super::memory::Readiness;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::WorkloadState;
use crate::engine::assess::Hold;
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase, SupersededWatch};
use crate::policy::status::Reason;
use crate::support::time::written;
use crate::workload::WorkloadKey;
use crate::workload::health::Health;

impl PolicyRollout<'_> {
    pub(super) fn restarts(&self, workload: &WorkloadState) -> bool {
        match self.sync(workload).state {
            SyncState::Pending { changes_template, .. } => {
                changes_template && !matches!(workload.health, Health::Idle(_))
            }
            _ => true,
        }
    }

    /// Whether the step only takes edits off an unhealthy workload. They may be why it is so.
    pub(super) fn is_urgent_undo(&self, workload: &WorkloadState) -> bool {
        let mut unready = workload.listed_pods().filter(|pod| !pod.state.is_ready);
        self.sync(workload).wanted == Some(EditsDigest::NONE)
            && match self.edits_pods(workload) {
                true => unready.any(|pod| pod.sync(self.id).state.needs_eviction()),
                false => workload.illness().is_some(),
            }
    }

    /// What stands against a step and needs no fit check.
    pub(super) fn plain_findings(&self, key: &WorkloadKey, workload: &WorkloadState) -> Vec<Hold> {
        let is_ours = |slot: &InFlight| matches!(slot.phase, Phase::RollingOut | Phase::Relapsed);
        let lacks_pods = self.edits_pods(workload) && !workload.has_all_pods();
        let illness = workload.illness().or(lacks_pods.then_some("not all of its Pods are ready"));
        let illness = illness.filter(|_| {
            !self.slots.get(key).is_some_and(is_ours)
                || (self.excused.contains(key) && !workload.pod_troubles().is_empty())
        });
        let unhealthy = illness.map(|why| Hold {
            reason: Reason::Unhealthy,
            why: format!("it is not healthy as it is: {why}"),
        });
        let protected = workload
            .pods
            .as_ref()
            .and_then(|pods| pods.protected.as_ref())
            .filter(|_| self.restarts(workload));
        let protected = protected.map(|name| Hold {
            reason: Reason::DoNotDisrupt,
            why: format!("its pod {name} is marked do-not-disrupt or not safe-to-evict"),
        });
        unhealthy.into_iter().chain(protected).collect()
    }

    fn ask_gate(&self, key: &WorkloadKey, step: StepOccasion, findings: &[Hold]) -> Option<Hold> {
        let rollout = Some(&self.state).filter(|state| state.revision == self.policy.revision);
        let gate = PolicyGate {
            policy: self.policy,
            rollout,
            canaries: &self.canaries,
            is_halted: self.is_halted,
        };
        let query = GateQuery {
            workload: key,
            slot: self.slots.get(key),
            occasion: Occasion::Step(step),
            findings,
        };
        gate.decide(&query).map(Hold::from)
    }

    fn occasion(&self, key: &WorkloadKey, workload: &WorkloadState) -> StepOccasion {
        StepOccasion {
            joins_trial: self.joins_trial(key, workload),
            joins_canaries: self.joins_canaries(workload),
            is_urgent_undo: self.is_urgent_undo(workload),
            is_in_window: self.closed_until.is_none(),
        }
    }

    /// Why it is not the workload's turn, if it is not.
    pub(super) fn brake(&self, key: &WorkloadKey, workload: &WorkloadState) -> Option<Reason> {
        Some(self.ask_gate(key, self.occasion(key, workload), &[])?.reason)
    }

    /// Which of these findings would hold the workload when its turn comes.
    pub(super) fn first_hold(
        &self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        findings: &[Hold],
    ) -> Option<Hold> {
        findings.first()?;
        let is_urgent_undo = self.is_urgent_undo(workload);
        let step = StepOccasion {
            joins_trial: true,
            joins_canaries: true,
            is_in_window: true,
            is_urgent_undo,
        };
        self.ask_gate(key, step, findings).filter(|hold| findings.contains(hold))
    }

    /// Why the controller leaves a pending workload alone, as far as that is known.
    pub(super) fn hold(&self, key: &WorkloadKey, workload: &WorkloadState) -> Option<Hold> {
        let remembered = self.memory.hold(key, workload.epoch, self.now);
        (self.first_hold(key, workload, &self.plain_findings(key, workload)))
            .or(remembered.map(Hold::from))
    }

    /// Whether a step may be taken now, if the fit check agrees.
    pub(super) fn is_due(&self, key: &WorkloadKey, workload: &WorkloadState) -> bool {
        let only_records =
            matches!(self.sync(workload).state, SyncState::Pending { changes_template: false, .. });
        let is_open = || {
            self.ask_gate(key, self.occasion(key, workload), &self.plain_findings(key, workload))
                .is_none()
        };
        !self.awaits_listing
            && self.stored.readiness == Readiness::Ready
            && !self.memory.has_given_up(key, workload.epoch, self.now)
            && !self.slots.get(key).is_some_and(|slot| slot.phase.halts())
            && (only_records || is_open())
    }

    pub(super) fn has_room_for(&self, key: &WorkloadKey) -> bool {
        let others =
            self.slots.values().filter(|slot| slot.phase.takes_room() && slot.workload != *key);
        self.holds_room(key) || others.count() < self.policy.spec.rollout.max_in_flight as usize
    }

    pub(super) fn holds_room(&self, key: &WorkloadKey) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.phase.takes_room())
    }

    /// Enters the workload in the status, unless it is on its way to these edits already.
    pub(super) fn start(&mut self, key: &WorkloadKey, workload: &WorkloadState) {
        let (edits, earlier) = (self.sync(workload).wanted, self.slots.get(key));
        let earlier =
            earlier.filter(|slot| !(self.edits_pods(workload) && workload.is_successor_to(slot)));
        if self.joins_trial(key, workload) && !self.state.on_trial.contains(key) {
            self.state.on_trial.push(key.clone());
        }
        if self.joins_canaries(workload) && !self.canaries.contains(key) {
            self.canaries.push(key.clone());
        }
        let is_on_its_way = |slot: &InFlight| {
            matches!(slot.phase, Phase::Starting | Phase::Editing | Phase::RollingOut)
                && slot.edits.is_some_and(|edits| self.wants(workload, edits) == Some(true))
        };
        if earlier.is_some_and(is_on_its_way) {
            return;
        }
        // Pods with edits that were never shown to be good are nothing to go back to.
        let unproven = earlier.filter(|slot| slot.phase.takes_room());
        let out_of_line =
            self.groups(workload).iter().filter(|group| group.sync(self.id).state.needs_eviction());
        let traced = out_of_line
            .max_by_key(|group| group.has_ready)
            .map(|group| group.sync(self.id).traced_text());
        let is_still_needed = |watch: &SupersededWatch| {
            watch.edits != EditsDigest::NONE
                && watch.earlier_pod_edits.is_some()
                && self.has(workload, watch.edits)
        };
        let superseded =
            earlier.filter(|_| self.edits_pods(workload)).and_then(|slot| match slot.phase {
                Phase::Starting => slot.superseded.clone(),
                // An older watch covers the newer Pods too, since it goes back further.
                Phase::RollingOut | Phase::Soaking | Phase::Watching | Phase::Relapsed
                    if slot.superseded.as_ref().is_some_and(is_still_needed) =>
                {
                    slot.superseded.clone()
                }
                Phase::RollingOut | Phase::Soaking | Phase::Watching | Phase::Relapsed => {
                    Some(SupersededWatch {
                        edits: slot.edits?,
                        started: slot.started.clone(),
                        earlier_pod_edits: slot.earlier_pod_edits.clone(),
                        is_stepped: slot.phase != Phase::Watching
                            || slot.template == Some(workload.template_digest()),
                    })
                }
                _ => None,
            });
        // Edits that come back within their watch have the way back that they had.
        let resumed = earlier
            .and_then(|slot| slot.superseded.as_ref())
            .filter(|watch| Some(watch.edits) == edits);
        let kept =
            unproven.filter(|slot| !slot.has_been_healthy() || !workload.pod_troubles().is_empty());
        let earlier_pod_edits = (resumed.and_then(|watch| watch.earlier_pod_edits.clone()))
            .or(kept.and_then(|slot| slot.earlier_pod_edits.clone()))
            .or(traced.map(str::to_owned));
        let slot = InFlight {
            superseded,
            adopted: earlier.and_then(|slot| slot.adopted.clone()),
            workload: key.clone(),
            phase: if self.restarts(workload) { Phase::Starting } else { Phase::Editing },
            revision: self.policy.revision.clone(),
            edits,
            lacked: edits.filter(|_| self.edits_pods(workload)),
            started: written(self.now),
            since: written(self.now),
            recovering: self.is_urgent_undo(workload)
                || (unproven.is_some() && workload.illness().is_some()),
            earlier_pod_edits,
            ..Default::default()
        };
        self.slots.insert(key.clone(), slot);
    }
}
