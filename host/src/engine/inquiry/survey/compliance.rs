//! Which workloads lack an edit of the installed policies, or would be denied.

use super::finding::{Check, SurveyFinding};
use crate::engine::assess::{PlanVerdict, Planner, PodSet, Timing};
use crate::engine::rollout::pod_sync;
use crate::engine::rollout::sync_state::SyncState;
use crate::support::error::Result;
use crate::workload::ownership::OwnerChain;
use crate::workload::{ObjectView, running_pod};

const DENIED: &str = "change what the policy objects to, or leave it out of the policy";

fn lacking(set: &PodSet, policies: &str, change: &str, next_step: &str) -> SurveyFinding {
    let cause = format!("they are not as {policies} would make them");
    let message = format!("it is not as {policies} would make it: {change}");
    SurveyFinding::new(Check::OutOfPolicy, &set.key, &cause, &message, next_step)
}

fn denied(set: &PodSet, policies: &str, why: &str) -> SurveyFinding {
    let message = format!("it would be denied: {why}");
    SurveyFinding::new(
        Check::OutOfPolicy,
        &set.key,
        &format!("{policies} would deny them"),
        &message,
        DENIED,
    )
}

fn of_pod(planner: &Planner, set: &PodSet) -> Option<SurveyFinding> {
    let pod = set.sample()?;
    let (context, inherits) = (
        planner.snapshot.context(ObjectView::of(&pod), "default"),
        OwnerChain::stated(&pod).inherits,
    );
    let syncs =
        pod_sync::of_pod(planner.proposed, &running_pod::as_admitted(&pod), &context, inherits);
    syncs.into_iter().find_map(|(id, sync)| {
        let policy = format!("policy `{}`", planner.proposed.at(id).name);
        let next_step =
            if set.is_bare() || set.is_batch() { "make it again" } else { "replace its Pods" };
        match sync.state {
            SyncState::PodsOutOfLine { change, .. } => {
                Some(lacking(set, &policy, &change, next_step))
            }
            SyncState::Failed(_, why) => Some(denied(set, &policy, &why)),
            _ => None,
        }
    })
}

/// `planner` proposes all the installed policies, enforced.
pub fn out_of_policy(planner: &Planner, set: &PodSet) -> Result<Option<SurveyFinding>> {
    if planner.given.is_empty() || planner.excludes(set.key.namespace()) {
        return Ok(None);
    }
    let Some(stored) = set.workload() else { return Ok(of_pod(planner, set)) };
    Ok(planner.changes_of(stored)?.into_iter().find_map(|change| {
        let (row, names) = (&change.row, change.policies.iter().map(|name| format!("`{name}`")));
        let noun = if change.policies.len() == 1 { "policy" } else { "the policies" };
        let policies = format!("{noun} {}", names.collect::<Vec<_>>().join(", "));
        let fields = row.changes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let is_audit = change
            .policies
            .iter()
            .all(|name| planner.installed.named(name).is_some_and(|one| one.audits()));
        let next_step = match row.when {
            _ if is_audit => "try the policy with `podloom plan -p`, and then enforce it",
            Timing::Now => "see where the rollout stands, with `podloom status`",
            Timing::NextDeploy => "deploy it again, or set the policy's rollout.existing to Paced",
            Timing::NewPods => "replace its Pods, or set the policy's rollout.existing to Evict",
        };
        match (row.assessment.verdict, &row.assessment.reason) {
            (PlanVerdict::Denied, Some(why)) => Some(denied(set, &policies, why)),
            _ => (!(fields.is_empty() || change.policies.is_empty()))
                .then(|| lacking(set, &policies, &fields, next_step)),
        }
    }))
}
