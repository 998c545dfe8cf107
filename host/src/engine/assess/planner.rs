//! What the proposed policies would do to one workload.
//!
//! That comes in up to two stages. The controller advances the Paced policies at once. At the
//! template's next change every policy applies. The first stage is shown unless only the second is bad.

use std::collections::{BTreeSet, HashMap};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::admitted::{AdmittedPods, PodAdmission};
use super::field_changes::{FieldChange, field_changes};
use super::pod_move::PodMove;
use super::proposal::Proposal;
use super::running::{PodsSoFar, RunningPods};
use super::size::FootprintChange;
use super::stored::{PlannedStep, RunningWorkload, StoredWorkload, is_planned};
use super::verdict::{Assessment, PlanVerdict};
use crate::engine::chain::{self, Outcome};
use crate::engine::write::{Decision, Intent, Record, Write, same_scheduling};
use crate::model::journal::{self, EditError};
use crate::plugin::sandbox::{CallBudget, Failure};
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicyId, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};
use crate::workload::field_types::check_template;
use crate::workload::health::{ArgoStatus, restarting_pods};
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, ObjectView, Template, WorkloadKey};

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
    /// For a step that the controller would take: its place among the steps, from 1.
    pub order: Option<usize>,
    pub on_trial: bool,
    pub held: Option<PlannedHold>,
    /// Whether it waits for its next deploy since only an upgrade of podloom has changed its edits.
    pub deferred: bool,
    /// In a what-if, its pods on the nodes in question.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub moves: Box<[PodMove]>,
}

impl PlannedChange {
    /// For a workload that no policy changes. `pod` is absent where its next pod is not known.
    pub(super) fn unedited(
        key: &WorkloadKey,
        pod: Option<&Template>,
        replicas: u64,
        assessment: Assessment,
    ) -> Self {
        let footprint = pod.and_then(|pod| FootprintChange::of(pod, pod, Some(replicas)));
        Self {
            kind: key.kind().to_owned(),
            namespace: key.namespace().to_owned(),
            name: key.name().to_owned(),
            template: pod.map(|pod| pod.path.to_string()).unwrap_or_default(),
            assessment,
            when: Timing::Now,
            restarts: 0,
            changes: Box::default(),
            footprint: serde_json::to_string(&footprint).unwrap_or_default().into(),
            settles: true,
            order: None,
            on_trial: false,
            held: None,
            deferred: false,
            moves: Box::default(),
        }
    }

    /// Takes in the row of what a what-if does to the same template afterwards.
    pub(super) fn add(&mut self, later: Self) {
        self.assessment.add(later.assessment);
        if later.when == Timing::Now && self.changes.is_empty() {
            self.when = Timing::Now;
        }
        self.restarts = self.restarts.saturating_add(later.restarts);
        self.moves = std::mem::take(&mut self.moves).into_iter().chain(later.moves).collect();
    }
}

/// Why the controller would not take a step.
#[derive(Serialize)]
pub struct PlannedHold {
    pub policy: String,
    pub reason: Reason,
    pub message: String,
}

pub struct Planner<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub running: &'a RunningPods,
    /// Those in force before the change. They say what a workload's Pods are like where no running Pod shows it.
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
    pods: PodsSoFar<'a>,
    /// The given policies that the controller takes to it.
    due: &'a [(PolicyId, &'a Policy)],
    is_deferred: bool,
}

/// A change whose rollout is yet to be played.
pub struct ProposedChange {
    pub row: PlannedChange,
    pub proposal: Proposal,
    /// Absent unless it is the controller that makes the change.
    pub step: Option<PlannedStep>,
    /// The given policies that have something new to do to it.
    pub policies: BTreeSet<String>,
}

fn as_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<Value>(text).unwrap_or_default().serialize(serializer)
}

impl<'a> Planner<'a> {
    /// `None` for an object that no plan covers.
    pub(super) fn with_templates<T>(
        &self,
        stored: &StoredWorkload,
        look: impl FnOnce(RunningWorkload, &[Template], &EvalContext) -> Result<T, EditError>,
    ) -> Result<Option<T>> {
        self.visit(stored, false, look)
    }

    /// The same, and for a workload of a built-in kind whose edits are its owner's matter.
    pub(super) fn with_any_templates<T>(
        &self,
        stored: &StoredWorkload,
        look: impl FnOnce(RunningWorkload, &[Template], &EvalContext) -> Result<T, EditError>,
    ) -> Result<Option<T>> {
        self.visit(stored, stored.rollout.is_some(), look)
    }

    fn visit<T>(
        &self,
        stored: &StoredWorkload,
        is_covered: bool,
        look: impl FnOnce(RunningWorkload, &[Template], &EvalContext) -> Result<T, EditError>,
    ) -> Result<Option<T>> {
        let object = stored.object();
        let view = ObjectView::of(&object);
        if !(is_covered || is_planned(view, self.proposed.kinds())) {
            return Ok(None);
        }
        let context = self.snapshot.context(view, "default");
        let referrers = self.referrers.get(stored.key.as_str()).map_or(&[][..], Vec::as_slice);
        let workload = RunningWorkload { view, rollout: stored.rollout.as_deref(), referrers };
        let templates = view.templates(self.proposed.kinds(), &context);
        let found = templates.and_then(|templates| {
            let templates = templates.unwrap_or_default();
            // Those of a built-in kind were checked as they were read.
            let mut custom = templates.iter().filter(|_| stored.rollout.is_none());
            custom.try_for_each(|template| check_template(&object, &template.path))?;
            look(workload, &templates, &context)
        });
        found.map(Some).map_err(|error| Problem::input(error.to_string()).at(view))
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|name| name == namespace)
    }

    /// What the given policies have yet to do to the workload, going by empty nodes.
    pub fn changes_of(&self, stored: &StoredWorkload) -> Result<Vec<ProposedChange>> {
        let found = self.with_templates(stored, |workload, templates, context| {
            self.candidates(workload, templates, context, &[])
        });
        Ok(found?.unwrap_or_default())
    }

    pub(super) fn candidates(
        &self,
        workload: RunningWorkload,
        templates: &[Template],
        context: &EvalContext,
        deferred: &[PolicyId],
    ) -> Result<Vec<ProposedChange>, EditError> {
        let RunningWorkload { view, .. } = workload;
        let record = Record::read(view.object, self.proposed).unwrap_or_default();
        let inherits = Ownership::of(view).is_top_level();
        let decide =
            |intent| Write::on_stored(self.proposed, context, view.object, intent).preview();
        let due: Vec<_> = self.due().filter(|(id, _)| !deferred.contains(id)).collect();
        let follows = |policy: &&Policy| inherits && policy.follows(view.api_version, view.kind);
        let advanced: Vec<_> = due.iter().map(|(_, policy)| *policy).filter(follows).collect();
        let is_alone = advanced.len() == 1
            && self.proposed.on_templates().all(|policy| policy.name == advanced[0].name)
            && record.current().iter().all(|entry| entry.policy == advanced[0].name);
        let paced =
            (!advanced.is_empty()).then(|| decide(Intent::Advance(advanced))).transpose()?;
        // With no other policy involved, the second stage would only repeat a step that changes the template.
        let is_whole =
            is_alone && paced.as_ref().is_some_and(|step| step.changes_template(view.object));
        let full = (inherits && !is_whole).then(|| decide(Intent::Reevaluate)).transpose()?;
        let candidate = |template| {
            let earlier = self.admission(self.installed, view.object, inherits);
            let pods = self.running.of(workload, template, record.current(), &earlier);
            let subject = PlannedTemplate {
                workload,
                template,
                inherits,
                pods,
                due: &due,
                is_deferred: !deferred.is_empty(),
            };
            let at_once =
                paced.as_ref().and_then(|step| self.candidate(&subject, Some(step), Timing::Now));
            let later = (!is_whole)
                .then(|| self.candidate(&subject, full.as_ref(), Timing::NextDeploy))
                .flatten();
            match (at_once, later) {
                (Some(first), Some(second))
                    if !first.row.assessment.verdict.is_bad()
                        && second.row.assessment.verdict.is_bad() =>
                {
                    Some(second)
                }
                (first, second) => first.or(second),
            }
        };
        Ok(templates.iter().filter_map(candidate).collect())
    }

    /// The given policies that the controller takes to running workloads.
    pub fn due(&self) -> impl Iterator<Item = (PolicyId, &'a Policy)> {
        let is_due = |policy: &Policy| policy.is_paced() && self.is_given(&policy.name);
        self.proposed.with_ids().filter(move |(_, policy)| is_due(policy))
    }

    pub(super) fn admission<'s>(
        &'s self,
        policies: &'s PolicySet,
        workload: &'s Value,
        inherits: bool,
    ) -> PodAdmission<'s> {
        let (snapshot, budget) = (self.snapshot, CallBudget::Full);
        PodAdmission { policies, snapshot, workload, inherits, kept: &[], budget }
    }

    fn is_given(&self, policy: &str) -> bool {
        self.given.iter().any(|name| name == policy)
    }

    /// The given policies that would do something that they do not do already. If there is none, what else may be
    /// due to the workload is no part of this plan.
    fn reaching(&self, before: &AdmittedPods, after: &AdmittedPods) -> BTreeSet<String> {
        let (old, new) = (before.calls(), after.calls());
        let is_changed = |name: &&String| {
            let [old, new] =
                [&old, &new].map(|calls| calls.iter().filter(|call| call.policy == **name));
            !old.flat_map(|call| &call.edits).eq(new.flat_map(|call| &call.edits))
        };
        let changed = old.iter().chain(&new).map(|call| &call.policy).filter(is_changed);
        let stops =
            after.outcomes().filter_map(|outcome| Some(&outcome.stop.as_ref()?.policy().name));
        changed.chain(stops).filter(|name| self.is_given(name)).cloned().collect()
    }

    /// What a write comes to for the template's pods.
    fn candidate(
        &self,
        subject: &PlannedTemplate,
        write: Option<&Decision>,
        stage: Timing,
    ) -> Option<ProposedChange> {
        let PlannedTemplate { workload, template: current, .. } = *subject;
        let mut edited = write.iter().flat_map(|decision| &decision.edited);
        let run = edited.find(|edited| edited.base.path == current.path).map(|one| &one.outcome);
        let mut stored =
            run.map_or_else(|| current.clone(), |run| current.with_view(run.after.clone()));
        if self.proposed.on_pods(subject.inherits).next().is_some() {
            subject.pods.remind(&mut stored);
        }
        let holder = write.map_or(workload.view.object, |decision| &decision.object);
        let after = self.admission(self.proposed, holder, subject.inherits).admit(&stored);
        let after = run.into_iter().fold(after, AdmittedPods::made_by);
        let unlike = subject.pods.unlike(&after);
        let before = unlike.unwrap_or(subject.pods.any());

        let is_stopped = after.stop().is_some();
        let missing = missing_plugin(&after);
        let changes_template = !same_scheduling(&current.view, &stored.view);
        let differs = is_stopped || changes_template || unlike.is_some();
        let mut reaching = if differs { self.reaching(before, &after) } else { BTreeSet::new() };
        reaching.extend(
            missing.map(|(policy, _)| policy.name.clone()).filter(|name| self.is_given(name)),
        );
        let is_listed = !reaching.is_empty();
        // Pods that have their edits are listed too, if they could not be replaced.
        let may_be_stranded =
            !differs && before.are_running && after.is_edited_by(|policy| self.is_given(policy));
        if !(is_listed || may_be_stranded) {
            return None;
        }
        let mut when = if changes_template || is_stopped { stage } else { Timing::NewPods };
        let mut rollout = workload.rollout(self.snapshot, current);
        let due = subject.due.iter().filter(|(_, policy)| reaching.contains(&policy.name));
        let (ids, due): (Vec<_>, Vec<_>) = due.copied().unzip();
        if when == Timing::NewPods {
            workload.replace_one_by_one(&mut rollout, &due);
            when = if rollout.spec.is_evicted { Timing::Now } else { when };
        }
        let mut proposal = Proposal::new(before, &after, &due, rollout);
        if !is_listed && proposal.assessment.verdict != PlanVerdict::Stranded {
            return None;
        }
        proposal
            .assessment
            .warnings
            .extend(after.outcomes().flat_map(Outcome::warnings).filter(|_| missing.is_none()));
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
                && run.iter().flat_map(|run| &run.matched).any(|ran| ran.name == due.name)
        };
        if restarts > 0 && when != Timing::Now && due.iter().copied().any(is_passed_by) {
            restarts = 0;
            proposal.assessment.warnings.push(format!(
                "the controller does not pace a {}, so nothing restarts now; `spec.workloads[].healthy` or `rollout.argoRollouts` turns that on",
                view.kind
            ));
        }
        let ran = match (run, stage) {
            (None, _) => Vec::new(),
            (Some(run), Timing::Now) => run.considered(),
            _ => self.proposed.on_templates().collect(),
        };
        // A second run gets the answers that the first did.
        let mut asked = current.clone();
        asked.ledger = write.and_then(|decision| decision.ledger.clone());
        let row = PlannedChange {
            kind: view.kind.to_owned(),
            namespace: current.context.namespace.name.clone(),
            name: view.name().to_owned(),
            template: current.path.to_string(),
            assessment: proposal.assessment.clone(),
            when,
            restarts,
            changes: match field_changes(&before.pod.view, &after.pod.view) {
                _ if is_stopped => Box::default(),
                // Its Pods have these values already, from admission.
                none if none.is_empty() => field_changes(&current.view, &stored.view),
                changes => changes,
            },
            footprint: journal::json(&FootprintChange::of(&before.pod, &after.pod, replicas))
                .to_string()
                .into(),
            settles: is_stopped
                || proposal.assessment.verdict == PlanVerdict::Unknown
                || chain::settles(ran, &asked, &stored.view),
            order: None,
            on_trial: false,
            held: None,
            deferred: subject.is_deferred && when != Timing::Now,
            moves: Box::default(),
        };
        let step = (when == Timing::Now && !ids.is_empty()).then(|| PlannedStep {
            policies: ids,
            evicts: proposal.rollout.spec.is_evicted,
            protected: subject.pods.protected.clone(),
        });
        Some(ProposedChange { row, proposal, step, policies: reaching })
    }
}

fn missing_plugin<'p>(pods: &AdmittedPods<'p>) -> Option<(&'p Policy, &'p str)> {
    let mut steps = pods.outcomes().flat_map(Outcome::enforced);
    steps
        .find(|step| matches!(step.failure, Some(Failure::NotLoaded(_))))
        .map(|step| (step.policy, step.plugin))
}
