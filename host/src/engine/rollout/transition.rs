//! The moves between the phases of one workload, for edits of its template and evictions of its Pods alike.
//! docs/architecture.md draws them.

use std::time::Duration;

use super::condition::{GRACE, WorkloadCondition, diagnosis, started};
use super::pods::ListedPod;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::Phase::*;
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

    /// The slot after one move, or `None` when the rollout is done with the workload.
    pub(super) fn transition(
        &self,
        slot: &InFlight,
        workload: Option<&WorkloadState>,
        circumstances: Circumstances,
    ) -> Option<InFlight> {
        let Some(workload) = workload else { return self.without_workload(slot, circumstances) };
        let Some(slot) = &self.updated(slot, workload) else { return Some(slot.clone()) };
        let edits = slot.edits.unwrap_or_default();
        let has =
            self.has(workload, edits) || (slot.phase.halts() && self.has_strays(slot, workload));
        let wants = self.wants(workload, edits);
        let (stays, moves) = (|| Some(slot.clone()), |phase| Some(self.moved(slot, phase)));
        let (condition, edits_pods) = (self.condition(slot, workload), self.edits_pods(workload));
        let is_unwell =
            matches!(condition, WorkloadCondition::Unwell(_) | WorkloadCondition::Failed(_));
        let is_pending = self.policy.is_paced() && self.is_pending(&slot.workload, workload);
        let has_halt_ended = circumstances.is_retried || wants == Some(false);
        let template = Some(workload.template_digest());
        let is_given_up = || self.memory.has_given_up(&slot.workload, workload.epoch, self.now);
        let is_held = || self.hold(&slot.workload, workload).is_some();
        let is_misfit = self.memory.misfit(&slot.workload).is_some();
        let may_revert =
            self.policy.spec.rollout.on_failure == OnFailure::Revert && !self.policy.retiring;
        let has_restarted = workload
            .pods
            .as_ref()
            .zip(slot.restarts)
            .is_some_and(|(pods, then)| pods.restarts > then);
        let has_way_back = match edits_pods {
            true => slot.earlier_pod_edits.is_some(),
            false => self.sync(workload).changed_at.is_some(),
        };
        // The Pods that lack its edits are the ready ones, which cannot be spared.
        let is_beyond_mending = || {
            edits_pods
                && self.overdue(slot).is_some()
                && self.victims(slot, workload).iter().all(|pod| pod.state.is_ready)
        };
        let is_watch_on = || match &slot.until {
            Some(until) => age(until, self.now).is_zero(),
            None => age(&slot.started, self.now) < self.timeout(),
        };
        let is_step_unseen =
            || self.memory.is_ahead_of(&slot.workload, workload) && self.overdue(slot).is_none();
        let is_on_trial = self.is_soaking_due() && self.state.on_trial.contains(&slot.workload);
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
            Starting if has && !edits_pods => moves(RollingOut),
            Editing if has && !edits_pods => {
                Some(InFlight { template, ..self.moved(slot, Watching) })
            }
            // A Pod that was replaced anyway has begun its turn for it.
            Starting
                if edits_pods
                    && self.pods_since(started(slot), workload).any(|pod| pod.has == edits) =>
            {
                moves(RollingOut)
            }
            // The record tells of the step before, so the next pass finds the workload in trouble with that.
            Starting
                if is_misfit
                    && has_way_back
                    && self.sync(workload).is_stepped
                    && may_revert
                    && !workload.pod_troubles().is_empty() =>
            {
                None
            }
            Starting
                if slot.superseded.is_some()
                    && (!slot.recovering || (is_misfit && may_revert))
                    && !workload.pod_troubles().is_empty() =>
            {
                self.watched_again(slot, workload)
            }
            Starting
                if slot.recovering
                    && is_pending
                    && is_unwell
                    && !(self.policy.retiring && is_held())
                    && !is_beyond_mending() =>
            {
                Some(InFlight { edits: self.sync(workload).wanted, ..slot.clone() })
            }
            Starting | Editing => {
                // A Pod that it lacks may be about to come with the edits, since it has its turn.
                let is_over = (is_held() && !(edits_pods && is_unwell))
                    || age(&slot.since, self.now) > START_LASTS;
                if is_over && !is_step_unseen() {
                    self.watched_again(slot, workload)
                } else {
                    stays()
                }
            }

            RollingOut if edits_pods && !has && is_step_unseen() => stays(),
            // The edits are gone from its template. If the policy still wants them, its owner has gone back.
            RollingOut | Soaking | Relapsed if !has && !edits_pods => {
                (wants == Some(true)).then(|| {
                    let why = "its owner rolled it back while it was not healthy";
                    InFlight { phase: Reverting, ..self.failed(slot, workload, why) }
                })
            }
            Soaking | Watching | Relapsed | Deploying | Broken if !has && wants.is_some() => None,
            Watching if edits_pods && workload.is_successor_to(slot) => None,
            // An undo never waits for a workload that fails without its edits.
            Broken if self.policy.retiring && edits_pods && !self.is_urgent_undo(workload) => None,
            // What happens from now on is down to the newer edits, which get a slot of their own.
            Watching | Relapsed | Deploying | Broken
                if wants == Some(false) && edits_pods && self.has_moved_on(slot, workload) =>
            {
                None
            }
            RollingOut if !edits_pods && is_pending && wants == Some(true) => moves(Starting),

            // A CronJob that has been corrected has nothing to roll out.
            RollingOut if workload.facts.is_cron_job && !edits_pods => {
                Some(InFlight { template, ..self.watched(slot, &condition) })
            }
            // The rest of the undo is what mends it.
            RollingOut | Soaking | Relapsed
                if edits == EditsDigest::NONE
                    && !slot.recovering
                    && self.fails_only_where_not_undone(workload) =>
            {
                Some(InFlight { recovering: true, restarts: None, ..self.moved(slot, RollingOut) })
            }
            RollingOut if is_undo_of_broken && is_unwell => {
                // A replacement that is only starting will let the next Pod go.
                let may_go =
                    |pod: &&ListedPod| !pod.state.is_ready || workload.pod_troubles().is_empty();
                let has_more = edits_pods && self.victims(slot, workload).iter().any(may_go);
                // Its next Pods must not get back what it has just lost.
                let earlier_pod_edits = edits_pods.then(String::new);
                match has_more && self.overdue(slot).is_none() {
                    true => stays(),
                    false => Some(InFlight { earlier_pod_edits, ..self.moved(slot, Recovering) }),
                }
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
                    workload,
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
                    Some(why) => Some(self.failed(slot, workload, &why)),
                    None if is_stopped && !is_unwell => match has {
                        false => self.watched_again(slot, workload),
                        // No more of its Pods can take the edits, so those that have them must stand the trial.
                        true if is_on_trial && wants != Some(false) => {
                            Some(self.soaking(slot, workload))
                        }
                        true => Some(InFlight {
                            template,
                            ..self.watched(slot, &WorkloadCondition::Dormant(""))
                        }),
                    },
                    None if is_stopped || is_relabelled => {
                        Some(InFlight { pods_left: None, ..slot.clone() })
                    }
                    None if self.is_stuck(slot, workload) => {
                        // If every Pod is as it was, there is nothing to put back.
                        let is_as_it_was = |earlier: &String| {
                            self.groups(workload)
                                .iter()
                                .all(|group| group.sync(self.id).traced_text() == earlier)
                        };
                        let earlier_pod_edits =
                            slot.earlier_pod_edits.clone().filter(|earlier| !is_as_it_was(earlier));
                        Some(InFlight {
                            earlier_pod_edits,
                            ..self.failed(slot, workload, STILL_OUT_OF_LINE)
                        })
                    }
                    None => stays(),
                }
            }
            RollingOut => match self.failure(slot, &condition) {
                Some(why) => Some(self.failed(slot, workload, &why)),
                None if condition != WorkloadCondition::Healthy => stays(),
                None if !has => self.watched_again(slot, workload),
                None if self.is_soaking_due() => Some(self.soaking(slot, workload)),
                None => Some(InFlight { template, ..self.watched(slot, &condition) }),
            },
            Soaking if is_unwell => moves(RollingOut),
            Soaking if condition == WorkloadCondition::Healthy && !self.has_soaked(&slot.since) => {
                stays()
            }
            Soaking => Some(self.watched(slot, &condition)),

            Watching if condition == WorkloadCondition::JobSucceeded => None,
            // No Job has shown that the step's edits work.
            Watching if is_unwell && workload.facts.is_cron_job && slot.template.is_some() => {
                moves(Relapsed)
            }
            // After a deploy of its owner's, a failure may well be that deploy's.
            Watching if is_unwell => {
                moves(if slot.template == template || self.sync(workload).is_stepped {
                    Relapsed
                } else {
                    Deploying
                })
            }
            Watching => match &slot.until {
                Some(until) => stays().filter(|_| age(until, self.now).is_zero()),
                None => {
                    Some(InFlight { since: slot.since.clone(), ..self.watched(slot, &condition) })
                }
            },
            Relapsed | Deploying | Broken if !is_unwell => Some(self.watched(slot, &condition)),
            Relapsed => Some(
                self.failure(slot, &condition)
                    .map_or(slot.clone(), |why| self.failed(slot, workload, &why)),
            ),
            Deploying | Broken => {
                let may_blame = self.policy.is_paced() && has_way_back;
                let blamed = self.blamed_for(slot, workload).filter(|_| may_blame);
                if let Some((edits, found)) = self.killed_by_older_edits(slot, workload)
                    && may_blame
                    && blamed.is_none()
                    && is_watch_on()
                {
                    let failed = self.failed(slot, workload, &found.to_string());
                    return Some(InFlight { edits: Some(edits), ..failed });
                }
                Some(match (slot.phase, self.failure(slot, &condition), blamed) {
                    (Deploying, Some(why), Some(_)) => self.failed(slot, workload, &why),
                    (Deploying, Some(why), None) => {
                        InFlight { failure: one_line(&why), ..self.moved(slot, Broken) }
                    }
                    // Another Pod may show later that the edits do harm too.
                    (Broken, _, Some(found)) if found.is_final && is_watch_on() => {
                        self.failed(slot, workload, &found.to_string())
                    }
                    _ => slot.clone(),
                })
            }

            Reverting | Kept if has && wants == Some(true) && circumstances.is_retried => {
                Some(InFlight {
                    started: written(self.now),
                    restarts: None,
                    ..self.moved(slot, RollingOut)
                })
            }
            // It was put back, and its owner has brought the edits in again.
            Reverting
                if has
                    && self.sync(workload).changed_at.map(written) > Some(slot.since.clone()) =>
            {
                moves(Kept)
            }
            Reverting if has => {
                let is_out_of_reach = edits_pods
                    && (!(workload.facts.is_evictable && has_way_back)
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
                    superseded: None,
                    ..self.moved(slot, Starting)
                };
                Some(mend)
            }
            // It has been judged, so its watch is over.
            Kept if has && has_halt_ended => is_unwell.then(|| InFlight {
                until: Some(slot.started.clone()),
                ..self.moved(slot, Broken)
            }),
            Reverting | Reverted | Kept if has_halt_ended => moves(Recovering),
            Reverting if is_unwell && self.overdue(slot).is_none() => stays(),
            Reverting => moves(Reverted),
            Reverted if has && !edits_pods => moves(Kept),
            Reverted if self.has_strays(slot, workload) => moves(Reverting),
            Kept if !has && wants.is_some() => moves(Reverting),
            // The replica that answered for the new Pod may not have read the status yet.
            Kept if edits_pods
                && is_unwell
                && has_way_back
                && workload.facts.is_evictable
                && self.policy.spec.rollout.on_failure == OnFailure::Revert
                && self.overdue(slot).is_some() =>
            {
                moves(Reverting)
            }
            Reverted | Kept => stays(),

            Recovering => self.recovering(slot, workload, is_unwell),
            Unknown => None,
        }
    }

    fn recovering(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
        is_unwell: bool,
    ) -> Option<InFlight> {
        let is_in_time = is_unwell && self.overdue(slot).is_none();
        let may_be_stuck = workload.facts.update_revision.is_some_and(|revision| {
            revision.is_none()
                || age(&slot.since, self.now) < GRACE
                || !self.victims(slot, workload).is_empty()
        });
        let edits_pods = self.edits_pods(workload);
        if let Some((edits, at)) = self.taken_since(slot, workload)
            && (edits_pods || !(is_in_time && may_be_stuck))
        {
            // It may have been podloom that replaced the Pod.
            let phase = if edits_pods { Relapsed } else { Deploying };
            return Some(self.with_other_edits(slot, edits, at, phase));
        }
        // Nothing more can be done for one that is back as its owner had it.
        let is_awaited = may_be_stuck
            || self.sync(workload).state != SyncState::Unrelated && !self.policy.retiring;
        let stays = (is_in_time && is_awaited).then(|| slot.clone());
        self.watched_for_leftovers(slot, workload)
            .filter(|_| stays.is_none() || self.has_strays(slot, workload))
            .or(stays)
    }

    /// Deleting a broken workload shows nothing about the edits, and it may be about to be made again.
    fn without_workload(&self, slot: &InFlight, circumstances: Circumstances) -> Option<InFlight> {
        let stays = match slot.phase {
            _ if self.policy.retiring => false,
            Reverting | Reverted | Kept => !circumstances.is_retried,
            RollingOut | Relapsed => self.overdue(slot).is_none(),
            Starting => slot.superseded.is_some() && age(&slot.since, self.now) <= START_LASTS,
            // Its Pods may have been orphaned, and nothing else knows what they had before.
            Soaking | Watching => slot.earlier_pod_edits.is_some() && self.overdue(slot).is_none(),
            _ => false,
        };
        let phase = match slot.phase {
            Reverting | Kept => Reverted,
            Soaking => Watching,
            other => other,
        };
        stays.then(|| InFlight { phase, ..slot.clone() })
    }
}
