//! What the proposed policies would do to one workload.
//!
//! That comes in up to two stages. The controller advances each Paced policy on its own, at once. At the
//! template's next change every policy applies. The first stage is shown unless only the second is bad.

use serde_json::Value;

use super::transition::Transition;
use crate::cli::plan::snapshot::Snapshot;
use crate::cli::plan::{PlanVerdict, PlannedChange};
use crate::engine::chain::{self, Outcome};
use crate::engine::fit::NodeIndex;
use crate::engine::undo::condense::restarting_pods;
use crate::engine::undo::{Decision, Intent, Record, RecordedEdit, Write, same_scheduling};
use crate::model::journal::EditError;
use crate::plugin::sandbox::{CallBudget, PolicyKind};
use crate::policy::spec::{Existing, Target};
use crate::policy::{Policy, PolicySet};
use crate::report::explain::data::{FootprintChange, Size};
use crate::workload::template::{EvalContext, ObjectView, Template, controller_of};

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub node_index: NodeIndex,
}

/// One template as it is now.
struct PlannedTemplate<'a> {
    workload: ObjectView<'a>,
    template: &'a Template,
    /// What the installed policies do to its Pods.
    pods: Outcome<'a>,
    recorded: &'a [RecordedEdit],
}

/// The template of a workload that another operator owns is left alone, and its Pods are edited.
fn on_pods<'p>(
    policies: &'p PolicySet,
    workload: ObjectView,
) -> impl Iterator<Item = &'p Policy> + use<'p> {
    let owned = controller_of(workload.object).is_some();
    policies.of(PolicyKind::Pod).filter(move |policy| owned || policy.spec.target == Target::Pods)
}

impl PlannedChange {
    fn is_bad(&self) -> bool {
        matches!(self.verdict, PlanVerdict::Stranded | PlanVerdict::Denied)
    }
}

impl<'a> Planner<'a> {
    pub fn changes(&self, object: &Value) -> Result<Vec<PlannedChange>, EditError> {
        let Snapshot { inventory, installed, proposed, .. } = self.snapshot;
        let workload = ObjectView::of(object);
        let context = inventory.context(workload, "default");
        let record = Record::read(object, proposed).unwrap_or_default();
        let (paced, full) = match controller_of(object) {
            Some(_) => Default::default(),
            None => (
                self.advance_paced(object, &context)?,
                vec![self.decide(object, &context, Intent::Reevaluate)?],
            ),
        };
        let templates = workload.templates(proposed, &context)?.unwrap_or_default();
        let change = |template| {
            let pods = chain::evaluate(on_pods(installed, workload), template, CallBudget::Full);
            let subject = PlannedTemplate { workload, template, pods, recorded: record.current() };
            let at_once = (!paced.is_empty()).then(|| self.change(&subject, &paced)).flatten();
            match (at_once, self.change(&subject, &full)) {
                (Some(first), Some(second)) if second.is_bad() && !first.is_bad() => Some(second),
                (first, second) => first.or(second),
            }
        };
        Ok(templates.iter().filter_map(change).collect())
    }

    fn decide(
        &self,
        object: &Value,
        context: &EvalContext,
        intent: Intent<'a>,
    ) -> Result<Decision<'a>, EditError> {
        Write::on_stored(&self.snapshot.proposed, context, object, intent).decide()
    }

    fn advance_paced(
        &self,
        object: &Value,
        context: &EvalContext,
    ) -> Result<Vec<Decision<'a>>, EditError> {
        let is_due = |policy: &&Policy| {
            self.is_given(&policy.name) && policy.spec.rollout.existing == Existing::Paced
        };
        let mut decisions = Vec::<Decision>::new();
        for policy in self.snapshot.proposed.of(PolicyKind::Pod).filter(is_due) {
            let object = decisions.last().map_or(object, |last| &last.object);
            decisions.push(self.decide(object, context, Intent::Advance(policy))?);
        }
        Ok(decisions)
    }

    fn is_given(&self, policy: &String) -> bool {
        self.snapshot.given.contains(policy)
    }

    /// Whether the given policies would do anything that they do not do already. If not, what else may be
    /// due to the workload is no part of this plan.
    fn is_reached(&self, subject: &PlannedTemplate, outcomes: &[&Outcome]) -> bool {
        let edits_of = |outcome: &&Outcome| -> Vec<_> {
            let steps = outcome.enforced().filter(|step| self.is_given(&step.policy.name));
            let edits = steps.flat_map(|step| &step.entries.edits);
            edits.map(|edit| (edit.path.clone(), edit.change.clone())).collect()
        };
        let recorded = subject.recorded.iter().filter(|entry| {
            self.is_given(&entry.policy) && entry.template == subject.template.path
        });
        let mut so_far: Vec<_> =
            recorded.map(|entry| (entry.path.clone(), entry.change.clone())).collect();
        so_far.extend(edits_of(&&subject.pods));
        let mut stops = outcomes.iter().filter_map(|outcome| outcome.stop.as_ref());
        stops.any(|stop| self.is_given(&stop.policy().name))
            || so_far != outcomes.iter().flat_map(edits_of).collect::<Vec<_>>()
    }

    /// What these writes, one after the other, come to for the template's pods.
    fn change(&self, subject: &PlannedTemplate, writes: &[Decision]) -> Option<PlannedChange> {
        let PlannedTemplate { workload, template: current, .. } = *subject;
        let proposed = &self.snapshot.proposed;
        let edited = writes.iter().flat_map(|decision| &decision.edited);
        let edited = edited.filter(|edited| edited.base.path == current.path);
        let mut outcomes: Vec<_> = edited.map(|edited| &edited.outcome).collect();
        let stored = Transition { before: current, outcomes: &outcomes }.after();
        let ran: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.considered()).collect();
        let pods = chain::evaluate(on_pods(proposed, workload), &stored, CallBudget::Full);
        outcomes.push(&pods);

        let before = current.with_view(subject.pods.after.clone());
        let transition = Transition { before: &before, outcomes: &outcomes };
        let after = transition.after();
        let stop = outcomes.iter().find_map(|outcome| outcome.stop.as_ref());
        let is_same = stop.is_none() && same_scheduling(&before.view, &after.view);
        if is_same || !self.is_reached(subject, &outcomes) {
            return None;
        }
        let comparison = self.node_index.compare(&before, &after);
        let blame = |enough| Some(self.node_index.blame(&transition, enough));
        let verdict = Some(comparison.verdict());
        let (verdict, reason, cause) = match stop {
            Some(stop) => (PlanVerdict::Denied, Some(stop.problem().message), None),
            None if comparison.strands() => {
                (PlanVerdict::Stranded, verdict, blame(comparison.after.eligible + 1))
            }
            None if comparison.after.eligible == 0 => (PlanVerdict::AlreadyStranded, verdict, None),
            None if comparison.daemon_set_loses_nodes() => {
                (PlanVerdict::LosesNodes, verdict, blame(comparison.before.eligible))
            }
            None => (PlanVerdict::Fits, None, None),
        };
        let replicas = workload.replicas(&current.path);
        let sizes = Size::of(&before, replicas).zip(Size::of(&after, replicas));
        let restarts = if stop.is_none() && !same_scheduling(&current.view, &stored.view) {
            restarting_pods(workload.object)
                .or(replicas)
                .unwrap_or(comparison.before.eligible as u64)
        } else {
            0
        };
        Some(PlannedChange {
            kind: workload.kind.to_owned(),
            namespace: current.context.namespace.name.clone(),
            name: workload.name().to_owned(),
            template: current.path.to_string(),
            verdict,
            reason,
            cause,
            restarts,
            eligible_before: comparison.before.eligible,
            eligible_after: comparison.after.eligible,
            footprint: sizes.map(|(before, after)| FootprintChange { replicas, before, after }),
            settles: stop.is_some() || chain::settles(ran, current, &stored.view),
            warnings: outcomes.iter().flat_map(|outcome| outcome.warnings()).collect(),
        })
    }
}
