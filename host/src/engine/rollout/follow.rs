//! Brings a rollout's slots up to date, and gives one to each workload that took edits outside a step.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::condition::{WorkloadCondition, started};
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::transition::Circumstances;
use super::workload_state::{EditRoute, WorkloadState, Workloads};
use crate::engine::write::{RecordedEdit, digest_of};
use crate::policy::PolicyId;
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase};
use crate::policy::status::RETRY_ANNOTATION;
use crate::support::text::one_line;
use crate::support::time::{age, written};
use crate::workload::WorkloadKey;

/// A status has room for this many that are only watched. The oldest go first.
const MAX_WATCHED: usize = 1000;
/// No phase leads through more others in one pass.
const MAX_MOVES: usize = 5;

/// For each workload that is failing, the policies that answer for that.
pub(super) type Culprits = BTreeMap<WorkloadKey, Vec<PolicyId>>;

/// Those whose edits explain the failure or are being taken off, or else those whose edits the workload has never been
/// healthy with, or else those that edited it last.
pub(super) fn culprits(rollouts: &[PolicyRollout], workloads: &Workloads) -> Culprits {
    let mut suspects = BTreeMap::<_, Vec<_>>::new();
    for rollout in rollouts {
        for (key, slot) in &rollout.slots {
            if let Some(suspicion) = workloads.get(key).and_then(|one| rollout.suspicion(slot, one))
            {
                suspects.entry(key).or_default().push((suspicion, rollout.id));
            }
        }
    }
    let likeliest = |(key, all): (&WorkloadKey, Vec<(Suspicion, PolicyId)>)| {
        let highest = all.iter().map(|(suspicion, _)| *suspicion).max();
        let ids =
            all.iter().filter(|(suspicion, _)| Some(*suspicion) == highest).map(|(_, id)| *id);
        (key.clone(), ids.collect())
    };
    suspects.into_iter().map(likeliest).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    EditedAt(Timestamp),
    /// It has never been healthy with the edits.
    Unproven,
    Certain,
}

impl PolicyRollout<'_> {
    fn suspicion(&self, slot: &InFlight, workload: &WorkloadState) -> Option<Suspicion> {
        match slot.phase {
            Phase::Reverting if self.fails_without_edits(slot, workload) => None,
            Phase::Reverting => Some(Suspicion::Certain),
            Phase::Starting
            | Phase::RollingOut
            | Phase::Soaking
            | Phase::Watching
            | Phase::Relapsed
            | Phase::Kept
                if self.blamed_for(slot, workload).is_some() =>
            {
                Some(Suspicion::Certain)
            }
            Phase::RollingOut | Phase::Kept if !slot.has_been_healthy() => {
                Some(Suspicion::Unproven)
            }
            Phase::RollingOut | Phase::Soaking | Phase::Relapsed | Phase::Kept => {
                Some(Suspicion::EditedAt(started(slot)))
            }
            _ => None,
        }
    }

    /// Whether a Pod has failed for good that was made once the workload had been put back.
    fn fails_without_edits(&self, slot: &InFlight, workload: &WorkloadState) -> bool {
        slot.edits.is_some_and(|edits| !self.has(workload, edits))
            && workload.pod_troubles().iter().any(|(made, trouble)| {
                trouble.is_final && slot.since.parse().is_ok_and(|since: Timestamp| *made >= since)
            })
    }

    pub(super) fn follow(&mut self, workloads: &Workloads, culprits: &Culprits) {
        let retry = self.stored.annotation(RETRY_ANNOTATION).to_owned();
        let is_retried = !(self.is_counting || retry.is_empty() || retry == self.state.retried);
        if is_retried {
            self.state.retried = retry;
        }
        self.adopt();
        for key in self.slots.keys().cloned().collect::<Vec<_>>() {
            let is_others_fault = culprits.get(&key).is_some_and(|ids| !ids.contains(&self.id));
            let is_retried = is_retried && self.slots[&key].phase.halts();
            for turn in 0..MAX_MOVES {
                let Some(slot) = self.slots.get(&key).cloned() else { break };
                let circumstances =
                    Circumstances { is_retried: is_retried && turn == 0, is_others_fault };
                let next = self.transition(&slot, workloads.get(&key), circumstances);
                let has_moved = next.as_ref().map(|next| next.phase) != Some(slot.phase);
                if has_moved {
                    self.note_move(&slot, next.as_ref());
                }
                match next {
                    Some(next) => _ = self.slots.insert(key.clone(), next),
                    None => _ = self.slots.remove(&key),
                }
                if !has_moved {
                    break;
                }
            }
        }
        self.is_halted = self.slots.values().any(|slot| slot.phase.halts());
        self.trim(workloads);
    }

    fn trim(&mut self, workloads: &Workloads) {
        // An undo with nothing left to do has nothing to spread to, and must let the deletion end.
        if self.policy.retiring && !self.may_have_pending() {
            self.slots.retain(|_, slot| !(slot.phase.is_watched() || slot.phase == Phase::Soaking));
        }
        let mut watched: Vec<_> =
            self.slots.values().filter(|slot| slot.phase.is_watched()).collect();
        watched.sort_by_key(|slot| (Reverse(slot.phase.has_failed()), Reverse(&slot.started)));
        let surplus: Vec<_> =
            watched.iter().skip(MAX_WATCHED).map(|slot| slot.workload.clone()).collect();
        surplus.iter().for_each(|key| _ = self.slots.remove(key));
        if !self.is_counting {
            let is_of_interest = |key: &WorkloadKey| {
                let workload = workloads.get(key);
                workload
                    .is_some_and(|one| self.sync(one).state.is_pending() || self.checks_pods(one))
                    || self.slots.contains_key(key)
            };
            let done: Vec<_> =
                self.memory.keys().filter(|key| !is_of_interest(key)).cloned().collect();
            done.iter().for_each(|key| self.memory.forget_done(key, self.now));
        }
    }

    fn adopt(&mut self) {
        if self.policy.audits() || self.policy.retiring {
            return;
        }
        let listed = self.listed_pod_edits();
        let free = self.related.iter().filter(|(key, workload)| {
            !self.slots.contains_key(*key)
                && self.knows(workload)
                && workload.facts.reach != EditRoute::Never
        });
        let adopted: Vec<_> = free
            .filter_map(|(key, workload)| {
                let earlier = listed.get(key).map(|entry| entry.edits.as_str());
                self.took_edits(key, workload, earlier)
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

    /// `earlier` are the edits that the status has for its Pods.
    fn took_edits(
        &self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        earlier: Option<&str>,
    ) -> Option<InFlight> {
        if self.edits_pods(workload) {
            // Until the status lists them, the Pods that have not been replaced tell what it had.
            let older = self
                .groups(workload)
                .iter()
                .filter(|group| group.has_ready)
                .map(|group| group.sync(self.id));
            let mut older =
                older.filter(|sync| matches!(sync.state, SyncState::PodsOutOfLine { .. }));
            let earlier = earlier.or_else(|| Some(older.next()?.traced_text()));
            // Nothing is listed under a strict policy for a workload that has had no Pod.
            let has_first_pods = self.policy.is_strict() && workload.facts.is_cron_job;
            let group = self.groups(workload).iter().find(|group| {
                let sync = group.sync(self.id);
                matches!(sync.state, SyncState::UpToDate | SyncState::Failed(..))
                    && earlier.map_or(has_first_pods && sync.has != EditsDigest::NONE, |earlier| {
                        sync.traced_text() != earlier
                    })
            })?;
            let slot = self.adopted(key, group.sync(self.id).has, written(group.oldest));
            return Some(InFlight { earlier_pod_edits: earlier.map(str::to_owned), ..slot });
        }
        let sync = self.sync(workload);
        // The record tells of a step whose slot was lost, behind a cache that lags or with an orphaning.
        let is_stepped = sync.is_stepped && sync.has != EditsDigest::NONE;
        let started =
            written(sync.changed_at.filter(|_| is_stepped || sync.state == SyncState::UpToDate)?);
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

    /// New workloads are too many to list while they start, and have no earlier edits to go back to.
    fn failed_when_new(
        &self,
        key: &WorkloadKey,
        workload: &WorkloadState,
        listed: Option<&str>,
    ) -> Option<InFlight> {
        let is_in_trouble = workload.illness().is_some() || !workload.has_all_pods();
        // Pods that it has adopted are older than it is.
        let oldest = self
            .groups(workload)
            .iter()
            .map(|group| group.oldest)
            .fold(workload.facts.created, Ord::min);
        let started = written(is_in_trouble.then_some(oldest)?);
        // A Job's Pod is no longer followed once it has ended.
        let of_last_job = listed
            .filter(|_| workload.last_job.is_some())
            .and_then(|edits| serde_json::from_str::<Vec<RecordedEdit>>(edits).ok());
        let unready =
            workload.pods.iter().flat_map(|pods| &pods.listed).filter(|pod| !pod.state.is_ready);
        let syncs = unready.map(|pod| pod.sync(self.id)).filter(|_| self.edits_pods(workload));
        let edits = syncs
            .chain([self.sync(workload)])
            .map(|sync| sync.has)
            .chain(of_last_job.map(|edits| digest_of(&self.policy.name, &edits)))
            .find(|has| *has != EditsDigest::NONE)?;
        let (lifetime, slot) = (age(&started, self.now), self.adopted(key, edits, started));
        let is_established = lifetime > 2 * self.timeout()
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

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.policy.spec.rollout.timeout_seconds.into())
    }
}
