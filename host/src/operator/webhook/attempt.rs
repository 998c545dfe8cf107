//! One attempt at editing an object, within a budget.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};

use super::response::AdmissionResponse;
use super::review::Review;
use super::reviewer::Reviewer;
use super::route::AdmissionRoute;
use crate::engine::assess::{Interruption, Prospect};
use crate::engine::chain::nodes::{self, NodeContext};
use crate::engine::chain::{self, Outcome, Stop};
use crate::engine::rollout::{
    AdmittedPod, AdmittedWorkload, Gates, PodWorkload, Undecided, admit_pod, admit_workload,
};
use crate::engine::write::{Intent, Lookback, PodWrite, StepRequest, Trace, Write};
use crate::model::edit::Path;
use crate::model::journal::EditError;
use crate::model::pod::view;
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::FactSheet;
use crate::support::error::ErrorKind;
use crate::workload::ownership::is_controller_manager;
use crate::workload::running_pod::TRACE_ANNOTATION;
use crate::workload::{EvalContext, ObjectView, Template};

pub struct Admission {
    pub reviewer: Arc<Reviewer>,
    pub review: Arc<Review>,
    pub policies: Arc<PolicySet>,
    pub snapshot: Arc<ClusterSnapshot>,
    pub context: EvalContext,
    pub sheet: Option<Arc<FactSheet>>,
    pub route: AdmissionRoute,
    pub gates: Arc<Gates>,
    pub lookback: Option<Lookback>,
    /// For a Pod: its workload, and the pod-level amounts that podloom wrote in its template.
    pub workload: Option<PodWorkload>,
    pub sized: Vec<Path>,
    /// For an answer that may be reused. It gets the calls' counters if none failed, since a failure may pass.
    pub counted: Option<Arc<OnceLock<Vec<Counter>>>>,
}

/// Why an attempt ends before it has a patch.
pub enum EarlyExit {
    Refused(AdmissionResponse),
    /// A brief attempt was not enough. Requests that take the same policies share the queue that this names.
    Slow(String),
}

impl From<Interruption> for EarlyExit {
    fn from(Interruption { policies }: Interruption) -> Self {
        Self::Slow(format!("the plugins of policy {}", policies.join(", ")))
    }
}

impl From<Undecided> for EarlyExit {
    fn from(undecided: Undecided) -> Self {
        match undecided {
            Undecided::Interrupted(interruption) => interruption.into(),
            Undecided::Malformed(error) => error.into(),
        }
    }
}

impl From<EditError> for EarlyExit {
    fn from(error: EditError) -> Self {
        Self::Refused(AdmissionResponse::refuse(400, error.to_string()))
    }
}

fn add_trace(pod: &Value, trace: String) -> PatchOperation {
    let (keys, mut value) = (["metadata", "annotations", TRACE_ANNOTATION], Value::from(trace));
    let holders = [&pod["metadata"], &pod["metadata"]["annotations"]];
    let present = holders.iter().take_while(|holder| holder.is_object()).count();
    for key in keys[present + 1..].iter().rev() {
        value = json!({*key: value});
    }
    PatchOperation::Add(AddOperation {
        path: PointerBuf::from_tokens(keys[..=present].iter().copied()),
        value,
    })
}

impl Admission {
    pub fn attempt(&self, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        match self.route {
            AdmissionRoute::Node => self.node(budget),
            AdmissionRoute::Foreign(_) => Ok(AdmissionResponse::default()),
            AdmissionRoute::Pod { inherits } => {
                let (policies, sized) = (&*self.policies, &self.sized);
                let has_pod_level = self.review.object["spec"]["resources"].is_object();
                if !has_pod_level && policies.on_pods(inherits).next().is_none() {
                    return Ok(AdmissionResponse::default());
                }
                let write = PodWrite { policies, inherits, sized, kept: &[], budget };
                self.plain(|pod| {
                    admit_pod(write, pod, self.workload.as_ref(), &self.gates, &self.snapshot)
                })
            }
            AdmissionRoute::Claimed if self.policies.on_templates().next().is_none() => {
                Ok(AdmissionResponse::default())
            }
            AdmissionRoute::Claimed => self.plain(|template| {
                let outcome = chain::evaluate_matching(
                    &self.policies,
                    Policy::edits_templates,
                    template,
                    budget,
                );
                let stranding = Prospect::of_run(&self.snapshot, template, &outcome)?.warning();
                Ok(AdmittedPod {
                    warnings: stranding.into_iter().chain(outcome.warnings()).collect(),
                    outcome,
                })
            }),
            AdmissionRoute::Recorded { afresh } => self.recorded(afresh, budget),
        }
    }

    /// Whether the last attempt is to be made again once some facts have been fetched.
    pub fn lacks_facts(&self) -> bool {
        self.sheet.as_ref().is_some_and(|sheet| sheet.has_missing())
    }

    /// Counts the calls, unless the attempt is to be made again.
    fn account<'a>(
        &self,
        outcomes: impl Iterator<Item = &'a Outcome<'a>> + Clone,
    ) -> Result<(), EarlyExit> {
        outcomes.clone().try_for_each(Interruption::check)?;
        if self.lacks_facts() {
            return Err(EarlyExit::Slow("fetching facts".to_owned()));
        }
        outcomes.for_each(|outcome| self.reviewer.metrics.calls(outcome));
        Ok(())
    }

    /// Refuses the write unless every chain ran to its end.
    fn judge<'a>(
        &self,
        mut outcomes: impl Iterator<Item = &'a Outcome<'a>> + Clone,
    ) -> Result<(), EarlyExit> {
        self.account(outcomes.clone())?;
        let stop = outcomes.find_map(|outcome| outcome.stop.as_ref());
        stop.map_or(Ok(()), |stop| Err(EarlyExit::Refused(self.refusal(stop))))
    }

    fn refusal(&self, stop: &Stop) -> AdmissionResponse {
        let problem = stop.problem();
        tracing::info!(
            object = ObjectView::of(&self.review.object).to_string(),
            namespace = self.review.namespace,
            cause = problem.message,
            "refused"
        );
        let code = match problem.kind {
            _ if stop.is_denial() => 403,
            ErrorKind::Refused => 500,
            _ => 400,
        };
        AdmissionResponse::refuse(code, problem.message)
    }

    fn plain<'p>(
        &self,
        admit: impl Fn(&Template) -> Result<AdmittedPod<'p>, Interruption>,
    ) -> Result<AdmissionResponse, EarlyExit> {
        let workload = ObjectView::of(&self.review.object);
        let templates =
            workload.templates(self.policies.kinds(), &self.context)?.unwrap_or_default();
        let (mut outcomes, mut warnings) = (Vec::with_capacity(1), Vec::new());
        for template in &templates {
            let mut admitted = admit(template)?;
            outcomes.push(admitted.outcome);
            warnings.append(&mut admitted.warnings);
        }
        self.judge(outcomes.iter())?;
        let steps = outcomes.iter().flat_map(|outcome| &outcome.steps);
        if let Some(counted) = &self.counted
            && steps.clone().all(|step| step.failure.is_none())
        {
            counted
                .get_or_init(|| steps.map(|step| self.reviewer.metrics.counter_of(step)).collect());
        }
        Ok(AdmissionResponse::allow(self.patch(&templates, &outcomes), warnings))
    }

    fn patch(&self, templates: &[Template], outcomes: &[Outcome]) -> Patch {
        if templates
            .iter()
            .zip(outcomes)
            .all(|(template, outcome)| outcome.edit_count() == 0 && *template.view == outcome.after)
        {
            return Patch::default();
        }
        let trace = match (templates, outcomes) {
            ([template], [outcome]) if template.path.0.is_empty() => {
                Trace::extended(&self.review.object, outcome)
            }
            _ => None,
        };
        // A Pod's view has the Pod's own paths. Only its metadata may stand for more than it shows.
        if let ([template], [outcome]) = (templates, outcomes)
            && template.path.0.is_empty()
            && template.view["metadata"] == outcome.after["metadata"]
        {
            let mut patch = json_patch::diff(&template.view, &outcome.after);
            patch.0.extend(trace.map(|trace| add_trace(&self.review.object, trace)));
            return patch;
        }
        let mut edited = self.review.object.clone();
        for (template, outcome) in templates.iter().zip(outcomes) {
            template.write_back(&mut edited, &outcome.after);
        }
        let mut patch = json_patch::diff(&self.review.object, &edited);
        patch.0.extend(trace.map(|trace| add_trace(&edited, trace)));
        patch
    }

    /// The step that the controller asks for, if the write is one.
    fn step(&self, budget: CallBudget) -> Result<Option<StepRequest<'_>>, EarlyExit> {
        let Review { old, username, manager, .. } = &*self.review;
        let from_us = self
            .reviewer
            .cluster
            .as_ref()
            .is_some_and(|access| access.registrar.installation.username == *username);
        if !(from_us && manager.starts_with(StepRequest::MANAGER_PREFIX) && old.is_some()) {
            return Ok(None);
        }
        match StepRequest::parse(manager, &self.policies) {
            None => {
                let message = "this replica has not loaded that revision of the policy yet";
                Err(EarlyExit::Refused(AdmissionResponse::refuse(503, message.into())))
            }
            Some(_) if budget == CallBudget::Brief => {
                Err(EarlyExit::Slow("paced rollouts".to_owned()))
            }
            step => Ok(step),
        }
    }

    fn recorded(&self, afresh: bool, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        let Review { object, old, username, manager, .. } = &*self.review;
        let step = self.step(budget)?;
        let intent = match &step {
            Some(step) => step.intent(),
            None if afresh => Intent::Reevaluate,
            None => Intent::Admit,
        };
        let write = Write::on_stored(&self.policies, &self.context, object, intent);
        let (lookback, now) = (self.lookback.as_ref(), Some(Timestamp::now()));
        let write = Write { old: old.as_ref(), manager, budget, lookback, now, ..write };
        let AdmittedWorkload { decision, warnings, refusal } =
            admit_workload(write, &self.gates, &self.snapshot)?;
        if let Some(Err(why)) = step.map(|step| step.check(object, &decision)) {
            return Err(EarlyExit::Refused(AdmissionResponse::refuse(503, why.into())));
        }
        let judged = self.judge(decision.edited.iter().map(|edited| &edited.outcome));
        match judged
            .err()
            .or(refusal.map(|why| EarlyExit::Refused(AdmissionResponse::refuse(403, why))))
        {
            // A refusal would leave the garbage collector unable to orphan the workload.
            Some(EarlyExit::Refused(_)) if is_controller_manager(username) => {
                Ok(AdmissionResponse::default())
            }
            Some(exit) => Err(exit),
            None => {
                Ok(AdmissionResponse::allow(json_patch::diff(object, &decision.object), warnings))
            }
        }
    }

    /// A node is always admitted, with the edits of the plugins that did not fail.
    fn node(&self, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        let object = &self.review.object;
        let before = Arc::new(nodes::project(object));
        let context =
            NodeContext { pods: Vec::new(), daemon_sets: Arc::default(), is_new: &|_| true };
        let mut outcome = nodes::evaluate(&self.policies, before.clone(), context, budget).outcome;
        self.account([&outcome].into_iter())?;
        let warnings: Vec<_> = outcome.stop.iter().map(|stop| stop.problem().message).collect();
        for cause in &warnings {
            tracing::warn!(
                node = ObjectView::of(object).name(),
                cause,
                "admitted despite a failure"
            );
        }
        nodes::leave_restricted_labels(&before, &mut outcome.after);
        let mut edited = object.clone();
        view::write_back(&mut edited, &before, &outcome.after);
        Ok(AdmissionResponse::allow(json_patch::diff(object, &edited), warnings))
    }
}
