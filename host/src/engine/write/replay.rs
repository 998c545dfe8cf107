//! A chain that keeps the record of its edits, whether a policy makes them or they are made again.

use serde_json::Value;

use super::edit::RecordedEdit;
use crate::engine::chain::{self, Chain, Outcome, PluginCall, pod_level};
use crate::model::edit::{Change, Path};
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::workload::Template;

pub struct RecordingChain<'p, 't> {
    pub base: &'t Template,
    chain: Chain<'p, 't>,
    budget: CallBudget,
    pub edits: Vec<RecordedEdit>,
}

/// The edits of the enforced steps, as they go on record.
pub fn entries<'s>(
    template: &'s Template,
    steps: &'s [PluginCall],
) -> impl Iterator<Item = RecordedEdit> + 's {
    steps.iter().filter(|step| !step.policy.audits()).flat_map(move |step| {
        step.entries.edits.iter().map(move |edit| RecordedEdit {
            policy: step.policy.name.clone(),
            plugin: step.plugin.to_owned(),
            template: template.path.clone(),
            path: edit.path.clone(),
            change: edit.change.clone(),
            restored: false,
        })
    })
}

impl<'p, 't> RecordingChain<'p, 't> {
    pub fn new(base: &'t Template, budget: CallBudget) -> Self {
        Self { base, chain: Chain::new(base, budget), budget, edits: Vec::new() }
    }

    pub fn view(&self) -> &Value {
        self.chain.view()
    }

    pub fn steps(&self) -> &[PluginCall<'p>] {
        self.chain.steps()
    }

    pub fn run(&mut self, policy: &'p Policy) {
        let before = self.chain.steps().len();
        self.chain.run(policy);
        self.edits.extend(entries(self.base, &self.chain.steps()[before..]));
    }

    /// See [`Chain::judge`].
    pub fn judge(&mut self, policies: &'p PolicySet, before: &Value) {
        let steps = self.chain.steps().len();
        self.chain.judge(policies, before);
        self.edits.extend(entries(self.base, &self.chain.steps()[steps..]));
    }

    /// See [`Chain::end_turn`].
    pub fn end_turn(&mut self, policy: &'p Policy) {
        self.chain.end_turn(policy);
    }

    pub fn stop_as(&mut self, other: Outcome<'p>) {
        self.chain.stop_as(other);
    }

    /// Counts a policy's run that took place elsewhere, with these edits in place of that run's.
    pub fn substitute<'e>(
        &mut self,
        run: Outcome<'p>,
        edits: impl IntoIterator<Item = &'e RecordedEdit>,
    ) {
        self.chain.count(run);
        self.replay(edits);
    }

    /// What the policy would do at this point, which changes nothing here.
    pub fn try_out(&self, policy: &'p Policy) -> Outcome<'p> {
        chain::evaluate([policy], &self.base.with_view(self.view().clone()), self.budget)
    }

    pub fn replay<'e>(&mut self, edits: impl IntoIterator<Item = &'e RecordedEdit>) {
        for entry in edits.into_iter().filter(|entry| entry.template == self.base.path) {
            let changes = self.chain.replay(&entry.path, &entry.change).into_iter();
            self.edits.extend(changes.map(|(path, change)| RecordedEdit {
                path,
                change,
                ..entry.clone()
            }));
        }
    }

    /// The changes that our pod-level resources need, if they were replayed over larger containers.
    pub fn pod_level_raises(&self) -> Vec<(Path, Change)> {
        pod_level::raises(self.view(), |path| self.edits.iter().any(|entry| entry.path == *path))
    }

    pub fn finish(mut self) -> (Outcome<'p>, Vec<RecordedEdit>) {
        for (path, change) in self.pod_level_raises() {
            self.chain.replay(&path, &change);
            let last = self.edits.iter_mut().rfind(|entry| entry.path == path);
            if let Some(Change::Set { new, .. }) = last.map(|entry| &mut entry.change) {
                *new = change.written().cloned();
            }
        }
        (self.chain.finish(), self.edits)
    }
}
