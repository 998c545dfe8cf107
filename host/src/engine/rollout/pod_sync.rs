//! Whether a running Pod has the edits that each policy with `target: Pods` would give it now.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::engine::assess::summary;
use crate::engine::chain;
use crate::engine::write::{RecordedEdit, Trace, is_derived, revert, same_scheduling};
use crate::model::edit::{Change, Edit, Path};
use crate::plugin::sandbox::CallBudget;
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet, Variables, labels_of};
use crate::workload::{EvalContext, ObjectView};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodSync {
    UpToDate,
    /// `change` is what a new Pod would have otherwise.
    OutOfLine {
        matched: bool,
        change: Arc<str>,
    },
    /// A new Pod in its place would be refused.
    Refused {
        is_denial: bool,
        why: Arc<str>,
    },
}

/// A gate is lifted before the Pod runs, so no running Pod is replaced for one.
fn stays_on_running_pod(path: &Path) -> bool {
    !is_derived(path) && path.key_at(1) != Some("schedulingGates")
}

fn is_same(entry: &RecordedEdit, edit: &Edit) -> bool {
    match (&entry.change, &edit.change) {
        (Change::Set { new: a, .. }, Change::Set { new: b, .. }) => {
            entry.path == edit.path && edit.path.same(a.as_ref(), b.as_ref())
        }
        (a, b) => entry.path == edit.path && a.written() == b.written() && a.old() == b.old(),
    }
}

/// `pod` is [as it was admitted](crate::workload::running_pod::as_admitted). Each result has its policy's
/// place, and a policy that has nothing to do with the Pod has none.
pub fn of_pod(
    policies: &PolicySet,
    pod: &Value,
    context: &EvalContext,
    inherits: bool,
) -> Vec<(usize, PodSync)> {
    let traced = Trace::of(pod).edits();
    let (base, standing) = revert(pod, traced.iter());
    let view = ObjectView { object: &base, api_version: "v1", kind: "Pod" };
    let Some(template) =
        view.templates(policies.kinds(), context).ok().flatten().and_then(|mut all| all.pop())
    else {
        return Vec::new();
    };
    let outcome = chain::evaluate_matching(
        policies,
        |policy| policy.edits_pod(inherits),
        &template,
        CallBudget::Full,
    );
    // With no trace, an edit that a later policy replaces would seem to be missing.
    let is_as_wanted = same_scheduling(&outcome.after, pod);
    let of_policy = |policy: &Policy| {
        let is_own = |entry: &&RecordedEdit| {
            entry.policy == policy.name && stays_on_running_pod(&entry.path)
        };
        let matched = outcome.matched.iter().any(|ran| ran.name == policy.name);
        if let Some(stop) = &outcome.stop {
            let is_concerned =
                policy.matches_template(&template) || standing.iter().any(|entry| is_own(&entry));
            return is_concerned.then(|| PodSync::Refused {
                is_denial: stop.is_denial(),
                why: stop.problem().message.into(),
            });
        }
        let steps = outcome.steps.iter().filter(|step| step.policy.name == policy.name);
        let wanted: Vec<_> = steps
            .clone()
            .flat_map(|step| &step.entries.edits)
            .filter(|edit| stays_on_running_pod(&edit.path))
            .collect();
        // A plugin that is skipped for a passing failure has not taken its edits back.
        let is_sure = steps.clone().all(|step| step.failure.is_none());
        let is_missing = |edit: &&&Edit| {
            !edit.change.stands(&edit.path, pod)
                && !traced.iter().filter(is_own).any(|entry| is_same(entry, edit))
        };
        let stale = standing
            .iter()
            .filter(is_own)
            .filter(|entry| is_sure && !wanted.iter().any(|edit| is_same(entry, edit)));
        let (mut corrected, _) = revert(pod, stale);
        wanted
            .iter()
            .filter(is_missing)
            .for_each(|edit| _ = edit.change.apply(&edit.path, &mut corrected));
        match same_scheduling(&corrected, pod) || (is_as_wanted && !policy.audits()) {
            true => matched.then_some(PodSync::UpToDate),
            false => {
                Some(PodSync::OutOfLine { matched, change: summary([(pod, &corrected)]).into() })
            }
        }
    };
    let workload = (&*context.namespace, Variables::workload_name(&template.context));
    let mut places = BTreeSet::from_iter(policies.candidates(workload, labels_of(&template.view)));
    let names = outcome
        .matched
        .iter()
        .map(|ran| &ran.name)
        .chain(standing.iter().map(|entry| &entry.policy));
    places.extend(names.filter_map(|name| policies.place_of(name)));
    let on_pods = places.into_iter().map(|place| (place, policies.at(place)));
    let on_pods = on_pods.filter(|(_, policy)| policy.spec.target == Target::Pods);
    on_pods.filter_map(|(place, policy)| Some((place, of_policy(policy)?))).collect()
}
