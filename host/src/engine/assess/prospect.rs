//! The assessment of a write. It needs no list of Pods, so admission can afford it.

use super::admitted::AdmittedPods;
use super::blame::Cause;
use super::change::{ChangeSide, assess};
use super::verdict::PlanVerdict;
use crate::engine::chain::{Outcome, Stop};
use crate::engine::fit::limit_range;
use crate::snapshot::ClusterSnapshot;
use crate::workload::Template;

/// What becomes of the Pods that a write leads to.
#[derive(Clone, Debug, PartialEq)]
pub enum Prospect {
    /// They have no obstacle that the earlier Pods did not have.
    Runs,
    Stranded(Harm),
    /// By a policy, or by a LimitRange.
    Refused(Harm),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Harm {
    /// The reason with its cause.
    pub text: String,
    /// The name of the policy to blame.
    pub policy: Option<String>,
}

/// A brief call did not finish, on either side.
#[derive(Debug)]
pub struct Interruption {
    /// The names of the policies that matched.
    pub policies: Vec<String>,
}

impl Interruption {
    pub fn check(outcome: &Outcome) -> Result<(), Self> {
        if !outcome.stop.as_ref().is_some_and(Stop::is_interruption) {
            return Ok(());
        }
        Err(Self { policies: outcome.matched.iter().map(|policy| policy.name.clone()).collect() })
    }
}

impl Prospect {
    pub fn of(before: &AdmittedPods, after: &AdmittedPods) -> Result<Self, Interruption> {
        after.outcomes().chain(before.outcomes()).try_for_each(Interruption::check)?;
        if let Some((stop, text)) = after.stop().zip(after.refusal()) {
            return Ok(Self::Refused(Harm { text, policy: Some(stop.policy().name.clone()) }));
        } else if before.pod.view == after.pod.view {
            return Ok(Self::Runs);
        }
        let harm = |text, cause: Option<&Cause>| Harm {
            text,
            policy: cause.and_then(Cause::policy).map(str::to_owned),
        };
        if !after.snapshot.node_index().is_empty() {
            let side = |pods| ChangeSide { pods, volumes: &[] };
            let (found, _) = assess(side(before), side(after));
            if let (PlanVerdict::Stranded, Some(text)) = (found.verdict, found.finding()) {
                return Ok(Self::Stranded(harm(text, found.cause.as_ref())));
            }
        }
        let breach = |pod: &Template| limit_range::breach_by(pod, &after.snapshot.usage);
        let Some(why) = breach(&after.pod).filter(|_| breach(&before.pod).is_none()) else {
            return Ok(Self::Runs);
        };
        let cause = after.suspects(before).blame(&after.pod, |without| breach(without).is_none());
        let text = format!("the API server would refuse its Pods: {why}; caused by {cause}");
        Ok(Self::Refused(harm(text, Some(&cause))))
    }

    /// For a Pod, or for a template whose Pods no further policy edits: the result of `run` against `unedited`.
    pub fn of_run(
        snapshot: &ClusterSnapshot,
        unedited: &Template,
        run: &Outcome,
    ) -> Result<Self, Interruption> {
        if run.stop.is_none() && *unedited.view == run.after {
            return Ok(Self::Runs);
        }
        let after = AdmittedPods::unedited(snapshot, &unedited.with_view(run.after.clone()));
        Self::of(&AdmittedPods::unedited(snapshot, unedited), &after.made_by(run))
    }

    /// Why the Pods would not run.
    pub fn warning(self) -> Option<String> {
        match self {
            Self::Runs => None,
            Self::Stranded(harm) | Self::Refused(harm) => Some(harm.text),
        }
    }
}
