//! Gives a slot to each workload that has taken edits, or has failed with them, and has none.

use jiff::Timestamp;

use super::condition::WorkloadCondition;
use super::pods::AlikePods;
use super::policy_rollout::PolicyRollout;
use super::sync_state::{PolicySync, SyncState};
use super::workload_state::{EditRoute, WorkloadState, Workloads};
use crate::engine::write::{RecordedEdit, digest_of};
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase};
use crate::policy::status::Reason;
use crate::support::text::one_line;
use crate::support::time::{age, written};
use crate::workload::WorkloadKey;

impl PolicyRollout<'_> {
    pub(super) fn adopt(&mut self, workloads: &Workloads) {
        if self.policy.audits() || self.policy.retiring {
            return;
        }
        let listed = self.listed_pod_edits(workloads);
        let free = self.related.iter().filter(|(key, workload)| {
            !self.slots.contains_key(*key)
                && self.knows(workload)
                && workload.facts.reach != EditRoute::Never
        });
        let adopted: Vec<_> = free
            .filter_map(|(key, workload)| {
                let earlier = listed.get(key).map(|entry| entry.edits.as_str());
                match self.edits_pods(workload) {
                    true => self.pods_took_edits(key, workload, earlier),
                    false => self.template_took_edits(key, workload),
                }
                .or_else(|| self.failed_when_new(key, workload, earlier))
            })
            .collect();
        self.slots.extend(adopted.into_iter().map(|slot| (slot.workload.clone(), slot)));
    }

    fn adopted(&self, key: &WorkloadKey, edits: EditsDigest, started: String) -> InFlight {
        let (workload, revision, since) =
            (key.clone(), self.policy.revision.clone(), started.clone());
        InFlight {
            workload,
            revision,
            edits: Some(edits),
            phase: Phase::Deploying,
            started,
            since,
            ..Default::default()
        }
    }

    /// The status still lists what the Pods had before this pass, and after it no longer would.
    pub(super) fn adopt_newer_pods(&mut self, released: &[WorkloadKey], workloads: &Workloads) {
        if released.is_empty() || self.policy.audits() || self.policy.retiring {
            return;
        }
        let listed = self.listed_pod_edits(workloads);
        for (key, workload) in released.iter().filter_map(|key| workloads.get_key_value(key)) {
            let earlier = listed.get(key).map(|entry| entry.edits.as_str());
            let slot = earlier
                .filter(|_| self.edits_pods(workload))
                .and_then(|_| self.pods_took_edits(key, workload, earlier));
            self.slots.extend(slot.map(|slot| (key.clone(), slot)));
        }
    }

    /// A new policy may edit Pods before its first status can list what they had.
    fn had_no_edits(&self, workload: &WorkloadState) -> bool {
        let created = self.stored.metadata["creationTimestamp"].as_str().unwrap_or("");
        let is_since = |group: &AlikePods| *written(group.oldest) >= *created;
        self.stored.status.rollout.as_ref().is_none_or(|rollout| rollout.revision.is_empty())
            && age(created, self.now) < self.timeout()
            && *written(workload.facts.created) < *created
            && self.groups(workload).iter().all(is_since)
    }

    /// `listed` are the edits that the status has for its Pods.
    fn pods_took_edits(
        &self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        listed: Option<&str>,
    ) -> Option<InFlight> {
        let groups = self.groups(workload).iter().map(|group| (group, group.sync(self.id)));
        let is_out_of_line =
            |sync: &PolicySync| matches!(sync.state, SyncState::PodsOutOfLine { .. });
        // Until the status lists them, the Pods that have not been replaced tell what it had.
        let older = groups.clone().find(|(group, sync)| group.has_ready && is_out_of_line(sync));
        let earlier = (listed.or(older.map(|(_, sync)| sync.traced_text())))
            .or_else(|| self.had_no_edits(workload).then_some(""));
        let as_before = groups.clone().find(|(_, sync)| Some(sync.traced_text()) == earlier);
        // Nothing may be listed for a workload that has had no Pod.
        let has_first_pods = workload.facts.is_cron_job;
        let has_taken = |(group, sync): &(&AlikePods, &PolicySync)| {
            let has_edits = sync.has != EditsDigest::NONE;
            let is_newer = as_before.is_none_or(|(before, _)| group.oldest >= before.oldest);
            let is_change = earlier
                .map_or(has_first_pods && has_edits, |earlier| sync.traced_text() != earlier);
            is_change
                && match sync.state {
                    SyncState::UpToDate | SyncState::Failed(..) => is_newer || has_edits,
                    // The policy has changed again since.
                    _ => is_newer && has_edits && !group.has_ready && listed.is_some(),
                }
        };
        let (group, sync) =
            groups.filter(has_taken).min_by_key(|(_, sync)| is_out_of_line(sync))?;
        Some(InFlight {
            // One that was made again over its Pods has the whole timeout.
            since: written(group.oldest.max(workload.facts.created)),
            earlier_pod_edits: earlier.map(str::to_owned),
            lacked: Some(as_before.and_then(|(_, sync)| sync.wanted).unwrap_or_default()),
            ..self.adopted(key, sync.has, written(group.oldest))
        })
    }

    fn template_took_edits(&self, key: &WorkloadKey, workload: &WorkloadState) -> Option<InFlight> {
        let sync = self.sync(workload);
        // The record tells of a step whose slot was lost, behind a cache that lags or with an orphaning.
        let is_stepped = sync.is_stepped && sync.has != EditsDigest::NONE;
        let is_current =
            matches!(sync.state, SyncState::UpToDate | SyncState::Failed(Reason::PluginFailed, _));
        let started = written(sync.changed_at.filter(|_| is_stepped || is_current)?);
        let is_recent = age(&started, self.now) < self.timeout();
        let is_in_doubt = !(workload.facts.has_rolled_out || sync.is_proven);
        let slot = (is_recent || is_in_doubt).then(|| self.adopted(key, sync.has, started))?;
        Some(match is_stepped && self.policy.is_paced() {
            true => InFlight {
                phase: Phase::Relapsed,
                template: Some(workload.template_digest()),
                ..slot
            },
            false => slot,
        })
    }

    /// A Job's Pod is no longer followed once it has ended, and may have come and gone unseen.
    fn edits_of_last_job(
        &self,
        workload: &WorkloadState,
        listed: Option<&str>,
    ) -> Option<EditsDigest> {
        let created = workload.last_job.as_ref()?.created;
        let was_open = listed.is_none() || self.policy.is_strict() || !self.policy.is_paced();
        if was_open && self.state.since.parse().is_ok_and(|since: Timestamp| created >= since) {
            return Some(self.sync(workload).for_next_job);
        }
        let edits: Vec<RecordedEdit> = serde_json::from_str(listed?).ok()?;
        Some(digest_of(&self.policy.name, &edits))
    }

    /// New workloads are too many to list while they start, and have no earlier edits to go back to.
    fn failed_when_new(
        &self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        listed: Option<&str>,
    ) -> Option<InFlight> {
        let is_in_trouble = workload.illness().is_some() || !workload.has_all_pods();
        let oldest = workload.began();
        let started = written(is_in_trouble.then_some(oldest)?);
        let unready = workload.listed_pods().filter(|pod| !pod.state.is_ready);
        let syncs = unready.map(|pod| pod.sync(self.id)).filter(|_| self.edits_pods(workload));
        let edits = syncs
            .chain([self.sync(workload)])
            .map(|sync| sync.has)
            .chain(self.edits_of_last_job(workload, listed))
            .find(|has| *has != EditsDigest::NONE)?;
        let (lifetime, slot) = (age(&started, self.now), self.adopted(key, edits, started));
        let is_first_job = workload.facts.is_cron_job
            && self.edits_pods(workload)
            && listed.is_none_or(str::is_empty);
        let is_established = lifetime > 2 * self.timeout()
            && !is_first_job
            && (workload.facts.has_rolled_out || self.sync(workload).is_proven);
        let newest = workload.pods.as_ref().map_or(oldest, |pods| pods.newest.max(oldest));
        let is_overdue = age(&written(newest), self.now) > self.timeout();
        let failure = match self.condition(&slot, workload) {
            _ if is_established && self.blamed_for(&slot, workload).is_none() => return None,
            WorkloadCondition::Failed(why) => why,
            WorkloadCondition::Unwell(why) if is_overdue && !workload.facts.has_rolled_out => why,
            _ => return None,
        };
        Some(InFlight { phase: Phase::Broken, failure: one_line(&failure), ..slot })
    }
}
