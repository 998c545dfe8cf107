//! What the controller remembers of a rollout between passes, and whom it therefore leaves alone.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use super::fit_check::CheckRound;
use super::gate::Closed;
use super::sync_state::PolicySync;
use super::workload_state::WorkloadState;
use crate::engine::assess::Hold;
use crate::engine::write::StepKind;
use crate::policy::Policy;
use crate::policy::status::{FailureEntry, PolicyStatus, Reason};
use crate::workload::WorkloadKey;

/// After this many edits that did not last, a workload is left alone until the policy changes.
const MAX_ATTEMPTS: u32 = 3;
/// An edit that lasted this long is not held against the workload.
const LASTING: Duration = Duration::from_secs(3600);
/// Time for the cache to show a write, and the pause after a failed one.
const COOL_OFF: Duration = Duration::from_secs(2);
/// Policies that are applied together arrive one by one. So that they share one restart, a workload waits
/// for a new one this long: once it is Ready, and while it is on its way to that.
const GATHERING: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];
/// How long a failed fit check holds, while the cluster stays the same and once it has changed.
const HOLD_LASTS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(1)];
/// The same for one that passed, which only a policy with `target: Pods` repeats.
const FIT_LASTS: [Duration; 2] = [Duration::from_secs(300), Duration::from_secs(30)];
/// A quota or another webhook may come to accept the edit, with no change to the policy.
const REFUSAL_LASTS: Duration = Duration::from_secs(300);

/// A disruption budget lets go sooner, as other pods become ready.
const BUDGET_LASTS: Duration = Duration::from_secs(20);

const KEEPS_REVERTING: &str = "something keeps reverting the edit, or the API server drops a field \
    whose feature gate is off; find what, then change the policy to try again";
const DOES_NOT_REACH: &str = "the edit does not reach the stored object: the webhook's selectors leave \
    it out, another webhook undoes it, or the API server drops a field whose feature gate is off";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// It is loaded, and its registration or its finalizer is on the way.
    Arriving,
    /// Replicas may be serving different versions of it.
    NotReady,
}

/// How a step ended for one of its policies.
#[derive(Clone, Debug)]
pub enum StepResult {
    /// With the workload's generation afterwards.
    Edited(i64),
    PutBack,
    /// This Pod was evicted, or was gone already.
    Evicted(Uuid),
    /// A disruption budget forbids the eviction.
    Blocked(String),
    StillPending,
    Refused(String),
    /// The same request may well succeed later.
    Unavailable(String),
}

impl StepResult {
    /// For a write that the API server took, by how the workload stood with the policy before it and stands now.
    pub fn of_edit(
        kind: StepKind,
        before: &PolicySync,
        after: &PolicySync,
        stored: &Value,
    ) -> Self {
        match kind {
            StepKind::Revert if after.has != before.has => Self::PutBack,
            StepKind::Revert => Self::StillPending,
            _ if after.state.is_pending() => Self::StillPending,
            _ => Self::Edited(stored["metadata"]["generation"].as_i64().unwrap_or(0)),
        }
    }
}

/// What a cache shows once it has caught up with a step.
enum StepEffect {
    Generation(i64),
    PodGone(Uuid),
}

struct Attempts {
    count: u32,
    last: Timestamp,
    /// The workload's generation after the last one, and its epoch.
    generation: Option<i64>,
    epoch: u64,
    reason: Reason,
    cause: String,
}

/// The last fit check of a workload.
struct FitFinding {
    hold: Option<Hold>,
    /// Absent once something has happened that may well have ended the hold.
    at: Option<Timestamp>,
    cluster_version: u64,
}

/// What is remembered about one revision of a policy.
pub struct RolloutMemory {
    revision: String,
    first_seen: Timestamp,
    attempts: HashMap<WorkloadKey, Attempts>,
    findings: HashMap<WorkloadKey, FitFinding>,
    /// Of each workload's last step. It outlasts the revision, as a cache's lag may.
    stepped: HashMap<WorkloadKey, StepEffect>,
}

/// A clock that is set back must not make a pause last.
fn apart(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).unsigned_abs()
}

impl RolloutMemory {
    /// What is remembered of this revision, given the `earlier` memory of the policy. After a restart, the stored
    /// status tells which workloads were given up on.
    pub fn recall(
        earlier: Option<Self>,
        policy: &Policy,
        status: &PolicyStatus,
        is_respecified: bool,
        now: Timestamp,
    ) -> Self {
        match earlier {
            Some(memory) if memory.revision == policy.revision => memory,
            // Looked-up objects that keep changing must not keep a rollout from starting.
            Some(Self { first_seen, stepped, .. }) => {
                let first_seen = if is_respecified { now } else { first_seen };
                Self { first_seen, stepped, ..Self::new(&policy.revision, &[], now) }
            }
            None if !is_respecified => Self::new(&policy.revision, &status.failures, now),
            None => Self::new(&policy.revision, &[], now),
        }
    }

    fn new(revision: &str, failures: &[FailureEntry], now: Timestamp) -> Self {
        let exhausted = |entry: &FailureEntry| {
            let (reason, cause) = (entry.reason, entry.message.clone());
            let attempts = Attempts {
                count: MAX_ATTEMPTS,
                last: now,
                generation: None,
                epoch: 0,
                reason,
                cause,
            };
            (WorkloadKey::from(entry.object.as_str()), attempts)
        };
        let given_up = failures
            .iter()
            .filter(|entry| matches!(entry.reason, Reason::Reverted | Reason::Refused));
        Self {
            revision: revision.to_owned(),
            first_seen: now,
            attempts: given_up.map(exhausted).collect(),
            findings: HashMap::new(),
            stepped: HashMap::new(),
        }
    }

    /// Notes how a step ended, and says whether it was an edit that had not been made before.
    pub fn note_step(
        &mut self,
        key: &WorkloadKey,
        epoch: u64,
        result: StepResult,
        now: Timestamp,
    ) -> bool {
        let earlier = self.attempts.remove(key).filter(|earlier| earlier.epoch == epoch);
        let (count, mut generation) =
            earlier.map_or((0, None), |earlier| (earlier.count, earlier.generation));
        let is_edit = matches!(result, StepResult::Edited(_));
        let is_put_back = matches!(result, StepResult::PutBack);
        let is_done = matches!(result, StepResult::Evicted(_) | StepResult::PutBack);
        let refusal = |why| format!("the API server refuses the edit: {why}");
        let (counts, reason, cause) = match result {
            // The same generation again means only that the cache was behind.
            StepResult::Edited(after) => {
                self.stepped.insert(key.clone(), StepEffect::Generation(after));
                (generation.replace(after) != Some(after), Reason::Reverted, KEEPS_REVERTING.into())
            }
            StepResult::Evicted(uid) => {
                self.stepped.insert(key.clone(), StepEffect::PodGone(uid));
                (false, Reason::Evicted, String::new())
            }
            StepResult::PutBack => (false, Reason::Evicted, String::new()),
            StepResult::Blocked(why) => (true, Reason::DisruptionBudget, why),
            // An earlier edit did reach it, so this one was taken off before it was read back.
            StepResult::StillPending if generation.is_some() => {
                (true, Reason::Reverted, KEEPS_REVERTING.into())
            }
            StepResult::StillPending => (true, Reason::Reverted, DOES_NOT_REACH.into()),
            StepResult::Refused(why) => (true, Reason::Refused, refusal(why)),
            StepResult::Unavailable(why) => (false, Reason::Refused, refusal(why)),
        };
        let attempts = Attempts {
            count: if is_done { 0 } else { count + u32::from(counts) },
            last: now,
            generation,
            epoch,
            reason,
            cause,
        };
        self.attempts.insert(key.clone(), attempts);
        (is_edit && counts) || is_put_back
    }

    pub(super) fn note_fit(
        &mut self,
        key: &WorkloadKey,
        hold: Option<Hold>,
        CheckRound { cluster_version, began }: CheckRound,
    ) {
        self.findings.insert(key.clone(), FitFinding { hold, at: Some(began), cluster_version });
    }

    pub(super) fn doubt_blockages(&mut self) {
        let blocked = self
            .findings
            .values_mut()
            .filter(|found| matches!(found.hold, Some(Hold { reason: Reason::WouldBlock, .. })));
        blocked.for_each(|found| found.at = None);
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &WorkloadKey> {
        self.findings.keys().chain(self.attempts.keys()).chain(self.stepped.keys())
    }

    /// An edit that was made lately is remembered, in case something takes it off again.
    pub(super) fn forget_done(&mut self, key: &WorkloadKey, now: Timestamp) {
        self.findings.remove(key);
        self.stepped.remove(key);
        if self.attempts.get(key).is_some_and(|attempts| apart(attempts.last, now) >= LASTING) {
            self.attempts.remove(key);
        }
    }

    pub(super) fn is_gathering(&self, readiness: Readiness, now: Timestamp) -> bool {
        apart(self.first_seen, now) < GATHERING[usize::from(readiness == Readiness::Arriving)]
    }

    pub(super) fn is_cooling(&self, key: &WorkloadKey, now: Timestamp) -> bool {
        self.attempts.get(key).is_some_and(|attempts| apart(attempts.last, now) < COOL_OFF)
    }

    /// Whether the cache has yet to show the workload's last step.
    pub(super) fn is_ahead_of(&self, key: &WorkloadKey, workload: &WorkloadState) -> bool {
        self.stepped.get(key).is_some_and(|effect| match effect {
            StepEffect::Generation(generation) => *generation > workload.facts.generation,
            StepEffect::PodGone(uid) => workload.listed_pods().any(|pod| pod.state.uid == *uid),
        })
    }

    /// Whether the workload or its namespace has been relabelled since its last step.
    pub(super) fn has_new_epoch(&self, key: &WorkloadKey, epoch: u64) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.epoch != epoch)
    }

    pub(super) fn was_refused(&self, key: &WorkloadKey) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.count >= MAX_ATTEMPTS)
    }

    /// What was tried in one phase says nothing of the next.
    pub(super) fn forget(&mut self, key: &WorkloadKey) {
        self.attempts.remove(key);
        self.findings.remove(key);
        self.stepped.remove(key);
    }

    /// Whether the last fit check is too recent to be worth making again.
    pub(super) fn is_checked(&self, key: &WorkloadKey, round: CheckRound) -> bool {
        self.findings.get(key).is_some_and(|found| {
            let lasts = if found.hold.is_some() { HOLD_LASTS } else { FIT_LASTS };
            found.at.is_some_and(|at| {
                apart(at, round.began)
                    < lasts[usize::from(found.cluster_version != round.cluster_version)]
            })
        })
    }

    pub(super) fn is_known_to_hold(&self, key: &WorkloadKey, round: CheckRound) -> bool {
        self.misfit(key).is_some() && self.is_checked(key, round)
    }

    /// What the last fit check found against the workload.
    pub(super) fn misfit(&self, key: &WorkloadKey) -> Option<Closed<'_>> {
        self.findings
            .get(key)?
            .hold
            .as_ref()
            .map(|Hold { reason, why }| Closed { reason: *reason, why })
    }

    fn exhausted(&self, key: &WorkloadKey, epoch: u64) -> Option<&Attempts> {
        self.attempts
            .get(key)
            .filter(|attempts| attempts.count >= MAX_ATTEMPTS && attempts.epoch == epoch)
    }

    pub(super) fn has_given_up(&self, key: &WorkloadKey, epoch: u64, now: Timestamp) -> bool {
        self.exhausted(key, epoch).is_some_and(|attempts| match attempts.reason {
            Reason::Refused => apart(attempts.last, now) < REFUSAL_LASTS,
            Reason::DisruptionBudget => apart(attempts.last, now) < BUDGET_LASTS,
            _ => true,
        })
    }

    /// Why a pending workload is being left alone, going by what was found before.
    pub(super) fn hold(&self, key: &WorkloadKey, epoch: u64, now: Timestamp) -> Option<Closed<'_>> {
        // The last edit may have lasted, and the cache be behind.
        let is_sure = |attempts: &&Attempts| {
            attempts.reason != Reason::Reverted || !self.is_cooling(key, now)
        };
        let given_up = self
            .exhausted(key, epoch)
            .filter(is_sure)
            .map(|attempts| Closed { reason: attempts.reason, why: &attempts.cause });
        given_up.or_else(|| self.misfit(key))
    }
}
