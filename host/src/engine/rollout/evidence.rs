//! What a workload and its Pods show about the edits of its slot: since when it has them, and what they are to blame for.

use jiff::Timestamp;

use super::condition::{WorkloadCondition, diagnoses, diagnosis, started};
use super::pods::ListedPod;
use super::policy_rollout::PolicyRollout;
use super::sync_state::{PolicySync, SyncState};
use super::workload_state::WorkloadState;
use crate::policy::rollout_status::Phase::{Editing, Starting};
use crate::policy::rollout_status::{EditsDigest, InFlight, SupersededWatch};
use crate::support::time::written;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::health::Health;

impl PolicyRollout<'_> {
    /// What is wrong with the workload that can come of a field which the policy has just changed.
    pub(super) fn blamed_for<'w>(
        &self,
        slot: &InFlight,
        workload: &'w WorkloadState,
    ) -> Option<&'w Diagnosis> {
        let is_final = diagnosis(slot, workload)?.is_final;
        diagnoses(slot, workload)
            .find(|found| found.is_final == is_final && self.may_have_caused(slot, workload, found))
    }

    pub(super) fn may_have_caused(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
        found: &Diagnosis,
    ) -> bool {
        let of_pods = self.groups(workload).iter().map(|group| group.sync(self.id));
        let mut edited =
            of_pods.chain([self.sync(workload)]).filter(|sync| Some(sync.has) == slot.edits);
        edited.any(|sync| sync.may_cause.contains(&found.cause))
    }

    /// The slot's own, unless only Pods that have taken the policy's newer edits are in trouble.
    pub(super) fn failed_edits(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
    ) -> Option<EditsDigest> {
        let strays = workload.listed_pods().filter(|pod| self.is_stray(slot, pod));
        let mut strays = strays.map(|pod| pod.sync(self.id));
        match strays.clone().any(|sync| Some(sync.has) == slot.edits) {
            true => slot.edits,
            false => strays
                .find(|sync| sync.wanted == Some(sync.has))
                .map(|sync| sync.has)
                .or(slot.edits),
        }
    }

    /// Edits that the slot has taken the place of, and that have killed a Pod which still has them.
    pub(super) fn killed_by_older_edits<'w>(
        &self,
        slot: &InFlight,
        workload: &'w WorkloadState,
    ) -> Option<(EditsDigest, &'w Diagnosis)> {
        let is_older =
            |pod: &&ListedPod| self.is_stray(slot, pod) || pod.sync(self.id).state.needs_eviction();
        workload
            .listed_pods()
            .filter(is_older)
            .filter_map(|pod| self.killed_by_edits(pod))
            .find(|(edits, _)| Some(*edits) != slot.edits)
    }

    /// Whether an undo has yet to reach every Pod that has failed for good, and there is one.
    pub(super) fn fails_only_where_not_undone(&self, workload: &WorkloadState) -> bool {
        let has_failed =
            |pod: &&ListedPod| pod.state.trouble.as_ref().is_some_and(|found| found.is_final);
        let mut failed = workload.listed_pods().filter(has_failed).peekable();
        self.is_urgent_undo(workload)
            && failed.peek().is_some()
            && failed.all(|pod| pod.sync(self.id).state.needs_eviction())
    }

    fn killed_by_edits<'w>(&self, pod: &'w ListedPod) -> Option<(EditsDigest, &'w Diagnosis)> {
        let (sync, found) = (pod.sync(self.id), pod.state.trouble.as_deref()?);
        (found.is_final && sync.may_cause.contains(&found.cause)).then_some((sync.has, found))
    }

    fn has_failed_with(&self, watch: &SupersededWatch, workload: &WorkloadState) -> bool {
        let mut killed = workload.listed_pods().filter_map(|pod| self.killed_by_edits(pod));
        watch.earlier_pod_edits.is_some() && killed.any(|(edits, _)| edits == watch.edits)
    }

    /// Whether the turn brings back edits that its Pods had before, and that some still run with.
    pub(super) fn is_resumed(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        let runs_with = |edits| {
            self.groups(workload)
                .iter()
                .any(|group| group.has_ready && group.sync(self.id).has == edits)
        };
        slot.superseded
            .as_ref()
            .is_some_and(|watch| Some(watch.edits) == slot.edits && runs_with(watch.edits))
            && workload.pod_troubles().is_empty()
    }

    fn has_since(&self, workload: &WorkloadState, edits: EditsDigest) -> Option<Timestamp> {
        let with_edits = self
            .groups(workload)
            .iter()
            .filter(|group| edits != EditsDigest::NONE && group.sync(self.id).has == edits);
        self.sync(workload).changed_at.or(with_edits.map(|group| group.oldest).min())
    }

    /// The policy's present edits, with the time, if the workload has taken them since its phase began.
    pub(super) fn taken_since(
        &self,
        slot: &InFlight,
        workload: &WorkloadState,
    ) -> Option<(EditsDigest, Timestamp)> {
        let edits = self
            .sync(workload)
            .wanted
            .filter(|edits| *edits != EditsDigest::NONE && self.has(workload, *edits))?;
        let at = self.has_since(workload, edits)?;
        // A replica may have known of them before the controller did.
        let is_early = !(self.edits_pods(workload) || self.sync(workload).is_proven)
            && Some(edits) != slot.edits
            && at >= started(slot);
        (written(at) >= slot.since || is_early).then_some((edits, at))
    }

    /// How the Pods stand that were made since then.
    pub(super) fn pods_since<'w>(
        &self,
        since: Timestamp,
        workload: &'w WorkloadState,
    ) -> impl Iterator<Item = &'w PolicySync> {
        let (newer, id) =
            (self.groups(workload).iter().filter(move |group| group.oldest >= since), self.id);
        newer.map(move |group| group.sync(id))
    }

    /// Whether a Pod has taken the policy's present edits since the first one took the slot's.
    pub(super) fn has_moved_on(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        // Where it cannot be told what a Pod would get now, its edits count as present ones.
        let mut pods = self.groups(workload).iter().map(|group| group.sync(self.id));
        if pods.any(|pod| {
            Some(pod.has) == slot.edits && pod.has != EditsDigest::NONE && pod.wanted.is_none()
        }) {
            return false;
        }
        let since = slot.edits.and_then(|edits| self.has_since(workload, edits));
        let since = since.unwrap_or_default().max(started(slot));
        self.pods_since(since, workload).any(|pod| pod.state == SyncState::UpToDate)
    }

    /// The slot with what has come to light since it was written. `None` until the workload has been evaluated.
    pub(super) fn updated(&self, slot: &InFlight, workload: &WorkloadState) -> Option<InFlight> {
        let (sync, is_starting) = (self.sync(workload), matches!(slot.phase, Starting | Editing));
        // Its edits may not be the ones foreseen: a step was shared with another policy, or the policy changed back.
        let has_new_pods = !self.groups(workload).is_empty()
            && slot.earlier_pod_edits.as_ref().is_some_and(|earlier| earlier != sync.traced_text());
        let is_edited = is_starting
            && matches!(sync.state, SyncState::UpToDate | SyncState::Unrelated)
            && (has_new_pods || sync.changed_at.is_some_and(|at| at >= started(slot)));
        let edits = if is_edited { Some(sync.has) } else { slot.edits.or(sync.wanted) };
        let edits = edits.filter(|_| self.knows(workload))?;
        let is_wanted = self.wants(workload, edits) == Some(true);
        // Its turn may have come after the edits did: behind a cache that lags, or with a Pod that was replaced anyway.
        let edited = self
            .has_since(workload, edits)
            .filter(|at| is_starting && self.has(workload, edits) && *at < started(slot));
        // One that was only on its way when its edits changed again needs no mending.
        let has_restarted = workload.pods.as_ref().is_none_or(|pods| pods.restarts > 0);
        let was_on_its_way = slot.recovering
            && !has_restarted
            && self.condition(slot, workload) == WorkloadCondition::Healthy;
        // One that shows no fault gets past the gate only for the turn that it was given, and not past a later pause.
        let shows_no_fault = !has_restarted
            && workload.pod_troubles().is_empty()
            && workload.diagnosis.is_none()
            && !matches!(workload.health, Health::Failed(_))
            && !workload.facts.is_cron_job;
        let is_called_off = match edits {
            EditsDigest::NONE => !is_wanted,
            _ => self.policy.spec.rollout.paused,
        };
        let must_wait = is_starting && shows_no_fault && is_called_off;
        // Edits that fail in their own watch are nothing to go back to.
        let failed_too = slot
            .superseded
            .as_ref()
            .filter(|watch| !is_starting && self.has_failed_with(watch, workload));
        let way_back = failed_too.map_or(&slot.earlier_pod_edits, |watch| &watch.earlier_pod_edits);
        // Its owner has changed its edits while the correction was waiting.
        let is_rolled_back = is_starting
            && !(sync.is_stepped || is_edited)
            && sync.changed_at.is_some_and(|at| at >= started(slot));
        let (created, is_made_again) = (workload.facts.created, workload.is_successor_to(slot));
        Some(InFlight {
            edits: Some(edits),
            revision: if is_wanted { &self.policy.revision } else { &slot.revision }.clone(),
            started: edited.map_or_else(|| slot.started.clone(), written),
            recovering: slot.recovering && !(was_on_its_way || must_wait || is_rolled_back),
            earlier_pod_edits: way_back.clone().filter(|_| !is_made_again),
            superseded: slot.superseded.clone().filter(|_| !is_made_again),
            adopted: (created > slot.began() && !is_made_again).then(|| written(created)),
            ..slot.clone()
        })
    }
}
