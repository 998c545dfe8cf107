//! What the proposed policies would do to one workload.
//!
//! That comes in up to two stages. The controller advances the Paced policies at once. At the
//! template's next change every policy applies. The first stage is shown unless only the second is bad.

use serde::Serialize;
use serde_json::Value;

use super::size::FootprintChange;
use super::transition::{Assessment, PlanVerdict, Transition};
use crate::engine::chain::{self, Outcome};
use crate::engine::undo::{Decision, Intent, Record, RecordedEdit, Write, same_scheduling};
use crate::model::journal::EditError;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::health::restarting_pods;
use crate::workload::kinds::{self, KindRegistry, OnChange};
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, ObjectView, Template};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedChange {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub template: String,
    pub verdict: PlanVerdict,
    pub reason: Option<String>,
    /// The policy and plugin that caused it.
    pub cause: Option<String>,
    pub restarts: u64,
    pub eligible_before: usize,
    pub eligible_after: usize,
    pub footprint: Option<FootprintChange>,
    pub settles: bool,
    pub warnings: Vec<String>,
}

pub struct Planner<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub installed: &'a PolicySet,
    /// The installed policies, with the given ones in place of their namesakes.
    pub proposed: &'a PolicySet,
    /// The names of the policies that the plan is for.
    pub given: &'a [String],
}

/// One template as it is now.
struct PlannedTemplate<'a> {
    workload: ObjectView<'a>,
    template: &'a Template,
    /// False where another operator owns it. It is then left alone, and its Pods are edited.
    inherits: bool,
    /// What the installed policies do to its Pods.
    pods: Outcome<'a>,
    recorded: &'a [RecordedEdit],
}

impl PlannedChange {
    fn is_bad(&self) -> bool {
        matches!(self.verdict, PlanVerdict::Stranded | PlanVerdict::Denied)
    }
}

impl<'a> Planner<'a> {
    pub fn changes(&self, object: &Value) -> Result<Vec<PlannedChange>, EditError> {
        let Self { snapshot, installed, proposed, .. } = *self;
        let workload = ObjectView::of(object);
        let context = snapshot.context(workload, "default");
        let record = Record::read(object, proposed).unwrap_or_default();
        let inherits = Ownership::of(workload).is_top_level();
        let (paced, full) = match inherits {
            false => Default::default(),
            true => (
                self.advance_paced(object, &context)?,
                Some(self.decide(object, &context, Intent::Reevaluate)?),
            ),
        };
        let templates = workload.templates(proposed.kinds(), &context)?.unwrap_or_default();
        let change = |template| {
            let pods = chain::evaluate(installed.on_pods(inherits), template, CallBudget::Full);
            let subject =
                PlannedTemplate { workload, template, inherits, pods, recorded: record.current() };
            let at_once = paced.as_ref().and_then(|step| self.change(&subject, Some(step)));
            match (at_once, self.change(&subject, full.as_ref())) {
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
        Write::on_stored(self.proposed, context, object, intent).decide()
    }

    /// The step that the controller would take at once, if any given policy is Paced.
    fn advance_paced(
        &self,
        object: &Value,
        context: &EvalContext,
    ) -> Result<Option<Decision<'a>>, EditError> {
        let is_due = |policy: &&Policy| self.is_given(&policy.name) && policy.is_paced();
        let due: Vec<_> = self.proposed.of(PolicyKind::Pod).filter(is_due).collect();
        (!due.is_empty()).then(|| self.decide(object, context, Intent::Advance(due))).transpose()
    }

    fn is_given(&self, policy: &String) -> bool {
        self.given.contains(policy)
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

    /// What a write comes to for the template's pods.
    fn change(&self, subject: &PlannedTemplate, write: Option<&Decision>) -> Option<PlannedChange> {
        let PlannedTemplate { workload, template: current, .. } = *subject;
        let edited = write.iter().flat_map(|decision| &decision.edited);
        let edited = edited.filter(|edited| edited.base.path == current.path);
        let mut outcomes: Vec<_> = edited.map(|edited| &edited.outcome).collect();
        let stored = Transition { before: current, outcomes: &outcomes }.after();
        let ran: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.considered()).collect();
        let pods =
            chain::evaluate(self.proposed.on_pods(subject.inherits), &stored, CallBudget::Full);
        outcomes.push(&pods);

        let before = current.with_view(subject.pods.after.clone());
        let transition = Transition { before: &before, outcomes: &outcomes };
        let after = transition.after();
        let stop = outcomes.iter().find_map(|outcome| outcome.stop.as_ref());
        let is_same = stop.is_none() && same_scheduling(&before.view, &after.view);
        if is_same || !self.is_reached(subject, &outcomes) {
            return None;
        }
        let Assessment { verdict, reason, cause, eligible_before, eligible_after } =
            transition.assess(self.snapshot.node_index());
        let replicas = workload.replicas(&current.path);

        let restarts = if stop.is_none() && !same_scheduling(&current.view, &stored.view) {
            restarting_pods(workload.object).or(replicas).unwrap_or(eligible_before as u64)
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
            eligible_before,
            eligible_after,
            footprint: FootprintChange::of(&before, &after, replicas),
            settles: stop.is_some() || chain::settles(ran, current, &stored.view),
            warnings: outcomes.iter().flat_map(|outcome| outcome.warnings()).collect(),
        })
    }
}

/// Whether a plan covers this object. Running Pods and Jobs cannot change, and what a workload owns
/// follows that workload.
pub fn is_planned(view: ObjectView, kinds: &KindRegistry, excluded: &[String]) -> bool {
    let is_stored = !view.object["metadata"]["uid"].is_null();
    let is_fixed = is_stored && kinds::on_change(view.api_version, view.kind) == OnChange::Refuse;
    let is_excluded =
        view.namespace().is_some_and(|name| excluded.iter().any(|other| other == name));
    kinds.is_workload(view.api_version, view.kind)
        && !(Ownership::of(view).defers(kinds) || is_fixed || is_excluded)
}
