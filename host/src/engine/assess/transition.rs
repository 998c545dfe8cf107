//! Would this strand pods, and which plugin is to blame? Admission, the controller, `plan` and `apply`
//! all ask here.

use super::blame::NewSteps;
use super::verdict::{Assessment, PlanVerdict};
use crate::engine::chain::Outcome;
use crate::engine::fit::{Comparison, Fit, FitContext, PodRequirements};
use crate::snapshot::NodeIndex;
use crate::workload::Template;

/// A template before a change, and the policy runs that produce the new one.
pub struct Transition<'a> {
    /// As its pods have it so far.
    pub before: &'a Template,
    /// What the policies make of it, in order. The last has the result.
    pub outcomes: &'a [&'a Outcome<'a>],
}

impl Transition<'_> {
    pub fn after(&self) -> Template {
        let last = self.outcomes.last();
        last.map_or_else(|| self.before.clone(), |last| self.before.with_view(last.after.clone()))
    }

    /// The verdict for empty nodes, and where the result fits.
    pub fn assess(&self, context: FitContext, after: &Template) -> (Assessment, Fit) {
        let comparison = Comparison::new(context, self.before, after);
        let stop = self.outcomes.iter().find_map(|outcome| outcome.stop.as_ref());
        let verdict = match stop {
            Some(_) => PlanVerdict::Denied,
            None if comparison.strands() => PlanVerdict::Stranded,
            None if comparison.after.is_nowhere() => PlanVerdict::AlreadyStranded,
            None if comparison.daemon_set_loses_nodes() => PlanVerdict::LosesNodes,
            None => PlanVerdict::Fits,
        };
        let is_caused = matches!(verdict, PlanVerdict::Stranded | PlanVerdict::LosesNodes);
        let (reason, next_step) = match (stop.map(|stop| stop.problem()), verdict) {
            (Some(problem), _) => (Some(problem.message), problem.hint),
            (None, PlanVerdict::Fits) => (None, None),
            (None, PlanVerdict::LosesNodes) => {
                let advice = "if it must run on those nodes, leave DaemonSets out of the policy";
                (Some(comparison.reason()), Some(advice.to_owned()))
            }
            (None, _) => (Some(comparison.reason()), comparison.decisive().next_step()),
        };
        let assessment = Assessment {
            verdict,
            reason,
            cause: is_caused.then(|| self.blame(context, after, &comparison)),
            next_step,
            eligible_before: comparison.before.eligible(),
            eligible_after: comparison.after.eligible(),
            cautions: Vec::new(),
            warnings: Vec::new(),
            unchecked: Vec::new(),
        };
        (assessment, comparison.after)
    }

    /// Why and through what the pods would be left with nowhere to run, if they would.
    pub fn stranding(&self, index: &NodeIndex) -> Option<String> {
        if index.is_empty() || *self.before.view == self.outcomes.last()?.after {
            return None;
        }
        let (assessment, _) = self.assess(FitContext::of(index), &self.after());
        assessment.finding().filter(|_| assessment.verdict == PlanVerdict::Stranded)
    }

    fn blame(&self, context: FitContext, after: &Template, found: &Comparison) -> String {
        NewSteps::new(self.before, self.outcomes).blame(after, |without| {
            // The verdict names a refusal, such as a missing class, rather than any other obstacle.
            if let Some(refusal) = found.decisive().pod.refusals.first() {
                return !PodRequirements::of(without).refusals.contains(refusal);
            }
            let other = Comparison::new(context, self.before, without);
            match found.strands() {
                true => !other.strands() || other.after.eligible() > found.after.eligible(),
                false => !other.daemon_set_loses_nodes(),
            }
        })
    }
}
