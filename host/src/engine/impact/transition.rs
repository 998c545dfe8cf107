//! Which step of a chain cost a workload its nodes.

use serde_json::Value;

use crate::engine::chain::{Outcome, PluginCall};
use crate::engine::fit::NodeIndex;
use crate::engine::fit::requirements::PodRequirements;
use crate::workload::template::Template;

/// How a template comes to be placed otherwise.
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

    /// Edits that `before` shows already did no harm there.
    fn new_steps(&self) -> Vec<&PluginCall<'_>> {
        let is_new = |step: &&PluginCall| {
            step.entries.edits.iter().any(|edit| !edit.change.stands(&edit.path, &self.before.view))
        };
        self.outcomes.iter().flat_map(|outcome| outcome.enforced()).filter(is_new).collect()
    }
}

/// False if a later edit has changed what this step wrote, so that it cannot be taken out.
fn take_out(step: &PluginCall, view: &mut Value) -> bool {
    step.entries.edits.iter().rev().all(|edit| {
        edit.change.stands(&edit.path, view) && edit.change.revert(&edit.path, view).is_some()
    })
}

impl NodeIndex {
    /// What leaves the template fitting fewer than `enough` nodes: new steps are taken out, from the last,
    /// until one makes the difference.
    pub fn blame(&self, transition: &Transition, enough: usize) -> String {
        let after = transition.after();
        let refusal = PodRequirements::of(&after).err();
        let is_cured = |view: &Value| {
            let requirements = PodRequirements::of(&after.with_view(view.clone()));
            match &refusal {
                // The verdict names a refusal, such as a missing class, rather than any other obstacle.
                Some(refusal) => requirements.as_ref().err() != Some(refusal),
                None => self.fit_requirements(requirements).eligible >= enough,
            }
        };
        let mut view = Value::clone(&after.view);
        let mut entangled = None;
        for step in transition.new_steps().into_iter().rev() {
            if !take_out(step, &mut view) {
                entangled = Some(step.author());
            }
            if is_cured(&view) {
                return step.author();
            }
        }
        entangled.unwrap_or_else(|| "taking back an earlier edit".to_owned())
    }

    /// Why and through what the pods would be left with nowhere to run, if they would.
    pub fn stranding(&self, transition: &Transition) -> Option<String> {
        let comparison = self.compare(transition.before, &transition.after());
        comparison.strands().then(|| {
            let cause = self.blame(transition, comparison.after.eligible + 1);
            format!("{}; caused by {cause}", comparison.verdict())
        })
    }
}
