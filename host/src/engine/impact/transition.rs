//! Would this strand pods, and which plugin is to blame? Admission, the controller, `plan` and `apply`
//! all ask here.

use serde::Serialize;
use serde_json::Value;

use crate::engine::chain::{Outcome, PluginCall};
use crate::engine::fit::{Comparison, PodRequirements, eligible_nodes};
use crate::snapshot::NodeIndex;
use crate::workload::Template;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlanVerdict {
    Fits,
    LosesNodes,
    /// It fitted no node before either.
    AlreadyStranded,
    Stranded,
    Denied,
}

pub struct Assessment {
    pub verdict: PlanVerdict,
    pub reason: Option<String>,
    /// The policy and plugin that caused it.
    pub cause: Option<String>,
    pub eligible_before: usize,
    pub eligible_after: usize,
}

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

    pub fn assess(&self, index: &NodeIndex) -> Assessment {
        let comparison = Comparison::new(index, self.before, &self.after());
        let (eligible_before, eligible_after) =
            (comparison.before.eligible, comparison.after.eligible);
        let stop = self.outcomes.iter().find_map(|outcome| outcome.stop.as_ref());
        let (verdict, cause) = match stop {
            Some(_) => (PlanVerdict::Denied, None),
            None if comparison.strands() => {
                (PlanVerdict::Stranded, Some(self.blame(index, eligible_after + 1)))
            }
            None if eligible_after == 0 => (PlanVerdict::AlreadyStranded, None),
            None if comparison.daemon_set_loses_nodes() => {
                (PlanVerdict::LosesNodes, Some(self.blame(index, eligible_before)))
            }
            None => (PlanVerdict::Fits, None),
        };
        let of_fit = || (verdict != PlanVerdict::Fits).then(|| comparison.reason());
        let reason = stop.map(|stop| stop.problem().message).or_else(of_fit);
        Assessment { verdict, reason, cause, eligible_before, eligible_after }
    }

    /// Why and through what the pods would be left with nowhere to run, if they would.
    pub fn stranding(&self, index: &NodeIndex) -> Option<String> {
        if index.is_empty() || *self.before.view == self.outcomes.last()?.after {
            return None;
        }
        let Assessment { verdict, reason, cause, .. } = self.assess(index);
        let (reason, cause) = reason.zip(cause).filter(|_| verdict == PlanVerdict::Stranded)?;
        Some(format!("{reason}; caused by {cause}"))
    }

    /// What leaves the template fitting fewer than `enough` nodes: new steps are taken out, from the last,
    /// until one makes the difference.
    fn blame(&self, index: &NodeIndex, enough: usize) -> String {
        let after = self.after();
        let refusal = PodRequirements::of(&after).err();
        let is_cured = |view: &Value| {
            let requirements = PodRequirements::of(&after.with_view(view.clone()));
            match &refusal {
                // The verdict names a refusal, such as a missing class, rather than any other obstacle.
                Some(refusal) => requirements.as_ref().err() != Some(refusal),
                None => eligible_nodes(index, &requirements).eligible >= enough,
            }
        };
        let mut view = Value::clone(&after.view);
        let mut entangled = None;
        for step in self.new_steps().into_iter().rev() {
            if !take_out(step, &mut view) {
                entangled = Some(step.author());
            }
            if is_cured(&view) {
                return step.author();
            }
        }
        entangled.unwrap_or_else(|| "taking back an earlier edit".to_owned())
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
