//! Which plugin is to blame for an outcome.

use serde_json::Value;

use crate::engine::chain::{Outcome, PluginCall};
use crate::model::edit::Edit;
use crate::workload::Template;

/// The calls whose edits the running pods do not have yet, each with its author.
pub struct NewSteps(Vec<(String, Vec<Edit>)>);

impl NewSteps {
    /// Edits that `before` shows already did no harm there.
    pub fn new(before: &Template, outcomes: &[&Outcome]) -> Self {
        let is_new = |step: &&PluginCall| {
            step.entries.edits.iter().any(|edit| !edit.change.stands(&edit.path, &before.view))
        };
        let steps = outcomes.iter().flat_map(|outcome| outcome.enforced()).filter(is_new);
        Self(steps.map(|step| (step.author(), step.entries.edits.clone())).collect())
    }

    /// The steps are taken out of `after`, from the last, until one makes the difference. If none does, the blame
    /// goes to a step that could not be taken out, or else to the undoing of an earlier edit.
    pub fn blame(&self, after: &Template, mut is_cured: impl FnMut(&Template) -> bool) -> String {
        let mut view = Value::clone(&after.view);
        let mut overwritten = None;
        for (author, edits) in self.0.iter().rev() {
            if !take_out(edits, &mut view) {
                overwritten = Some(author);
            }
            if is_cured(&after.with_view(view.clone())) {
                return author.clone();
            }
        }
        overwritten.map_or_else(|| "taking back an earlier edit".to_owned(), String::clone)
    }
}

/// False if a later edit has changed what these wrote, so that they cannot be taken out.
fn take_out(edits: &[Edit], view: &mut Value) -> bool {
    edits.iter().rev().all(|edit| {
        edit.change.stands(&edit.path, view) && edit.change.revert(&edit.path, view).is_some()
    })
}
