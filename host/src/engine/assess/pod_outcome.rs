//! What becomes of the Pods of a template that is being written. Policies with `target: Pods` decide that
//! as much as the template does.

use super::transition::Transition;
use crate::engine::chain::{self, Outcome, Stop};
use crate::engine::write::Edited;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::snapshot::NodeIndex;
use crate::workload::Template;

pub enum PodOutcome<'p> {
    Runs,
    Stranded(String),
    /// A policy stops at its Pods, or a brief call did not finish.
    Stopped(Box<Outcome<'p>>),
}

impl<'p> PodOutcome<'p> {
    /// The result is compared with `running`, a template that Pods have been made from so far, and with
    /// `written`, the one that its owner asks for.
    pub fn of(
        policies: &'p PolicySet,
        index: &NodeIndex,
        Edited { base, outcome }: &Edited,
        (running, written): (Option<&Template>, Option<&Template>),
        budget: CallBudget,
    ) -> Self {
        let as_pod = |template: &Template| {
            chain::evaluate_matching(policies, |policy| policy.edits_pod(true), template, budget)
        };
        let pods = as_pod(&base.with_view(outcome.after.clone()));
        if pods.stop.is_some() {
            return Self::Stopped(pods.into());
        }
        let running = match running.map(as_pod) {
            Some(so_far) if so_far.stop.as_ref().is_some_and(Stop::is_interruption) => {
                return Self::Stopped(so_far.into());
            }
            so_far => so_far.map(|so_far| base.with_view(so_far.after)),
        };
        let stranding =
            |before| Transition { before, outcomes: &[outcome, &pods] }.stranding(index);
        running.iter().chain(written).find_map(stranding).map_or(Self::Runs, Self::Stranded)
    }

    /// Why the Pods would not run.
    pub fn warning(self) -> Option<String> {
        match self {
            Self::Runs => None,
            Self::Stranded(why) => Some(why),
            Self::Stopped(pods) => {
                Some(format!("its Pods would be refused: {}", pods.stop?.problem().message))
            }
        }
    }
}
