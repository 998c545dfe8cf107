//! Gathers what a review of a workload, a Pod or a Node needs, and has it attempted: briefly where it
//! arrives, and in full on the slow pool if that is not enough.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;

use super::attempt::{Admission, EarlyExit};
use super::facts::ReviewFacts;
use super::freshness::Freshness;
use super::orphans::Orphans;
use super::pod_updates;
use super::replicas::{PodCircumstances, RepeatedReview};
use super::response::AdmissionResponse;
use super::review::Review;
use super::reviewer::{CurrentPolicies, Reviewer};
use super::route::{self, AdmissionRoute};
use super::selected;
use super::slow_pool;
use super::unanswered::Unanswered;
use crate::cluster::ApiError;
use crate::engine::rollout::PodWorkload;
use crate::engine::write::Lookback;
use crate::operator::fact_fetcher::Asker;
use crate::operator::probes::{POLICIES_PENDING, SNAPSHOT_PENDING};
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, wipe_spent};
use crate::policy::{Policy, PolicySet};
use crate::workload::EvalContext;
use crate::workload::kinds::WorkloadKind;
use crate::workload::ownership::{ForeignWorkload, OwnerChain};

fn unreachable(error: ApiError) -> Unanswered {
    Unanswered::failed(format!("cannot look up the namespace, an owner or orphans: {error}"))
}

pub async fn object(
    reviewer: &Arc<Reviewer>,
    policies: Option<CurrentPolicies>,
    mut review: Arc<Review>,
    replica: Option<RepeatedReview<'_>>,
    is_large: bool,
    deadline: Instant,
) -> Result<AdmissionResponse, Unanswered> {
    let CurrentPolicies { serving: policies, missing } =
        policies.ok_or_else(|| Unanswered::unavailable(POLICIES_PENDING))?;
    let snapshot =
        reviewer.snapshot.get().ok_or_else(|| Unanswered::unavailable(SNAPSHOT_PENDING))?;
    let chosen = route::choose(reviewer, &review, &policies).await.map_err(unreachable)?;
    let Some((route, chain)) = chosen else {
        return Ok(AdmissionResponse::default());
    };
    if let AdmissionRoute::Foreign(kind) = route {
        return cover(reviewer, &review, kind).await.map(|()| AdmissionResponse::default());
    }
    let runs = |policy: &Policy| match route {
        AdmissionRoute::Node => false,
        AdmissionRoute::Pod { inherits } if review.old.is_none() => policy.edits_pod(inherits),
        _ => policy.kind == PolicyKind::Pod,
    };
    let freshness = Freshness::needed_by(reviewer, &review, replica.is_some());
    let namespace = match route {
        AdmissionRoute::Node => Arc::default(),
        _ => freshness
            .namespace(reviewer, &snapshot, &review.namespace)
            .await
            .map_err(unreachable)?,
    };
    let is_needed = |policy: &&Policy| runs(policy) && policy.spec.r#match.reaches(&namespace);
    if let Some(Policy { name, .. }) = missing.iter().find(is_needed) {
        let cause = format!("this replica has not loaded the strict policy `{name}` yet");
        return Err(Unanswered::failed(cause));
    }
    let policies = freshness.policies(reviewer, policies, &namespace, runs).await?;
    let of_cache =
        policies.kinds().reads.workload_metadata.then(|| chain.workload_metadata()).flatten();
    let gates = reviewer.policies.get().map(|loaded| loaded.gates.clone()).unwrap_or_default();
    let workload = reviewer.cluster.as_ref().and_then(|_| chain.workload(&review.namespace));
    let workload = workload.map(|key| PodWorkload::new(key, chain.created, Timestamp::now()));
    let OwnerChain { owners, sized, .. } = chain;
    let owner_metadata =
        of_cache.or_else(|| snapshot.metadata_of(owners.last()?, &review.namespace));
    let mut context = EvalContext {
        namespace,
        cluster: snapshot.facts.clone(),
        owners,
        owner_metadata,
        facts: None,
    };
    let asker =
        if matches!(route, AdmissionRoute::Pod { .. }) { Asker::Pod } else { Asker::Deploy };
    let mut lookback = None;
    match (route, &review.old) {
        (AdmissionRoute::Pod { .. }, Some(_)) => {
            let facts = ReviewFacts::new(reviewer, &policies, &snapshot, asker, deadline);
            context.facts = facts.as_ref().map(|facts| facts.source(&snapshot));
            let judge = || {
                let (review, policies, context) =
                    (review.clone(), policies.clone(), context.clone());
                let judge = move || pod_updates::judge(&review, &policies, &context);
                reviewer.slow_pool.run("updates of Pods", judge)
            };
            return Box::pin(ReviewFacts::settle(facts.as_ref(), judge)).await;
        }
        (AdmissionRoute::Recorded { .. }, None) => {
            if let Some(former) = Box::pin(former(reviewer, &review, &policies, &context)).await? {
                Arc::make_mut(&mut review).old = Some(former);
            }
        }
        (AdmissionRoute::Recorded { afresh: false }, Some(old))
            if Lookback::needs_revisions(old, &review.object, &review.manager) =>
        {
            if let Some(cluster) = reviewer.api() {
                lookback = Some(Box::pin(selected::lookback(cluster, &review, old)).await);
            }
        }
        _ => {}
    }
    let replica = match (replica, route) {
        (Some(replica), AdmissionRoute::Pod { inherits }) => {
            let circumstances = PodCircumstances {
                policies: Arc::downgrade(&policies),
                snapshot: Arc::downgrade(&snapshot),
                context: context.clone(),
                inherits,
                gates: Arc::downgrade(&gates),
                workload: workload.clone(),
                sized: sized.clone(),
            };
            if let Some(response) = replica.reuse(&circumstances) {
                reviewer.metrics.reused_answer();
                return Ok(response);
            }
            Some((replica, review.clone(), circumstances))
        }
        _ => None,
    };
    let counted = replica.is_some().then(Arc::default);
    let facts = ReviewFacts::new(reviewer, &policies, &snapshot, asker, deadline);
    context.facts = facts.as_ref().map(|facts| facts.source(&snapshot));
    let admission = Admission {
        sheet: facts.as_ref().map(|facts| facts.sheet.clone()),
        reviewer: reviewer.clone(),
        review,
        policies,
        snapshot,
        context,
        route,
        gates,
        lookback,
        workload,
        sized,
        counted: counted.clone(),
    };
    let admission = Arc::new(admission);
    let response =
        ReviewFacts::settle(facts.as_ref(), || attempt(reviewer, &admission, is_large)).await?;
    // What was fetched is no part of the circumstances.
    let counted = counted.filter(|_| !facts.is_some_and(|facts| facts.sheet.was_asked()));
    let calls = counted.and_then(|counted| counted.get().cloned());
    if let Some(((replica, review, circumstances), calls)) = replica.zip(calls) {
        replica.keep(review, circumstances, &response, calls);
    }
    Ok(response)
}

/// The workload whose orphans a new one adopts.
async fn former(
    reviewer: &Reviewer,
    review: &Review,
    policies: &Arc<PolicySet>,
    context: &EvalContext,
) -> Result<Option<Value>, Unanswered> {
    let Some(cluster) = reviewer.api() else { return Ok(None) };
    let found = Orphans::find(cluster, review).await.map_err(unreachable)?;
    let Some(orphans) = found else { return Ok(None) };
    let (policies, context) = (policies.clone(), context.clone());
    reviewer.slow_pool.run("orphans", move || orphans.into_former(&policies, &context)).await
}

async fn attempt(
    reviewer: &Reviewer,
    admission: &Arc<Admission>,
    is_large: bool,
) -> Result<AdmissionResponse, Unanswered> {
    // A busy thread does not get to that between requests.
    wipe_spent();
    let brief = match is_large {
        true => Err(EarlyExit::Slow(slow_pool::LARGE.to_owned())),
        false => admission.attempt(CallBudget::Brief),
    };
    let last = match brief {
        Err(EarlyExit::Slow(queue)) if !admission.lacks_facts() => {
            let admission = admission.clone();
            reviewer.slow_pool.run(&queue, move || admission.attempt(CallBudget::Full)).await?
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

/// Holds the write until the workload's Pods will reach the webhook, since they follow within milliseconds.
async fn cover(
    reviewer: &Reviewer,
    review: &Review,
    kind: &'static WorkloadKind,
) -> Result<(), Unanswered> {
    let workload =
        ForeignWorkload::of(kind, &review.namespace, &review.object).filter(|_| !review.is_dry_run);
    let Some((access, workload)) = reviewer.cluster.as_ref().zip(workload) else { return Ok(()) };
    access.holds.cover(&workload).await.map_err(|problem| Unanswered::unavailable(problem.message))
}
