//! Whether a running Pod has the edits that each policy would give it now.

use std::collections::BTreeSet;

use serde_json::Value;

use super::lasting::{lasting_edits, stays_on_running_pod};
use super::sync_state::{PolicySync, SyncState, UNRELATED, causes_of, unknown_image};
use crate::engine::assess::summary;
use crate::engine::chain::Outcome;
use crate::engine::write::{
    PodWrite, RecordedEdit, Trace, digest_of, earlier_amounts, revert, same_scheduling,
};
use crate::model::edit::{Change, Path};
use crate::plugin::sandbox::CallBudget;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicyId, PolicySet, Variables, labels_of};
use crate::workload::{EvalContext, ObjectView, Template};

fn is_same(entry: &RecordedEdit, path: &Path, change: &Change) -> bool {
    entry.path == *path
        && match (&entry.change, change) {
            (Change::Set { new: a, .. }, Change::Set { new: b, .. }) => {
                path.same(a.as_ref(), b.as_ref())
            }
            (a, b) => a.written() == b.written() && a.old() == b.old(),
        }
}

/// A running Pod, and what the policies would make of one in its place.
struct Readmission<'a> {
    pod: &'a Value,
    /// Without the edits of its trace.
    base: Template,
    traced: Vec<RecordedEdit>,
    standing: Vec<RecordedEdit>,
    outcome: Outcome<'a>,
}

impl Readmission<'_> {
    fn state(&self, policy: &Policy, traced: &[&RecordedEdit]) -> SyncState {
        let Self { pod, outcome, .. } = self;
        let standing = || traced.iter().copied().filter(|entry| self.standing.contains(entry));
        let matched = outcome.matched.iter().any(|ran| ran.name == policy.name);
        let awaited =
            self.base.ledger.as_ref().and_then(|ledger| ledger.awaited_image(&policy.name));
        if let Some(image) = awaited.filter(|_| policy.evicts()) {
            return SyncState::awaiting(&image);
        } else if let Some(stop) = &outcome.stop {
            let reason = if stop.is_denial() { Reason::Denied } else { Reason::PluginFailed };
            let why = format!("a new Pod would be refused: {}", stop.problem().message);
            let is_concerned = policy.matches_template(&self.base) || standing().next().is_some();
            return if is_concerned {
                SyncState::Failed(reason, why.into())
            } else {
                SyncState::Unrelated
            };
        }
        let steps = outcome.steps.iter().filter(|step| step.policy.name == policy.name);
        let wanted = steps.clone().flat_map(|step| &step.entries.edits);
        let wanted = wanted.filter(|edit| stays_on_running_pod(&edit.path));
        // A plugin that is skipped for a passing failure has not taken its edits back.
        let is_sure = steps.clone().all(|step| step.failure.is_none());
        let is_wanted = |entry| wanted.clone().any(|edit| is_same(entry, &edit.path, &edit.change));
        let (mut corrected, _) =
            revert(pod, standing().filter(|entry| is_sure && !is_wanted(entry)));
        for edit in wanted.clone().filter(|edit| !edit.change.stands(&edit.path, pod)) {
            if !traced.iter().any(|entry| is_same(entry, &edit.path, &edit.change)) {
                edit.change.apply(&edit.path, &mut corrected);
            }
        }
        // With no trace, an edit that a later policy replaces would seem to be missing.
        match same_scheduling(&corrected, pod)
            || (!policy.audits() && same_scheduling(&outcome.after, pod))
        {
            true if matched => SyncState::UpToDate,
            true => SyncState::Unrelated,
            false => {
                let change = summary([(*pod, &corrected)]).into();
                SyncState::PodsOutOfLine { matched, evicts: policy.evicts(), change }
            }
        }
    }

    fn sync(&self, policy: &Policy) -> PolicySync {
        let all: Vec<_> = self.traced.iter().filter(|entry| entry.policy == policy.name).collect();
        let lasting: Vec<_> =
            all.iter().copied().filter(|entry| stays_on_running_pod(&entry.path)).collect();
        let (state, has) =
            (self.state(policy, &lasting), digest_of(&policy.name, lasting.iter().copied()));
        let wanted = match state {
            _ if policy.audits() => None,
            SyncState::Failed(..) => None,
            SyncState::PodsOutOfLine { .. } => {
                Some(lasting_edits(policy, &self.base, &self.outcome))
            }
            _ => Some(has),
        };
        let traced = serde_json::to_string(&all).ok().filter(|_| !all.is_empty()).map(Into::into);
        let ledger = self.base.ledger.as_deref();
        PolicySync {
            is_provisional: policy.evicts()
                && ledger.is_some_and(|ledger| ledger.has_asked(&policy.name)),
            unknown_image: unknown_image(policy, ledger),
            state,
            has,
            wanted,
            traced,
            may_cause: causes_of(lasting.into_iter()),
            ..UNRELATED.clone()
        }
    }
}

/// `pod` is [as it was admitted](crate::workload::running_pod::as_admitted). A policy that has nothing to do with it
/// has no result.
pub fn of_pod(
    policies: &PolicySet,
    pod: &Value,
    context: &EvalContext,
    inherits: bool,
) -> Vec<(PolicyId, PolicySync)> {
    // A Job's template takes no later edit, so only its Pods can tell what it lacks.
    let inherits = inherits && context.owners.last().is_none_or(|owner| owner.kind != "Job");
    let (trace, mut bare) = (Trace::of(pod), pod.clone());
    trace.remove_implied(&mut bare);
    let traced = trace.edits();
    let (base, standing) = revert(&bare, traced.iter());
    let view = ObjectView { object: &base, api_version: "v1", kind: "Pod" };
    let templates = view.templates(policies.kinds(), context).ok().flatten();
    let Some(mut base) = templates.and_then(|mut all| all.pop()) else { return Vec::new() };
    base.ledger = policies.kinds().reads.has_facts().then(Default::default);
    base.remember(earlier_amounts(&traced, []));
    let outcome =
        PodWrite { policies, inherits, sized: &[], kept: &[], budget: CallBudget::Full }.run(&base);
    let name = Variables::workload_name(&base.context);
    let mut ids =
        BTreeSet::from_iter(policies.candidates(&context.namespace, name, labels_of(&base.view)));
    let names = outcome
        .matched
        .iter()
        .map(|ran| &ran.name)
        .chain(standing.iter().map(|entry| &entry.policy));
    ids.extend(names.filter_map(|name| policies.id_of(name)));
    let readmission = Readmission { pod, base, traced, standing, outcome };
    let on_pods = ids.into_iter().filter(|id| policies.at(*id).edits_pod(inherits));
    let syncs = on_pods.map(|id| (id, readmission.sync(policies.at(id))));
    syncs.filter(|(_, sync)| sync.state != SyncState::Unrelated || sync.is_provisional).collect()
}
