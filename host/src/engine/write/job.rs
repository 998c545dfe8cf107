//! Updates to a Job, whose template takes no new edits.

use serde_json::Value;

use super::edit::RecordedEdit;
use super::replay::{RecordingChain, entries};
use super::request::{Intent, Write};
use crate::engine::chain::{self, PluginCall, Stop};
use crate::model::edit::Change;
use crate::plugin::sandbox::{CallBudget, Failure};
use crate::workload::Template;

impl<'p> Write<'p, '_> {
    pub(super) fn is_job_update(&self) -> bool {
        self.old.is_some()
            && matches!(self.intent, Intent::Admit)
            && self.new["kind"] == "Job"
            && self.new["apiVersion"] == "batch/v1"
    }

    /// A Job's template is all but immutable, so it gets the edits of its creation and no new ones. Only
    /// pod-level resources that its containers have outgrown are worked out again.
    pub(super) fn repeat<'t>(&self, base: &'t Template) -> RecordingChain<'p, 't> {
        let mut recorded = self.stored_record().unwrap_or_default().current().to_vec();
        let replayed = |edits: &[RecordedEdit]| {
            let mut chain = RecordingChain::new(base, self.budget);
            chain.replay(edits);
            chain
        };
        let chain = replayed(&recorded);
        let outgrown = chain.pod_level_raises();
        if outgrown.is_empty() {
            return chain;
        }
        let fresh = chain::evaluate(self.policies.on_templates(), base, CallBudget::Full);
        for entry in entries(base, &fresh.steps)
            .filter(|entry| outgrown.iter().any(|(path, _)| *path == entry.path))
        {
            let is_same =
                |old: &&mut RecordedEdit| old.path == entry.path && old.policy == entry.policy;
            if let Some(old) = recorded.iter_mut().rfind(is_same) {
                *old = entry;
            }
        }
        replayed(&recorded)
    }

    /// A suspended Job may change its placement. It gets no new edits, so a change that a policy would
    /// deny or override is refused.
    pub(super) fn guard_job(&self, changed: &Template) -> Option<Stop<'p>> {
        let before = changed.path.get(self.old?)?;
        let outcome = chain::evaluate(self.policies.on_templates(), changed, self.budget);
        let overridden = outcome.enforced().find_map(|step| overriding(step, before));
        outcome.stop.clone().or(overridden)
    }
}

/// A denial, if the step replaces a value that differs from the stored template's, `before`.
fn overriding<'p>(step: &PluginCall<'p>, before: &Value) -> Option<Stop<'p>> {
    let edit = step.entries.edits.iter().find(|edit| match &edit.change {
        Change::Set { old: Some(old), .. } => edit.path.get(before) != Some(old),
        _ => false,
    })?;
    let message = format!("it would override {}, but a Job takes no new edits", edit.path);
    Some(Stop::Plugin {
        policy: step.policy,
        plugin: step.plugin,
        failure: Failure::Denied(message),
    })
}
