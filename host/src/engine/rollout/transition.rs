//! The moves between the phases of one workload, for edits of its template and evictions of its Pods alike.
//! docs/architecture.md draws them.

use std::time::Duration;

use jiff::Timestamp;

use super::condition::{GRACE, WorkloadCondition, diagnosis, started};
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::Phase::{self, *};
use crate::policy::rollout_status::{EditsDigest, InFlight};
use crate::policy::spec::OnFailure;
use crate::support::text::one_line;
use crate::support::time::{age, written};

/// How long a turn is kept for an edit that the cache does not show.
const START_LASTS: Duration = Duration::from_secs(10);
const STILL_OUT_OF_LINE: &str = "the Pod that replaced an evicted one lacks the edits too: \
    the webhook's selectors leave it out, or another webhook undoes them";

/// What a transition goes by, beside the workload itself.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    /// `podloom rollout retry` has been run since the last pass.
    pub is_retried: bool,
    /// Another policy's edits explain the workload's failure, or are being taken off it.
    pub is_others_fault: bool,
}

impl PolicyRollout<'_> {
    fn moved(&self, slot: &InFlight, phase: Phase) -> InFlight {
        let failure = if phase.has_failed() { slot.failure.clone() } else { String::new() };
        let (since, evicting) = (written(self.now), String::new());
        InFlight { phase, since, failure, evicting, pods_left: None, ..slot.clone() }
    }

    fn failed(&self, slot: &InFlight, why: &str) -> InFlight {
        let keeps = self.policy.spec.rollout.on_failure == OnFailure::Keep;
        InFlight {
            failure: one_line(why),
            recovering: false,
            ..self.moved(slot, if keeps { Kept } else { Reverting })
        }
    }

    fn watched(&self, slot: &InFlight, condition: &WorkloadCondition) -> InFlight {
        let lasts = Duration::from_secs(self.policy.spec.rollout.timeout_seconds.into());
        let until = (*condition == WorkloadCondition::Healthy).then(|| written(self.now + lasts));
        InFlight {
            until: slot.until.clone().or(until),
            recovering: false,
            ..self.moved(slot, Watching)
        }
    }

    /// Why it counts as failed, if it does.
    fn failure(&self, slot: &InFlight, condition: &WorkloadCondition) -> Option<String> {
        let detail = match condition {
            WorkloadCondition::Failed(why) => return Some(why.clone()),
            WorkloadCondition::Unwell(detail) => detail,
            WorkloadCondition::Dormant(why) => *why,
            WorkloadCondition::Healthy | WorkloadCondition::JobSucceeded => return None,
        };
        Some(format!("it is not healthy after {} s: {detail}", self.overdue(slot)?))
    }

    /// Whether what is wrong with the workload can come of a field that the policy has just changed.
    pub(super) fn is_to_blame(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        let Some(cause) = diagnosis(slot, workload).map(|found| found.cause) else { return false };
        let of_pods = self.groups(workload).iter().map(|group| group.sync(self.id));
        of_pods
            .chain([self.sync(workload)])
            .any(|sync| Some(sync.has) == slot.edits && sync.may_cause.contains(&cause))
    }

    fn has_since(&self, workload: &WorkloadState, edits: EditsDigest) -> Option<Timestamp> {
        let with_edits = self
            .groups(workload)
            .iter()
            .filter(|group| edits != EditsDigest::NONE && group.sync(self.id).has == edits);
        self.sync(workload).changed_at.or(with_edits.map(|group| group.oldest).min())
    }

    fn has_new_pod(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        let mut new = self.groups(workload).iter().filter(|group| group.oldest >= started(slot));
        new.any(|group| Some(group.sync(self.id).has) == slot.edits)
    }

    fn has_newer_edits(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        let mut new = self.groups(workload).iter().filter(|group| group.oldest >= started(slot));
        new.any(|group| group.sync(self.id).state == SyncState::UpToDate)
    }

    /// The slot after one move, or `None` when the rollout is done with the workload.
    pub(super) fn transition(
        &self,
        slot: &InFlight,
        workload: Option<&WorkloadState>,
        circumstances: Circumstances,
    ) -> Option<InFlight> {
        let Some(workload) = workload else { return self.without_workload(slot, circumstances) };
        let edits = slot.edits.or(self.sync(workload).wanted).filter(|_| self.knows(workload));
        let Some(edits) = edits else { return Some(slot.clone()) };
        let (has, wants) = (self.has(workload, edits), self.wants(workload, edits));
        let revision = if wants == Some(true) { &self.policy.revision } else { &slot.revision };
        // Its turn may have come after the edits did: behind a cache that lags, or with a Pod that was replaced anyway.
        let is_starting = matches!(slot.phase, Starting | Editing) && has;
        let edited =
            self.has_since(workload, edits).filter(|at| is_starting && *at < started(slot));
        let slot = &InFlight {
            edits: Some(edits),
            revision: revision.clone(),
            started: edited.map_or_else(|| slot.started.clone(), written),
            ..slot.clone()
        };
        let (stays, moves) = (|| Some(slot.clone()), |phase| Some(self.moved(slot, phase)));
        let (condition, edits_pods) = (self.condition(slot, workload), self.edits_pods(workload));
        let is_unwell =
            matches!(condition, WorkloadCondition::Unwell(_) | WorkloadCondition::Failed(_));
        let is_pending = self.policy.is_paced() && self.is_pending(&slot.workload, workload);
        let has_halt_ended = circumstances.is_retried || wants == Some(false);
        let template = Some(format!("{:016x}", workload.facts.template_digest));
        let is_given_up = || self.memory.has_given_up(&slot.workload, workload.epoch, self.now);
        let is_held = || self.hold(&slot.workload, workload).is_some();
        let has_restarted = workload
            .pods
            .as_ref()
            .zip(slot.restarts)
            .is_some_and(|(pods, then)| pods.restarts > then);
        let has_way_back = match edits_pods {
            true => slot.earlier_pod_edits.is_some(),
            false => self.sync(workload).changed_at.is_some(),
        };
        let has_ever_restarted = workload.pods.as_ref().is_none_or(|pods| pods.restarts > 0);
        let is_undo_of_broken = slot.recovering && edits == EditsDigest::NONE;

        match slot.phase {
            Starting | Editing if has && !(edits_pods && is_pending) && wants != Some(false) => {
                match (is_pending && wants == Some(true), slot.phase) {
                    // The record has the edits and the template does not.
                    (true, _) if !is_held() => stays(),
                    (true, _) => None,
                    (false, Editing) => Some(InFlight { template, ..self.moved(slot, Watching) }),
                    (false, _) => moves(RollingOut),
                }
            }
            Starting | Editing if has && !edits_pods => moves(RollingOut),
            // A Pod that was replaced anyway has begun its turn for it.
            Starting if edits_pods && self.has_new_pod(slot, workload) => moves(RollingOut),
            // It was only on its way when its edits changed again, and needs no mending.
            Starting
                if slot.recovering
                    && condition == WorkloadCondition::Healthy
                    && !has_ever_restarted =>
            {
                Some(InFlight { recovering: false, ..slot.clone() })
            }
            Starting
                if slot.recovering
                    && is_pending
                    && is_unwell
                    && !(self.policy.retiring && is_held()) =>
            {
                Some(InFlight { edits: self.sync(workload).wanted, ..slot.clone() })
            }
            Starting | Editing => {
                // A Pod that it lacks may be about to come with the edits, since it has its turn.
                let is_over = (is_held() && !(edits_pods && is_unwell))
                    || age(&slot.since, self.now) > START_LASTS;
                stays().filter(|_| !is_over)
            }

            // The edits are gone from its template. If the policy still wants them, its owner has gone back.
            RollingOut | Soaking | Relapsed if !has && !edits_pods => {
                (wants == Some(true)).then(|| {
                    let slot =
                        self.failed(slot, "its owner rolled it back while it was not healthy");
                    InFlight { phase: Reverting, ..slot }
                })
            }
            Soaking | Watching | Relapsed | Deploying | Broken if !has && wants.is_some() => None,
            // What happens from now on is down to the newer edits, which get a slot of their own.
            Watching | Relapsed | Deploying | Broken
                if edits_pods && wants == Some(false) && self.has_newer_edits(slot, workload) =>
            {
                None
            }
            RollingOut if !edits_pods && is_pending && wants == Some(true) => moves(Starting),

            RollingOut if is_undo_of_broken && is_unwell => {
                let has_more = edits_pods
                    && self.victims(slot, workload).iter().any(|pod| !pod.state.is_ready);
                if has_more && self.overdue(slot).is_none() { stays() } else { moves(Recovering) }
            }
            RollingOut | Soaking | Relapsed
                if circumstances.is_others_fault && (is_unwell || has_restarted) =>
            {
                Some(InFlight {
                    restarts: None,
                    ..self.moved(slot, if slot.phase == Soaking { RollingOut } else { slot.phase })
                })
            }
            RollingOut | Soaking if has_restarted => {
                let detail =
                    diagnosis(slot, workload).map(|found| format!(": {found}")).unwrap_or_default();
                Some(self.failed(
                    slot,
                    &format!("a container ended after it had become healthy{detail}"),
                ))
            }
            RollingOut if edits_pods && !self.victims(slot, workload).is_empty() => {
                // The policy has changed, or the gate has closed between two Pods.
                let is_stopped = wants == Some(false)
                    || !is_pending
                    || self.brake(&slot.workload, workload).is_some()
                    || is_held();
                let is_relabelled = self.memory.has_new_epoch(&slot.workload, workload.epoch);
                match self.failure(slot, &condition).filter(|_| is_unwell) {
                    Some(why) => Some(self.failed(slot, &why)),
                    None if is_stopped && !is_unwell => has.then(|| InFlight {
                        template,
                        ..self.watched(slot, &WorkloadCondition::Dormant(""))
                    }),
                    None if is_stopped || is_relabelled => {
                        Some(InFlight { pods_left: None, ..slot.clone() })
                    }
                    None if self.is_stuck(slot, workload) => {
                        Some(self.failed(slot, STILL_OUT_OF_LINE))
                    }
                    None => stays(),
                }
            }
            RollingOut => match self.failure(slot, &condition) {
                Some(why) => Some(self.failed(slot, &why)),
                None if condition != WorkloadCondition::Healthy => stays(),
                None if self.is_soaking_due() => {
                    let restarts =
                        slot.restarts.or(workload.pods.as_ref().map(|pods| pods.restarts));
                    Some(InFlight {
                        restarts,
                        template,
                        recovering: false,
                        ..self.moved(slot, Soaking)
                    })
                }
                None => Some(InFlight { template, ..self.watched(slot, &condition) }),
            },
            Soaking if is_unwell => moves(RollingOut),
            Soaking if condition == WorkloadCondition::Healthy && !self.has_soaked(&slot.since) => {
                stays()
            }
            Soaking => Some(self.watched(slot, &condition)),

            Watching if condition == WorkloadCondition::JobSucceeded => None,
            // After a deploy of its owner's, a failure may well be that deploy's.
            Watching if is_unwell => {
                moves(if slot.template == template { Relapsed } else { Deploying })
            }
            Watching => match &slot.until {
                Some(until) => stays().filter(|_| age(until, self.now).is_zero()),
                None => {
                    Some(InFlight { since: slot.since.clone(), ..self.watched(slot, &condition) })
                }
            },
            Relapsed | Deploying | Broken if !is_unwell => Some(self.watched(slot, &condition)),
            Relapsed => Some(
                self.failure(slot, &condition).map_or(slot.clone(), |why| self.failed(slot, &why)),
            ),
            Deploying => Some(match self.failure(slot, &condition) {
                Some(why)
                    if self.policy.is_paced()
                        && has_way_back
                        && self.is_to_blame(slot, workload) =>
                {
                    self.failed(slot, &why)
                }
                Some(why) => InFlight { failure: one_line(&why), ..self.moved(slot, Broken) },
                None => slot.clone(),
            }),
            Broken => stays(),

            Reverting | Kept if has && wants == Some(true) && circumstances.is_retried => {
                Some(InFlight {
                    started: written(self.now),
                    restarts: None,
                    ..self.moved(slot, RollingOut)
                })
            }
            Reverting if has => {
                let is_out_of_reach = edits_pods
                    && (!workload.facts.is_evictable
                        || self.is_stuck(slot, workload)
                        || self.overdue(slot).is_some());
                if is_given_up() || is_out_of_reach { moves(Kept) } else { stays() }
            }
            Kept if has && has_halt_ended && is_pending => {
                let (started, edits) = (written(self.now), self.sync(workload).wanted);
                let mend = InFlight {
                    started,
                    edits,
                    recovering: true,
                    restarts: None,
                    until: None,
                    template: None,
                    ..self.moved(slot, Starting)
                };
                Some(mend)
            }
            Kept if has && has_halt_ended => moves(Broken).filter(|_| is_unwell),
            Reverting | Reverted | Kept if has_halt_ended => moves(Recovering),
            Reverting if is_unwell && self.overdue(slot).is_none() => stays(),
            Reverting => moves(Reverted),
            Reverted if has && !edits_pods => moves(Kept),
            Kept if !has && wants.is_some() => moves(Reverting),
            Reverted | Kept => stays(),

            Recovering => {
                // Nothing more can be done for one that is back as its owner had it.
                let may_be_stuck = workload.facts.update_revision.is_some_and(|revision| {
                    revision.is_none()
                        || age(&slot.since, self.now) < GRACE
                        || !self.victims(slot, workload).is_empty()
                });
                let is_awaited = may_be_stuck
                    || self.sync(workload).state != SyncState::Unrelated && !self.policy.retiring;
                stays().filter(|_| is_unwell && is_awaited && self.overdue(slot).is_none())
            }
            Unknown => None,
        }
    }

    /// Deleting a broken workload shows nothing about the edits, and it may be about to be made again.
    fn without_workload(&self, slot: &InFlight, circumstances: Circumstances) -> Option<InFlight> {
        let stays = match slot.phase {
            _ if self.policy.retiring => false,
            Reverting | Reverted | Kept => !circumstances.is_retried,
            RollingOut | Relapsed => self.overdue(slot).is_none(),
            _ => false,
        };
        let phase = if slot.phase.halts() { Reverted } else { slot.phase };
        stays.then(|| InFlight { phase, ..slot.clone() })
    }
}
