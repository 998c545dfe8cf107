//! What a change comes to on empty nodes, and what is to blame. `plan`, the controller, the webhook, `apply` and
//! `why` all ask here.

use super::admitted::AdmittedPods;
use super::advice::Advisor;
use super::blame::Cause;
use super::unchecked::UntriedPlatforms;
use super::verdict::{Assessment, PlanVerdict};
use crate::engine::fit::volumes::VolumeReach;
use crate::engine::fit::{
    Comparison, Fit, FitContext, GrowthDoubt, PLATFORM_ADVICE, PodRequirements,
};
use crate::support::text::count;
use crate::workload::Template;

/// The Pods before a change or after it, which bring their policies and their snapshot.
#[derive(Clone, Copy)]
pub struct ChangeSide<'a> {
    pub pods: &'a AdmittedPods<'a>,
    /// Where their volumes are in that snapshot, as far as that is known.
    pub volumes: &'a [VolumeReach],
}

impl<'a> ChangeSide<'a> {
    fn context(self) -> FitContext<'a> {
        FitContext::in_cluster(self.pods.snapshot, self.volumes)
    }
}

/// The verdict for empty nodes, and where the new Pods fit.
pub fn assess(before: ChangeSide, after: ChangeSide) -> (Assessment, Fit) {
    let compare =
        |pod: &Template| Comparison::new(before.context(), &before.pods.pod, after.context(), pod);
    let found = compare(&after.pods.pod);
    let advise = |can_leave_out: bool| {
        let owners = can_leave_out.then(|| after.pods.without_edits().pod.view);
        Advisor { pod: &after.pods.pod, owners: owners.as_deref(), has_policy: true }
            .for_fit(after.context(), &found.after)
    };
    let (mut reason, mut next_step, mut cause) = (None, None, None);
    let verdict = if let Some(problem) = after.pods.stop().map(|stop| stop.problem()) {
        (reason, next_step) = (Some(problem.message), problem.hint);
        PlanVerdict::Denied
    } else if found.strands() {
        let blamed = blame(before.pods, after.pods, &found, compare);
        next_step = advise(blamed.is_an_edit() && !found.before.is_nowhere());
        (reason, cause) = (Some(found.reason()), Some(blamed));
        PlanVerdict::Stranded
    } else if let Some((why, blamed)) = exposure(after, &found) {
        (reason, cause, next_step) = (Some(why), Some(blamed), Some(PLATFORM_ADVICE.to_owned()));
        PlanVerdict::Stranded
    } else if found.after.is_nowhere() && before.pods.are_running {
        // The cluster has changed since they started, so any of their edits may be what no longer works.
        let suspects = after.pods.suspects(&after.pods.without_edits());
        let fits = |pod: &Template| !after.context().fit(PodRequirements::of(pod)).is_nowhere();
        cause = suspects.cure(&after.pods.pod, fits).map(|(cause, _)| cause);
        reason = Some(format!("its Pods run, but a new one would fit {}", found.after));
        next_step = advise(cause.is_some());
        PlanVerdict::Stranded
    } else if found.after.is_nowhere() {
        (reason, next_step) = (Some(found.reason()), advise(false));
        PlanVerdict::AlreadyStranded
    } else if found.daemon_set_loses_nodes() {
        let advice = "if it must run on those nodes, leave DaemonSets out of the policy";
        (reason, next_step) = (Some(found.reason()), Some(advice.to_owned()));
        cause = Some(blame(before.pods, after.pods, &found, compare));
        PlanVerdict::LosesNodes
    } else {
        PlanVerdict::Fits
    };
    let assessment = Assessment {
        verdict,
        reason,
        cause,
        next_step,
        loses_some_node: !found.before.nodes.is_subset(&found.after.nodes),
        warnings: Vec::from_iter(newly_exposed(&found).filter(|_| verdict == PlanVerdict::Fits)),
        untried: UntriedPlatforms::of(
            &found.before,
            before.context().index,
            &found.after,
            after.context().index,
        ),
        ..Assessment::fitting(found.before.eligible(), found.after.eligible())
    };
    let assessment = match (verdict, found.after.doubt(), of_empty_group(after.pods, &found.after))
    {
        (PlanVerdict::Fits, Some(doubt), _) => assessment.in_doubt(doubt),
        (PlanVerdict::Stranded, _, Some(doubt)) => assessment.in_doubt(&doubt),
        _ => assessment,
    };
    (assessment, found.after)
}

/// Where the scheduler could pick no node on which the pod crashes, and now can.
fn newly_exposed(found: &Comparison) -> Option<String> {
    let (nodes, image) =
        found.after.crashes_on.as_ref().filter(|_| found.before.crashes_on.is_none())?;
    Some(format!("the scheduler may put it on {} that cannot run {image}", count(*nodes, "node")))
}

/// The same, with the edit that is to blame. An undo only gives back what the owner wrote, so it has none.
fn exposure(after: ChangeSide, found: &Comparison) -> Option<(String, Cause)> {
    let why = newly_exposed(found)?;
    let is_safe =
        |pod: &Template| after.context().fit(PodRequirements::of(pod)).crashes_on.is_none();
    let (cause, _) =
        after.pods.suspects(&after.pods.without_edits()).cure(&after.pods.pod, is_safe)?;
    Some((why, cause))
}

/// Where no node has a label that seems to name one of cluster-autoscaler's groups at zero nodes.
fn of_empty_group(pods: &AdmittedPods, fit: &Fit) -> Option<GrowthDoubt> {
    let autoscaler = pods.snapshot.usage.autoscaler.as_ref()?;
    let group = autoscaler.empty_group_for(&fit.pod.selector)?;
    (fit.is_nowhere() && fit.pod.refusals.is_empty()).then(|| GrowthDoubt {
        why: format!(
            "it would fit {fit}, but cluster-autoscaler's node group `{}` is empty, and its labels are not known",
            group.name
        ),
        next_step: "declare that pool in --context; for the controller, set rollout.checkFit: false".to_owned(),
    })
}

fn blame(
    before: &AdmittedPods,
    after: &AdmittedPods,
    found: &Comparison,
    compare: impl Fn(&Template) -> Comparison,
) -> Cause {
    after.suspects(before).blame(&after.pod, |without| {
        // The verdict names a refusal, such as a missing class, rather than any other obstacle.
        if let Some(refusal) = found.decisive().pod.refusals.first() {
            return !PodRequirements::of(without).refusals.contains(refusal);
        }
        let other = compare(without);
        match found.strands() {
            true => !other.strands() || other.after.eligible() > found.after.eligible(),
            false => !other.daemon_set_loses_nodes(),
        }
    })
}
