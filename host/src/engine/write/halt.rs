//! Writes while a policy's rollout is halted. Its edits are suspect, so a workload that exists keeps the
//! ones that it had, and takes no new one.

use super::claims::Claims;
use super::record::RecordedEdit;
use super::replay::{RecordingChain, entries, same_edits};
use super::request::{Intent, Write};
use crate::engine::chain::Outcome;
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::workload::{ObjectView, kinds, workload_key};

fn advice(policy: &str) -> String {
    format!("`kubectl describe schedulingpolicy {policy}` shows why")
}

/// Warns that a new object takes a halted policy's edits, which it does since it has no earlier ones to keep.
pub fn halt_warnings(policies: &PolicySet, outcome: &Outcome) -> Vec<String> {
    let halted =
        outcome.matched.iter().map(|policy| &policy.name).filter(|name| policies.is_halted(name));
    let has_edited = |name: &&String| {
        outcome.enforced().any(|step| step.policy.name == **name && !step.entries.edits.is_empty())
    };
    let warn = |name| {
        format!(
            "this takes the edits of policy `{name}`, whose rollout is halted; {}",
            advice(name)
        )
    };
    halted.filter(has_edited).map(|name: &String| warn(name)).collect()
}

impl<'p> Write<'p, '_> {
    pub(super) fn is_frozen(&self, policy: &str) -> bool {
        self.old.is_some()
            && matches!(self.intent, Intent::Admit)
            && self.policies.is_halted(policy)
    }

    /// Whether the write may take a halted policy's edits off. `kubectl rollout undo` names no field manager,
    /// but nor do some tools that send a whole manifest, and those must not lose an edit.
    pub(super) fn escapes_halt(&self, claims: &Claims) -> bool {
        let has_failed = || {
            let view = ObjectView::of(self.new);
            let kind = kinds::key_name(view.api_version, view.kind);
            let key = workload_key(&kind, &self.context.namespace.name, view.name());
            self.policies.halts().values().flatten().any(|failed| *failed == key)
        };
        self.manager == "kubectl-rollout"
            || (self.manager.is_empty() && (claims.has_updated("kubectl") || has_failed()))
    }

    /// Whether a halted policy's edits differ between the two.
    pub(super) fn frozen_edits_differ(&self, a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
        let frozen = |edits: &[RecordedEdit]| -> Vec<_> {
            edits.iter().filter(|entry| self.is_frozen(&entry.policy)).cloned().collect()
        };
        !same_edits(&frozen(a), &frozen(b))
    }

    /// Makes a halted policy's `earlier` edits again in place of its present ones, and returns the warning.
    /// Its denials hold as ever.
    pub(super) fn freeze(
        &self,
        chain: &mut RecordingChain<'p, '_>,
        policy: &'p Policy,
        earlier: &[RecordedEdit],
    ) -> Option<String> {
        let name = &policy.name;
        let present = match policy.spec.target {
            Target::Templates => chain.try_out(policy),
            Target::Pods => Outcome::default(),
        };
        // Run again, a policy that was only interrupted would succeed, and make its edits.
        if present.stop.is_some() {
            chain.stop_as(present);
            return None;
        }
        let earlier: Vec<_> = earlier.iter().filter(|entry| entry.policy == *name).collect();
        chain.replay(earlier.iter().copied());
        // A replayed edit gives way to a value of the owner's, which one with `override` must not do.
        let is_earlier = |entry: &RecordedEdit| {
            earlier
                .iter()
                .any(|old| old.path == entry.path && old.change.written() == entry.change.written())
        };
        let wanted: Vec<_> = entries(chain.base, &present.steps).collect();
        let overriding =
            wanted.iter().filter(|entry| entry.change.old().is_some() && is_earlier(entry));
        chain.replay(overriding);
        (!earlier.is_empty() || !wanted.is_empty()).then(|| {
            let keeps = match earlier.is_empty() {
                true => "this workload gets none of its edits",
                false => "this workload keeps the edits that it had from it, and gets no others",
            };
            format!(
                "the rollout of policy `{name}` is halted, so until that ends {keeps}; {}",
                advice(name)
            )
        })
    }
}
