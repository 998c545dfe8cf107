//! How a workload has fared since it was edited.

use std::time::Duration;

use jiff::Timestamp;

use super::pods::WorkloadPods;
use super::policy_rollout::PolicyRollout;
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::{InFlight, Phase};
use crate::support::time::age;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::health::Health;

/// A workload's conditions may still be about its previous template.
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// How long an operator that dates no status has to show that an edit has started a rollout.
const UNDATED_LAG: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum WorkloadCondition {
    Healthy,
    /// It runs no pod with the edits, and so shows nothing about them.
    Dormant(&'static str),
    JobSucceeded,
    Unwell(String),
    Failed(String),
}

pub(super) fn started(slot: &InFlight) -> Timestamp {
    slot.started.parse().unwrap_or_default()
}

/// What is wrong with the pods that are no older than the edit.
pub(super) fn diagnoses<'w>(
    slot: &InFlight,
    workload: &'w WorkloadState,
) -> impl Iterator<Item = &'w Diagnosis> {
    let since = started(slot);
    let of_pods = workload.pod_troubles().iter().filter(move |(made, _)| *made >= since);
    of_pods.map(|(_, trouble)| trouble).chain(workload.diagnosis.as_deref())
}

pub(super) fn diagnosis<'w>(slot: &InFlight, workload: &'w WorkloadState) -> Option<&'w Diagnosis> {
    diagnoses(slot, workload).min_by_key(|found| !found.is_final)
}

/// A Pod counts against a quota until it is gone, so once Pods are being replaced, room may be about to come.
fn awaits_quota(slot: &InFlight, workload: &WorkloadState) -> bool {
    let has_begun =
        |pods: &WorkloadPods| pods.live < workload.facts.replicas || pods.newest >= started(slot);
    (workload.facts.is_over_quota
        || diagnosis(slot, workload).is_some_and(Diagnosis::is_over_quota))
        && workload.pods.as_deref().is_none_or(has_begun)
}

impl PolicyRollout<'_> {
    /// The timeout, if the slot's phase has lasted longer.
    pub(super) fn overdue(&self, slot: &InFlight) -> Option<u32> {
        let seconds = self.policy.spec.rollout.timeout_seconds;
        (age(&slot.since, self.now) > Duration::from_secs(seconds.into())).then_some(seconds)
    }

    /// Its own status does not always tell of the Pods that have the edits.
    fn health(&self, slot: &InFlight, workload: &WorkloadState) -> Health {
        let goes_by_pods = |newest| match workload.health {
            Health::Idle(_) => newest >= started(slot),
            _ => workload.health == Health::Settled && self.edits_pods(workload),
        };
        match workload.pods.as_deref().filter(|pods| goes_by_pods(pods.newest)) {
            Some(_) if !workload.has_all_pods() => {
                Health::Rolling("not all of its Pods are ready".into())
            }
            Some(pods) if pods.live > 0 && !workload.facts.is_cron_job => Health::Settled,
            _ => workload.health.clone(),
        }
    }

    pub(super) fn condition(&self, slot: &InFlight, workload: &WorkloadState) -> WorkloadCondition {
        // The Job that failed says nothing of a CronJob that has been put back.
        let is_back = matches!(slot.phase, Phase::Reverting | Phase::Reverted | Phase::Recovering);
        if let Some(job) =
            workload.last_job.as_ref().filter(|job| job.created >= started(slot) && !is_back)
        {
            return job.failure.as_deref().map_or(WorkloadCondition::JobSucceeded, |why| {
                WorkloadCondition::Failed(why.into())
            });
        }
        let health = self.health(slot, workload);
        let edited_for = age(&slot.started, self.now);
        // What is wrong with the Pods that a correction is about to replace says nothing of the correction.
        let is_replacing = || {
            slot.recovering && self.victims(slot, workload).iter().any(|pod| !pod.state.is_ready)
        };
        match diagnosis(slot, workload).map_or(health.clone(), |found| found.added_to(health)) {
            Health::Settled
                if workload.facts.has_undated_status
                    && slot.phase == Phase::RollingOut
                    && edited_for < UNDATED_LAG =>
            {
                WorkloadCondition::Unwell("its status may be about its old template".into())
            }
            Health::Settled => WorkloadCondition::Healthy,
            Health::Idle(why) => WorkloadCondition::Dormant(why),
            Health::Failed(why)
                if edited_for > GRACE && !is_replacing() && !awaits_quota(slot, workload) =>
            {
                WorkloadCondition::Failed(why)
            }
            Health::Failed(why) | Health::Rolling(why) => WorkloadCondition::Unwell(why),
        }
    }
}
