//! All that stands against a step of the controller's, given the rollouts that are under way.

use std::sync::Arc;

use super::admitted::PodAdmission;
use super::proposal::Proposal;
use super::running::RunningPods;
use super::stored::RunningWorkload;
use super::verdict::{Hold, PlanVerdict};
use crate::engine::simulation::Simulator;
use crate::engine::write::{Intent, KeptEdits, Record, Write};
use crate::model::journal::EditError;
use crate::plugin::sandbox::CallBudget;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, WorkloadKey};

/// Brings one workload up to date with some policies. For one with `target: Pods` that means replacing its Pods.
#[derive(Clone, Copy)]
pub struct ProposedStep<'a> {
    pub policies: &'a PolicySet,
    pub due: &'a [&'a Policy],
    pub workload: RunningWorkload<'a>,
    pub context: &'a EvalContext,
    /// The edits that its Pods have, which a new Pod gets again from each of these policies that is not due.
    pub kept: &'a [KeptEdits<'a>],
}

/// A step that has been taken, and whose rollout needs room.
pub struct StepInFlight {
    workload: WorkloadKey,
    proposals: Vec<Proposal>,
}

/// Answers for one state of a cluster.
pub struct StepChecker {
    simulator: Simulator,
    running: RunningPods,
}

/// What a step comes to for one template.
struct TemplateStep {
    proposal: Proposal,
    refusal: Option<Hold>,
    changes_pods: bool,
    /// Whether a policy that is due edits each Pod as it is made.
    edits_pods: bool,
}

impl StepChecker {
    /// The snapshot has its usage, with the Pods.
    pub fn new(mut snapshot: ClusterSnapshot) -> Self {
        let pods = std::mem::take(&mut Arc::make_mut(&mut snapshot.usage).pods);
        Self {
            running: RunningPods::new(&pods, snapshot.node_index()),
            simulator: Simulator::with_pods(snapshot.into(), &pods, 0),
        }
    }

    fn propose(&self, step: &ProposedStep) -> Result<Vec<TemplateStep>, EditError> {
        let ProposedStep { policies, due, workload, context, kept } = *step;
        let (object, snapshot) = (workload.view.object, self.simulator.snapshot());
        let templates = workload.view.templates(policies.kinds(), context)?.unwrap_or_default();
        let decision =
            Write::on_stored(policies, context, object, Intent::Advance(due.to_vec())).preview()?;
        let record = Record::read(object, policies).unwrap_or_default();
        let is_due = |name: &str| due.iter().any(|policy| policy.name == name);
        let others: Vec<_> = kept.iter().filter(|one| !is_due(&one.policy.name)).copied().collect();
        let on_pods = due.iter().filter(|policy| !policy.edits_templates());
        let so_far: Vec<_> = (kept.iter().copied())
            .chain(on_pods.map(|policy| KeptEdits { policy, edits: &[] }))
            .collect();
        let earlier = PodAdmission {
            policies,
            snapshot,
            workload: object,
            inherits: Ownership::of(workload.view).is_top_level(),
            kept: &so_far,
            budget: CallBudget::Full,
        };
        let later = PodAdmission { workload: &decision.object, kept: &others, ..earlier };
        let keeps_template = !decision.changes_template(object)
            && !due.iter().any(|policy| policy.edits_templates());
        let steps = templates.iter().zip(&decision.edited).map(|(template, edited)| {
            let running = self.running.of(workload, template, record.current(), &earlier);
            let mut stored = template.with_view(edited.outcome.after.clone());
            running.remind(&mut stored);
            let after = later.admit(&stored).made_by(&edited.outcome);
            let unlike = running.unlike(&after);
            let mut rollout = workload.rollout(snapshot, template);
            if keeps_template {
                workload.replace_one_by_one(&mut rollout, due);
            }
            let refusal = after.stop().zip(after.refusal()).map(|(stop, why)| Hold {
                reason: if stop.is_denial() { Reason::Denied } else { Reason::Unchecked },
                why,
            });
            TemplateStep {
                proposal: Proposal::new(unlike.unwrap_or(running.any()), &after, due, rollout),
                refusal,
                changes_pods: unlike.is_some() || decision.changes_template(object),
                edits_pods: after.is_edited_by(is_due),
            }
        });
        Ok(steps.collect())
    }

    /// A step that cannot be worked out claims no room.
    pub fn in_flight(&self, step: &ProposedStep) -> StepInFlight {
        let templates = self.propose(step).unwrap_or_default();
        StepInFlight {
            workload: WorkloadKey::of(step.workload.view, &step.context.namespace.name),
            proposals: templates.into_iter().map(|template| template.proposal).collect(),
        }
    }

    /// Each template's holds come in this order: `Denied` or `Unchecked`, `WouldStrand` or `WouldBlock`, `Downtime`,
    /// `DisruptionBudget`. No setting of a policy hides one, and the caller decides which of them count.
    pub fn holds(&mut self, step: &ProposedStep, in_flight: &[&StepInFlight]) -> Vec<Hold> {
        let templates = match self.propose(step) {
            Ok(templates) => templates,
            Err(error) => return vec![Hold { reason: Reason::Unchecked, why: error.to_string() }],
        };
        let key = WorkloadKey::of(step.workload.view, &step.context.namespace.name);
        let mut rolling: Vec<_> = (in_flight.iter())
            .flat_map(|other| other.proposals.iter().map(|proposal| (&other.workload, proposal)))
            .collect();
        // Without any node, as on a control plane by itself, nothing can be said of where pods fit.
        let has_nodes = !self.simulator.snapshot().node_index().is_empty();
        let mut holds = Vec::new();
        for TemplateStep { proposal, refusal, changes_pods, edits_pods } in &templates {
            holds.extend(refusal.clone());
            let found = &proposal.assessment;
            if has_nodes && found.verdict == PlanVerdict::Stranded && (*changes_pods || *edits_pods)
            {
                holds.extend(found.hold());
            } else if has_nodes && *changes_pods {
                holds.extend(self.blockage(proposal, &rolling));
                rolling.push((&key, proposal));
            }
            if *changes_pods || proposal.rollout.spec.is_evicted {
                holds.extend(proposal.disruptions(&self.simulator));
            }
        }
        holds
    }

    /// Why the rollout may not finish, or would keep one of those that are `rolling` from finishing.
    fn blockage(
        &mut self,
        proposal: &Proposal,
        rolling: &[(&WorkloadKey, &Proposal)],
    ) -> Option<Hold> {
        let simulator = &mut self.simulator;
        let start = simulator.checkpoint();
        rolling.iter().for_each(|(_, other)| other.reserve(simulator));
        let assessment = proposal.play(simulator);
        simulator.revert(&start);
        if assessment.verdict.is_bad() {
            return assessment.hold();
        }
        // This rollout may also overtake those in flight, and take the room that they need.
        let finishing: Vec<_> =
            rolling.iter().filter(|(_, other)| other.stall(simulator).is_none()).collect();
        finishing.first()?;
        proposal.reserve(simulator);
        let harmed = finishing.into_iter().find(|(_, other)| other.stall(simulator).is_some());
        simulator.revert(&start);
        let why = format!("it waits for {}, whose rollout needs the same room", harmed?.0);
        Some(Hold { reason: Reason::WouldBlock, why })
    }
}
