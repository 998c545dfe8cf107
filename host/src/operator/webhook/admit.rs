//! From a review of a workload, a Pod or a Node to a verdict.

use std::sync::Arc;

use json_patch::Patch;

use super::response::AdmissionResponse;
use super::review::Review;
use super::route::{self, AdmissionRoute, is_controller_manager};
use super::{Unanswered, slow_pool};
use crate::cluster::ApiError;
use crate::engine::chain::nodes::{self, NodeContext};
use crate::engine::chain::{self, Outcome, Stop};
use crate::engine::impact::transition::Transition;
use crate::engine::undo::{Decision, Edited, Intent, Write};
use crate::model::journal::EditError;
use crate::model::pod::view;
use crate::operator::state::{Scenery, Shared};
use crate::plugin::sandbox::{CallBudget, PolicyKind, wipe_spent};
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::workload::template::{EvalContext, ObjectView, Template};

const NUDGE_PREFIX: &str = "podloom-rollout-";

/// The field manager by which the controller asks for just this revision of this policy.
pub fn nudge_manager(policy: &Policy) -> String {
    format!("{NUDGE_PREFIX}{}", policy.revision)
}

struct Admission {
    shared: Arc<Shared>,
    review: Review,
    policies: Arc<PolicySet>,
    scenery: Scenery,
    context: EvalContext,
    route: AdmissionRoute,
}

/// Why an attempt ends before it has a patch.
enum EarlyExit {
    Refused(AdmissionResponse),
    /// A brief attempt was not enough. Requests that take the same policies share the lane that this names.
    Slow(String),
}

impl EarlyExit {
    fn if_interrupted(outcome: &Outcome) -> Result<(), Self> {
        if !outcome.stop.as_ref().is_some_and(Stop::is_interruption) {
            return Ok(());
        }
        let names: Vec<_> = outcome.matched.iter().map(|policy| policy.name.as_str()).collect();
        Err(Self::Slow(format!("the plugins of policy {}", names.join(", "))))
    }
}

impl From<EditError> for EarlyExit {
    fn from(error: EditError) -> Self {
        Self::Refused(AdmissionResponse::refuse(400, error.to_string()))
    }
}

pub async fn object(
    shared: &Arc<Shared>,
    review: Review,
    is_large: bool,
) -> Result<AdmissionResponse, Unanswered> {
    let (policies, scenery) = shared.loaded().map_err(Unanswered::unavailable)?;
    let unreachable = |error: ApiError| {
        Unanswered::unavailable(format!("cannot look up the namespace or an owner: {error}"))
    };
    let chosen = route::choose(shared, &review, &policies).await.map_err(unreachable)?;
    let Some((route, owners)) = chosen else { return Ok(AdmissionResponse::default()) };
    let namespace = match route {
        AdmissionRoute::Node => Arc::default(),
        _ => shared.namespace(&review.namespace).await.map_err(unreachable)?,
    };
    let context = EvalContext { namespace, cluster: scenery.facts.clone(), owners };
    let admission = Admission { shared: shared.clone(), review, policies, scenery, context, route };

    // A busy thread does not get to that between requests.
    wipe_spent();
    let brief = match is_large {
        true => Err(EarlyExit::Slow(slow_pool::LARGE.to_owned())),
        false => admission.attempt(CallBudget::Brief),
    };
    let last = match brief {
        Err(EarlyExit::Slow(queue)) => {
            shared.slow_pool.run(&queue, move || admission.attempt(CallBudget::Full)).await?
        }
        finished => finished,
    };
    match last {
        Ok(response) | Err(EarlyExit::Refused(response)) => Ok(response),
        Err(EarlyExit::Slow(queue)) => {
            Err(Unanswered::unavailable(format!("{queue} did not finish")))
        }
    }
}

impl Admission {
    fn attempt(&self, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        match self.route {
            AdmissionRoute::Node => self.node(budget),
            AdmissionRoute::Plain(targets) => self.plain(targets, budget),
            AdmissionRoute::Recorded { afresh } => self.recorded(afresh, budget),
        }
    }

    /// Counts the calls, unless the attempt is to be made again.
    fn account<'a>(
        &self,
        outcomes: impl Iterator<Item = &'a Outcome<'a>> + Clone,
    ) -> Result<(), EarlyExit> {
        outcomes.clone().try_for_each(EarlyExit::if_interrupted)?;
        outcomes.for_each(|outcome| self.shared.metrics.calls(outcome));
        Ok(())
    }

    /// The warnings, if every chain ran to its end.
    fn judge<'a>(
        &self,
        outcomes: impl Iterator<Item = &'a Outcome<'a>> + Clone,
    ) -> Result<Vec<String>, EarlyExit> {
        self.account(outcomes.clone())?;
        let mut warnings = Vec::new();
        for outcome in outcomes {
            if let Some(stop) = &outcome.stop {
                return Err(EarlyExit::Refused(self.refusal(stop)));
            }
            warnings.extend(outcome.warnings());
        }
        Ok(warnings)
    }

    fn refusal(&self, stop: &Stop) -> AdmissionResponse {
        let problem = stop.problem();
        tracing::info!(
            object = ObjectView::of(&self.review.object).to_string(),
            namespace = self.review.namespace,
            cause = problem.message,
            "refused"
        );
        let code = match (stop.is_denial(), problem.refused) {
            (true, _) => 403,
            (false, true) => 500,
            (false, false) => 400,
        };
        AdmissionResponse::refuse(code, problem.message)
    }

    /// The warning for pods that could run as `before`, and would have no node after the `outcomes`.
    fn stranding(&self, before: &Template, outcomes: &[&Outcome]) -> Option<String> {
        let node_index = &self.scenery.node_index;
        if node_index.is_empty() || *before.view == outcomes.last()?.after {
            return None;
        }
        node_index.stranding(&Transition { before, outcomes })
    }

    /// The warning about a workload's Pods, which nobody sees when they are themselves admitted.
    fn outlook(
        &self,
        decision: &Decision,
        Edited { base, outcome }: &Edited,
        budget: CallBudget,
    ) -> Result<Option<String>, EarlyExit> {
        let as_pod = |template: &Template| {
            let outcome = chain::evaluate(self.policies.on_pods(), template, budget);
            EarlyExit::if_interrupted(&outcome).map(|()| outcome)
        };
        let pods = as_pod(&base.with_view(outcome.after.clone()))?;
        if let Some(stop) = &pods.stop {
            return Ok(Some(format!("its Pods would be refused: {}", stop.problem().message)));
        }
        let former = decision.with_former_edits(base).as_ref().map(as_pod).transpose()?;
        let former = former.map(|outcome| base.with_view(outcome.after));
        let mut befores = former.iter().chain([base]);
        Ok(befores.find_map(|before| self.stranding(before, &[outcome, &pods])))
    }

    fn plain(
        &self,
        targets: &[Target],
        budget: CallBudget,
    ) -> Result<AdmissionResponse, EarlyExit> {
        let policies = self
            .policies
            .of(PolicyKind::Pod)
            .filter(|policy| targets.contains(&policy.spec.target));
        if policies.clone().next().is_none() {
            return Ok(AdmissionResponse::default());
        }
        let workload = ObjectView::of(&self.review.object);
        let templates = workload.templates(&self.policies, &self.context)?.unwrap_or_default();
        let evaluate = |template| chain::evaluate(policies.clone(), template, budget);
        let outcomes: Vec<_> = templates.iter().map(evaluate).collect();
        let mut warnings = self.judge(outcomes.iter())?;
        for (template, outcome) in templates.iter().zip(&outcomes) {
            warnings.splice(..0, self.stranding(template, &[outcome]));
        }
        Ok(AdmissionResponse::allow(self.patch(&templates, &outcomes), warnings))
    }

    fn patch(&self, templates: &[Template], outcomes: &[Outcome]) -> Patch {
        if outcomes.iter().all(|outcome| outcome.edit_count() == 0) {
            return Patch::default();
        }
        // A Pod's view has the Pod's own paths. Only its metadata may stand for more than it shows.
        if let ([template], [outcome]) = (templates, outcomes)
            && template.path.0.is_empty()
            && template.view["metadata"] == outcome.after["metadata"]
        {
            return json_patch::diff(&template.view, &outcome.after);
        }
        let mut edited = self.review.object.clone();
        for (template, outcome) in templates.iter().zip(outcomes) {
            template.write_back(&mut edited, &outcome.after);
        }
        json_patch::diff(&self.review.object, &edited)
    }

    fn intent(&self, afresh: bool, budget: CallBudget) -> Result<Intent<'_>, EarlyExit> {
        let Review { old, username, manager, .. } = &self.review;
        let from_us = self.shared.live.as_ref().is_some_and(|live| live.username == *username);
        if !(from_us && manager.starts_with(NUDGE_PREFIX) && old.is_some()) {
            return Ok(if afresh { Intent::Reevaluate } else { Intent::Admit });
        }
        match self.policies.of(PolicyKind::Pod).find(|policy| nudge_manager(policy) == *manager) {
            None => {
                let message = "this replica has not loaded that revision of the policy yet";
                Err(EarlyExit::Refused(AdmissionResponse::refuse(503, message.into())))
            }
            Some(_) if budget == CallBudget::Brief => {
                Err(EarlyExit::Slow("paced rollouts".to_owned()))
            }
            Some(policy) => Ok(Intent::Advance(policy)),
        }
    }

    fn recorded(&self, afresh: bool, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        let Review { object, old, username, manager, .. } = &self.review;
        let write = Write {
            policies: &self.policies,
            context: &self.context,
            new: object,
            old: old.as_ref(),
            witnessed: true,
            manager,
            intent: self.intent(afresh, budget)?,
            budget,
        };
        let decision = write.decide()?;
        let mut warnings = Vec::new();
        for edited in decision.edited.iter().filter(|_| decision.stop().is_none()) {
            warnings.extend(self.outlook(&decision, edited, budget)?);
        }
        match self.judge(decision.edited.iter().map(|edited| &edited.outcome)) {
            // A refusal would leave the garbage collector unable to orphan the workload.
            Err(EarlyExit::Refused(_)) if is_controller_manager(username) => {
                return Ok(AdmissionResponse::default());
            }
            judged => warnings.extend(judged?),
        }
        warnings.extend(decision.warnings);
        Ok(AdmissionResponse::allow(json_patch::diff(object, &decision.object), warnings))
    }

    /// A node is always admitted, with the edits of the plugins that did not fail.
    fn node(&self, budget: CallBudget) -> Result<AdmissionResponse, EarlyExit> {
        let object = &self.review.object;
        let before = Arc::new(nodes::project(object));
        let context =
            NodeContext { pods: Vec::new(), daemon_sets: Arc::default(), is_new: &|_| true };
        let outcome = nodes::evaluate(&self.policies, before.clone(), context, budget).outcome;
        self.account([&outcome].into_iter())?;
        let warnings: Vec<_> = outcome.stop.iter().map(|stop| stop.problem().message).collect();
        for cause in &warnings {
            tracing::warn!(
                node = ObjectView::of(object).name(),
                cause,
                "admitted despite a failure"
            );
        }
        let mut edited = object.clone();
        view::write_back(&mut edited, &before, &outcome.after);
        Ok(AdmissionResponse::allow(json_patch::diff(object, &edited), warnings))
    }
}
