//! Which step of a chain cost a workload its nodes.

use serde_json::Value;

use super::Fleet;
use super::needs::Needs;
use crate::chain::{Outcome, Step, Template};

/// How a template comes to be placed otherwise.
pub struct Transition<'a> {
    /// As its pods have it so far.
    pub before: &'a Template,
    /// Without any edit of podloom's.
    pub base: &'a Template,
    /// What the policies make of `base`, in order.
    pub outcomes: &'a [&'a Outcome<'a>],
}

impl Transition<'_> {
    /// The steps that edit, with those first that `before` shows already: they did no harm there.
    fn steps(&self) -> Vec<(&Step<'_>, bool)> {
        let is_new = |step: &Step| {
            step.entries.edits.iter().any(|edit| !edit.change.stands(&edit.path, &self.before.view))
        };
        let all = self.outcomes.iter().flat_map(|outcome| outcome.enforced());
        let editing = all.filter(|step| !step.entries.edits.is_empty());
        let mut steps: Vec<_> = editing.map(|step| (step, is_new(step))).collect();
        steps.sort_by_key(|(_, is_new)| *is_new);
        steps
    }
}

impl Fleet {
    /// What leaves the template fitting fewer than `enough` nodes.
    pub fn blame(&self, transition: &Transition, enough: usize) -> String {
        // The verdict names a refusal, such as a missing class, rather than any other obstacle.
        let state = |view: &Value| {
            let needs = Needs::of(&transition.base.with_view(view.clone()));
            (needs.as_ref().err().cloned(), self.fit_needs(needs).eligible >= enough)
        };
        let mut view = Value::clone(&transition.base.view);
        let (mut was_refused, mut fitted) = state(&view);
        let mut culprit = None;
        for (step, is_new) in transition.steps() {
            for edit in &step.entries.edits {
                edit.change.apply(&edit.path, &mut view);
            }
            let (refused, fits) = state(&view);
            if (fitted && !fits) || (refused.is_some() && refused != was_refused) {
                culprit = is_new.then(|| step.author());
            }
            (was_refused, fitted) = (refused, fits);
        }
        culprit.unwrap_or_else(|| "taking back an earlier edit".to_owned())
    }

    /// Why and through what the pods would be left with nowhere to run, if they would.
    pub fn stranding(&self, transition: &Transition) -> Option<String> {
        let after = transition.base.with_view(transition.outcomes.last()?.after.clone());
        let comparison = self.compare(transition.before, &after);
        comparison.strands().then(|| {
            let cause = self.blame(transition, comparison.after.eligible + 1);
            format!("{}; caused by {cause}", comparison.verdict())
        })
    }
}
