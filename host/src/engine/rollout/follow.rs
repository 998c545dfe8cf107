//! Brings a rollout's slots up to date, and tells which policy answers for a failure.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::condition::{diagnoses, started};
use super::pods::ListedPod;
use super::policy_rollout::PolicyRollout;
use super::transition::Circumstances;
use super::workload_state::{WorkloadState, Workloads};
use crate::policy::PolicyId;
use crate::policy::rollout_status::{InFlight, Phase};
use crate::policy::status::RETRY_ANNOTATION;
use crate::workload::WorkloadKey;

/// A status has room for this many that are only watched. The oldest go first.
const MAX_WATCHED: usize = 1000;
/// No phase leads through more others in one pass.
const MAX_MOVES: usize = 5;

/// For each workload that is failing, the policies that answer for that.
pub(super) type Culprits = BTreeMap<WorkloadKey, Vec<PolicyId>>;

/// Those whose edits explain the failure or are being taken off. For what that leaves unexplained, those whose edits
/// the workload has never been healthy with, or else those that edited it last.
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
        let suspicions = all.iter().map(|(suspicion, _)| *suspicion);
        let highest = suspicions.filter(|one| *one != Suspicion::ExplainsSome).max();
        let bar = highest.unwrap_or(Suspicion::ExplainsSome).min(Suspicion::ExplainsSome);
        let ids = all.iter().filter(|(suspicion, _)| *suspicion >= bar).map(|(_, id)| *id);
        (key.clone(), ids.collect())
    };
    suspects.into_iter().map(likeliest).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    EditedAt(Timestamp),
    /// It has never been healthy with the edits.
    Unproven,
    /// Some Pods fail in a way that its edits can bring about, and some in another.
    ExplainsSome,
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
                let mut causes = diagnoses(slot, workload).filter(|found| found.is_final);
                Some(match causes.all(|found| self.may_have_caused(slot, workload, found)) {
                    true => Suspicion::Certain,
                    false => Suspicion::ExplainsSome,
                })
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
        if self.edits_pods(workload) {
            let lacks_them = |pod: &&ListedPod| {
                Some(pod.sync(self.id).has) != slot.edits && !self.is_stray(slot, pod)
            };
            let mut troubles =
                workload.listed_pods().filter(lacks_them).flat_map(|pod| &pod.state.trouble);
            return troubles.any(|trouble| trouble.is_final);
        }
        let is_later = |made| slot.since.parse().is_ok_and(|since: Timestamp| made >= since);
        slot.edits.is_some_and(|edits| !self.has(workload, edits))
            && workload
                .pod_troubles()
                .iter()
                .any(|(made, trouble)| trouble.is_final && is_later(*made))
    }

    pub(super) fn follow(&mut self, workloads: &Workloads, culprits: &Culprits) {
        let retry = self.stored.annotation(RETRY_ANNOTATION).to_owned();
        let is_retried = !(self.is_counting || retry.is_empty() || retry == self.state.retried);
        if is_retried {
            self.state.retried = retry;
        }
        self.adopt(workloads);
        let mut released = Vec::new();
        for key in self.slots.keys().cloned().collect::<Vec<_>>() {
            let is_others_fault = culprits.get(&key).is_some_and(|ids| !ids.contains(&self.id));
            self.excused.extend(is_others_fault.then(|| key.clone()));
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
                    None => {
                        self.slots.remove(&key);
                        let is_overtaken = |one| {
                            slot.edits.is_some_and(|edits| self.wants(one, edits) == Some(false))
                                && self.has_moved_on(&slot, one)
                        };
                        released.extend(
                            workloads.get(&key).is_some_and(is_overtaken).then(|| key.clone()),
                        );
                    }
                }
                if !has_moved {
                    break;
                }
            }
        }
        self.adopt_newer_pods(&released, workloads);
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

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.policy.spec.rollout.timeout_seconds.into())
    }
}
