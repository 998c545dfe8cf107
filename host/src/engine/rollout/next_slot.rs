//! What a slot keeps and what it forgets on entering a phase. `transition` decides which phase that is.

use jiff::Timestamp;

use super::condition::WorkloadCondition;
use super::pods::AlikePods;
use super::policy_rollout::PolicyRollout;
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::Phase::{self, Kept, Reverting, Soaking, Watching};
use crate::policy::rollout_status::{EditsDigest, InFlight};
use crate::policy::spec::OnFailure;
use crate::support::text::one_line;
use crate::support::time::{age, written};

impl PolicyRollout<'_> {
    pub(super) fn moved(&self, slot: &InFlight, phase: Phase) -> InFlight {
        let failure = if phase.has_failed() { slot.failure.clone() } else { String::new() };
        let (since, evicting) = (written(self.now), String::new());
        InFlight { phase, since, failure, evicting, pods_left: None, ..slot.clone() }
    }

    pub(super) fn failed(&self, slot: &InFlight, workload: &WorkloadState, why: &str) -> InFlight {
        let keeps = self.policy.spec.rollout.on_failure == OnFailure::Keep;
        InFlight {
            failure: one_line(why),
            edits: self.failed_edits(slot, workload),
            recovering: false,
            ..self.moved(slot, if keeps { Kept } else { Reverting })
        }
    }

    pub(super) fn soaking(&self, slot: &InFlight, workload: &WorkloadState) -> InFlight {
        InFlight {
            restarts: slot.restarts.or(workload.pods.as_ref().map(|pods| pods.restarts)),
            template: Some(workload.template_digest()),
            recovering: false,
            ..self.moved(slot, Soaking)
        }
    }

    pub(super) fn watched(&self, slot: &InFlight, condition: &WorkloadCondition) -> InFlight {
        let until =
            (*condition == WorkloadCondition::Healthy).then(|| written(self.now + self.timeout()));
        InFlight {
            until: slot.until.clone().or(until),
            recovering: false,
            ..self.moved(slot, Watching)
        }
    }

    /// Gives up a turn that has changed nothing, and goes on watching the edits that the workload has.
    pub(super) fn watched_again(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
    ) -> Option<InFlight> {
        let watch = slot.superseded.clone()?;
        Some(InFlight {
            edits: Some(watch.edits),
            started: watch.started,
            earlier_pod_edits: watch.earlier_pod_edits,
            template: watch.is_stepped.then(|| workload.template_digest()),
            lacked: Some(if watch.is_stepped { watch.edits } else { EditsDigest::NONE }),
            superseded: None,
            recovering: false,
            ..self.moved(slot, Watching)
        })
    }

    /// Ends a recovery, and follows the edits that the workload has had since `at` instead.
    pub(super) fn with_other_edits(
        &self,
        slot: &InFlight,
        edits: EditsDigest,
        at: Timestamp,
        phase: Phase,
    ) -> InFlight {
        let (edits, started) = (Some(edits), written(at));
        InFlight {
            edits,
            started,
            template: None,
            until: None,
            recovering: false,
            ..self.moved(slot, phase)
        }
    }

    /// Only the Pods that failed were put back. Others may have edits of an earlier step, which may yet fail too.
    pub(super) fn watched_for_leftovers(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
    ) -> Option<InFlight> {
        let is_left = |group: &&AlikePods| self.has_unproven_edits(slot, group.sync(self.id));
        let left = self.groups(workload).iter().filter(is_left).max_by_key(|group| group.oldest)?;
        let is_watched = age(&written(left.oldest), self.now) < self.timeout()
            || self.has_strays(slot, workload);
        (is_watched && slot.edits != Some(EditsDigest::NONE)).then(|| InFlight {
            template: Some(workload.template_digest()),
            ..self.with_other_edits(slot, left.sync(self.id).has, left.oldest, Watching)
        })
    }
}
