//! Whether the controller may take a step, given the rollouts that are under way.

use super::admitted::PodAdmission;
use super::proposal::Proposal;
use super::stored::RunningWorkload;
use super::transition::Transition;
use super::verdict::PlanVerdict;
use crate::engine::rollout::sync_state::advance;
use crate::engine::simulation::Simulator;
use crate::policy::spec::Target;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::EvalContext;
use crate::workload::ownership::Ownership;

pub type StepHold = (Reason, String);

/// What a step for the `due` policies would make of the pods of each of the workload's templates. A policy
/// with `target: Pods` is asked about the Pods that replace the present ones.
pub fn propose(
    (policies, due): (&PolicySet, &[&Policy]),
    (workload, context): (RunningWorkload, &EvalContext),
    snapshot: &ClusterSnapshot,
) -> Result<Vec<Proposal>, StepHold> {
    let object = workload.view.object;
    let templates =
        workload.view.templates(policies.kinds(), context).ok().flatten().unwrap_or_default();
    let Ok(decision) = advance(policies, due, object, context) else { return Ok(Vec::new()) };
    let inherits = Ownership::of(workload.view).is_top_level();
    let admission = PodAdmission { policies, usage: &snapshot.usage, inherits };
    let is_new = |policy: &Policy| {
        policy.spec.target == Target::Pods && due.iter().any(|one| one.name == policy.name)
    };
    let keeps_template =
        !decision.changes_template(object) && due.iter().all(|policy| is_new(policy));
    let evicts = keeps_template && due.iter().any(|policy| policy.evicts());
    let mut proposals = Vec::new();
    for (running, edited) in templates.iter().zip(&decision.edited) {
        let pods =
            admission.run(&decision.object, &running.with_view(edited.outcome.after.clone()));
        if let Some(stop) = &pods.stop {
            return Err((
                Reason::WouldStrand,
                format!("its Pods would be refused: {}", stop.problem().message),
            ));
        }
        let before =
            running.with_view(admission.run_only(object, running, |policy| !is_new(policy)).after);
        let mut rollout = workload.rollout(snapshot, running);
        if keeps_template && !evicts && *before.view == pods.after {
            continue;
        } else if keeps_template {
            rollout.spec = rollout.spec.gradual();
        }
        let transition = Transition { before: &before, outcomes: &[&edited.outcome, &pods] };
        let mut proposal = Proposal::new(snapshot, &transition, due, rollout);
        // The Pods that are running may owe their nodes to an earlier version of the policy.
        if evicts && proposal.assessment.verdict == PlanVerdict::AlreadyStranded {
            proposal.assessment.verdict = PlanVerdict::Stranded;
        }
        proposals.push(proposal);
    }
    Ok(proposals)
}

/// Holds a step whose pods would fit no node even if all were empty. This needs no list of Pods.
pub fn stranding(proposal: &Proposal) -> Option<StepHold> {
    let assessment = &proposal.assessment;
    Some((
        Reason::WouldStrand,
        assessment.finding().filter(|_| assessment.verdict == PlanVerdict::Stranded)?,
    ))
}

/// Why the rollout would not finish, or would keep one of those `in_flight` from finishing. Those come
/// with their keys. The simulator is left as it was.
pub fn blockage(
    simulator: &mut Simulator,
    proposal: &Proposal,
    in_flight: &[(&str, &Proposal)],
) -> Option<StepHold> {
    let start = simulator.checkpoint();
    in_flight.iter().for_each(|(_, other)| other.reserve(simulator));
    let assessment = proposal.play(simulator);
    simulator.revert(&start);
    if assessment.verdict == PlanVerdict::Blocked {
        let advice = assessment.next_step.as_deref().unwrap_or("");
        return Some((Reason::WouldBlock, format!("{}; {advice}", assessment.finding()?)));
    }
    // This rollout may also overtake those in flight, and take the room that they need.
    let finishing: Vec<_> =
        in_flight.iter().filter(|(_, other)| other.stall(simulator).is_none()).collect();
    finishing.first()?;
    proposal.reserve(simulator);
    let harmed = finishing.into_iter().find(|(_, other)| other.stall(simulator).is_some());
    simulator.revert(&start);
    harmed.map(|(key, _)| {
        (Reason::WouldBlock, format!("it waits for {key}, whose rollout needs the same room"))
    })
}
