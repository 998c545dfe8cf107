//! Whether one workload is in line with one policy.

use std::cell::LazyCell;
use std::ops::Index;
use std::sync::Arc;

use serde_json::Value;

use super::dependencies::ClassDependencies;
use crate::engine::assess::summary;
use crate::engine::write::{Decision, Edited, Intent, Record, Write, skipped_with_edits};
use crate::model::journal::EditError;
use crate::plugin::sandbox::Failure;
use crate::policy::spec::Target;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::workload::EvalContext;

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    /// Not matched, and with no edit of this policy's.
    Unrelated,
    UpToDate {
        has_edits: bool,
    },
    /// Without `changes_template`, only the record is to change.
    Pending {
        matched: bool,
        changes_template: bool,
        change: Arc<str>,
    },
    /// Some of its Pods lack what a policy with `target: Pods` gives a new one, or have what it no longer does.
    PodsOutOfLine {
        matched: bool,
        /// Whether the controller is to replace them.
        evicts: bool,
        change: Arc<str>,
    },
    Failed(Reason, Box<str>),
}

/// One workload's states, by the policy's place. Most policies are unrelated to it, and take no room.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyncStates(Vec<(usize, SyncState)>);

impl SyncStates {
    /// Those of the related policies, in the order of their places.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &SyncState)> {
        self.0.iter().map(|(place, state)| (*place, state))
    }

    pub fn set(&mut self, place: usize, state: SyncState) {
        match (self.0.binary_search_by_key(&place, |entry| entry.0), state) {
            (Ok(at), SyncState::Unrelated) => _ = self.0.remove(at),
            (Ok(at), state) => self.0[at].1 = state,
            (Err(_), SyncState::Unrelated) => {}
            (Err(at), state) => self.0.insert(at, (place, state)),
        }
    }

    /// Follows the policies to their new places, and forgets those that have none.
    pub fn relocate(&mut self, moved: impl Fn(usize) -> Option<usize>) {
        self.0.retain_mut(|(place, _)| moved(*place).map(|new| *place = new).is_some());
        self.0.sort_by_key(|entry| entry.0);
    }
}

impl Index<usize> for SyncStates {
    type Output = SyncState;

    fn index(&self, place: usize) -> &SyncState {
        static UNRELATED: SyncState = SyncState::Unrelated;
        self.0.binary_search_by_key(&place, |entry| entry.0).map_or(&UNRELATED, |at| &self.0[at].1)
    }
}

/// What a step for these policies would make of a stored object.
pub fn advance<'p>(
    policies: &'p PolicySet,
    due: &[&'p Policy],
    object: &Value,
    context: &EvalContext,
) -> Result<Decision<'p>, EditError> {
    Write::on_stored(policies, context, object, Intent::Advance(due.to_vec())).preview()
}

impl SyncState {
    pub fn of(
        policies: &PolicySet,
        policy: &Policy,
        object: &Value,
        context: &EvalContext,
    ) -> Self {
        Self::noting(policies, policy, (object, context), &mut ClassDependencies::default())
    }

    /// Like [`Self::of`], and adds the classes that the result depends on to `dependencies`.
    pub fn noting(
        policies: &PolicySet,
        policy: &Policy,
        (object, context): (&Value, &EvalContext),
        dependencies: &mut ClassDependencies,
    ) -> Self {
        let decision = match advance(policies, &[policy], object, context) {
            Ok(decision) => decision,
            Err(error) => return Self::Failed(Reason::Malformed, error.to_string().into()),
        };
        decision.edited.iter().for_each(|edited| dependencies.note(&edited.outcome));
        let own_steps = || {
            let steps = decision.edited.iter().flat_map(|edited| &edited.outcome.steps);
            steps.filter(|step| step.policy.name == policy.name)
        };
        let audited_failure = own_steps()
            .filter(|_| policy.audits())
            .find_map(|step| Some((step.plugin, step.failure.as_ref()?)));
        if let Some(stop) = decision.stop() {
            let reason = if stop.is_denial() { Reason::Denied } else { Reason::PluginFailed };
            return Self::Failed(reason, stop.problem().message.into());
        } else if let Some((plugin, failure)) = audited_failure {
            let reason = if matches!(failure, Failure::Denied(_)) {
                Reason::WouldDeny
            } else {
                Reason::PluginFailed
            };
            return Self::Failed(reason, format!("plugin `{plugin}` {failure}").into());
        } else if own_steps().any(|step| step.failure.is_some()) {
            let record = Record::read(object, policies).unwrap_or_default();
            let own: Vec<_> =
                record.current().iter().filter(|entry| entry.policy == policy.name).collect();
            let skipped = skipped_with_edits(&Vec::from_iter(own_steps()), &own);
            if let Some((plugin, failure)) =
                skipped.and_then(|step| Some((step.plugin, step.failure.as_ref()?)))
            {
                let why =
                    format!("it keeps the edits that it has, since plugin `{plugin}` {failure}");
                return Self::Failed(Reason::PluginFailed, why.into());
            }
        }
        let matched =
            decision.edited.iter().any(|Edited { base, outcome }| match policy.spec.target {
                Target::Templates => outcome.matched.iter().any(|ran| ran.name == policy.name),
                Target::Pods => policy.matches_template(base),
            });
        let has_edits = own_steps().any(|step| !step.entries.edits.is_empty());
        let versions = |Edited { base, outcome }: &Edited| {
            let stored = base.path.get(object).unwrap_or(&Value::Null);
            let mut wanted = if policy.audits() { stored.clone() } else { outcome.after.clone() };
            // Where the policy was enforced before, its edits may be there already.
            let audited = outcome
                .steps
                .iter()
                .filter(|step| policy.audits() && step.policy.name == policy.name);
            for edit in audited
                .flat_map(|step| &step.entries.edits)
                .filter(|edit| !edit.change.stands(&edit.path, stored))
            {
                edit.change.apply(&edit.path, &mut wanted);
            }
            (stored, wanted)
        };
        let all_versions =
            LazyCell::new(|| decision.edited.iter().map(versions).collect::<Vec<_>>());
        let changes_template = match policy.audits() {
            true => all_versions.iter().any(|(stored, wanted)| *stored != wanted),
            false => decision.changes_template(object),
        };
        let change =
            || summary(all_versions.iter().map(|(stored, wanted)| (*stored, wanted))).into();
        match (changes_template || (decision.own_edits_changed && !policy.audits()), matched) {
            (true, _) => Self::Pending { matched, changes_template, change: change() },
            (false, true) => Self::UpToDate { has_edits },
            (false, false) => Self::Unrelated,
        }
    }

    /// Whether the controller has a step to take, were the policy Paced.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending { .. }) || self.needs_eviction()
    }

    pub fn needs_eviction(&self) -> bool {
        matches!(self, Self::PodsOutOfLine { evicts: true, .. })
    }

    pub fn is_matched(&self) -> bool {
        !matches!(
            self,
            Self::Unrelated
                | Self::Pending { matched: false, .. }
                | Self::PodsOutOfLine { matched: false, .. }
        )
    }
}
