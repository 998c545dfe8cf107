//! What is edited at admission, and how.

use std::sync::Arc;

use serde_json::Value;

use super::review::{Review, Verdict};
use super::{Unanswered, lanes};
use crate::chain::nodes::{self, NodeSetting};
use crate::chain::{self, Outcome, Setting, Stop, Template, Workload, controller_of};
use crate::cluster::ApiError;
use crate::model::journal::Fault;
use crate::model::pod::view;
use crate::operator::state::{Scenery, Shared};
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet, kinds};
use crate::record::{Intent, Write};
use crate::sandbox::{Pace, World};

const NUDGE_PREFIX: &str = "podloom-rollout-";
/// kube-controller-manager's accounts that write workloads and Pods.
const CONTROLLERS: [&str; 8] = [
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "generic-garbage-collector",
    "job-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
];

/// The field manager by which the controller asks for just this revision of this policy.
pub fn nudge_manager(policy: &Policy) -> String {
    format!("{NUDGE_PREFIX}{}", policy.revision)
}

fn is_controller_manager(username: &str) -> bool {
    let account = username.strip_prefix("system:serviceaccount:kube-system:");
    username == "system:kube-controller-manager"
        || account.is_some_and(|name| CONTROLLERS.contains(&name))
}

#[derive(Clone, Copy, PartialEq)]
enum Ownership {
    TopLevel,
    BuiltIn,
    /// Another operator's.
    Foreign,
}

fn ownership(object: &Value) -> Ownership {
    match controller_of(object) {
        None => Ownership::TopLevel,
        Some((owner, _)) if kinds::built_in(&owner.api_version, &owner.kind).is_some() => {
            Ownership::BuiltIn
        }
        Some(_) => Ownership::Foreign,
    }
}

#[derive(Clone, Copy)]
enum Treatment {
    Node,
    /// Run the policies that have one of these targets, and keep no record.
    Plain(&'static [Target]),
    /// A top-level workload. `afresh` when its template has so far been left to its Pods.
    Recorded {
        afresh: bool,
    },
}

struct Admission {
    shared: Arc<Shared>,
    review: Review,
    policies: Arc<PolicySet>,
    scenery: Scenery,
    setting: Setting,
    treatment: Treatment,
}

/// A brief attempt was not enough. Requests that take the same policies share the lane that this names.
struct Slow(String);

/// How a workload other than a Pod is treated, if at all.
fn treatment(review: &Review, policies: &PolicySet) -> Option<Treatment> {
    let (own, by_controller) =
        (Workload::of(&review.object), is_controller_manager(&review.username));
    let paths = own.template_paths(policies)?;
    let is_job = own.kind == "Job";
    // A Job that the garbage collector orphans must not be refused for an edit that it cannot take.
    let afresh = review.old.as_ref().is_some_and(|old| ownership(old) == Ownership::Foreign)
        && !(is_job && by_controller);
    let changed = |old: &Value| paths.iter().any(|(path, _)| path.get(old) != path.get(own.object));
    match ownership(own.object) {
        _ if !own.object["metadata"]["deletionTimestamp"].is_null() && review.old.is_some() => None,
        Ownership::TopLevel => Some(Treatment::Recorded { afresh }),
        // The operator would fight an edit to the template. Its Pods are edited instead.
        Ownership::Foreign => None,
        // Its Pods will be taken to inherit, and anyone can write an owner reference.
        Ownership::BuiltIn if by_controller => None,
        Ownership::BuiltIn => (afresh || review.old.as_ref().is_none_or(changed))
            .then_some(Treatment::Plain(&[Target::Templates])),
    }
}

/// A Pod's treatment and owners. It inherits its edits if kube-controller-manager made it from a
/// top-level template.
async fn pod_treatment(
    shared: &Shared,
    review: &Review,
) -> Result<(Treatment, Vec<crate::model::types::Owner>), ApiError> {
    let own = Workload::of(&review.object);
    let (owners, inherits) = match &shared.live {
        _ if ownership(own.object) == Ownership::BuiltIn
            && !is_controller_manager(&review.username) =>
        {
            (Vec::new(), false)
        }
        Some(live) => live.owners(own.object, &review.namespace).await?,
        None => {
            let owners = own.stated_owners();
            let built_in = owners
                .iter()
                .all(|owner| kinds::built_in(&owner.api_version, &owner.kind).is_some());
            let inherits = built_in && !owners.is_empty();
            (owners, inherits)
        }
    };
    Ok((
        Treatment::Plain(if inherits {
            &[Target::Pods]
        } else {
            &[Target::Templates, Target::Pods]
        }),
        owners,
    ))
}

pub async fn object(
    shared: &Arc<Shared>,
    review: Review,
    is_large: bool,
) -> Result<Verdict, Unanswered> {
    let (policies, scenery) = shared.loaded().map_err(Unanswered::unavailable)?;
    let own = Workload::of(&review.object);
    let unreachable = |error: ApiError| {
        Unanswered::unavailable(format!("cannot look up the namespace or an owner: {error}"))
    };
    let mut setting = Setting { cluster: scenery.facts.clone(), ..Setting::default() };
    let treatment = match (own.api_version, own.kind) {
        _ if shared.live.as_ref().is_some_and(|live| live.excludes(&review.namespace)) => None,
        ("v1", "Node") => review.old.is_none().then_some(Treatment::Node),
        ("v1", "Pod") if own.is_mirror_pod() && !own.object["spec"]["nodeName"].is_null() => None,
        ("v1", "Pod") if policies.of(World::Pod).next().is_none() => None,
        ("v1", "Pod") => {
            let (treatment, owners) = pod_treatment(shared, &review).await.map_err(unreachable)?;
            setting.owners = owners;
            Some(treatment)
        }
        _ => treatment(&review, &policies),
    };
    let Some(treatment) = treatment else { return Ok(Verdict::default()) };
    if !matches!(treatment, Treatment::Node) {
        setting.namespace = shared.namespace(&review.namespace).await.map_err(unreachable)?;
    }
    let admission =
        Admission { shared: shared.clone(), review, policies, scenery, setting, treatment };
    let lane = match (!is_large).then(|| admission.attempt(Pace::Brief)) {
        Some(Ok(verdict)) => return Ok(verdict),
        Some(Err(Slow(lane))) => lane,
        None => lanes::LARGE.to_owned(),
    };
    let verdict = shared.lanes.run(&lane, move || admission.attempt(Pace::Full)).await?;
    verdict.map_err(|Slow(lane)| Unanswered::unavailable(format!("{lane} did not finish")))
}

impl Admission {
    fn attempt(&self, pace: Pace) -> Result<Verdict, Slow> {
        let attempted = match self.treatment {
            Treatment::Node => Ok(self.node(pace)),
            Treatment::Plain(targets) => self.plain(targets, pace),
            Treatment::Recorded { afresh } => self.recorded(afresh, pace),
        };
        attempted.unwrap_or_else(|fault| Ok(Verdict::refuse(400, fault.to_string())))
    }

    /// Counts the calls, unless the attempt is to be made again.
    fn account<'a>(
        &self,
        outcomes: impl Iterator<Item = &'a Outcome<'a>> + Clone,
    ) -> Result<(), Slow> {
        if let Some(own) =
            outcomes.clone().find(|own| own.stop.as_ref().is_some_and(Stop::is_interruption))
        {
            let names: Vec<_> = own.matched.iter().map(|policy| policy.name.as_str()).collect();
            return Err(Slow(format!("the plugins of policy {}", names.join(", "))));
        }
        outcomes.for_each(|outcome| self.shared.metrics.calls(outcome));
        Ok(())
    }

    /// The verdict without its patch.
    fn judge<'a>(
        &self,
        parts: impl Iterator<Item = (&'a Template, &'a Outcome<'a>)> + Clone,
    ) -> Result<Verdict, Slow> {
        self.account(parts.clone().map(|(_, outcome)| outcome))?;
        let mut verdict = Verdict::default();
        for (template, outcome) in parts {
            if let Some(stop) = &outcome.stop {
                let (problem, object) =
                    (stop.problem(), Workload::of(&self.review.object).to_string());
                tracing::info!(
                    object,
                    namespace = self.review.namespace,
                    cause = problem.message,
                    "refused"
                );
                let code = if stop.is_denial() {
                    403
                } else if problem.refused {
                    500
                } else {
                    400
                };
                return Ok(Verdict::refuse(code, problem.message));
            }
            verdict.warnings.extend(outcome.warnings());
            let fleet = &self.scenery.fleet;
            if outcome.edit_count() > 0 && !fleet.is_empty() {
                let comparison =
                    fleet.compare(template, &template.with_view(outcome.after.clone()));
                if comparison.strands() {
                    let culprit = fleet
                        .blame(template, [outcome], comparison.after.eligible + 1)
                        .unwrap_or_default();
                    verdict.warnings.insert(
                        0,
                        format!("after the edits of {culprit}, {}", comparison.verdict()),
                    );
                }
            }
        }
        Ok(verdict)
    }

    fn plain(&self, targets: &[Target], pace: Pace) -> Result<Result<Verdict, Slow>, Fault> {
        let object = &self.review.object;
        let policies =
            self.policies.of(World::Pod).filter(|policy| targets.contains(&policy.spec.target));
        if policies.clone().next().is_none() {
            return Ok(Ok(Verdict::default()));
        }
        let templates =
            Workload::of(object).templates(&self.policies, &self.setting)?.unwrap_or_default();
        let outcomes: Vec<_> =
            templates.iter().map(|own| chain::evaluate(policies.clone(), own, pace)).collect();
        Ok(self.judge(templates.iter().zip(&outcomes)).map(|verdict| {
            if outcomes.iter().all(|outcome| outcome.edit_count() == 0) {
                return verdict;
            }
            // A Pod's view has the Pod's own paths. Only its metadata may stand for more than it shows.
            if let ([template], [outcome]) = (&templates[..], &outcomes[..])
                && template.path.0.is_empty()
                && template.view["metadata"] == outcome.after["metadata"]
            {
                return Verdict {
                    patch: json_patch::diff(&template.view, &outcome.after),
                    ..verdict
                };
            }
            let mut edited = object.clone();
            templates
                .iter()
                .zip(&outcomes)
                .for_each(|(template, outcome)| template.write_back(&mut edited, &outcome.after));
            Verdict { patch: json_patch::diff(object, &edited), ..verdict }
        }))
    }

    fn recorded(&self, afresh: bool, pace: Pace) -> Result<Result<Verdict, Slow>, Fault> {
        let Review { object, old, username, manager, .. } = &self.review;
        let from_us = self.shared.live.as_ref().is_some_and(|live| live.username == *username);
        let intent = if from_us && manager.starts_with(NUDGE_PREFIX) && old.is_some() {
            let policy =
                self.policies.of(World::Pod).find(|policy| nudge_manager(policy) == *manager);
            let behind = || {
                Verdict::refuse(
                    503,
                    "this replica has not loaded that revision of the policy yet".into(),
                )
            };
            let Some(policy) = policy else { return Ok(Ok(behind())) };
            if pace == Pace::Brief {
                return Ok(Err(Slow("paced rollouts".to_owned())));
            }
            Intent::Advance(policy)
        } else if afresh {
            Intent::Reevaluate
        } else {
            Intent::Admit
        };
        let (policies, setting) = (&*self.policies, &self.setting);
        let decision = Write {
            policies,
            setting,
            new: object,
            old: old.as_ref(),
            witnessed: true,
            manager,
            intent,
            pace,
        }
        .decide()?;
        Ok(self.judge(decision.edited.iter().map(|own| (&own.base, &own.outcome))).map(
            |mut verdict| {
                // A refusal would leave the garbage collector unable to orphan the workload.
                if verdict.refusal.is_some() && is_controller_manager(username) {
                    return Verdict::default();
                }
                verdict.warnings.extend(decision.warnings.iter().cloned());
                Verdict { patch: json_patch::diff(object, &decision.object), ..verdict }
            },
        ))
    }

    /// A node is always admitted, with the edits of the plugins that did not fail.
    fn node(&self, pace: Pace) -> Result<Verdict, Slow> {
        let object = &self.review.object;
        let before = Arc::new(nodes::project(object));
        let setting =
            NodeSetting { pods: Vec::new(), daemon_sets: Arc::default(), is_new: &|_| true };
        let outcome = nodes::evaluate(&self.policies, before.clone(), setting, pace).outcome;
        self.account([&outcome].into_iter())?;
        let warnings: Vec<_> = outcome.stop.iter().map(|stop| stop.problem().message).collect();
        warnings.iter().for_each(|cause| {
            tracing::warn!(node = Workload::of(object).name(), cause, "admitted despite a failure")
        });
        let mut edited = object.clone();
        view::write_back(&mut edited, &before, &outcome.after);
        Ok(Verdict { patch: json_patch::diff(object, &edited), warnings, refusal: None })
    }
}
