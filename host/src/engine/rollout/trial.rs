//! When a policy's edits count as changed, and when they have passed their trial.
//!
//! Edits decide that, and not the revision. The status keeps a fingerprint of each waiting workload with the edits
//! that it waits for. A change that adds none has altered nothing that was tried or approved.

use std::collections::BTreeSet;
use std::time::Duration;

use super::memory::Readiness;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::{EditRoute, WorkloadState};
use crate::plugin::{is_bundled_name, oci};
use crate::policy::rollout_status::{EditsDigest, Fingerprints, InFlight, Phase, RolloutStatus};
use crate::policy::status::{APPROVAL_ANNOTATION, PolicyStatus};
use crate::support::crypto::short_hash;
use crate::support::time::{age, written};
use crate::workload::WorkloadKey;
use crate::workload::health::Health;

/// An approval may name a revision that was replaced a moment ago.
const MAX_SAME_EDITS: usize = 4;

fn is_trying(slot: &InFlight) -> bool {
    matches!(slot.phase, Phase::Starting | Phase::RollingOut | Phase::Soaking)
}

/// The workloads that a status from before there were fingerprints has yet to reach. `None` if it does not name all.
fn named_as_waiting(status: &PolicyStatus) -> Option<BTreeSet<&str>> {
    let pending = status.out_of_line.iter().map(|entry| entry.workload.as_str());
    let failed = status.failures.iter().map(|entry| entry.object.as_str());
    let names_all =
        status.pending <= status.out_of_line.len() && status.failed <= status.failures.len();
    names_all.then(|| pending.chain(failed).collect())
}

impl PolicyRollout<'_> {
    fn lookups_digest(&self) -> String {
        let digest = &self.policy.lookups.digest;
        if digest.is_empty() {
            String::new()
        } else {
            format!("{:016x}", short_hash(digest.as_bytes()))
        }
    }

    /// Whether another podloom wrote the status, for the same spec, plugins and looked-up objects.
    fn is_upgraded(&self) -> bool {
        let status = self.stored.status;
        let is_replaced = |name: &str, digest: &str| {
            let earlier = status.plugins.iter().find(|earlier| earlier.plugin == name);
            !(is_bundled_name(name) || name.starts_with(oci::SCHEME))
                && earlier
                    .is_some_and(|earlier| earlier.digest.strip_prefix("sha256:") != Some(digest))
        };
        let mut mutators = self.policy.mutators.iter();
        self.state.version != RolloutStatus::VERSION
            && status.rollout.as_ref().is_none_or(|stored| stored.lookups == self.lookups_digest())
            && !mutators.any(|one| {
                one.plugin.as_ref().is_ok_and(|plugin| is_replaced(&one.name, &plugin.digest))
            })
    }

    fn is_out_of_line(&self, workload: &WorkloadState) -> bool {
        let is_changed = matches!(
            self.sync(workload).state,
            SyncState::Pending { changes_template: true, .. } | SyncState::PodsOutOfLine { .. }
        );
        is_changed
            && self.policy.is_paced()
            && self.knows(workload)
            && workload.facts.reach != EditRoute::Never
    }

    /// Compares what the policy would do now with what the status was written for.
    pub(super) fn review_edits(&mut self) {
        let is_new_revision = self.state.revision != self.policy.revision;
        if is_new_revision && (self.is_counting || self.stored.readiness == Readiness::NotReady) {
            return;
        }
        let (status, is_upgraded) = (self.stored.status, self.is_upgraded());
        let named = named_as_waiting(status);
        let (mut pending, mut deferred) = (BTreeSet::new(), BTreeSet::new());
        let (mut has_new, mut has_new_step, mut has_edits_to_try) = (false, false, false);
        for (key, workload) in
            self.related.iter().filter(|(_, workload)| self.is_out_of_line(workload))
        {
            let print = Fingerprints::of(key, self.sync(workload).wanted.unwrap_or_default());
            let is_known = match &status.rollout {
                None if is_upgraded => {
                    named.as_ref().is_none_or(|named| named.contains(key.as_str()))
                }
                _ => self.state.pending.0.contains(&print),
            } || self.slots.get(*key).is_some_and(|slot| {
                slot.edits.is_none_or(|edits| Fingerprints::of(key, edits) == print)
            });
            // Pods have no record of the answers that they got. So under the same revision, whatever is new for them
            // is taken to come of a fact that has changed by itself.
            let may_have_drifted =
                !is_new_revision && self.edits_pods(workload) && self.sync(workload).is_provisional;
            if self.state.deferred.0.contains(&print)
                || ((is_upgraded || may_have_drifted) && !is_known)
            {
                deferred.insert(print);
            } else {
                pending.insert(print);
                has_edits_to_try |= self.sync(workload).wanted != Some(EditsDigest::NONE);
                has_new |= !is_known;
                has_new_step |=
                    !is_known && self.is_pending(key, workload) && self.restarts(workload);
            }
        }
        if self.is_counting {
            pending.append(&mut self.state.pending.0);
            deferred.append(&mut self.state.deferred.0);
        }
        self.has_edits_to_try = has_edits_to_try;
        let is_idle = pending.is_empty();
        (self.state.pending, self.state.deferred) = (Fingerprints(pending), Fingerprints(deferred));

        if is_upgraded && status.rollout.is_none() {
            self.carry_on_from(status);
        } else if is_new_revision && !is_upgraded && (has_new || is_idle) {
            // With nothing to go by, a new revision may have edits in store for workloads that are yet to match.
            self.begin_trial();
            self.state.since = written(self.now);
        } else if has_new_step && self.state.soaked {
            self.begin_trial();
        }
        if is_new_revision {
            self.carry_approval(has_new);
        }
        let approved = self.stored.annotation(APPROVAL_ANNOTATION);
        let is_approved = approved == self.policy.revision
            || self.state.same_edits.iter().any(|one| one == approved);
        self.state.needs_approval = self.policy.spec.rollout.canary.is_some() && !is_approved;
        (self.state.version, self.state.lookups) =
            (RolloutStatus::VERSION.to_owned(), self.lookups_digest());
    }

    /// A status from before there were trials. The workloads in flight are put on one.
    fn carry_on_from(&mut self, status: &PolicyStatus) {
        let is_running = |slot: &&InFlight| is_trying(slot);
        self.state.on_trial =
            self.slots.values().filter(is_running).map(|slot| slot.workload.clone()).collect();
        self.state.soaked =
            status.in_flight.is_empty() && (status.up_to_date > 0 || !status.is_under_way());
        self.state.revision.clone_from(&status.revision);
        self.state.since = written(self.now);
    }

    fn carry_approval(&mut self, has_new_edits: bool) {
        let earlier = std::mem::replace(&mut self.state.revision, self.policy.revision.clone());
        let (same, approved) =
            (&mut self.state.same_edits, self.stored.annotation(APPROVAL_ANNOTATION));
        if has_new_edits || self.policy.spec.rollout.canary.is_none() {
            same.clear();
        } else if !earlier.is_empty() && !same.contains(&earlier) {
            same.push(earlier);
        }
        if let Some(oldest) =
            same.iter().position(|one| one != approved).filter(|_| same.len() > MAX_SAME_EDITS)
        {
            same.remove(oldest);
        }
        let related: BTreeSet<_> = self.related.iter().map(|(key, _)| *key).collect();
        self.canaries.retain(|key| related.contains(key));
    }

    pub(super) fn begin_trial(&mut self) {
        self.state.soaked = false;
        self.state.on_trial.clear();
    }

    pub(super) fn is_soaking_due(&self) -> bool {
        self.policy.is_paced() && !self.state.soaked
    }

    pub(super) fn has_soaked(&self, since: &str) -> bool {
        let soak = Duration::from_secs(self.policy.spec.rollout.soak_seconds.into());
        // A stored time is up to a second early.
        soak.is_zero() || age(since, self.now) >= soak + Duration::from_secs(1)
    }

    /// The trial takes as many as `canary` says, or else all that `canarySelector` picks, or else one.
    pub(super) fn has_trial_seat_for(&self, workload: &WorkloadState) -> bool {
        let (canary, taken) = (self.policy.spec.rollout.canary, self.state.on_trial.len());
        let has_seat = canary
            .map_or(taken == 0 || self.sync(workload).is_selected, |seats| taken < seats as usize);
        has_seat && !self.state.soaked && self.can_try(workload)
    }

    /// One that restarts nothing shows nothing, and one that only loses edits shows nothing about those of others.
    fn can_try(&self, workload: &WorkloadState) -> bool {
        let is_undone = self.sync(workload).wanted == Some(EditsDigest::NONE);
        self.restarts(workload) && !(is_undone && self.has_edits_to_try)
    }

    /// Whether a step now would put the workload on trial.
    pub(super) fn joins_trial(&self, key: &WorkloadKey, workload: &WorkloadState) -> bool {
        // Edits that are out may be the very ones to be tried, so those workloads show first how they fare.
        let is_awaited =
            |slot: &InFlight| is_trying(slot) && !self.state.on_trial.contains(&slot.workload);
        let is_ahead = |slot: &InFlight| {
            slot.workload != *key
                && slot.phase != Phase::Starting
                && slot.edits == self.sync(workload).wanted
        };
        let has_turn = self.slots.get(key).is_some_and(is_trying)
            && !self.slots.values().any(|slot| is_awaited(slot) && is_ahead(slot));
        self.has_trial_seat_for(workload)
            && !self.is_counting
            && (has_turn || !(self.has_next_on_trial || self.slots.values().any(is_awaited)))
    }

    pub(super) fn joins_canaries(&self, workload: &WorkloadState) -> bool {
        let limit = self.policy.spec.rollout.canary.filter(|_| self.state.needs_approval);
        limit.is_some_and(|limit| self.canaries.len() < limit as usize) && self.can_try(workload)
    }

    pub(super) fn note_move(&mut self, slot: &InFlight, next: Option<&InFlight>) {
        let (key, halts) = (&slot.workload, next.is_some_and(|next| next.phase.halts()));
        let has_passed =
            slot.phase == Phase::Soaking && next.is_some_and(|next| next.until.is_some());
        if is_trying(slot) && !next.is_some_and(is_trying) && !has_passed {
            self.state.on_trial.retain(|other| other != key);
        }
        if slot.phase == Phase::Starting && next.is_none_or(|next| next.phase == Phase::Watching) {
            self.canaries.retain(|other| other != key);
        }
        if halts != slot.phase.halts() {
            // One that has yet to become healthy has its whole trial before it, and newer edits have their own.
            let is_outdated = slot.revision != self.policy.revision;
            let mut on_its_way = std::mem::take(&mut self.state.on_trial);
            on_its_way.retain(|other| {
                other != key
                    && self.slots.get(other).is_some_and(|slot| {
                        is_trying(slot) && (is_outdated || !slot.has_been_healthy())
                    })
            });
            (self.state.soaked, self.state.on_trial) = (false, on_its_way);
            self.memory.forget(key);
        }
        if slot.phase.halts() && !halts && !self.state.try_first.contains(key) {
            self.state.try_first.push(key.clone());
        }
    }

    /// Opens the gate if the trial is over. The pass has started all that it can by now.
    pub(super) fn conclude_trial(&mut self) {
        if self.is_counting || self.state.revision != self.policy.revision {
            return;
        }
        let is_in_doubt =
            |slot: &InFlight| slot.phase != Phase::Watching && slot.phase != Phase::Broken;
        if !(self.state.soaked || self.slots.values().any(is_in_doubt)) && self.policy.is_paced() {
            self.state.soaked = match self.state.on_trial.is_empty() {
                false => !self.has_next_on_trial,
                true => self.needs_no_trial(),
            };
        }
        if self.state.soaked || !self.may_have_pending() {
            self.state.try_first.clear();
        }
        if !(self.slots.values().any(is_in_doubt) || self.may_have_pending()) {
            self.canaries.clear();
        }
    }

    /// Whether the edits may go out although no workload has been put on trial.
    fn needs_no_trial(&self) -> bool {
        let waiting = self
            .related
            .iter()
            .filter(|(key, one)| self.is_out_of_line(one) && !self.is_deferred(key, one));
        let to_restart =
            waiting.clone().filter(|(key, one)| self.is_pending(key, one) && self.can_try(one));
        let wanted: BTreeSet<_> =
            to_restart.filter_map(|(_, workload)| self.sync(workload).wanted).collect();
        // Those that have the edits already, each with the time since which it has run with them.
        let witnesses = self.related.iter().filter_map(|(key, workload)| {
            let sync = self.sync(workload);
            let has_edits = sync.state == SyncState::UpToDate
                && sync.has != EditsDigest::NONE
                && (wanted.is_empty() || wanted.contains(&sync.has));
            let oldest_pod = self.groups(workload).iter().map(|group| group.oldest).min();
            // Its soak begins with the last Pod of its rollout. Pods that come later do not put that off.
            let watch = self.slots.get(*key).filter(|slot| slot.phase == Phase::Watching);
            let last_pod = watch.and_then(|slot| {
                Some(workload.pods.as_ref()?.newest.min(slot.since.parse().ok()?))
            });
            let since = sync.changed_at.max(oldest_pod).unwrap_or(workload.facts.created);
            let since = last_pod.map_or(since, |last| since.max(last));
            has_edits.then(|| (&workload.health, written(since)))
        });
        let is_proof = |(health, since): (&Health, String)| {
            *health == Health::Settled && self.has_soaked(&since)
        };
        let may_become_proof = |(health, since): (&Health, String)| {
            *health == Health::Settled
                || (health.is_unwell() && age(&since, self.now) < self.timeout())
        };
        let is_any_broken = self.slots.values().any(|slot| slot.phase == Phase::Broken);
        let has_none_to_try = wanted.is_empty()
            && waiting.clone().next().is_some()
            && !witnesses.clone().any(may_become_proof);
        !(self.has_next_on_trial || is_any_broken)
            && (has_none_to_try
                || (self.has_soaked(&self.state.since) && witnesses.clone().any(is_proof)))
    }
}
