//! What the proposed policies would do to one workload.
//!
//! That comes in up to two stages. The controller advances the Paced policies at once. At the
//! template's next change every policy applies. The first stage is shown unless only the second is bad.

use std::collections::HashMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::admitted::PodAdmission;
use super::field_changes::{FieldChange, field_changes};
use super::proposal::Proposal;
use super::size::FootprintChange;
use super::stored::RunningWorkload;
use super::transition::Transition;
use super::verdict::{Assessment, PlanVerdict};
use crate::engine::chain::{self, Outcome};
use crate::engine::write::{Decision, Intent, Record, RecordedEdit, Write, same_scheduling};
use crate::model::journal::{self, EditError};
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::Failure;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::health::{ArgoStatus, is_evictable, restarting_pods};
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, Template};

/// When a change reaches a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Timing {
    /// The controller edits the template, or evicts the Pods.
    Now,
    NextDeploy,
    /// The template stays, and each new Pod is edited.
    NewPods,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedChange {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub template: String,
    #[serde(flatten)]
    pub assessment: Assessment,
    pub when: Timing,
    pub restarts: u64,
    pub changes: Box<[FieldChange]>,
    /// As JSON text, which takes a tenth of the memory.
    #[serde(serialize_with = "as_json")]
    footprint: Box<str>,
    pub settles: bool,
}

pub struct Planner<'a> {
    pub snapshot: &'a ClusterSnapshot,
    /// Those that the running Pods were admitted under.
    pub installed: &'a PolicySet,
    /// The installed policies, with the given ones in place of their namesakes.
    pub proposed: &'a PolicySet,
    /// The names of the policies that the plan is for.
    pub given: &'a [String],
    /// The namespaces that the operator leaves alone.
    pub excluded: &'a [String],
    /// By the key of the workload that they refer to.
    pub referrers: &'a HashMap<String, Vec<ArgoStatus>>,
}

/// One template as it is now.
struct PlannedTemplate<'a> {
    workload: RunningWorkload<'a>,
    template: &'a Template,
    /// False where another operator owns it. It is then left alone, and its Pods are edited.
    inherits: bool,
    /// What the installed policies do to its Pods.
    pods: Outcome<'a>,
    recorded: &'a [RecordedEdit],
}

/// A change whose rollout is yet to be played.
pub type ProposedChange = (PlannedChange, Proposal);

fn as_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<Value>(text).unwrap_or_default().serialize(serializer)
}

impl<'a> Planner<'a> {
    pub(super) fn candidates(
        &self,
        workload: RunningWorkload,
        templates: &[Template],
        context: &EvalContext,
    ) -> Result<Vec<ProposedChange>, EditError> {
        let RunningWorkload { view, .. } = workload;
        let record = Record::read(view.object, self.proposed).unwrap_or_default();
        let inherits = Ownership::of(view).is_top_level();
        let decide =
            |intent| Write::on_stored(self.proposed, context, view.object, intent).preview();
        let due = self
            .due()
            .filter(|policy| inherits && policy.follows(view.api_version, view.kind))
            .collect::<Vec<_>>();
        let is_alone = due.len() == 1
            && self.proposed.on_templates().all(|policy| policy.name == due[0].name)
            && record.current().iter().all(|entry| entry.policy == due[0].name);
        let paced = (!due.is_empty()).then(|| decide(Intent::Advance(due))).transpose()?;
        // With no other policy involved, the second stage would only repeat this step. That does not hold for a
        // step that changes nothing, which may be putting off one of `undo::corrections`.
        let is_whole =
            is_alone && paced.as_ref().is_some_and(|step| step.changes_template(view.object));
        let full = (inherits && !is_whole).then(|| decide(Intent::Reevaluate)).transpose()?;
        let candidate = |template| {
            let pods = self.admission(self.installed, inherits).run(view.object, template);
            let subject =
                PlannedTemplate { workload, template, inherits, pods, recorded: record.current() };
            let at_once =
                paced.as_ref().and_then(|step| self.candidate(&subject, Some(step), Timing::Now));
            let later = (!is_whole)
                .then(|| self.candidate(&subject, full.as_ref(), Timing::NextDeploy))
                .flatten();
            match (at_once, later) {
                (Some(first), Some(second))
                    if !first.1.assessment.verdict.is_bad()
                        && second.1.assessment.verdict.is_bad() =>
                {
                    Some(second)
                }
                (first, second) => first.or(second),
            }
        };
        Ok(templates.iter().filter_map(candidate).collect())
    }

    /// The given policies that the controller takes to running workloads.
    pub(super) fn due(&self) -> impl Iterator<Item = &'a Policy> {
        self.proposed
            .of(PolicyKind::Pod)
            .filter(|policy| self.is_given(&policy.name) && policy.is_paced())
    }

    pub(super) fn admission(&self, policies: &'a PolicySet, inherits: bool) -> PodAdmission<'a> {
        PodAdmission { policies, usage: &self.snapshot.usage, inherits }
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
    fn candidate(
        &self,
        subject: &PlannedTemplate,
        write: Option<&Decision>,
        stage: Timing,
    ) -> Option<ProposedChange> {
        let PlannedTemplate { workload, template: current, .. } = *subject;
        let edited = write.iter().flat_map(|decision| &decision.edited);
        let mut outcomes: Vec<_> = edited
            .filter(|edited| edited.base.path == current.path)
            .map(|edited| &edited.outcome)
            .collect();
        let stored = Transition { before: current, outcomes: &outcomes }.after();
        let ran: Vec<_> = match stage {
            Timing::Now => outcomes.iter().flat_map(|outcome| outcome.considered()).collect(),
            _ => self.proposed.on_templates().take_while(|_| !outcomes.is_empty()).collect(),
        };
        let holder = write.map_or(workload.view.object, |decision| &decision.object);
        let pods = self.admission(self.proposed, subject.inherits).run(holder, &stored);
        outcomes.push(&pods);

        let is_stopped = outcomes.iter().any(|outcome| outcome.stop.is_some());
        let missing = missing_plugin(&outcomes);
        let changes_template = !same_scheduling(&current.view, &stored.view);
        let differs =
            is_stopped || changes_template || !same_scheduling(&subject.pods.after, &pods.after);
        let may_be_reached =
            missing.as_ref().is_some_and(|(policy, _)| self.is_given(&policy.name));
        if !(may_be_reached || (differs && self.is_reached(subject, &outcomes))) {
            return None;
        }
        let mut when = if changes_template || is_stopped { stage } else { Timing::NewPods };
        let mut rollout = workload.rollout(self.snapshot, current);
        let has_edited = |policy: &Policy| {
            pods.matched.iter().chain(&subject.pods.matched).any(|ran| ran.name == policy.name)
                || subject.recorded.iter().any(|entry| entry.policy == policy.name)
        };
        let due: Vec<_> = self.due().filter(|policy| has_edited(policy)).collect();
        if when == Timing::NewPods {
            rollout.spec = rollout.spec.gradual();
            if is_evictable(workload.view) && due.iter().any(|policy| policy.evicts()) {
                (when, rollout.spec.is_evicted) = (Timing::Now, true);
            }
        }
        let before = current.with_view(subject.pods.after.clone());
        let mut proposal = Proposal::new(
            self.snapshot,
            &Transition { before: &before, outcomes: &outcomes },
            &due,
            rollout,
        );
        proposal.assessment.warnings.extend(
            outcomes.iter().flat_map(|outcome| outcome.warnings()).filter(|_| missing.is_none()),
        );
        if let Some((policy, plugin)) = missing {
            proposal.settle_as_unknown(&policy.name, plugin);
        }

        let view = workload.view;
        let referred = workload
            .referrers
            .iter()
            .fold(0, |sum: u64, referrer| sum.saturating_add(referrer.replicas));
        let replicas = view.replicas(&current.path).map(|own| own.saturating_add(referred));
        // Where the object states no replicas, as a DaemonSet in a file, it counts as one pod for each node.
        let mut restarts = 0;
        if changes_template && !is_stopped {
            let own = restarting_pods(view.object).or(view.replicas(&current.path));
            restarts =
                own.unwrap_or(proposal.assessment.eligible_before as u64).saturating_add(referred);
        }
        if when == Timing::Now && !changes_template && !is_stopped {
            restarts =
                view.replicas(&current.path).unwrap_or(proposal.assessment.eligible_before as u64);
        }
        let is_passed_by = |due: &Policy| {
            !due.follows(view.api_version, view.kind)
                && outcomes[0].matched.iter().any(|ran| ran.name == due.name)
        };
        if restarts > 0 && when != Timing::Now && self.due().any(is_passed_by) {
            restarts = 0;
            proposal.assessment.warnings.push(format!(
                "the controller does not pace a {}, so nothing restarts now; `spec.workloads[].healthy` or `rollout.argoRollouts` turns that on",
                view.kind
            ));
        }
        let change = PlannedChange {
            kind: view.kind.to_owned(),
            namespace: current.context.namespace.name.clone(),
            name: view.name().to_owned(),
            template: current.path.to_string(),
            assessment: proposal.assessment.clone(),
            when,
            restarts,
            changes: match field_changes(&before.view, &proposal.after.view) {
                _ if is_stopped => Box::default(),
                // Its Pods have these values already, from admission.
                none if none.is_empty() => field_changes(&current.view, &stored.view),
                changes => changes,
            },
            footprint: journal::json(&FootprintChange::of(&before, &proposal.after, replicas))
                .to_string()
                .into(),
            settles: is_stopped
                || proposal.assessment.verdict == PlanVerdict::Unknown
                || chain::settles(ran, current, &stored.view),
        };
        Some((change, proposal))
    }
}

fn missing_plugin<'p>(outcomes: &[&Outcome<'p>]) -> Option<(&'p Policy, &'p str)> {
    let mut steps = outcomes.iter().flat_map(|outcome| outcome.enforced());
    steps
        .find(|step| matches!(step.failure, Some(Failure::NotLoaded(_))))
        .map(|step| (step.policy, step.plugin))
}
