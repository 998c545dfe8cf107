//! Which of a policy's edits to a new Pod are still there once it runs.

use crate::engine::chain::Outcome;
use crate::engine::write::{Decision, Edited, PodWrite, digest_of, entries, is_derived};
use crate::model::edit::Path;
use crate::plugin::sandbox::CallBudget;
use crate::policy::rollout_status::EditsDigest;
use crate::policy::{Policy, PolicySet};
use crate::workload::{ObjectView, Template};

/// A gate is lifted before the Pod runs, so no running Pod is replaced for one.
pub(super) fn stays_on_running_pod(path: &Path) -> bool {
    !is_derived(path) && path.key_at(1) != Some("schedulingGates")
}

/// Of what the policy has done to a new Pod in this run.
pub(super) fn lasting_edits(policy: &Policy, pod: &Template, run: &Outcome) -> EditsDigest {
    let edits = entries(pod, &run.steps).filter(|entry| stays_on_running_pod(&entry.path));
    digest_of(&policy.name, &Vec::from_iter(edits))
}

/// `None` unless the decision is about a CronJob, and the policy edits Pods.
pub(super) fn for_next_job(
    policies: &PolicySet,
    policy: &Policy,
    decision: &Decision,
) -> Option<EditsDigest> {
    let workload = ObjectView::of(&decision.object);
    let Edited { base, outcome } = decision.edited.first()?;
    (workload.is_built_in(&["CronJob"]) && !policy.edits_templates()).then(|| {
        let pod = base.with_view(outcome.after.clone()).as_pod_of(workload);
        let write =
            PodWrite { policies, inherits: true, sized: &[], kept: &[], budget: CallBudget::Full };
        lasting_edits(policy, &pod, &write.run(&pod))
    })
}
