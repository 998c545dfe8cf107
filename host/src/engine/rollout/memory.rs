//! What the controller remembers of a rollout between passes, and whom it therefore leaves alone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::fit_check::CheckRound;
use crate::policy::status::{FailureEntry, Reason};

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

const KEEPS_REVERTING: &str =
    "something keeps reverting the edit; find what, then change the policy to try again";
const DOES_NOT_REACH: &str = "the edit does not reach the stored object: \
    the webhook's selectors leave it out, or another webhook undoes it";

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
    /// A Pod was evicted, or was gone already.
    Evicted,
    /// A disruption budget forbids the eviction.
    Blocked(String),
    StillPending,
    Refused(String),
    /// The same request may well succeed later.
    Unavailable(String),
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
    hold: Option<(Reason, String)>,
    /// Absent once something has happened that may well have ended the hold.
    at: Option<Timestamp>,
    cluster_version: u64,
}

/// What is remembered about one revision of a policy.
pub struct RolloutMemory {
    pub revision: String,
    first_seen: Timestamp,
    attempts: HashMap<String, Attempts>,
    findings: HashMap<String, FitFinding>,
    /// The workloads in flight whose step left them with none of the policy's edits.
    pub(super) stripped: HashSet<String>,
}

/// A clock that is set back must not make a pause last.
fn apart(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).unsigned_abs()
}

impl RolloutMemory {
    /// After a restart, the stored `failures` tell which workloads were given up on.
    pub fn new(revision: &str, failures: &[FailureEntry], now: Timestamp) -> Self {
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
            (entry.object.clone(), attempts)
        };
        let given_up = failures
            .iter()
            .filter(|entry| matches!(entry.reason, Reason::Reverted | Reason::Refused));
        Self {
            revision: revision.to_owned(),
            first_seen: now,
            attempts: given_up.map(exhausted).collect(),
            findings: HashMap::new(),
            stripped: HashSet::new(),
        }
    }

    /// For a revision that differs only in what was looked up. Objects that keep changing must not keep a
    /// rollout from starting.
    pub fn succeeding(self, earlier: &Self) -> Self {
        Self { first_seen: earlier.first_seen, ..self }
    }

    /// Notes how a step ended, and says whether it was an edit that had not been made before.
    pub fn note_step(&mut self, key: &str, epoch: u64, result: StepResult, now: Timestamp) -> bool {
        let earlier = self.attempts.remove(key).filter(|earlier| earlier.epoch == epoch);
        let (count, mut generation) =
            earlier.map_or((0, None), |earlier| (earlier.count, earlier.generation));
        let is_edit = matches!(result, StepResult::Edited(_));
        let is_eviction = matches!(result, StepResult::Evicted);
        let refusal = |why| format!("the API server refuses the edit: {why}");
        let (counts, reason, cause) = match result {
            // The same generation again means only that the cache was behind.
            StepResult::Edited(after) => {
                (generation.replace(after) != Some(after), Reason::Reverted, KEEPS_REVERTING.into())
            }
            StepResult::Evicted => (false, Reason::Evicted, String::new()),
            StepResult::Blocked(why) => (true, Reason::DisruptionBudget, why),
            StepResult::StillPending => (true, Reason::Reverted, DOES_NOT_REACH.into()),
            StepResult::Refused(why) => (true, Reason::Refused, refusal(why)),
            StepResult::Unavailable(why) => (false, Reason::Refused, refusal(why)),
        };
        let attempts = Attempts {
            count: if is_eviction { 0 } else { count + u32::from(counts) },
            last: now,
            generation,
            epoch,
            reason,
            cause,
        };
        self.attempts.insert(key.to_owned(), attempts);
        is_edit && counts
    }

    pub(super) fn note_fit(
        &mut self,
        key: &str,
        hold: Option<(Reason, String)>,
        CheckRound { cluster_version, began }: CheckRound,
    ) {
        self.findings.insert(key.to_owned(), FitFinding { hold, at: Some(began), cluster_version });
    }

    pub(super) fn doubt_blockages(&mut self) {
        let blocked = self
            .findings
            .values_mut()
            .filter(|found| matches!(found.hold, Some((Reason::WouldBlock, _))));
        blocked.for_each(|found| found.at = None);
    }

    pub(super) fn forget_done(
        &mut self,
        is_pending: impl Fn(&str) -> bool,
        is_watched: impl Fn(&str) -> bool,
        now: Timestamp,
    ) {
        self.findings.retain(|key, _| is_pending(key) || is_watched(key));
        self.attempts
            .retain(|key, attempts| is_pending(key) || apart(attempts.last, now) < LASTING);
    }

    pub(super) fn is_gathering(&self, readiness: Readiness, now: Timestamp) -> bool {
        apart(self.first_seen, now) < GATHERING[usize::from(readiness == Readiness::Arriving)]
    }

    pub(super) fn is_cooling(&self, key: &str, now: Timestamp) -> bool {
        self.attempts.get(key).is_some_and(|attempts| apart(attempts.last, now) < COOL_OFF)
    }

    pub(super) fn has_just_evicted(&self, key: &str, now: Timestamp) -> bool {
        self.is_cooling(key, now)
            && self.attempts.get(key).is_some_and(|attempts| attempts.reason == Reason::Evicted)
    }

    /// Whether the workload or its namespace has been relabelled since its last step.
    pub(super) fn has_new_epoch(&self, key: &str, epoch: u64) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.epoch != epoch)
    }

    pub(super) fn was_refused(&self, key: &str) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.count >= MAX_ATTEMPTS)
    }

    pub(super) fn last_cause(&self, key: &str) -> Option<&str> {
        self.attempts.get(key).map(|attempts| attempts.cause.as_str())
    }

    /// Whether the last fit check is too recent to be worth making again.
    pub(super) fn is_checked(&self, key: &str, round: CheckRound) -> bool {
        self.findings.get(key).is_some_and(|found| {
            let lasts = if found.hold.is_some() { HOLD_LASTS } else { FIT_LASTS };
            found.at.is_some_and(|at| {
                apart(at, round.began)
                    < lasts[usize::from(found.cluster_version != round.cluster_version)]
            })
        })
    }

    pub(super) fn is_known_to_hold(&self, key: &str, round: CheckRound) -> bool {
        self.misfit(key).is_some() && self.is_checked(key, round)
    }

    /// What the last fit check found against the workload.
    pub(super) fn misfit(&self, key: &str) -> Option<(Reason, &str)> {
        self.findings.get(key)?.hold.as_ref().map(|(reason, why)| (*reason, why.as_str()))
    }

    fn exhausted(&self, key: &str, epoch: u64) -> Option<&Attempts> {
        self.attempts
            .get(key)
            .filter(|attempts| attempts.count >= MAX_ATTEMPTS && attempts.epoch == epoch)
    }

    pub(super) fn has_given_up(&self, key: &str, epoch: u64, now: Timestamp) -> bool {
        self.exhausted(key, epoch).is_some_and(|attempts| match attempts.reason {
            Reason::Refused => apart(attempts.last, now) < REFUSAL_LASTS,
            Reason::DisruptionBudget => apart(attempts.last, now) < BUDGET_LASTS,
            _ => true,
        })
    }

    /// Why a pending workload is being left alone, going by what was found before.
    pub(super) fn hold(&self, key: &str, epoch: u64, now: Timestamp) -> Option<(Reason, &str)> {
        // The last edit may have lasted, and the cache be behind.
        let is_sure = |attempts: &&Attempts| {
            attempts.reason != Reason::Reverted || !self.is_cooling(key, now)
        };
        let given_up = self
            .exhausted(key, epoch)
            .filter(is_sure)
            .map(|attempts| (attempts.reason, attempts.cause.as_str()));
        given_up.or_else(|| self.misfit(key))
    }
}
